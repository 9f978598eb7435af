"""Applies that come while a hold is in place or a run is under way."""

import json

import pytest

from batonflow.definitions import read_folder
from batonflow.schemas.definitions import Source
from batonflow.schemas.values import encode_json
from tests.support.callers import new_user
from tests.support.gates import DAY, becomes
from tests.support.stacks import embedded_only, states
from tests.support.steps import written

SIGN, PAY = "{id: sign, approval: Sign}", "{id: pay, type: noop}"
SET, NOOP, NAMED_NOOP = "{set: {a: 1}}", "{type: noop}", "{id: noop, type: noop}"


def job(*steps, fields=""):
    return {"job.yaml": f"{fields}\nsteps: [{', '.join(steps)}]"}


@pytest.fixture
def apply(stack, tmp_path_factory):
    async def send(files, status=200, query="", env=None, caller=stack):
        bundle = read_folder(written(tmp_path_factory.mktemp("folder"), files), {})
        bundle.source = Source("ours", env)
        return await caller.post(f"apply{query}", json.loads(encode_json(bundle)), status=status)

    return send


async def hold(stack, node, status=200):
    return await stack.call("PUT", f"jobs/job/holds/{DAY}/{node}", {}, status=status)


@embedded_only
async def test_only_a_step_with_its_own_id_can_be_held_for_a_date(stack, apply):
    await apply(job(SET, SET, NOOP, f"{{parallel: [{PAY}, {{id: wait, wait: PT1S}}]}}"))
    for node in ("set.2", "noop", "parallel.pay", "parallel.pay.end"):
        assert "Give the step an id" in (await hold(stack, node, 422))["detail"]
    for node in ("pay", "start", "wait"):
        await hold(stack, node)
    assert (await stack.get("jobs/job/holds"))["by_date"] == {DAY: ["pay", "start", "wait"]}


async def test_a_hold_does_not_pass_to_an_unnamed_step_that_comes_to_have_its_id(stack, apply):
    await apply(job(NAMED_NOOP, PAY))
    await hold(stack, "noop")
    [warning] = (await apply(job(PAY, NOOP)))["warnings"]
    assert f"noop is held for {DAY}" in warning["cause"]
    run = await stack.reaches(await stack.start(business_date=DAY), "start", "held")
    assert not states(run, "pay")
    await stack.call("DELETE", f"jobs/job/holds/{DAY}/noop", {})
    await becomes(stack, run, "succeeded")


@embedded_only
@pytest.mark.parametrize(
    ("node", "before", "after"),
    [("set.2", [SET, SET, PAY], [SET, PAY, SET]), ("noop", [NOOP, PAY], [PAY, NAMED_NOOP])],
)
async def test_a_rerun_takes_a_hold_on_an_unnamed_step_only_to_the_same_step(stack, apply, node, before, after):
    await apply(job(SIGN, *before))
    run = await stack.start()
    await stack.act(run, "hold", node)
    await stack.act(run, "terminate", wait=10)
    same = await stack.act(run, "rerun", latest=True)
    await stack.act(same, "complete", "sign")
    await stack.reaches(same, node, "held")
    await stack.act(same, "terminate", wait=10)

    await apply(job(SIGN, *after))
    await stack.act(same, "rerun", status=422, latest=True, **{"from": node})
    moved = await stack.act(same, "rerun", latest=True)
    assert (states(moved, "start"), moved["holds"]) == (["held"], [f"{node}@1"])
    await stack.act(moved, "release", f"{node}@1")
    await stack.act(moved, "complete", "sign")
    await becomes(stack, moved, "succeeded")


@pytest.mark.parametrize(("before", "after"), [("prod", ""), ("prod", "test"), (None, "prod")])
async def test_the_environment_stays_until_no_run_can_go_on(stack, apply, before, after):
    old, new = (job(SIGN, fields=f"description: {text}") for text in ("old", "new"))
    await apply(old, env=before)
    run = await stack.start()
    await apply(old, env=before)
    assert run["id"] in (await apply(new, 422, env=after))["detail"]
    assert run["id"] in (await apply(new, query="?dry_run=true", env=after))["warnings"][-1]["cause"]
    assert (await stack.get("jobs/job"))["description"] == "old"
    await stack.act(run, "reject", "sign", reason="wrong")
    await becomes(stack, run, "failed")
    await apply(new, 422, env=after)
    await stack.act(run, "terminate", wait=10)
    await apply(new, env=after)


@embedded_only
async def test_a_change_of_environment_is_checked_again_when_it_is_approved(stack, apply):
    ann, bob = [await new_user(stack, name, "admin") for name in ("ann", "bob")]
    await apply(job(SIGN), env="prod")
    await stack.put("tenants/default", {"four_eyes": True})
    change = (await apply(job(SIGN, PAY), 202, "?reason=switch", "test", ann))["change"]
    run = await stack.start()
    assert run["id"] in (await bob.post(f"changes/{change}/approve", status=409))["detail"]
    await stack.act(run, "terminate", wait=10)
    await bob.post(f"changes/{change}/approve")


@pytest.mark.parametrize(
    ("used", "files"),
    [
        (
            "connection books",
            {"connections.yaml": "books: {url: 'sqlite:///books.db'}"}
            | job(SIGN, "{sql: select 1, connection: books}"),
        ),
        ("job child", {"child.yaml": f"steps: [{PAY}]"} | job(SIGN, "{call: child}")),
        (
            "parameter token",
            {"parameters.yaml": "token: {type: secret, value: hunter22}"}
            | job(SIGN, fields="shared_parameters: [token]"),
        ),
        ("job job", job(SIGN, fields="parameters: {token: {type: secret, value: hunter22}}")),
    ],
)
async def test_what_a_live_run_needs_is_not_pruned(stack, apply, used, files):
    await apply(files)
    run, rest = await stack.start(), {"other.yaml": f"steps: [{PAY}]"} if used == "job job" else job(SIGN)
    for query in ("?prune=true&dry_run=true", "?prune=true"):
        assert f"{used} is used by run {run['id']} of job job" in (await apply(rest, 409, query))["detail"]
    await stack.act(run, "terminate", wait=10)
    assert "delete" in [each["action"] for each in (await apply(rest, query="?prune=true"))["changes"]]
