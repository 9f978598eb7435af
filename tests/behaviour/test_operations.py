"""Actions by filter, holds ahead of time, statistics and retention."""

from tests.support.diagrams import chain, element, script, task
from tests.support.firing import cron, define, move
from tests.support.stacks import eventually, states, visit_of

DAY = 86_400


async def test_an_action_by_filter_reaches_only_the_runs_that_match(stack):
    await stack.publish(chain(element("userTask", "wait")))
    early = [await stack.start(business_date="2025-09-29") for _ in range(3)]
    late = await stack.start(business_date="2025-09-30")
    body = {"action": "terminate", "job": "job", "business_date": "2025-09-29", "reason": "holiday"}

    listed = await stack.post("runs/actions", {**body, "dry_run": True})
    assert [run["id"] for run in listed["items"]] == [run["id"] for run in early]
    assert (await stack.run(early[0]))["status"] == "running"

    assert await stack.post("runs/actions", body) == listed
    assert [(await stack.run(run))["status"] for run in [*early, late]] == ["terminated"] * 3 + ["running"]
    [refused] = (await stack.post("runs/actions", {"action": "resume", "job": "job"}))["items"]
    assert "no node has failed" in refused["refusal"]
    await stack.post("runs/actions", {"action": "terminate"}, status=422)


async def test_a_node_is_held_for_a_coming_business_date_only(stack):
    await stack.publish(chain(task("load"), task("pay")))
    await stack.put("jobs/job/holds/2025-09-30/pay", {"reason": "audit"})
    await stack.put("jobs/job/holds/2025-09-30/nope", status=404)
    await stack.restart()
    holds = await stack.get("jobs/job/holds")
    assert holds["by_date"] == {"2025-09-30": ["pay"]}
    assert [(each["user"], each["reason"]) for each in holds["details"]] == [("admin", "audit")]
    assert (await stack.start(business_date="2025-09-29", wait=10))["status"] == "succeeded"

    run = await stack.reaches(await stack.start(business_date="2025-09-30"), "pay", "held")
    assert states(run, "load") == ["succeeded"]
    await stack.call("DELETE", "jobs/job/holds/2025-09-30/pay")
    assert (await stack.run(run, wait=10))["status"] == "succeeded"


async def test_statistics_give_outcomes_and_durations_by_date(stack):
    await stack.publish(chain(element("userTask", "wait")))
    for seconds in (100, 300):
        run = await stack.start(business_date="2025-09-30")
        stack.advance(seconds)
        await stack.act(run, "complete", "wait")
    await stack.act(await stack.start(business_date="2025-09-29"), "terminate")

    first, second = (await stack.get("statistics", job="job", until="2025-09-30", days=2))["days"]
    assert (first["outcomes"], first["mean_ms"], second["outcomes"]) == ({"terminated": 1}, None, {"succeeded": 2})
    assert (second["mean_ms"] // 20_000, second["longest_ms"] // 20_000) == (10, 15)
    assert (await stack.get("statistics", job="other", until="2025-09-30"))["days"] == []


async def test_retention_deletes_only_whole_trees_of_final_runs_with_their_logs_and_folders(stack):
    await stack.publish(chain(script("check", 'echo checked | tee file; test "$fine" = true')), "child")
    await stack.publish(chain(element("callActivity", "call", calledElement="child")))
    await stack.publish(chain(element("userTask", "wait")), "waiting")
    done = await stack.start(variables={"fine": True}, key="eod", wait=10)
    failed, skipped = [await stack.start(wait=10) for _ in range(2)]
    await stack.act(skipped, "skip", "call")  # it succeeds, and its child stays failed
    waiting = await stack.start("waiting")
    rerun = await stack.act(failed, "rerun", wait=10, variables={"fine": True})
    stack.advance(80 * DAY)
    recent = await stack.start(variables={"fine": True}, wait=10)
    folders = stack.folder / "data" / "runs"
    assert (folders / done["id"]).exists()

    def an_hour_later_its_folder_is_gone():
        stack.advance(3600)
        return not (folders / done["id"]).exists()

    stack.advance(11 * DAY)
    await eventually(an_hour_later_its_folder_is_gone)
    left = {run["id"] for run in (await stack.get("runs"))["items"]}
    assert left == {id for run in (failed, rerun, skipped, waiting, recent) for id in (run["id"], *run["children"])}
    database = stack.server.app.database
    for table in ("journal", "log"):
        assert {row[0] for row in await database.fetch(f"SELECT run FROM {table}")} <= left
    assert (folders / failed["id"] / "file").exists()

    # Its cause lasts 400 days, so until then the key starts nothing.
    assert done["id"] in (await stack.post("jobs/job/runs", {"key": "eod"}, status=409))["detail"]
    stack.advance(310 * DAY)

    async def key_is_free():
        stack.advance(DAY)
        return (await stack.post("jobs/job/runs", {"key": "eod"}, status=None))[0] == 200

    await eventually(key_is_free)


async def test_retention_deletes_old_misses_and_backfills(stack):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron("0 12 * * *", end="2025-06-02")})
    await move(stack, "2025-06-03T00:00Z")
    await stack.post("jobs/job/backfills", {"from": "2025-05-30", "to": "2025-05-30"})

    async def rows():
        sql = "SELECT 'miss' FROM trigger_miss UNION SELECT status FROM backfill"
        return {row[0] for row in await stack.server.app.database.fetch(sql)}

    async def ended():
        return await rows() == {"miss", "succeeded"}

    async def gone():
        stack.advance(DAY)
        return not await rows()

    await eventually(ended)
    stack.advance(400 * DAY)
    await eventually(gone)


async def test_a_signals_key_is_never_taken_for_a_parents_request(stack):
    await stack.publish(chain(element("userTask", "stop"), element("userTask", "then"), job="child"), "child")
    await stack.publish(chain(element("callActivity", "call", calledElement="child")))
    parent = await stack.reaches(await stack.start(), "call", "running")
    child = {"id": parent["children"][0]}
    await eventually(lambda: stack.server.app.database.fetch("SELECT 1 FROM run WHERE id = $1", child["id"]))
    await stack.post(f"runs/{child['id']}/signals/stop", {"key": str(visit_of(parent, "call")["visit"])})
    await stack.act(parent, "terminate", wait=2)
    assert (await stack.run(child))["status"] == "terminated"
