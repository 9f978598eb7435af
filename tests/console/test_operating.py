"""What an operator does about runs that have gone wrong, in the browser."""

import re

from playwright.async_api import expect

from tests.console.canvas import shape
from tests.console.editing import button, field, submit
from tests.support.diagrams import chain, diagram, element, path, script, task

CHECKS_ACCOUNT = chain(script("check", '[ "$account" = good ]'), script("pay", '[ "$amount" = 5 ]'))
HALF_FAILS = diagram(
    element("startEvent", "start"),
    element("parallelGateway", "fork"),
    script("bad", "exit 1"),
    element("userTask", "approve"),
    path("start", "fork", "bad"),
    path("fork", "approve"),
)


def status(page):
    return page.locator("header [data-status]")


async def test_typed_variables_and_corrections_are_never_dropped_unseen(console):
    stack = console.stack
    run = await stack.play(CHECKS_ACCOUNT, {"account": "bad", "amount": 1})
    page = await console.open(f"/runs/{run['id']}", "operator")
    await button(page, "Set variables too").click()
    await page.get_by_label("Variables to set").fill('{"account": "good"}')
    await page.get_by_label("Reason").fill("ask the bank")
    await button(page, "Hold").click()
    await expect(page.locator(".inspector")).to_contain_text(re.compile("Held by operator.*ask the bank"))
    assert (await stack.run(run))["variables"]["account"] == "good"
    await stack.act(run, "release", "check")

    await page.get_by_role("tab", name="Variables").click()
    await button(page, "Change amount").click()
    await field(page, "Value").fill("")
    await expect(button(page, "Save")).to_be_disabled()
    await button(page, "Cancel").click()

    await page.get_by_label("Variables to set").fill('{"amount": 5}')
    await button(page, "Rerun from here…").click()
    await expect(field(page, "Variables to set")).to_have_value(re.compile('"amount": 5'))
    await submit(page, "Rerun")
    await expect(status(page)).to_have_text("Succeeded")

    await console.go(page, f"/runs/{run['id']}")
    await expect(status(page)).to_have_text("Superseded")
    await button(page, "Rerun").click()
    await expect(page.get_by_label('Keep the correction account = "good"')).to_be_checked()
    await console.photograph(page, "rerun")
    await submit(page, "Rerun")
    await expect(page.locator(".inspector")).to_contain_text("(pay, line 1)")


async def test_a_run_that_was_rerun_says_so_and_no_longer_counts_as_failed(console):
    stack = console.stack
    old = await stack.play(CHECKS_ACCOUNT, {"account": "bad", "amount": 5})
    await stack.publish(HALF_FAILS, "half")
    await stack.reaches(await stack.start("half"), "bad", "failed")
    page = await console.open("/runs?status=failed", "operator")
    await expect(page.locator("tbody tr")).to_have_text([re.compile("half"), re.compile("jobFailed")])
    new = await stack.act(old, "rerun", wait=20, variables={"account": "good"}, reason="the account was wrong")
    await expect(page.locator("tbody tr")).to_have_text([re.compile("half")])
    await console.go(page, "/today")
    await expect(button(page, "Failed 0")).to_be_visible()
    await expect(page.get_by_role("region", name="Superseded")).to_contain_text(f"Rerun as {new['id'][-8:]}")

    await console.go(page, f"/runs/{old['id']}")
    await expect(status(page)).to_have_text("Superseded")
    await expect(page.get_by_role("button", name=re.compile("Retry|Resume|Skip"))).to_have_count(0)
    await page.get_by_role("tab", name="Interventions").click()
    await expect(page.get_by_role("tabpanel")).to_contain_text("the account was wrong")
    await console.photograph(page, "superseded")
    await page.get_by_role("link", name=new["id"][-8:]).click()
    await expect(status(page)).to_have_text("Succeeded")
    await page.get_by_role("tab", name="Interventions").click()
    await expect(page.get_by_role("tabpanel")).to_contain_text("the account was wrong")


async def test_a_failure_is_read_marked_done_and_found_in_the_audit_log(console):
    count = script("count", "seq -f 'a long line that wraps in the panel, number %.0f' 500; echo disk full; exit 1")
    flow = chain(count, task("sum", outputs={"double": "${rows * 2}"}), script("post", "exit 2"))
    run = await console.stack.play(flow, job="settle")
    page = await console.open(f"/runs/{run['id']}")
    await page.wait_for_function(
        """() => { const box = document.querySelector("[data-from-end]");
        return box?.scrollHeight > box?.clientHeight
            && box.firstChild.getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom + 1 }"""
    )
    await page.get_by_role("tab", name="Log").click()
    await page.get_by_label("Filter lines").fill("number 250")
    await page.get_by_role("button", name="number 250").click()
    for line in ("number 249", "number 251"):
        await expect(page.get_by_role("log").get_by_text(line)).to_be_in_viewport()
    await console.photograph(page, "log-context")

    await button(page, "Mark done").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Needed by sum")
    await field(page, "rows").fill("21")
    await console.photograph(page, "mark-done")
    await submit(page, "Mark done")
    await expect(page.locator(".inspector")).to_contain_text("exit code 2")
    assert (await console.stack.run(run))["variables"] == {"rows": 21, "double": 42}
    await expect(shape(page, "count")).to_have_class(re.compile("tone-violet"))
    await button(page, "Skip").click()
    await expect(page.locator(".inspector")).to_contain_text("Overview")
    await page.get_by_role("tab", name="Timeline").click()
    await page.locator(".timeline-row", has_text="Marked done").click()
    await expect(page.locator(".inspector")).to_contain_text("Decided byadmin")
    await console.photograph(page, "by-hand")

    await console.go(page, "/audit?about=settle")
    rows = page.locator("tbody tr").filter(has_text=run["business_date"] + " · ")
    await expect(rows).to_have_text([re.compile("Skip.*Node post"), re.compile("Mark done.*Variables set: rows")])
    await rows.first.get_by_role("link").click()
    await expect(status(page)).to_have_text("Succeeded")


async def test_approvals_are_approved_or_rejected_and_runs_are_acted_on_in_bulk(console):
    stack = console.stack
    await stack.publish(chain(element("userTask", "sign"), task("pay")))
    first, second, third, fourth = [await stack.start() for _ in range(4)]
    page = await console.open(role="operator")
    for run, answer, outcome in ((first, "Approve", "Succeeded"), (second, "Reject", "Failed")):
        await console.go(page, f"/runs/{run['id']}")
        await page.get_by_role("button", name="sign waits").click()
        await button(page, answer).click()
        await expect(status(page)).to_have_text(outcome)
    await expect(page.locator(".inspector")).to_contain_text("rejected by operator")

    await console.go(page, "/runs")
    for run in (first, third):
        await page.get_by_label(f"Select {run['id']}").check()
    await button(page, "Act on 2 selected…").click()
    await field(page, "Action").select_option("terminate")
    await console.photograph(page, "bulk")
    await button(page, "Terminate · 2").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Runs changed: 1. Refused: 1.")
    await submit(page, "Done")
    await console.go(page, "/runs?status=failed")
    await button(page, "Act on all that match…").click()
    await button(page, "Resume · 1").click()
    await stack.reaches(second, "sign", "waiting")
    assert [(await stack.run(run))["status"] for run in (third, fourth)] == ["terminated", "running"]
