"""Backfills, holds, alerts and checks say what has happened, and what will."""

import re

from playwright.async_api import expect

from tests.console.editing import button, field, row, submit
from tests.support.diagrams import chain, element, script, task
from tests.support.web import Service


async def test_a_dry_run_says_what_it_leaves_out_and_skips_and_no_key_starts_it(console):
    stack = console.stack
    await stack.publish(chain(task("a")))
    twice = {"type": "cron", "expression": "0 9,15 * * *"}
    await stack.put("jobs/job", {"triggers": {"twice": twice}, "once": True, "overlap": "replace"})
    by_hand = await stack.start(business_date="2025-06-02", wait=20)
    page = await console.open("/jobs/job/backfill", "operator")
    dialog = page.get_by_role("dialog")
    await button(page, "New backfill").click()
    for name in ("First business date", "Last business date"):
        await field(page, name).fill("2025-06-02")
    await button(page, "Dry run").click()
    await expect(dialog).to_contain_text(f"2025-06-02 · {by_hand['id'][-8:]}")
    await expect(dialog).not_to_contain_text("No trigger fires")

    await field(page, "Last business date").fill("2025-06-03")
    await page.keyboard.press("Enter")
    await expect(dialog).to_contain_text(re.compile("Overlap is replace.*1 of these will be skipped"))
    async with page.expect_response("**/backfills"):
        await page.keyboard.press("Enter")
    await console.photograph(page, "dry-run")
    assert (await stack.get("jobs/job/backfills"))["items"] == []
    await submit(page, "Start runs: 1")
    await expect(page.get_by_role("region", name="Progress")).to_contain_text("Left out")


async def test_a_hold_names_its_author_its_reason_and_the_runs_that_refused_it(console):
    stack = console.stack
    await stack.publish(chain(task("pay"), element("userTask", "sign")))
    run = await stack.reaches(await stack.start(business_date="2025-06-02"), "sign", "waiting")
    page = await console.open("/jobs/job/settings", "operator")
    await button(page, "Hold a node").click()
    await field(page, "Business date").fill("2025-06-02")
    await field(page, "Node").select_option("pay")
    await field(page, "Reason, for the record").fill("year-end audit")
    await button(page.get_by_role("dialog"), "Hold").click()
    await expect(page.get_by_role("dialog")).to_contain_text("cannot hold pay: it is succeeded")
    await submit(page, "Done")
    await page.reload()
    listed = re.compile(f"Held by operator.*year-end audit.*Not held in these runs.*{run['id'][-8:]}")
    await expect(row(page, "2025-06-02")).to_contain_text(listed)
    await console.photograph(page, "holds")


async def test_a_failing_channel_turns_red_and_an_alert_says_where_it_went(console):
    stack = console.stack
    async with Service() as good, Service() as bad:
        bad.answer(status=500, text="down")
        for name, service in (("good", good), ("bad", bad)):
            await stack.put(f"channels/{name}", {"type": "webhook", "url": service.url})
        page = await console.open("/channels")
        await expect(row(page, "bad")).to_contain_text("Nothing unsent")
        await stack.play(chain(script("a", "exit 1")))
        await expect(row(page, "bad")).to_contain_text(re.compile("1 unsent.*500"))
        await console.go(page, "/alerts")
        await expect(page.locator("tbody tr")).to_contain_text(re.compile("bad Failing.*500.*good Sent", re.S))
        await console.photograph(page, "alerts")


async def test_check_now_offers_to_update_a_run_that_waits_for_old_conditions(console):
    stack = console.stack
    await stack.publish(chain(task("a")), "typo")
    await stack.play(chain(task("a")), job="clearing")
    await stack.publish(chain(task("a")))
    await stack.put("jobs/job", {"conditions": {"cleared": {"type": "job", "job": "typo"}}})
    run = await stack.start()
    await stack.put("jobs/job", {"conditions": {"cleared": {"type": "job", "job": "clearing"}}})
    page = await console.open(f"/runs/{run['id']}", "operator")
    await expect(button(page, "Update the run")).to_be_visible()
    await console.go(page, "/jobs/job/conditions")
    await button(page, "Check now").click()
    await expect(page.get_by_text("All conditions hold")).to_be_visible()
    await console.photograph(page, "old-conditions")
    await button(page, "Update the run").click()
    await expect(button(page, "Update the run")).to_have_count(0)
    assert (await stack.run(run, wait=20))["status"] == "succeeded"
