"""Approvers, four eyes and the audit log's proof, as two people meet them."""

import json

from playwright.async_api import expect

from tests.console.editing import MARKUP, browser_storage, button, fill, row, submit
from tests.support.diagrams import chain, element, task


async def test_a_change_from_the_console_waits_for_a_second_person(console):
    stack = console.stack
    await stack.publish(chain(task("a")))
    ann = await console.open("/system/tenants", user="ann")
    bob = await console.open("/changes", user="bob")
    await button(ann, "Edit default").click()
    await ann.get_by_label("Four eyes").first.check()
    await submit(ann, "Save")

    await console.go(ann, "/users")
    await button(ann, "New user").click()
    await fill(ann, Name="cy", Password="hush hush hush")
    await button(ann, "Create").click()
    await expect(ann.get_by_text("Nothing has changed yet")).to_be_visible()
    await expect(button(ann, "Approve")).to_have_count(0)
    await ann.get_by_label("Why is this change needed?").fill(MARKUP)
    await button(ann, "Save").click()
    await expect(ann.get_by_label("Why is this change needed?")).to_have_count(0)
    await console.photograph(ann, "change-own")
    assert '"cy"' not in await browser_storage(ann)

    await bob.reload()
    await expect(row(bob, "ann")).to_contain_text(MARKUP)
    await console.photograph(bob, "changes")
    await bob.get_by_role("link", name="cy: new").click()
    await expect(bob.get_by_text("(new secret)")).to_be_visible()
    await button(bob, "Approve").click()
    await submit(bob, "Approve")
    await expect(bob.get_by_text("Approved", exact=True)).to_be_visible()
    assert "cy" in [user["name"] for user in (await stack.get("users"))["items"]]

    change = (await stack.publish(chain(task("a"), task("extra")), status=202))["change"]
    await console.go(bob, f"/changes/{change}")
    await expect(bob.locator(".difference-drawing [data-element-id=extra]")).to_be_visible()
    await console.photograph(bob, "change-flow")
    await expect(bob.get_by_text("two people must approve it")).to_be_visible()
    await button(bob, "Approve").click()
    await submit(bob, "Approve")
    await expect(bob.get_by_text("bob gave the first of two approvals")).to_be_visible()
    await expect(button(bob, "Approve")).to_have_count(0)
    await button(bob, "Reject").click()
    await submit(bob, "Reject")
    await expect(bob.get_by_text("Rejected", exact=True)).to_be_visible()
    assert len((await stack.get("jobs/job/versions"))["items"]) == 1


async def test_an_approver_decides_and_the_log_is_verified_and_exported(console):
    stack = console.stack
    await stack.publish(chain(element("userTask", "sign", **{"baton:approvers": "bob"})))
    run = await stack.reaches(await stack.start(), "sign", "waiting")
    ann, bob = [await console.open(f"/runs/{run['id']}", user=name) for name in ("ann", "bob")]
    for page in (ann, bob):
        await page.get_by_role("button", name="sign waits").click()
    await button(ann, "Approve").click()
    await expect(ann.get_by_text("you are not one of them")).to_be_visible()
    await expect(bob.get_by_text("approval by bob").first).to_be_visible()
    await console.photograph(bob, "approval")
    await button(bob, "Approve").click()
    assert (await stack.run(run, wait=30))["status"] == "succeeded"

    await console.go(bob, "/audit")
    async with bob.expect_download() as download:
        await bob.get_by_role("link", name="Export").click()
    checkpoint = json.loads((await (await download.value).path()).read_text().splitlines()[-1])["checkpoint"]
    await button(bob, "Verify").click()
    await expect(bob.get_by_role("dialog")).to_contain_text(checkpoint)
    await bob.keyboard.press("Escape")
    await stack.server.app.database.fetch("DELETE FROM audit WHERE number = 2")
    await button(bob, "Verify").click()
    await expect(bob.get_by_role("dialog")).to_contain_text("entry 2 was removed")
    await console.photograph(bob, "audit-verify")
