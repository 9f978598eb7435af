"""The pages for messages and webhooks."""

import pytest
from playwright.async_api import expect

from tests.console.canvas import shape
from tests.console.editing import button, field, fill, row, submit
from tests.support.days import latest
from tests.support.diagrams import script, task
from tests.support.gates import DAY, define
from tests.support.messages import define_waiting, send, start_waiting
from tests.support.stacks import eventually


async def test_an_operator_sees_why_a_message_waits_and_sends_the_right_one(console):
    stack = console.stack
    await define_waiting(stack)
    run = await start_waiting(stack, 4711)
    await send(stack, "<b>4117</b>", variables={"amount": 5})
    page = await console.open("/messages", "operator")
    mistyped = page.get_by_role("row").filter(has_text="<b>4117</b>")
    await expect(mistyped).to_contain_text("other keys")
    await button(mistyped, "Variables").click()
    await expect(page.get_by_role("dialog")).to_contain_text('"amount": 5')
    await page.keyboard.press("Escape")
    await button(mistyped, "Discard").click()
    await submit(page, "Discard")
    await expect(mistyped).to_contain_text("Discarded")

    await page.get_by_role("link", name="Awaited").click()
    await button(page, "Send it").click()
    await fill(page, Variables='{"amount": 0.10}')
    await submit(page, "Send")
    assert str((await stack.run(run, wait=20))["variables"]["amount"]) == "0.10"
    await page.get_by_role("link", name="Received").click()
    await expect(page.get_by_role("link", name="Reached wait in job")).to_have_attribute("href", f"#/runs/{run['id']}")
    await console.photograph(page, "messages")


async def test_a_mapping_is_corrected_on_the_delivery_that_it_refused(console):
    stack = console.stack
    page = await console.open("/webhooks", "author")
    await button(page, "New webhook").click()
    await fill(page, Name="bank", Name_of_the_message="paid", Key="${body.oder}")
    await submit(page, "Create")
    await row(page, "bank").get_by_role("link").click()
    url = await page.get_by_label("URL").input_value()

    async def deliver():
        async with stack.session.post(url, json={"order": 4711}) as reply:
            return reply.status

    assert await deliver() == 422
    await expect(page.get_by_role("row").filter(has_text="Refused")).to_contain_text("no value for ${body.oder}")
    await page.get_by_role("link", name="Use as a sample").click()
    await expect(field(page, "Body")).to_have_value('{"order": 4711}')
    await fill(page, Key="${body.order}")
    await button(page, "Try the mapping").click()
    await expect(page.get_by_role("dialog")).to_contain_text('"key": "4711"')
    await console.photograph(page, "webhook-mapping")
    await submit(page, "Save")
    assert await deliver() == 200
    await expect(page.get_by_role("row").filter(has_text="Accepted")).to_contain_text("paid 4711")
    await console.photograph(page, "webhook-deliveries")

    await button(page, "New URL").click()
    await submit(page, "New URL")
    await expect(page.get_by_label("URL")).not_to_have_value(url)
    assert await deliver() == 404


@pytest.mark.parametrize("how", ["Rerun", "Redo"])
async def test_a_rerun_or_redo_waits_for_the_choice_between_an_old_and_a_later_message(console, how):
    stack = console.stack
    await define_waiting(stack)
    old = (await send(stack, 1, variables={"n": 100}))["message"]
    await stack.start("job", {"order": 1}, business_date=DAY, wait=20)
    await send(stack, 1, variables={"n": 200})
    for expected in (100, 200):
        run = await latest(stack, "job")
        page = await console.open(f"/runs/{run['id']}" if how == "Rerun" else f"/today?date={DAY}&job=job", "operator")
        await button(page, how).click()
        dialog = page.get_by_role("dialog", name=how)
        await expect(dialog.get_by_role("group", name="Later")).to_contain_text("paid 1")
        await expect(button(dialog, how)).to_be_disabled()
        if expected == 100:
            await console.photograph(page, f"old-messages-{how}")
            await field(page, "Use the same messages").click()
        else:
            await button(dialog.get_by_role("group", name=f"Old {old}"), "Discard").click()
            await button(page.get_by_role("dialog", name="Discard"), "Discard").click()
            await expect(dialog).not_to_contain_text("Old messages")
        await button(dialog, how).click()
        await expect(dialog).to_have_count(0)
        assert (await stack.run(await latest(stack, "job"), wait=20))["variables"]["n"] == expected


async def test_a_rerun_of_a_run_that_a_later_message_has_replaced_must_be_confirmed(console):
    stack = console.stack
    await define(stack, "job", task("a"), triggers={"t": {"type": "message", "message": "paid"}})
    old, later = [(await send(stack, 1, variables={"n": n}, business_date=DAY))["runs"][0] for n in (100, 200)]
    await stack.run({"id": old}, wait=20)
    page = await console.open(f"/runs/{old}", "operator")
    await button(page, "Rerun").click()
    dialog = page.get_by_role("dialog", name="Rerun")
    await expect(dialog).to_contain_text(later)
    await expect(button(dialog, "Rerun")).to_be_disabled()
    await field(page, "Act on the old message").click()
    await button(dialog, "Rerun").click()
    await expect(dialog).to_have_count(0)
    rerun = await stack.run(await latest(stack, "job"), wait=20)
    assert (rerun["rerun_of"], rerun["variables"]["n"]) == (old, 100)


async def test_a_rerun_from_a_node_says_that_it_keeps_a_corrected_value(console):
    stack = console.stack
    await define(stack, "job", task("a"), task("b"), conditions={"rates": {"type": "message", "message": "paid"}})
    await send(stack, "", variables={"n": 100}, business_date=DAY)
    run = await stack.start("job", business_date=DAY, wait=20)
    later = (await send(stack, "", variables={"n": 200}, business_date=DAY))["message"]
    page = await console.open(f"/runs/{run['id']}", "operator")
    await shape(page, "b").click()
    await button(page, "Rerun from here…").click()
    dialog = page.get_by_role("dialog", name="Rerun from b")
    await expect(dialog).to_contain_text(f"Message {later} has corrected n for the condition rates.")
    await expect(button(dialog, "Rerun")).to_be_disabled()
    await console.photograph(page, "corrected-condition")
    await field(page, "Keep the old values").click()
    await button(dialog, "Rerun").click()
    await expect(dialog).to_have_count(0)
    rerun = await stack.until(await latest(stack, "job"), lambda seen: seen["inputs_changed"])
    assert (rerun["rerun_of"], rerun["variables"]["n"]) == (run["id"], 100)


@pytest.mark.parametrize("how", ["Resume", "Skip", "Redo"])
async def test_a_run_whose_key_came_again_on_another_date_goes_on_only_once_confirmed(console, how):
    stack = console.stack
    await define(stack, "job", script("a", "exit $code"), triggers={"t": {"type": "message", "message": "paid"}})
    [old] = (await send(stack, 1, variables={"code": 1}, business_date=DAY))["runs"]
    assert (await stack.run({"id": old}, wait=20))["status"] == "failed"
    [later] = (await send(stack, 1, variables={"code": 0}))["runs"]
    await stack.post(f"runs/{old}/variables", {"variables": {"code": 0}})
    page = await console.open(f"/today?date={DAY}&job=job" if how == "Redo" else f"/runs/{old}", "operator")
    await button(page, how).click()
    place = page.get_by_role("dialog") if how != "Skip" else page.locator("body")
    if how == "Resume":
        await button(place, how).click()
    await expect(place).to_contain_text(later)
    await place.get_by_label("Act on the old message").click()
    await button(place, how).click()

    async def date_is_done():
        return [run for run in (await stack.get("runs", business_date=DAY))["items"] if run["status"] == "succeeded"]

    [done] = await eventually(date_is_done)
    assert old in (done["id"], done["rerun_of"])


@pytest.mark.parametrize(("choice", "amounts"), [("of each message", [5, 100]), ("each key's last message", [5])])
async def test_a_redo_asks_which_instalments_to_repeat(console, choice, amounts):
    stack = console.stack
    await define(stack, "job", task("a"), triggers={"t": {"type": "message", "message": "paid"}})
    for amount in (100, 5):
        [id] = (await send(stack, 1, variables={"amount": amount}, business_date=DAY))["runs"]
        await stack.run({"id": id}, wait=20)
    page = await console.open(f"/today?date={DAY}&job=job", "operator")
    await button(page, "Redo").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text(f"Run {id} may have done the work")
    await expect(button(dialog, "Redo")).to_be_disabled()
    await dialog.get_by_label(choice).click()
    await button(dialog, "Redo").click()

    async def repeated():
        reruns = [run for run in (await stack.get("runs", business_date=DAY))["items"] if run["rerun_of"]]
        return len(reruns) == len(amounts) and reruns

    runs = [await stack.run(run, wait=20) for run in await eventually(repeated)]
    assert sorted(run["variables"]["amount"] for run in runs) == amounts
