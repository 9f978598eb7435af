"""Holds that outlast a version of the flow."""

import pytest

from tests.support.diagrams import chain, each, element, path, task
from tests.support.gates import DAY, becomes
from tests.support.stacks import embedded_only, states, visit_of

OLD, NEW = (chain(element("userTask", "approve"), task(node)) for node in ("pay", "transfer"))


async def hold(stack, node, method="PUT"):
    return await stack.call(method, f"jobs/job/holds/{DAY}/{node}", {})


@pytest.mark.parametrize("release", ["date", "pay", "start"])
async def test_a_hold_on_a_renamed_node_stops_the_run_until_it_is_released(stack, release):
    await stack.publish(chain(task("pay")))
    await hold(stack, "pay")
    await stack.publish(chain(task("transfer")))
    run = await stack.reaches(await stack.start(business_date=DAY), "start", "held")
    assert run["needs_person"] and "the hold on pay" in visit_of(run, "start")["waiting_for"]
    assert (await stack.start(wait=10))["status"] == "succeeded"
    await stack.restart()
    assert not states(await stack.run(run), "transfer")
    await (hold(stack, "pay", "DELETE") if release == "date" else stack.act(run, "release", release))
    assert states(await becomes(stack, run, "succeeded"), "transfer") == ["succeeded"]


@embedded_only
async def test_a_hold_on_the_new_name_stops_runs_and_reruns_of_the_old_version(stack):
    await stack.publish(OLD)
    ended, live = [await stack.start(business_date=DAY) for _ in range(2)]
    await stack.act(ended, "terminate", wait=10)
    await stack.publish(NEW)
    await stack.act(live, "hold", "transfer", status=404)
    assert [item["refusal"] for item in (await hold(stack, "transfer"))["items"]] == [None]
    assert states(await stack.act(live, "complete", "approve"), "pay") == ["held"]
    assert states(await stack.act(ended, "rerun"), "start") == ["held"]
    await hold(stack, "transfer", "DELETE")
    await becomes(stack, live, "succeeded")


@embedded_only
async def test_a_rerun_takes_over_the_runs_own_holds_but_not_one_whose_date_was_released(stack):
    await stack.publish(OLD)
    own, dated = await stack.start(), await stack.start(business_date=DAY)
    await stack.act(own, "hold", "pay")
    await hold(stack, "pay")
    for run in (own, dated):
        await stack.act(run, "terminate", wait=10)
    await hold(stack, "pay", "DELETE")
    await stack.publish(NEW)
    assert states(await stack.act(own, "rerun", latest=True), "start") == ["held"]
    assert (await stack.act(dated, "rerun", latest=True))["holds"] == []


@embedded_only
async def test_every_way_of_publishing_warns_of_a_hold_whose_node_is_gone(stack):
    await stack.publish(NEW)
    await stack.publish(OLD)
    await hold(stack, "pay")
    assert not (await stack.publish(OLD))["warnings"]
    warnings = [
        (await stack.put("jobs/job/draft", NEW))["problems"],
        (await stack.post("jobs/job/draft/publish", {}))["warnings"],
        (await stack.publish(NEW))["warnings"],
        (await stack.post("jobs/job/rollback", {"version": 1}))["warnings"],
        (await stack.post("apply", {"flows": {"job": NEW}}))["warnings"],
    ]
    assert all(f"pay is held for {DAY}" in warning["cause"] for [warning] in warnings)


@embedded_only
async def test_a_hold_that_comes_between_two_passes_stops_the_rest(stack):
    inside = (
        element("startEvent", "begin"),
        element("userTask", "approve"),
        task("pay"),
        path("begin", "approve", "pay"),
    )
    await stack.publish(chain(element("subProcess", "clients", each("${clients}", sequential=True), *inside)))
    run = await stack.start(variables={"clients": ["ann", "bob"]}, business_date=DAY)
    await stack.act(run, "complete", "approve")
    await stack.until(run, lambda seen: states(seen, "approve") == ["succeeded", "waiting"])
    await hold(stack, "pay")
    assert states(await stack.act(run, "complete", "approve"), "pay") == ["succeeded", "held"]
