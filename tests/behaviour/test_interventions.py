"""What people do to runs is carried out whole, and recorded where they will look for it."""

from tests.support.diagrams import call, chain, each, element, path, script, task
from tests.support.stacks import embedded_only, eventually, states, visit_of
from tests.support.web import Service

CHECKS = script("check", '[ "$ok" = yes ]')
SIGN = element("userTask", "sign")


async def failing(stack):
    return sorted(run["job"] for run in (await stack.get("runs", failing="true"))["items"])


async def test_a_rerun_takes_over_from_a_run_and_its_failed_child_through_a_restart(stack):
    await stack.publish(chain(CHECKS), "child")
    old = await stack.play(chain(call("sub")), {"ok": "no"})
    child = {"id": old["children"][0]}
    assert await failing(stack) == ["child", "job"]
    new = await stack.act(old, "rerun", wait=20, variables={"ok": "yes"}, reason="corrected", **{"from": "sub"})
    await stack.until(child, lambda run: run["rerun_as"])
    await stack.restart()
    for run in (old, child):
        seen = await stack.run(run)
        assert (seen["status"], seen["rerun_as"]) == ("failed", new["id"])
        assert not any(visit.get("allowed_actions") for visit in seen["nodes"])
    for run in (old, new):
        [asked] = (await stack.run(run))["actions"]
        assert (asked["action"], asked["node"], asked["reason"]) == ("rerun", "sub", "corrected")
    assert await failing(stack) == []
    counts = (await stack.get("overview"))["counts"]
    assert (counts["failed"], counts["rerun"], counts["succeeded"]) == (0, 2, 2)
    assert (await stack.get("statistics"))["days"][0]["outcomes"] == {"rerun": 2, "succeeded": 2}


async def test_a_rerun_that_never_starts_leaves_the_run_failed(stack):
    old = await stack.play(chain(CHECKS), {"ok": "no"})
    await stack.publish(chain(task("a")), "never")
    await stack.put("jobs/job", {"conditions": {"first": {"type": "job", "job": "never"}}})
    new = await stack.act(old, "rerun")
    await stack.until(old, lambda run: run["rerun_as"])
    await stack.act(new, "terminate")
    seen = await stack.until(old, lambda run: not run["rerun_as"])
    assert "retry" in visit_of(seen, "check")["allowed_actions"] and await failing(stack) == ["job"]


@embedded_only
async def test_a_preview_lists_the_corrections_that_a_rerun_drops(stack):
    adds = task("add", outputs={"total": "${total + 1}"})
    run = await stack.play(chain(adds, CHECKS), {"ok": "no", "total": 0})
    await stack.act(run, "variables", variables={"ok": "yes", "total": 7})

    async def dropped(**query):
        return [tuple(each.values()) for each in (await stack.get(f"runs/{run['id']}/rerun", **query))["dropped"]]

    assert await dropped() == [("total", 7, False)]
    assert await dropped(**{"from": "add"}) == [("total", 7, False)]
    assert await dropped(**{"from": "check"}) == []
    await stack.act(run, "terminate", status=422, variables={"ok": "yes"})


@embedded_only
async def test_a_whole_rerun_keeps_the_corrections_that_no_node_works_out(stack):
    adds = task("add", outputs={"total": "${total + rate}"})
    run = await stack.play(chain(adds, CHECKS), {"ok": "no", "total": 0, "rate": 3})
    await stack.act(run, "variables", variables={"ok": "yes", "total": 7, "rate": 4})
    assert [each["name"] for each in (await stack.get(f"runs/{run['id']}/rerun"))["corrections"]] == ["ok", "rate"]

    async def outcome(**body):
        new = await stack.act(run, "rerun", wait=20, **body)
        return new["status"], new["variables"]["total"]

    assert await outcome() == ("succeeded", 4)
    assert await outcome(variables={"rate": 5}) == ("succeeded", 5)
    assert await outcome(drop_corrections=True) == ("failed", 3)


async def test_a_run_that_an_earlier_version_reran_offers_no_retry(stack, monkeypatch):
    monkeypatch.setattr("batonflow.engine.machine.drive.announce_rerun", lambda step, earlier: None)
    await stack.publish(chain(CHECKS), "child")
    old = await stack.play(chain(call("sub")), {"ok": "no"})
    new = await stack.act(old, "rerun", wait=20, variables={"ok": "yes"}, reason="corrected")
    for run in ({"id": old["children"][0]}, old):
        seen = await stack.run(run)
        assert seen["rerun_as"] == new["id"] and not any(visit.get("allowed_actions") for visit in seen["nodes"])
        [asked] = (await stack.until(run, lambda run: run["actions"]))["actions"]
        assert (asked["action"], asked["user"], asked["reason"]) == ("rerun", "admin", "corrected")


@embedded_only
async def test_a_rejection_takes_its_boundary_or_fails_the_node_until_it_is_asked_again(stack):
    caught = element("boundaryEvent", "no", "<errorEventDefinition/>", attachedToRef="sign")
    await stack.publish(chain(SIGN, task("pay"), extra=caught + task("tell") + path("no", "tell")), "guarded")
    run = await stack.act(await stack.start("guarded"), "reject", "sign", wait=20)
    assert (run["status"], states(run, "tell"), states(run, "pay")) == ("succeeded", ["succeeded"], [])

    await stack.publish(chain(SIGN, element("receiveTask", "paid")))
    run = await stack.act(await stack.start(), "reject", "sign", wait=20, reason="too much")
    assert (run["status"], run["error_code"]) == ("failed", "rejected") and "by admin: too much" in run["error"]
    await stack.act(run, "approve", "sign", status=409)
    await stack.act(run, "resume")
    assert visit_of(await stack.act(run, "approve", "sign"), "sign")["completed_by"] == "admin"
    await stack.act(run, "approve", "paid", status=409)


@embedded_only
async def test_a_node_lists_what_later_nodes_need_from_it(stack):
    first = script("first", "exit 1", outputs={"file": "${result.stdout}", "unused": "${1}"})
    later = (
        script("later", 'cat "$file" ${own}'),
        task("each", outputs={"x": "${item + rows + day}"}, loop=each("${xs}")),
    )
    run = await stack.play(chain(first, *later), {"day": 1})
    items = (await stack.get(f"runs/{run['id']}/nodes/first/outputs"))["items"]
    needed = {"file": ["later"], "unused": [], "rows": ["each"], "xs": ["each"]}
    assert {item["name"]: item["read_by"] for item in items} == needed
    await stack.get(f"runs/{run['id']}/nodes/other/outputs", status=404)


async def test_the_audit_log_finds_every_action_by_job_and_holds_no_value(stack):
    await stack.publish(chain(SIGN, CHECKS), "settle")
    run = await stack.start("settle", {"ok": "no"}, business_date="2025-06-02")
    await stack.act(run, "approve", "sign", wait=20, variables={"note": "private words"})
    await stack.post("runs/actions", {"action": "skip", "node": "check", "runs": [run["id"]]})
    await stack.run(run, wait=20)
    await stack.act(run, "rerun")
    entries = (await stack.get("audit", about="settle"))["items"]
    done = [tuple(entry["run"].values()) for entry in entries if entry["run"]]
    actions = [("rerun", None, []), ("skip", "check", []), ("approve", "sign", ["note"])]
    assert done == [(run["id"], "settle", "2025-06-02", *action) for action in actions]
    assert "private" not in str(entries)
    assert [entry["run"]["node"] for entry in (await stack.get("audit", action="skip"))["items"]] == ["check"]


async def test_a_run_that_has_not_started_takes_its_jobs_new_conditions(stack):
    for job in ("job", "never", "other"):
        await stack.publish(chain(task("a")), job)

    def waits_for(job, **more):
        return {"conditions": {"first": {"type": "job", "job": job, **more}}}

    await stack.put("jobs/job", waits_for("never"))
    run = await stack.start()
    await stack.act(run, "conditions/update", status=409)
    await stack.put("jobs/job", waits_for("other", give_up_after="PT1M"))
    assert (await stack.post("jobs/job/conditions/check", {}))["runs_with_old_conditions"] == [run["id"]]
    await stack.act(run, "conditions/update")
    await stack.restart()
    await stack.until(run, lambda seen: "other" in str(seen["awaited"]))
    assert not (await stack.get(f"runs/{run['id']}/conditions"))["has_old_conditions"]
    stack.advance(120)
    assert (await stack.run(run, wait=20))["error_code"] == "conditions_gave_up"

    await stack.put("jobs/job", {})
    await stack.act(run, "conditions/update")
    assert states(await stack.act(run, "resume", wait=20), "a") == ["succeeded"]
    await stack.act(run, "conditions/update", status=409)


@embedded_only
async def test_a_channel_that_is_deleted_does_not_seem_to_have_had_the_alert(stack):
    async def are(*wanted):
        alerts = (await stack.get("alerts"))["items"]
        return alerts and tuple(each["state"] for each in alerts[0]["deliveries"]) == wanted

    async with Service() as service:
        service.answer(status=500, text="down")
        await stack.put("channels/ops", {"type": "webhook", "url": service.url})
        await stack.play(chain(script("a", "exit 1")))
        await eventually(lambda: are("failing"))
    await stack.call("DELETE", "channels/ops")
    stack.advance(600)
    await eventually(are)
