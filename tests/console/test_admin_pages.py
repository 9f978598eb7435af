"""Users, tokens, tenants, servers and the audit log, and who sees what."""

import re

import pytest
from playwright.async_api import expect

from tests.console.canvas import pick
from tests.console.conftest import PASSWORD
from tests.console.editing import MARKUP, browser_storage, button, choose, delete, field, fill, row, submit
from tests.support.diagrams import chain, script


async def test_users_are_managed_without_overwriting_one(console):
    await console.add_user("li", "operator")
    page = await console.open("/users")
    await button(page, "New user").click()
    await fill(page, Name="li", Display_name=MARKUP, Password="hush hush hush")
    assert "hush" not in await browser_storage(page)
    await button(page, "Create").click()
    await expect(page.get_by_role("dialog")).to_contain_text("The name li is taken")
    await fill(page, Name="ann")
    await submit(page, "Create")
    await expect(row(page, "ann")).to_contain_text(f"{MARKUP}Viewer")

    await button(page, "Edit ann").click()
    await choose(page, "Role", "Author")
    await console.stack.put("users/ann", {"enabled": False})
    await button(page, "Save").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Someone else changed")
    await console.photograph(page, "admin-conflict")
    await button(page, "Load their version").click()
    await expect(field(page, "Enabled")).not_to_be_checked()
    await choose(page, "Role", "Author")
    await submit(page, "Save")
    await expect(row(page, "ann")).to_contain_text("AuthorLocal userDisabled")
    await expect(button(page, "Edit ann")).to_be_focused()
    await delete(page, "ann")
    await expect(button(page, "Delete admin")).to_have_count(0)


async def test_a_token_is_shown_once_and_a_password_is_changed(console):
    page = await console.open("/system/tokens", "operator")
    await button(page, "New token").click()
    await fill(page, Name="nightly")
    await field(page, "Role").click()
    await expect(page.get_by_role("option")).to_have_text(["Viewer", "Operator"])
    await page.get_by_role("option", name="Operator").click()
    await button(page, "Create").click()
    token = await field(page, "Token").input_value()
    as_token = {"Authorization": f"Bearer {token}"}
    assert (await console.stack.get("me", headers=as_token))["role"] == "operator"
    await console.photograph(page, "admin-token")
    await submit(page, "Done")
    assert token not in await page.content() + await browser_storage(page)
    await button(page, "Revoke nightly").click()
    await submit(page, "Revoke")
    await console.stack.get("me", headers=as_token, status=401)

    await page.get_by_role("link", name="My password").click()
    await page.get_by_label("Current password").fill(PASSWORD)
    await page.get_by_label("New password").fill("another password")
    for repeated, outcome in (("a typo", "The two passwords differ"), ("another password", "has been changed")):
        await page.get_by_label("Repeat the password").fill(repeated)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text(outcome)).to_be_visible()
    await console.stack.post("login", {"name": "operator", "password": "another password"})


async def test_a_site_admin_works_in_another_tenant(console):
    page = await console.open("/system/tenants")
    await button(page, "New tenant").click()
    await fill(page, Name="east")
    await submit(page, "Create")
    await button(page, "Edit east").click()
    await fill(page, Pools="east-batch")
    await page.keyboard.press("Enter")
    await page.keyboard.press("Tab")
    await submit(page, "Save")
    await expect(row(page, "east")).to_contain_text("east-batch")

    await button(page, "Switch to east").click()
    await expect(page.get_by_role("link", name="Tenant: east")).to_be_visible()
    await console.go(page, "/users?edit=*")
    await fill(page, Name="li", Password=PASSWORD)
    await choose(page, "Role", "Admin")
    await submit(page, "Create")
    assert [user["name"] for user in (await console.stack.get("users", tenant="east"))["items"]] == ["li"]

    await page.get_by_role("link", name="Tenant: east").click()
    await button(page, "Switch to default").click()
    await expect(page.get_by_role("link", name="Tenant: east")).to_have_count(0)

    local = await console.open("/system/tenants", role=None)
    await console.log_in(local, "li")
    await expect(local.locator(".header-tabs a")).to_have_text(["API tokens", "My password"])


async def test_streams_and_links_follow_the_tenant_until_logout(console):
    stack = console.stack
    await stack.put("tenants/east", {"pools": ["default"]})
    await stack.publish(chain(script("step", "echo from the east")), tenant="east")
    run = await stack.post("jobs/job/runs", {}, tenant="east")
    page = await console.open("/system/tenants")
    await button(page, "Switch to east").click()
    await expect(page.get_by_role("link", name="Tenant: east")).to_be_visible()
    await console.go(page, f"/runs/{run['id']}")
    await pick(page, "step")
    await page.get_by_role("tab", name="Log").click()
    await expect(page.get_by_role("log")).to_contain_text("from the east")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download").click()
    assert "from the east" in (await (await download.value).path()).read_text()
    await button(page, "admin").click()
    await page.get_by_role("menuitem", name="Log out").click()
    await console.log_in(page, "admin")
    await button(page, "admin").click()
    await expect(page.get_by_text("Admin · default")).to_be_visible()


async def test_an_auditor_filters_the_log_and_changes_nothing(console):
    await console.stack.put("projects/clearing", {}, reason=MARKUP)
    await console.stack.put("snippets/close", {"text": "select 1"})
    page = await console.open("/audit", "auditor", "ann")
    rows = page.locator("tbody tr")
    await page.get_by_label("About").fill("clearing")
    await expect(rows).to_have_text([re.compile(f"project clearing: created.*{re.escape(MARKUP)}")])
    await console.go(page, "/audit?action=save_snippet&from=2020-01-01")
    await expect(rows).to_have_text([re.compile("snippet close")])
    await page.get_by_label("Last day").fill("2020-01-01")
    await expect(page.get_by_text("Nothing matches")).to_be_visible()
    await console.go(page, "/audit?user=ann")
    await expect(rows).to_have_text([re.compile("Log in")])
    await expect(page.get_by_role("link", name="Users")).to_have_count(0)
    await console.go(page, "/snippets")
    await expect(row(page, "close")).to_be_visible()
    await expect(page.locator("main button")).to_have_count(0)


async def add_examples(stack):
    addresses = ["http://127.0.0.1:8081", "http://127.0.0.1:8082"]
    examples = {
        "projects/clearing": {"description": "Clearing house", "addresses": addresses, "signing_key": "key"},
        "projects/clearing-night": {"parent": "clearing", "pool": "night"},
        "connections/files": {"url": "sftp://batch@127.0.0.1:2222", "password": "secret"},
        "connections/mail": {"url": "smtp://batch@127.0.0.1:2525"},
        "parameters/day": {"type": "trade_date", "value": "T-1", "calendar": "XSHG", "description": "Last trading day"},
        "parameters/api_key": {"type": "secret", "value": "secret"},
        "snippets/close": {"text": "update books\nset closed = true\nwhere day = :day"},
        "calendars/desk": {"excluded_weekdays": ["SAT", "SUN"], "excluded_dates": ["2027-01-01", "2027-10-01"]},
        "channels/ops": {"type": "mail", "to": "ops@example.com", "kinds": ["failure", "deadline"]},
        "tenants/east": {"display_name": "East branch", "pools": ["east-batch"]},
    }
    for path, body in examples.items():
        await stack.put(path, body)
    await stack.post("tokens", {"name": "nightly deploy", "days": 90})


DEFINITIONS = {
    "projects": "clearing",
    "connections": "files",
    "parameters": "day",
    "snippets": "close",
    "calendars": "desk",
    "channels": "ops",
}


async def test_a_viewer_sees_no_actions(console):
    await add_examples(console.stack)
    page = await console.open("/system", "viewer")
    await expect(row(page, "default")).to_be_visible()
    await expect(page.locator(".header-tabs a")).to_have_text(["Servers", "API tokens", "My password"])
    await expect(page.get_by_role("link", name=re.compile("Users|Audit log"))).to_have_count(0)
    for path, name in DEFINITIONS.items():
        await console.go(page, f"/{path}")
        await expect(row(page, name)).to_be_visible()
        assert set(await page.locator("main button").all_inner_texts()) <= {"Show more"}
    await console.go(page, "/connections?edit=files")
    await expect(field(page, "URL")).not_to_be_editable()
    await expect(button(page, "Save")).to_have_count(0)


async def test_a_server_is_drained_once_that_is_confirmed(console, tmp_path):
    stack = console.stack
    await stack.publish(chain(script("a", f"until [ -e {tmp_path}/go ]; do sleep 0.02; done")))
    run = await stack.start()
    await stack.reaches(run, "a", "running")
    [server] = (await stack.get("cluster"))["servers"]

    page = await console.open("/system/servers", role="viewer")
    await expect(page.get_by_role("row").filter(has_text=server["id"])).to_be_visible()
    await expect(button(page, "Drain")).to_have_count(0)

    page = await console.open("/system/servers")
    await button(page, "Drain").click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"Drain {server['id']}")
    assert not (await stack.get("cluster"))["servers"][0].get("draining")
    await button(page.get_by_role("dialog"), "Drain").click()
    await expect(page.get_by_role("row").filter(has_text=server["id"])).to_contain_text("Draining")
    await expect(button(page, "Drain")).to_have_count(0)
    assert (await stack.get("cluster"))["servers"][0]["draining"]
    (tmp_path / "go").touch()


@pytest.mark.parametrize(("language", "theme"), [("en", "light"), ("zh", "dark")])
async def test_every_page_fits_the_window(console, language, theme):
    await add_examples(console.stack)
    page = await console.open("/projects", language=language, theme=theme)
    lists = DEFINITIONS | {"users": "admin", "system/tenants": "east"}
    others = ["calendars/XSHG?year=2027", "audit", "system/servers", "system/tokens", "system/password"]
    for path in [*lists, *others, *(f"{path}?edit={name}" for path, name in lists.items())]:
        await console.go(page, f"/{path}")
        shown = ".editor-panel .page-body > :first-child" if "edit=" in path else "main :is(tbody, .year, form)"
        await expect(page.locator(shown).first).to_be_visible()
        await expect(page.get_by_role("status")).to_have_count(0)
        await expect(page.locator(".code-editor:not(:has(.cm-line))")).to_have_count(0)
        await console.photograph(page, f"admin-{re.sub(r'[/?=]', '-', path)}-{language}")
        bodies = page.locator(".page-body")
        assert await bodies.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)"), path
