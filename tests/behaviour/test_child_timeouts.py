"""A caller's timeout and cut-off reach its child."""

from batonflow.engine.timestamps import iso
from tests.support.diagrams import call, chain, element, path, subprocess, task, timer
from tests.support.stacks import embedded_only, states


async def start(stack, when):
    await stack.publish(chain(task("first"), element("userTask", "sign"), job="child"), "child")
    late = element("boundaryEvent", "late", when, attachedToRef="host") + path("late", "over")
    over = element("endEvent", "over", '<errorEventDefinition errorRef="timeout"/>')
    await stack.publish(chain(subprocess("host", call("call")), extra=late + over))
    run = await stack.start("job", {"until": iso(stack.server.app.clock.now() + 1_800_000)})
    [child] = (await stack.until(run, lambda seen: seen["children"]))["children"]
    child = await stack.reaches({"id": child}, "sign", "waiting")
    stack.advance(3601)
    assert (await stack.until(run, lambda seen: seen["status"] == "failed"))["error_code"] == "timeout"
    return run, child


async def finish(stack, run, child):
    await stack.act(await stack.reaches(child, "sign", "waiting"), "complete", "sign")
    ended = await stack.until(run, lambda seen: seen["status"] == "succeeded")
    assert ended["children"] == [child["id"]] and states(await stack.run(child), "first") == ["succeeded"]


@embedded_only
async def test_a_resume_goes_on_in_the_same_child(stack):
    run, child = await start(stack, timer("PT1H"))
    await stack.idle()
    assert [each["run"] for each in (await stack.get("alerts"))["items"]] == [child["id"]]
    await stack.restart()
    await stack.act(run, "resume")
    await finish(stack, run, child)


@embedded_only
async def test_the_child_is_resumed_only_once_the_cut_off_is_put_off(stack):
    run, child = await start(stack, timer("${until}", "timeDate"))
    await stack.restart()
    assert run["id"] in (await stack.act(child, "resume", status=409))["detail"]
    await stack.post(f"runs/{run['id']}/variables", {"variables": {"until": "2999-01-01T00:00"}})
    await stack.idle()
    await stack.act(child, "resume")
    await finish(stack, run, child)


async def failed_past_cut_off(stack):
    await stack.publish(chain(task("pay", outputs={"paid": "${amount}"}), job="child"), "child")
    late = element("boundaryEvent", "late", timer("${until}", "timeDate"), attachedToRef="call")
    await stack.publish(chain(call("call"), extra=late + task("other") + path("late", "other")))
    run = await stack.start("job", {"until": iso(stack.server.app.clock.now() + 1_800_000)})
    [child] = (await stack.until(run, lambda seen: seen["status"] == "failed"))["children"]
    stack.advance(3601)
    return run, {"id": child}


@embedded_only
async def test_the_refusals_past_a_calls_own_cut_off_lead_to_its_path(stack):
    run, child = await failed_past_cut_off(stack)
    assert f"`batonflow fire {run['id']} late`" in (await stack.act(child, "resume", status=409))["detail"]
    assert "Fire it" in (await stack.act(run, "resume", status=409))["detail"]
    await stack.act(run, "fire", "late")
    assert states(await stack.until(run, lambda seen: seen["status"] == "succeeded"), "other") == ["succeeded"]
    assert (await stack.run(child))["status"] == "terminated"


@embedded_only
async def test_a_child_whose_call_was_skipped_is_rerun_instead(stack):
    run, child = await failed_past_cut_off(stack)
    await stack.act(run, "skip", "call")
    assert "rerun this one" in (await stack.act(child, "resume", status=409))["detail"]
    again = await stack.act(child, "rerun", variables={"amount": 5})
    assert (await stack.until(again, lambda seen: seen["status"] == "succeeded"))["variables"]["paid"] == 5
