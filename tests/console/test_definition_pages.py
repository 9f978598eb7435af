"""Projects, connections, shared parameters, snippets, calendars and alert channels."""

import sqlite3

from playwright.async_api import expect

from tests.console.editing import browser_storage, button, choose, delete, field, fill, row, submit


async def test_projects_form_a_tree(console):
    await console.stack.put("projects/clearing", {"signing_key": "a signing key"})
    page = await console.open("/projects", "author")
    await button(page, "New project").click()
    await fill(page, Name="a-night", Addresses="http://127.0.0.1:8080")
    await page.keyboard.press("Enter")
    await choose(page, "Parent project", "clearing")
    await submit(page, "Create")
    await expect(page.locator("[data-depth]")).to_have_text(["root", "clearing", "a-night"])
    await expect(page.locator("[data-depth='1']")).to_have_text("a-night")
    assert (await console.stack.get("projects/a-night"))["addresses"] == ["http://127.0.0.1:8080"]

    await button(page, "Edit clearing").click()
    await fill(page, Pool="night")
    await submit(page, "Save")
    await expect(row(page, "clearing")).to_contain_text("nightStored")

    await button(page, "Delete clearing").click()
    await button(page, "Delete").click()
    await expect(page.get_by_role("dialog")).to_contain_text("a-night")
    await page.keyboard.press("Escape")
    await delete(page, "a-night")


async def test_a_connection_shows_its_schemes_options_and_is_tested(console, tmp_path):
    page = await console.open("/connections", "author")
    await button(page, "New connection").click()
    await choose(page, "Type", "SFTP")
    await fill(page, Name="books", Host_key="SHA256:abc", Password="not for sqlite")
    await expect(field(page, "Sender")).to_have_count(0)
    await fill(page, URL=f"sqlite://{tmp_path}/books.db")
    await expect(field(page, "Host key")).to_have_count(0)
    await submit(page, "Create")
    assert "host_key" not in await console.stack.get("connections/books")
    assert not (await console.stack.get("connections"))["items"][0]["has_password"]

    await button(page, "Test books").click()
    await expect(page.get_by_role("dialog")).to_contain_text("That did not work")
    sqlite3.connect(tmp_path / "books.db").close()
    await button(page, "Try again").click()
    await expect(page.get_by_role("dialog")).to_contain_text("It works")
    await console.photograph(page, "admin-test")
    await page.keyboard.press("Escape")

    await button(page, "Edit books").click()
    await fill(page, Pool_size="3")
    await submit(page, "Save")
    assert (await console.stack.get("connections/books"))["pool_size"] == 3
    await delete(page, "books")


async def test_a_connection_is_tested_as_typed_and_has_a_description(console, tmp_path):
    sqlite3.connect(tmp_path / "new.db").close()
    stored = {"url": f"sqlite://{tmp_path}/missing.db"}
    await console.stack.put("connections/books", stored)
    page = await console.open("/connections?edit=books", "author")
    await fill(page, URL=f"sqlite://{tmp_path}/new.db", Description="The ledger")
    await button(page.get_by_role("dialog"), "Test").click()
    await expect(page.get_by_text("It works")).to_be_visible()
    assert (await console.stack.get("connections/books"))["url"] == stored["url"]
    await submit(page, "Save")
    await expect(row(page, "books")).to_contain_text("The ledger")


async def test_a_reload_keeps_the_work_but_never_a_password(console):
    page = await console.open("/connections?edit=*", "author")
    for typed in ("ann:4711", "ann:4711@x", "ann:x@4711@127.0.0.1:22/in", "ann@127.0.0.1?password=4711"):
        await fill(page, URL=f"sftp://{typed}")
        assert "4711" not in (await browser_storage(page)).replace(console.stack.url, "")
    await fill(page, Name="files", URL="sftp://ann@127.0.0.1:2222", Password="hush-1", Private_key="hush-2")
    assert "hush" not in await browser_storage(page)
    await page.reload()
    await expect(field(page, "URL")).to_have_value("sftp://ann@127.0.0.1:2222")
    await expect(field(page, "Password")).to_have_value("")
    await fill(page, Password="hush-1")
    await submit(page, "Create")
    await expect(row(page, "files")).to_contain_text("Password")
    assert "files" not in await browser_storage(page)

    await button(page, "Edit files").click()
    await field(page, "Remove the stored one").check()
    await submit(page, "Save")
    await expect(row(page, "files")).not_to_contain_text("Password")


async def test_a_stale_save_is_a_conflict_even_after_a_reload(console):
    await console.stack.put("parameters/market", {"type": "string", "value": "SH"})
    page = await console.open("/parameters?edit=market", "author")
    await fill(page, Value="mine")
    await console.stack.put("parameters/market", {"type": "string", "value": "theirs"})
    await page.reload()
    await button(page, "Save").click()
    await button(page, "Load their version").click()
    await expect(field(page, "Value")).to_have_value("theirs")

    await fill(page, Value="mine")
    await console.stack.put("parameters/market", {"type": "string", "value": "theirs again"})
    await button(page, "Save").click()
    await submit(page, "Replace it with mine")
    assert (await console.stack.get("parameters/market"))["value"] == "mine"


async def test_parameters_keep_every_digit_and_hide_secrets(console):
    page = await console.open("/parameters", "author")
    await button(page, "New parameter").click()
    await choose(page, "Type", "Secret")
    await fill(page, Name="ceiling", Value="hush")
    await choose(page, "Type", "Decimal")
    assert "hush" not in await browser_storage(page)
    await fill(page, Value="12345678901234567890.10")
    await submit(page, "Create")
    await expect(row(page, "ceiling")).to_contain_text("12345678901234567890.10")

    await button(page, "Edit ceiling").click()
    await fill(page, Value="")
    await choose(page, "Type", "Secret")
    await fill(page, Value="hush")
    assert "hush" not in await browser_storage(page)
    await submit(page, "Save")
    await expect(row(page, "ceiling")).to_contain_text("SecretStored")
    await delete(page, "ceiling")


async def test_a_snippet_returns_to_an_earlier_version(console):
    page = await console.open("/snippets", "author")
    await button(page, "New snippet").click()
    await fill(page, Name="close", Text="select 1")
    await submit(page, "Create")
    await page.get_by_role("link", name="close").click()
    await fill(page, Text="select 2")
    await submit(page, "Save")
    await expect(row(page, "close")).to_contain_text("v2")

    await button(page, "Edit close").click()
    await choose(page, "Version", "v1")
    await button(page, "Edit from this version").click()
    await submit(page, "Save")
    latest = await console.stack.get("snippets/close")
    assert (latest["version"], latest["text"]) == (3, "select 1")
    await delete(page, "close")


async def test_a_calendar_is_made_imported_into_and_edited(console):
    def day(date):
        return page.locator(f"time[datetime='{date}']")

    page = await console.open("/calendars", "author")
    await button(page, "New calendar").click()
    await fill(page, Name="desk", Closed_dates="2040-02-30")
    await button(page, "Create").click()
    await expect(page.get_by_role("dialog")).to_contain_text("2040-02-30 is not a date")
    await fill(page, Closed_dates="2040-01-02\n")
    await submit(page, "Create")
    await expect(row(page, "desk")).to_contain_text("Covered until 2040-12-31")

    await console.go(page, "/calendars/desk?year=2041")
    await expect(day("2041-10-01")).to_have_attribute("data-day", "uncovered")
    await button(page, "Import dates").click()
    dates = "日期,节日\n2041年10月1日,国庆节\n2041年10月2日,国庆节\n".encode("gb18030")
    await page.locator("input[type=file]").set_input_files(
        {"name": "节假日.csv", "mimeType": "text/csv", "buffer": dates}
    )
    await button(page, "Import").click()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("encoding")
    await fill(page, Encoding="gb18030")
    await page.keyboard.press("Tab")
    await console.photograph(page, "admin-import")
    await submit(page, "Import")
    await expect(day("2041-10-01")).to_have_attribute("data-day", "closed")
    await expect(day("2041-10-03")).to_have_attribute("data-day", "open")
    await expect(page.get_by_text("Covered until 2041-12-31")).to_be_visible()

    await button(page, "Edit").click()
    await fill(page, Open_dates="2041-10-05")
    await submit(page, "Save")
    await expect(day("2041-10-05")).to_have_attribute("data-day", "open")
    await console.go(page, "/calendars")
    await delete(page, "desk")


async def test_the_list_gives_the_coverage_of_built_in_calendars(console):
    page = await console.open("/calendars")
    for name in ("weekdays", "XSHG", "BG"):
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
        await row.scroll_into_view_if_needed()
        await expect(row).to_contain_text((await console.stack.get(f"calendars/{name}"))["covers_until"] or "No end")


async def test_a_channel_keeps_its_address_through_an_edit(console, service):
    page = await console.open("/channels", "author")
    await button(page, "New channel").click()
    await choose(page, "Type", "Webhook")
    await fill(page, Name="night", URL=f"{service.url}/hush-1", Signing_key="hush-2")
    assert "hush" not in await browser_storage(page)
    await submit(page, "Create")
    await button(page, "Edit night").click()
    await field(page, "Serves every job that names no channels").uncheck()
    await submit(page, "Save")
    await expect(row(page, "night")).to_contain_text("Jobs that name it")

    await button(page, "Test night").click()
    await expect(page.get_by_role("dialog")).to_contain_text("A sample alert was sent")
    assert len(service.requests) == 1
    await page.keyboard.press("Escape")
    await delete(page, "night")


async def test_a_web_connection_is_tested_and_keeps_its_secrets_out_of_the_browser(console, service):
    page = await console.open("/connections?edit=*", "author")
    await fill(page, Name="bank", URL=f"{service.url}/v2")
    await fill(page, Proxy=service.url.replace("//", "//ann@"), Proxy_password="hush-1")
    await button(page.get_by_role("dialog"), "Test").click()
    await expect(page.get_by_text("It works")).to_be_visible()
    assert service.requests[0].headers["Proxy-Authorization"] == "Basic YW5uOmh1c2gtMQ=="
    assert "hush" not in await browser_storage(page)
    await submit(page, "Create")
    assert (await console.stack.get("connections"))["items"][0]["has_proxy_password"]
