"""Each tab acts as the user whom it shows, or not at all."""

from playwright.async_api import expect

from tests.console.conftest import PASSWORD, also_behind_proxy
from tests.console.editing import button, field
from tests.support.diagrams import chain, task


@also_behind_proxy
async def test_a_tab_never_acts_as_someone_else_and_follows_its_role(console):
    stack = console.stack
    await stack.publish(chain(task("a")))
    page = await console.open("/jobs/job/runs", "operator", "ann")
    await button(page, "Run now").click()
    await stack.put("users/bob", {"password": PASSWORD, "role": "admin"})
    await page.context.request.post(f"{console.url}/api/v1/login", data={"name": "bob", "password": PASSWORD})
    await button(page, "Start").dispatch_event("click")
    notice = page.get_by_role("dialog", name="bob has logged in")
    await expect(notice).to_be_visible()
    await console.photograph(page, "other-user")
    assert (await stack.get("runs"))["items"] == []

    await console.log_in(page, "ann")
    await expect(notice).to_have_count(0)
    await button(page, "Cancel").click()
    await stack.put("users/ann", {"role": "viewer"})
    await page.evaluate("dispatchEvent(new Event('focus'))")
    await expect(button(page, "Run now")).to_have_count(0)

    await page.clock.install()
    await stack.put("users/ann", {"enabled": False})
    await page.evaluate("dispatchEvent(new Event('focus'))")
    await expect(page.get_by_text("Your account is disabled")).to_be_visible()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.clock.run_for(30_000)
    assert [url for url in asked if not url.endswith("/me")] == [] and len(asked) <= 1


async def test_a_used_setup_link_leads_to_the_login_and_a_double_click_makes_one_token(console):
    await console.add_user("ann", "admin")
    page = await console.open("/setup?token=used", role=None)
    await page.get_by_role("link", name="Already set up? Log in").click()
    await console.log_in(page, "ann")
    await expect(page.get_by_role("heading", name="Today")).to_be_visible()
    await console.go(page, "/setup?token=used")
    await expect(page.get_by_role("heading", name="Today")).to_be_visible()

    await console.go(page, "/system/tokens")
    for name in ("clicked", "entered"):
        await button(page, "New token").click()
        await field(page, "Name").fill(name)
        if name == "clicked":
            await button(page, "Create").dblclick()
        else:
            await field(page, "Name").evaluate("input => { input.form.requestSubmit(); input.form.requestSubmit() }")
        await button(page, "Done").click()
    assert sorted(token["name"] for token in (await console.stack.get("tokens"))["items"]) == ["clicked", "entered"]
