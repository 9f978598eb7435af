"""The console on two servers behind nginx, with real mail, chat, file and database servers."""

import json
from urllib.parse import urlsplit

from playwright.async_api import expect

from batonflow.services.access.logins import SESSION_SECONDS
from tests.console.conftest import behind_proxy
from tests.console.editing import button, choose, field, fill, row, submit
from tests.support.diagrams import chain, element
from tests.support.ftp_servers import Pyftpdlib
from tests.support.mail_server import MailServer
from tests.support.stacks import eventually

pytestmark = behind_proxy


async def test_ftp_and_postgresql_connections_are_tried_saved_and_tried_again(console, postgres):
    page = await console.open("/connections", "author")
    dialog = page.get_by_role("dialog")

    async def try_typed(outcome, **typed):
        await fill(page, **typed)
        await button(dialog, "Test").click()
        await expect(dialog).to_contain_text(outcome)

    books = postgres.create_database()
    with Pyftpdlib() as ftp:
        await button(page, "New connection").click()
        await try_typed("That did not work", Name="files", URL=ftp.fields["url"], Password="not the password")
        await try_typed("It works", Password=ftp.fields["password"])
        await submit(page, "Create")

        await button(page, "New connection").click()
        await try_typed("does not exist", Name="books", URL=urlsplit(books)._replace(path="/absent").geturl())
        await try_typed("It works", URL=books)
        await submit(page, "Create")

        for name in ("files", "books"):
            await button(page, f"Test {name}").click()
            await expect(dialog).to_contain_text("It works")
            await page.keyboard.press("Escape")


async def test_mail_and_chat_channels_carry_an_alert_each_in_its_language(console, service):
    stack = console.stack
    service.answer(text='{"errcode": 0}', content_type="application/json")
    with MailServer(tls=None, login=False) as mail:
        await stack.put("connections/mail", {"url": mail.connection().url, "sender": "batch@example.com"})
        page = await console.open("/channels", "author")
        await button(page, "New channel").click()
        await fill(page, Name="desk", Recipients="ops@example.com")
        await submit(page, "Create")
        await button(page, "New channel").click()
        await choose(page, "Type", "WeCom")
        await fill(page, Name="night", URL=f"{service.url}/hook")
        await choose(page, "Language of its messages", "中文")
        await submit(page, "Create")

        await stack.publish(chain(element("userTask", "approve")))
        condition = {"type": "local_file", "path": f"{stack.folder}/absent.csv", "give_up_after": "PT1S"}
        await stack.put("jobs/job", {"conditions": {"trades": condition}})
        run = await stack.start()
        await eventually(lambda: mail.received and service.requests)

    link = f"{console.url}/#/runs/{run['id']}"
    [received], [posted] = mail.received, service.requests
    assert received.message["Subject"] == "Batonflow: job gave up waiting for its conditions"
    assert "Last seen: no file matches" in received.body() and link in received.body()
    chat = json.dumps(json.loads(posted.body), ensure_ascii=False)
    assert "job 已放弃等待条件" in chat and "没有匹配的文件" in chat and link in chat

    await console.go(page, "/alerts")
    await expect(row(page, "job")).to_contain_text("gave up after PT1S")
    await button(page, "中文").click()
    await expect(row(page, "job")).to_contain_text("条件 trades：等待 PT1S 后放弃")
    await page.goto(link)
    await expect(page.locator("header [data-status]")).to_have_text("失败")
    await expect(page.get_by_text("最后一次看到：没有匹配的文件").first).to_be_visible()


async def test_work_outlives_an_expired_session_a_lost_server_and_a_proxy_with_none(console):
    stack = console.stack
    page = await console.open("/parameters?edit=*", "author")
    await fill(page, Name="market", Value="SH")
    stack.advance(SESSION_SECONDS + 1)
    await button(page, "Create").dispatch_event("click")
    expired = page.get_by_role("dialog", name="Your login has expired")
    await expect(expired).to_be_visible()
    await console.log_in(page, "author")
    await expect(expired).to_have_count(0)
    await expect(field(page, "Value")).to_have_value("SH")

    await stack.stop_server(stack.server)
    await submit(page, "Create")
    await expect(row(page, "market")).to_contain_text("SH")

    await stack.stop_servers()
    await page.evaluate("dispatchEvent(new Event('focus'))")
    away = page.get_by_text("The server cannot be reached. Trying again")
    await expect(away).to_be_visible()
    await stack.restart()
    await expect(away).to_have_count(0)
    await expect(row(page, "market")).to_contain_text("SH")
