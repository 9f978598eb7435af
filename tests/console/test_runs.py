import json
import re

from playwright.async_api import expect

from tests.console.canvas import field, pick, ready, shape
from tests.console.editing import MARKUP, button
from tests.support.diagrams import chain, each, element, extensions, script, task
from tests.support.web import Service


async def test_a_viewer_sees_no_actions(console):
    run = await console.stack.play(chain(script("step", "exit 1")))
    page = await console.open(f"/runs/{run['id']}", "viewer")
    actions = page.get_by_role(
        "button", name=re.compile("Retry|Skip|Mark done|Hold|Rerun|Resume|Terminate|New job|Run |Publish|Save|Import")
    )
    await expect(page.locator(".inspector")).to_contain_text("Attempt 1")
    await expect(actions).to_have_count(0)
    await console.go(page, "/jobs")
    await expect(page.get_by_role("link", name="job", exact=True)).to_be_visible()
    await expect(actions).to_have_count(0)
    await console.go(page, "/jobs/job")
    await ready(page)
    await pick(page, "step")
    await expect(field(page, "Name")).not_to_be_editable()
    await page.keyboard.press("Delete")
    await expect(shape(page, "step")).to_be_visible()
    await expect(actions.or_(page.locator(".palette, .djs-context-pad .entry"))).to_have_count(0)


async def test_markup_from_services_and_users_stays_text(console):
    async with Service() as service:
        service.answer(status=500, text=MARKUP, content_type="text/html")
        run = await console.stack.play(chain(task("call", "http", {"url": service.url})), {"note": MARKUP})
    await console.stack.put("jobs/job", {"description": MARKUP})
    page = await console.open(f"/runs/{run['id']}")
    await expect(page.locator(".inspector")).to_contain_text("<script>")
    await page.get_by_role("tab", name="Variables").click()
    await expect(page.get_by_role("tabpanel")).to_contain_text("<script>")
    assert await page.locator("main img, main script").count() == 0
    for path in ("/runs", "/jobs"):
        await console.go(page, path)
        await expect(page.get_by_role("table")).to_contain_text("<script>")
        assert await page.locator("main img, main script").count() == 0


async def test_numbers_keep_every_digit_on_the_way_in_and_out(console):
    await console.stack.publish(chain(element("userTask", "approve")))
    page = await console.open("/jobs/job/runs", "operator")
    await button(page, "Run now").click()
    await field(page, "Other variables").fill('{"id": 12345678901234567890123, "sum": 0.12345678901234567890}')
    await button(page, "Start").click()
    await expect(page.locator(".page-header")).to_contain_text("Waits for a person")
    await expect(shape(page, "approve")).to_have_text("approve")
    await page.get_by_role("button", name="approve waits for a person").click()
    await expect(button(page, "Approve")).to_be_visible()
    await page.get_by_role("tab", name="Variables").click()
    await expect(page.get_by_role("tabpanel")).to_contain_text("12345678901234567890123")
    await expect(page.get_by_role("tabpanel")).to_contain_text("0.1234567890123456789")

    trades = [{"id": 2**53 + number, "account": "清算"} for number in range(2000)]
    run = await console.stack.start(variables={"trades": trades})
    await page.keyboard.press("Control+k")
    await field(page, "Go to…").fill(run["id"][-8:])
    await button(page, f"job / {run['id'][-8:]}").click()
    await expect(page.get_by_role("heading")).to_have_text(run["id"][-8:])
    await page.get_by_role("tab", name="Variables").click()
    await expect(page.get_by_role("tabpanel")).to_contain_text(str(2**53 + 1))
    await console.photograph(page, "variables")
    async with page.expect_download() as download:
        await button(page, "Download trades").click()
    assert json.loads((await (await download.value).path()).read_bytes()) == trades


async def test_a_list_is_paged_and_a_filter_starts_it_again(console):
    stack = console.stack
    await stack.publish(chain(task("a")))
    ids = sorted([(await stack.start(wait=20))["id"] for _ in range(102)], reverse=True)
    page = await console.open("/runs", "viewer")

    async def shows(first, last):
        await expect(page.locator("tbody td:first-child")).to_have_text([id[-8:] for id in ids[first:last]])

    await shows(0, 50)
    await expect(button(page, "Newer")).to_be_disabled()
    await button(page, "Older").click()
    await shows(50, 100)
    await button(page, "Older").click()
    await shows(100, 102)
    await expect(button(page, "Older")).to_be_disabled()
    await button(page, "Newer").click()
    await shows(50, 100)
    await page.get_by_role("link", name=ids[60][-8:]).click()
    await expect(page.get_by_role("heading")).to_have_text(ids[60][-8:])
    await page.go_back()
    await shows(50, 100)
    await console.go(page, "/runs?status=succeeded")
    await shows(0, 50)


async def test_a_run_is_followed_through_a_restart_and_can_be_rerun(console):
    stack = console.stack
    await stack.publish(chain(script("post", "true"), element("userTask", "approve")))
    run = await stack.start()
    page = await console.open(f"/runs/{run['id']}", "operator")
    await expect(shape(page, "approve")).to_have_class(re.compile("tone-yellow"))
    await stack.stop_server(stack.server)
    await expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    await stack.restart()
    await stack.act(run, "complete", "approve")
    await expect(page.locator("header [data-status]")).to_have_text("Succeeded")
    await expect(page.get_by_text("The server cannot be reached")).to_have_count(0)
    await button(page, "Rerun").click()
    await expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text("post (script)")
    await page.get_by_role("dialog").get_by_role("button", name="Rerun").click()
    await expect(page.locator(".inspector")).to_contain_text("Rerun of")


async def test_a_large_diagram_and_a_long_log_are_shown_in_part(console):
    nodes = [task(f"step{number}") for number in range(299)]
    run = await console.stack.play(chain(*nodes, script("chatty", "seq -f 'line %.0f' 100000; exit 1")))
    page = await console.open(f"/runs/{run['id']}")
    await expect(page.locator(".djs-shape.tone-teal")).to_have_count(300)
    await expect(shape(page, "step298")).to_be_visible()
    await expect(shape(page, "step0")).to_be_hidden()
    await button(page, "Fit to the window").click()
    for node in ("start", "step150", "end"):
        await expect(shape(page, node)).to_be_in_viewport()
    await page.get_by_role("tab", name="Log").click()
    await expect(page.get_by_role("log")).to_contain_text("line 100000")
    assert await page.locator(".log-line").count() < 100
    await field(page, "Filter lines").fill("line 54321")
    await expect(page.locator(".log-line")).to_have_text(["line 54321"])

    await console.stack.publish(chain(element("userTask", "approve"), *(task(f"step{n}") for n in range(3000))))
    run = await console.stack.start()
    await console.go(page, f"/runs/{run['id']}")
    await expect(button(page, "Draw it")).to_be_visible()
    await page.locator(".timeline-row", has_text="approve").click()
    await button(page, "Approve").click()
    await expect(button(page, "Approve")).to_have_count(0)
    # On a busy machine, so many steps outlast the wait for a page.
    assert (await console.stack.run(run, wait=60))["status"] == "succeeded"
    await expect(page.locator("header [data-status]")).to_have_text("Succeeded")


async def test_a_long_run_is_counted_and_its_visits_are_paged(console):
    share = element("task", "share", extensions(outputs={"rest": "${10 % item}"}), each("items"))
    run = await console.stack.play(chain(share), {"items": [1] * 2500 + [0]})
    page = await console.open(f"/runs/{run['id']}")
    await expect(page.locator("main")).to_contain_text("2500/2501")

    await page.get_by_label("Visits to list").select_option("all")
    await page.get_by_role("button", name="Newer").click()
    await page.get_by_role("button", name="share [1001]").click()

    await expect(page.locator(".inspector")).not_to_contain_text("divides by zero")
    await page.get_by_label("Visits to list").select_option("failed")
    await expect(page.locator(".timeline-row")).to_have_count(1)
    await page.locator(".timeline-row").click()
    await expect(page.locator(".inspector")).to_contain_text("divides by zero")
