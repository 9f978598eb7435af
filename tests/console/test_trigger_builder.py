"""A job's triggers and backfills, in the browser."""

from datetime import UTC, datetime

from playwright.async_api import expect

from tests.support.diagrams import chain, element, task


async def scheduled_job(stack, xml, **trigger):
    """It is Tuesday 5 March 2030, 09:00 in Shanghai, and Friday is a holiday."""
    stack.clock.move_to(int(datetime(2030, 3, 5, 1, tzinfo=UTC).timestamp() * 1000))
    await stack.put(
        "calendars/desk",
        {"excluded_weekdays": ["SAT", "SUN"], "excluded_dates": ["2030-03-08"], "covers_until": "2031-12-31"},
    )
    await stack.publish(xml)
    triggers = {"close": {"type": "cron", "expression": "30 15 * * *", **trigger}} if trigger else {}
    await stack.put("jobs/job", {"timezone": "Asia/Shanghai", "triggers": triggers})


async def test_the_builder_previews_saves_pauses_and_resumes_a_cron_trigger(console):
    await scheduled_job(console.stack, chain(task("a")))
    page = await console.open("/jobs/job/triggers", role="author")
    await page.get_by_role("button", name="New trigger").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_label("Name").fill("close")
    await dialog.get_by_label("At hour").select_option("17")
    await dialog.get_by_label("At minute").select_option("5")
    await dialog.get_by_role("button", name="Tue").click()
    await dialog.get_by_label("Calendar", exact=True).fill("desk")
    await page.reload()

    await expect(dialog.get_by_label("Cron expression")).to_have_value("0 5 17 ? * MON,WED,THU,FRI")
    await expect(dialog.get_by_label("Next fires")).to_contain_text("2030-03-06 17:05:00 UTC+08:00")
    await expect(dialog.locator("[aria-live]")).to_contain_text("17:05")
    await expect(dialog.locator("[data-day='2030-03-07']")).to_have_text("717:05")
    await expect(dialog.locator("[data-day='2030-03-08']")).to_have_attribute("data-open", "false")
    await expect(dialog.locator("[data-day='2030-03-08']")).to_have_text("8")
    await dialog.get_by_role("button", name="Save").click()

    card = page.get_by_role("region", name="close")
    await expect(card).to_contain_text("2030-03-11 17:05:00")
    saved = (await console.stack.get("jobs/job"))["triggers"]["close"]
    assert (saved["expression"], saved["calendar"]) == ("0 5 17 ? * MON,WED,THU,FRI", "desk")
    await card.get_by_role("button", name="Pause").click()
    await card.get_by_role("button", name="Resume firing").click()
    await dialog.get_by_role("button", name="Resume firing").click()
    await expect(card).to_contain_text("Armed")


async def test_the_other_kinds_of_trigger_and_a_bad_expression(console):
    await scheduled_job(console.stack, chain(task("a")))
    page = await console.open("/jobs/job/triggers")
    dialog = page.get_by_role("dialog")
    for kind, label, text, first_fire in [
        ("daily_interval", "Each day from", "10:15", "2030-03-05 10:15:00"),
        ("calendar_interval", "First fire", "2030-04-01T07:00", "2030-04-01 07:00:00"),
        ("calendar_offset", "Open days to pass over", "2", "2030-04-03 08:00:00"),
    ]:
        await page.get_by_role("button", name="New trigger").click()
        await dialog.get_by_label("Name").fill(kind)
        await dialog.get_by_label("Cron expression").fill("61 * * * *")
        await expect(dialog.get_by_role("alert")).to_contain_text("61")
        await dialog.get_by_label("Type").select_option(kind)
        await dialog.get_by_label(label).fill(text)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("region", name=kind)).to_contain_text(first_fire)


async def test_a_backfill_is_planned_started_watched_and_cancelled(console):
    stack = console.stack
    await scheduled_job(stack, chain(element("userTask", "approve")), calendar="desk")
    page = await console.open("/jobs/job/backfill", role="operator")
    await page.get_by_role("button", name="New backfill").click()
    await page.get_by_label("First business date").fill("2030-02-27")
    await page.get_by_label("Last business date").fill("2030-03-04")
    await page.get_by_role("button", name="Dry run").click()
    await expect(page.get_by_role("button", name="Start runs: 4")).to_be_visible()
    await page.get_by_label("First business date").fill("2030-02-28")
    await page.get_by_role("button", name="Dry run").click()
    await expect(page.get_by_role("button", name="Start runs: 3")).to_be_visible()
    assert (await stack.get("runs"))["items"] == []

    await page.get_by_role("button", name="Start runs: 3").click()
    progress = page.get_by_role("region", name="Progress")
    await expect(progress).to_contain_text("Running 1")
    [first] = (await stack.get("runs"))["items"]
    await stack.act(await stack.reaches(first, "approve", "waiting"), "complete", "approve")
    await expect(progress).to_contain_text("1 of 3 succeeded")
    await expect(progress).to_contain_text("Not started 1")
    await page.get_by_role("button", name="Cancel the backfill").click()
    await page.get_by_role("button", name="Start no more runs").click()
    await expect(progress).to_contain_text("Cancelled")
    assert [run["business_date"] for run in (await stack.get("runs"))["items"]] == ["2030-03-01", "2030-02-28"]


async def test_the_editor_opens_with_current_values_and_remembers_the_hour(console):
    await scheduled_job(console.stack, chain(task("a")), calendar="desk")
    page = await console.open("/jobs/job/triggers", role="author")
    dialog, edit = page.get_by_role("dialog"), page.get_by_role("button", name="Edit close")
    await edit.click()
    await expect(dialog.get_by_label("Cron expression")).to_have_value("30 15 * * *")
    await page.reload()
    await expect(edit).to_be_visible()
    await console.stack.put("jobs/job", {"triggers": {"close": {"type": "cron", "expression": "0 5 7 ? * TUE"}}})
    await edit.click()
    for period in ("Hourly", "By the minute", "Monthly", "Daily or weekly"):
        await dialog.get_by_text(period, exact=True).click()
    await expect(dialog.get_by_label("Cron expression")).to_have_value("0 5 7 ? * TUE")


async def test_a_message_trigger_and_a_message_condition_are_saved(console):
    await scheduled_job(console.stack, chain(task("a")))
    page = await console.open("/jobs/job/triggers", role="author")
    dialog = page.get_by_role("dialog")
    await page.get_by_role("button", name="New trigger").click()
    await dialog.get_by_label("Name").fill("on_paid")
    await dialog.get_by_label("Calendar", exact=True).fill("desk")
    await dialog.get_by_label("Type").select_option("message")
    await dialog.get_by_label("Message name").fill("paid")
    await dialog.get_by_label("Variable for its key").fill("order")
    await dialog.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("region", name="on_paid")).to_contain_text("For each message named paid")

    await page.get_by_role("link", name="Conditions").click()
    await page.get_by_role("button", name="New condition").click()
    await dialog.get_by_label("Name").fill("prices")
    await dialog.get_by_label("Waits for").select_option("message")
    await dialog.get_by_label("Message name").fill("ready")
    await dialog.get_by_label("Message key").fill("${run.business_date}")
    await dialog.get_by_role("button", name="Save").click()
    await page.get_by_role("button", name="Check now").click()
    await expect(page.get_by_role("row", name="prices")).to_contain_text("it has not come")
