"""Giving grants, and what a user with grants is shown."""

from playwright.async_api import expect

from tests.console.conftest import PASSWORD
from tests.console.editing import button, choose, field, fill, row, submit
from tests.support.callers import logged_in
from tests.support.diagrams import chain, element
from tests.support.messages import receive, send, start_waiting, with_message


async def test_a_user_with_grants_sees_and_can_press_only_what_is_theirs(console):
    stack, runs = console.stack, {}
    for name in ("cash", "funds", "payroll"):
        await stack.put(f"projects/{name}", {})
        await stack.put(f"jobs/{name}", {"project": name})
        await stack.put(f"connections/{name}", {"url": "postgresql://db/x", "project": name})
        await stack.publish(chain(element("userTask", "ask"), job=name), name)
        runs[name] = await stack.reaches(await stack.start(name), "ask", "waiting")
    page = await console.open("/users")
    await button(page, "New user").click()
    await fill(page, Name="mei", Password=PASSWORD)
    await choose(page, "Role", "Only grants")
    for number, (role, project) in enumerate([("Author", "cash"), ("Viewer", "funds")], 1):
        await button(page, "Add a grant").click()
        await choose(page, f"Role of grant {number}", role)
        await choose(page, f"Project of grant {number}", project)
    await console.photograph(page, "admin-grants")
    await submit(page, "Create")
    await expect(row(page, "mei")).to_contain_text("Author in cash, Viewer in funds")

    page = await console.open("/jobs", user="mei")
    refused = []
    page.on("response", lambda reply: reply.status == 403 and refused.append(reply.url))
    await expect(button(page, "Run cash")).to_be_visible()
    await expect(row(page, "funds")).to_be_visible()
    await expect(button(page, "Run funds").or_(row(page, "payroll"))).to_have_count(0)
    await button(page, "New job").click()
    await fill(page, Name="sweep")
    await submit(page, "Create")
    await expect(button(page, "Run now")).to_be_visible()
    assert (await stack.get("jobs/sweep"))["project"] == "cash"
    for name, buttons in (("cash", 1), ("funds", 0)):
        await console.go(page, f"/runs/{runs[name]['id']}")
        await expect(page.get_by_role("link", name=name, exact=True).first).to_be_visible()
        await expect(button(page, "Terminate")).to_have_count(buttons)
    await console.go(page, "/connections")
    await expect(button(page, "Edit cash")).to_be_visible()
    await expect(button(page, "Edit funds").or_(row(page, "payroll"))).to_have_count(0)
    for link in await page.locator("nav a").all():
        await link.click()
        await expect(page.get_by_role("heading").first).to_be_visible()
        assert "payroll" not in await page.content()

    await console.go(page, "/system/tokens")
    await button(page, "New token").click()
    await fill(page, Name="upstream")
    await choose(page, "Role", "Operator")
    for label, option in (("Only these jobs", "cash"), ("Only these actions", "start")):
        await choose(page, label, option)
        await field(page, "Name").click()
    await console.photograph(page, "admin-narrowed-token")
    await button(page, "Create").click()
    await submit(page, "Done")
    await expect(row(page, "upstream")).to_contain_text("cash · start")
    assert not refused


async def test_changes_messages_and_webhooks_show_nothing_of_another_project(console):
    stack, changes = console.stack, {}
    for name in ("cash", "funds"):
        await stack.put(f"projects/{name}", {})
        await stack.put(f"jobs/{name}", {"project": name})
        await stack.publish(with_message(chain(receive(), job=name), f"{name}.paid"), name)
        await stack.put(f"webhooks/{name}", {"message": f"{name}.paid"})
        await start_waiting(stack, 4711, name)
        await send(stack, 4117, f"{name}.paid")
        await console.add_user(f"{name}-admin", "admin")
    await stack.put("users/mei", {"password": PASSWORD, "grants": [{"role": "author", "project": "cash"}]})
    await stack.put("tenants/default", {"four_eyes": True})
    asker = await logged_in(stack, "cash-admin", PASSWORD)
    for name in ("cash", "funds"):
        changes[name] = (await asker.put(f"jobs/{name}", {"project": name, "once": True}, status=202))["change"]
    page = await console.open("/messages", user="mei")
    refused = []
    page.on("response", lambda reply: reply.status == 403 and refused.append(reply.url))

    async def shows(locator):
        await expect(locator).to_be_visible()
        assert "funds" not in await page.content()

    mistyped = page.get_by_role("row").filter(has_text="4117")
    await shows(mistyped.filter(has_text="other keys"))
    await button(mistyped, "Discard").click()
    await submit(page, "Discard")
    await shows(mistyped.filter(has_text="Discarded"))
    await page.get_by_role("link", name="Awaited").click()
    await shows(button(page, "Send it"))
    await expect(page.get_by_role("link", name="Webhooks")).to_have_count(0)
    for path in ("/webhooks", "/webhooks/cash"):
        await console.go(page, path)
        await shows(page.get_by_text("your role cannot see it"))
    await console.go(page, f"/changes/{changes['funds']}")
    await shows(page.get_by_text("here is no change"))
    await console.go(page, "/changes")
    await shows(link := page.get_by_role("link", name="Job cash: to change"))
    await link.click()
    await button(page, "Approve").click()
    await submit(page, "Approve")
    await shows(page.get_by_text("Approved", exact=True))
    assert (await stack.get("jobs/cash"))["once"] and not refused
