"""Work that was done is not done again, and errors reach whoever catches them."""

import pytest

from tests.support.diagrams import END, START, chain, diagram, each, element, path, script, task
from tests.support.stacks import embedded_only, states, visit_of
from tests.support.web import Service


def catching(host, definition="<errorEventDefinition/>"):
    return element("boundaryEvent", "caught", definition, attachedToRef=host)


@pytest.mark.parametrize("kind", ["deep", "large"])
async def test_a_reply_that_cannot_be_kept_takes_no_retry_and_no_boundary(stack, kind):
    async with Service() as service:
        service.answer(text="[" * 99 + "]" * 99 if kind == "deep" else "x" * 17_000_000)
        post = task("post", "http", {"url": service.url, "method": "POST"}, retries=2, retryDelay="PT0S")
        run = await stack.play(chain(post, extra=catching("post")))
        assert (run["status"], run["error_code"], states(run, "caught")) == ("failed", "bad_output", [])
        assert "did its work" in (await stack.act(run, "resume", status=409))["detail"]
        assert len(service.requests) == 1


@embedded_only
async def test_resuming_a_parent_does_not_repeat_its_childs_done_work(stack, service):
    service.answer(text="[" * 99 + "]" * 99)
    await stack.publish(chain(task("post", "http", {"url": service.url, "method": "POST"})), "child")
    run = await stack.play(chain(element("callActivity", "call", calledElement="child")))
    assert (await stack.act(run, "resume", wait=10))["status"] == "failed"
    assert len(service.requests) == 1


@embedded_only
async def test_resuming_a_loop_whose_list_did_not_fit_repeats_no_pass(stack, monkeypatch):
    monkeypatch.setattr("batonflow.engine.machine.step.MAX_VARIABLES_BYTES", 1000)
    loop = each("items", collectInto="all", collect="${bulk}")
    run = await stack.play(chain(task("post", loop=loop)), {"items": [1, 2], "bulk": "x" * 400})
    assert run["status"] == "failed"
    run = await stack.act(run, "resume", wait=10, variables={"bulk": ""})
    assert (run["status"], run["variables"]["all"]) == ("succeeded", ["x" * 400] * 2)
    assert states(run, "post") == ["succeeded"] * 2


@embedded_only
async def test_an_error_passes_through_a_caller_whose_other_branch_waits(stack):
    await stack.publish(
        diagram(START, element("endEvent", "end", '<errorEventDefinition errorRef="late"/>'), path("start", "end")),
        "inner",
    )
    branches = element("callActivity", "call", calledElement="inner") + element("userTask", "wait")
    await stack.publish(diagram(START, branches, END, path("start", "call", "end"), path("start", "wait")), "middle")
    call = element("callActivity", "call", calledElement="middle")
    await stack.publish(chain(call, extra=catching("call", '<errorEventDefinition errorRef="late"/>')))
    run = await stack.start(wait=5)
    assert (run["status"], states(run, "caught")) == ("succeeded", ["succeeded"])
    assert states(await stack.get(f"runs/{run['children'][0]}"), "wait") == ["cancelled"]


@embedded_only
async def test_a_hold_keeps_back_the_retry_of_a_pass_that_was_running(stack, tmp_path):
    source = f"until [ -e {tmp_path}/go ]; do sleep 0.02; done; exit 1"
    await stack.publish(chain(script("post", source, loop=each("items"), retries=1, retryDelay="PT0S")))
    run = await stack.start(variables={"items": [1]})
    await stack.reaches(run, "post", "running")
    await stack.act(run, "hold", "post")
    (tmp_path / "go").touch()
    run = await stack.until(run, lambda seen: states(seen, "post") in (["held"], ["failed"]))
    assert (states(run, "post"), len(visit_of(run, "post")["attempts"])) == (["held"], 1)
