import re

from lxml import etree
from playwright.async_api import expect

from batonflow.engine.bpmn.attemper.markup import PROPERTIES
from batonflow.engine.bpmn.attemper.result_data import with_version
from tests.console.canvas import connect, drag_out, field, import_file, pick, publish, ready, rename, shape
from tests.console.conftest import also_behind_proxy
from tests.console.editing import button, choose
from tests.support import attemper
from tests.support.diagrams import chain, script, task
from tests.support.web import Service


@also_behind_proxy
async def test_draw_publish_run_fail_and_retry(console, tmp_path):
    page = await console.open(role=None)
    await console.log_in(page, await console.add_user("lin", "admin"))
    await page.get_by_role("link", name="Jobs", exact=True).click()
    await button(page, "New job").click()
    await field(page, "Name").fill("settle")
    await page.keyboard.press("Enter")
    await ready(page)

    fork = await drag_out(page, "Fork or join", 140, 380)
    fees = await drag_out(page, "Script", 260, 240)
    await field(page, "Name").fill("Fees")
    await field(page, "Script").fill('echo fee=5 > "$BATONFLOW_OUTPUT"')
    load = await drag_out(page, "Script", 260, 520)
    await expect(shape(page, load)).to_have_class(re.compile("tone-red"))
    await expect(page.locator(".problems")).to_contain_text("there is no script")
    await field(page, "Script").fill(f"echo looking for trades; cat {tmp_path}/trades")
    join = await drag_out(page, "Fork or join", 380, 380)
    branch = await drag_out(page, "Branch", 530, 380)
    paid = await drag_out(page, "End", 660, 240)
    free = await drag_out(page, "End", 660, 520)
    for source, target in [("start", fork), (fork, fees), (fork, load), (fees, join), (load, join), (join, branch)]:
        await connect(page, source, target)
    await connect(page, branch, paid)
    await field(page, "Condition").fill("${fee > 0}")
    await connect(page, branch, free)
    await page.get_by_label("Default flow").check()
    await expect(page.get_by_text("Problems:")).to_have_count(0)
    await publish(page)
    await expect(page.get_by_text("Published v1")).to_be_visible()

    await button(page, "Run now").click()
    await button(page, "Start").last.click()
    await expect(shape(page, load)).to_have_class(re.compile("tone-red"))
    await page.get_by_role("tab", name="Log").click()
    await expect(page.get_by_role("log")).to_contain_text("No such file")
    (tmp_path / "trades").write_text("600519\n")
    await field(page, "Reason").fill("the file came late")
    await button(page, "Retry").click()
    await expect(page.locator("header [data-status]")).to_have_text("Succeeded")
    await expect(page.get_by_role("log")).to_contain_text("600519")
    await expect(shape(page, paid)).to_have_class(re.compile("tone-teal"))
    await expect(shape(page, free)).not_to_have_class(re.compile("tone-"))
    run = await console.stack.get("runs/" + page.url.rpartition("/")[2])
    assert [(each["action"], each["user"], each["reason"]) for each in run["actions"]] == [
        ("retry", "lin", "the file came late")
    ]


async def test_the_second_to_save_keeps_their_work_and_overwrites_nothing(console):
    await console.stack.publish(chain(task("step")))
    first, second = [await console.open("/jobs/job", "author", user) for user in ("ann", "bo")]
    await rename(first, "step", "By Ann")
    await rename(second, "step", "By Bo")
    await first.keyboard.press("Control+s")
    await expect(first.get_by_text("Draft saved")).to_be_visible()
    await button(second, "Save draft").click()
    await expect(second.get_by_role("dialog")).to_contain_text("Draft by ann")
    await expect(second.get_by_role("list", name="Changes")).to_contain_text("- By Ann+ By Bo")
    await console.photograph(second, "conflict")
    assert "By Ann" in await console.stack.get("jobs/job/draft")
    await second.reload()
    await expect(shape(second, "step")).to_contain_text("By Bo")
    await button(second, "Save draft").click()
    await button(second, "Replace theirs with mine").click()
    await expect(second.get_by_text("Draft saved")).to_be_visible()
    assert "By Bo" in await console.stack.get("jobs/job/draft")


async def test_unsaved_work_survives_a_reload_and_an_expired_login(console):
    await console.stack.publish(chain(task("step")))
    page = await console.open("/jobs/job", "author")
    await rename(page, "step", "Undone")
    await button(page, "Undo").click()
    await expect(page.get_by_text("Published v1")).to_be_visible()
    await field(page, "Name").fill("Kept")
    await page.reload()
    await expect(shape(page, "step")).to_contain_text("Kept")
    await page.context.clear_cookies()
    await page.get_by_role("button", name="Versions").dispatch_event("click")
    await expect(page.get_by_text("Your login has expired")).to_be_visible()
    await console.log_in(page, "author")
    await expect(page.get_by_text("Your login has expired")).to_have_count(0)
    await page.keyboard.press("Control+s")
    await expect(page.get_by_text("Draft saved")).to_be_visible()
    assert "Kept" in await console.stack.get("jobs/job/draft")


HANDWRITTEN = """<?xml version="1.0" encoding="GBK"?>
<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:b="urn:batonflow:bpmn" xmlns:x="urn:other">
  <process id="清算">
    <startEvent id="1st"/><sequenceFlow sourceRef="1st" targetRef="对账"/>
    <scriptTask id="对账" scriptFormat="python" b:retries="2" x:owner="ops">
      <extensionElements><x:note level="2">留下</x:note><b:input name="args">["a"]</b:input></extensionElements>
      <multiInstanceLoopCharacteristics><loopDataInputRef>markets</loopDataInputRef></multiInstanceLoopCharacteristics>
      <script><![CDATA[if 1 < 2:
    print("a & b")
]]></script>
    </scriptTask>
    <boundaryEvent id="caught" attachedToRef="对账"><errorEventDefinition errorRef="LATE"/></boundaryEvent>
    <sequenceFlow sourceRef="对账" targetRef="end"/><sequenceFlow sourceRef="caught" targetRef="end"/>
    <endEvent id="end"/>
  </process>
</definitions>"""


async def test_an_imported_file_is_laid_out_and_keeps_its_meaning(console):
    await console.stack.put("jobs/清算", {})
    page = await console.open("/jobs/清算", "author")
    await import_file(page, HANDWRITTEN.encode("gbk"))
    await expect(page.locator(".djs-connection")).to_have_count(3)
    await publish(page)
    await expect(page.get_by_text("Published v1")).to_be_visible()
    saved = etree.fromstring((await console.stack.get("jobs/清算/flow")).encode())
    node = saved.find("{*}process[@id='清算']/{*}scriptTask[@id='对账']")
    assert (node.get("{urn:other}owner"), node.get("{urn:batonflow:bpmn}retries")) == ("ops", "2")
    assert node.findtext(".//{urn:other}note[@level='2']") == "留下"
    assert node.findtext("{*}script") == 'if 1 < 2:\n    print("a & b")\n'
    assert node.find("{*}multiInstanceLoopCharacteristics").get("{urn:batonflow:bpmn}collection") == "markets"
    assert saved.find("{*}error[@errorCode='LATE']").get("id") == saved.find(".//{*}errorEventDefinition").get(
        "errorRef"
    )
    assert saved.find(".//{*}startEvent").get("id") == "1st"


async def test_every_palette_item_can_be_added_by_keyboard_and_has_a_form(console):
    await console.stack.publish(chain(script("step", "true")))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await pick(page, "step")
    shapes = page.locator(".djs-shape")
    for item in await page.get_by_role("group", name="Palette").get_by_role("button").all():
        before = await shapes.count()
        await item.press("Enter")
        has_start = await item.inner_text() == "Event subprocess"
        await expect(shapes).to_have_count(before + 1 + has_start)
        await expect(field(page, "Name")).to_be_visible()
        await page.keyboard.press("Escape")
        await button(page, "Undo").press("Enter")
        await expect(shapes, await item.inner_text()).to_have_count(before)
        await field(page, "Find a node").fill("step")
        await page.get_by_role("option", name="step").click()


async def test_one_undo_removes_what_was_just_dragged_in(console):
    await console.stack.publish(chain(task("step")))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    for item in ("Subprocess", "Script", "Branch"):
        added = await drag_out(page, item, 300, 620)
        await button(page, "Undo").press("Enter")
        await expect(shape(page, added)).to_have_count(0)
        await expect(page.get_by_text("Published v1")).to_be_visible()


async def test_a_mail_preview_escapes_values_and_runs_no_script(console):
    body = "<h1>Hello ${who}</h1><p>end</p>"
    await console.stack.publish(chain(task("tell", "mail", {"to": "a@example.com", "body": body})))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await pick(page, "tell")
    await button(page, "Preview").click()
    await field(page, "Sample variables").fill('{"who": "<b>you</b>"}')
    await expect(page.frame_locator("iframe[sandbox='']").locator("h1")).to_have_text("Hello <b>you</b>")


async def test_a_diagram_keeps_attempers_version(console):
    xml = attemper.chain(attemper.node("rows", "sqlTask", sql="select 1", resultType="2"))
    await console.stack.publish(with_version(xml, "1.1.0"))
    page = await console.open("/jobs/job", "author")
    await rename(page, "rows", "Renamed")
    await publish(page)
    await expect(page.get_by_text("Published v2")).to_be_visible()
    saved = etree.fromstring((await console.stack.get("jobs/job/flow")).encode())
    stated = saved.find(f"{{*}}process/{PROPERTIES}")
    assert dict(stated.attrib) == {"name": "attemperVersion", "value": "1.1.0"}


async def test_typing_names_a_new_node_and_the_next_can_be_dragged_at_once(console):
    await console.stack.publish(chain(task("step")))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    added = [await drag_out(page, "Script", 150 * number, 620, typing=f"n{number}") for number in (1, 2, 3)]
    await page.keyboard.press("Enter")
    for number, id in enumerate(added, 1):
        await expect(shape(page, id)).to_have_text(f"n{number}")


async def test_a_mail_preview_knows_the_run_and_keeps_its_sample(console):
    body = "<p>${run.job} ${run.business_date} ${who!'nobody'} ${total!0}</p>"
    await console.stack.publish(chain(task("a")))
    await console.stack.start(variables={"who": "desk", "total": 7}, business_date="2027-01-04", wait=10)
    await console.stack.publish(chain(task("tell", "mail", {"to": "a@example.com", "body": body})))
    page = await console.open("/jobs/job", "author")
    text = page.frame_locator("iframe").locator("p")

    async def preview():
        await ready(page)
        await pick(page, "tell")
        await button(page, "Preview").click()

    await preview()
    await expect(text).to_have_text(re.compile(r"job \d{4}-\d\d-\d\d nobody 0"))
    await field(page, "Variables of a past run").click()
    await page.get_by_role("option", name="2027-01-04 · Succeeded").click()
    await field(page, "Sample variables").fill('{"who": "you"}')
    await page.reload()
    await preview()
    await expect(text).to_have_text("job 2027-01-04 you 7")


async def test_an_http_node_has_rows_a_list_of_methods_and_only_the_jobs_parameters(console):
    for name in ("market", "margin"):
        await console.stack.put(f"parameters/{name}", {"type": "string", "value": "SH"})
    await console.stack.put("jobs/job", {"shared_parameters": ["market"]})
    async with Service() as service:
        inputs = {"url": service.url, "query": '{"n": 1.10, "ids": ${ids}, "in": "${"a"}/b"}'}
        await console.stack.publish(chain(task("call", "http", inputs)))
        page = await console.open("/jobs/job", "author")
        await ready(page)
        await pick(page, "call")
        await choose(page, "Method", "PUT")
        headers, query = (page.get_by_role("group", name=name) for name in ("Headers", "Query"))
        await expect(field(query, "Value").last).to_have_value('${"a"}/b')
        await field(query, "Key").first.fill("rate")
        await button(headers, "Add").click()
        await field(headers, "Key").fill("X-Desk")
        await field(headers, "Value").press_sequentially('"a\\b" ${mar')
        await expect(page.get_by_role("option")).to_have_text(['"a\\b" ${market}'])
        await page.get_by_role("option").click()
        await publish(page)
        await console.stack.start(variables={"ids": [1, 2]}, wait=10)
    [sent] = service.requests
    assert (sent.method, sent.headers["X-Desk"]) == ("PUT", '"a\\b" SH')
    assert list(sent.query.items()) == [("rate", "1.10"), ("ids", "1"), ("ids", "2"), ("in", "a/b")]
