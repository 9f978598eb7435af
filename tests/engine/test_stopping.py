"""Work that is stopped in doubt is unknown, and a terminate end hides no failure."""

import pytest

from batonflow.schemas.errors import Conflict
from tests.engine.driver import SERVICE, Engine, Fails, Hangs, request
from tests.support.diagrams import START, call, chain, diagram, each, element, path, subprocess, task, timer

PAY = request("pay")
TERMINATE = element("endEvent", "stop", "<terminateEventDefinition/>")
HOSTS = {
    "task": PAY,
    "subprocess": subprocess("host", PAY),
    "loop": request("pay", loop=each("${items}")),
    "call": call("pay"),
}


def slow_bank(path):
    if path == "pay":
        raise Hangs


def with_fallback(node, engine):
    late = element("boundaryEvent", "late", timer("PT1M"), attachedToRef="host" if "host" in node else "pay")
    engine.publish(chain(PAY), "child")
    run = engine.start(chain(node, request("book"), extra=late + request("other") + path("late", "other")), items=[1])
    engine.advance(minutes=1)
    return run


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("decision", "then"), [("complete", "book"), ("skip", "other")])
def test_a_timer_that_interrupts_a_call_waits_for_a_decision(host, decision, then):
    engine = Engine(slow_bank)
    run = with_fallback(HOSTS[host], engine)
    assert (run.status, run.states("pay"), engine.sent) == ("running", ["unknown"], ["pay"])
    assert (run.act(decision, "pay").status, engine.sent) == ("succeeded", ["pay", then])


def test_it_can_be_retried_instead_unless_all_around_it_is_stopped():
    engine = Engine(slow_bank)
    run, inner = with_fallback(PAY, engine), with_fallback(HOSTS["subprocess"], engine)
    engine.service, engine.sent = lambda path: None, []
    assert (run.act("retry", "pay").status, engine.sent) == ("succeeded", ["pay", "book"])
    with pytest.raises(Conflict, match="Skip it"):
        inner.act("retry", "pay")


def test_with_on_unknown_fail_the_boundary_is_taken_and_an_alert_goes_out():
    engine = Engine(slow_bank)
    run = with_fallback(request("pay", onUnknown="fail"), engine)
    assert (run.states("pay"), engine.sent) == (["unknown"], ["pay", "other"])
    assert [alert.alert for alert in engine.alerts] == ["unknown_outcome"]


def test_work_that_succeeds_before_it_can_be_stopped_takes_no_boundary():
    engine = Engine(slow_bank)
    engine.deliver = lambda message, deliver=engine.deliver: type(message).__name__ == "StopTask" or deliver(message)
    run = with_fallback(PAY, engine)
    engine.report(*engine.hanging.values(), "succeeded")
    engine.play()
    assert (run.status, engine.sent) == ("succeeded", ["pay", "book"])


@pytest.mark.parametrize(("success", "then"), [(True, "book"), (False, "other")])
def test_a_callback_decides_an_interrupted_call(success, then):
    engine = Engine()
    run = with_fallback(task("pay", "http", {"url": SERVICE + "pay", "mode": "async"}), engine)
    assert run.states("pay") == ["unknown"]
    run.call_back(success)
    assert (run.status, engine.sent) == ("succeeded", ["pay", then])


def test_terminating_a_run_ends_it_and_says_what_is_in_doubt():
    engine = Engine(slow_bank)
    run = engine.start(chain(PAY)).act("terminate")
    assert (run.status, run.states("pay"), len(engine.alerts)) == ("terminated", ["unknown"], 1)


def racing_a_terminate_end(node, engine):
    """The node's branch runs beside one that ends the run after a minute."""
    fork, wait = element("parallelGateway", "fork"), element("intermediateCatchEvent", "wait", timer("PT1M"))
    first = "host" if "host" in node else "pay"
    flows = path("start", "fork", first, "book") + path("fork", "wait", "stop") + path("fork", "idle")
    run = engine.start(
        diagram(START, fork, wait, node, request("book"), element("userTask", "idle"), TERMINATE, flows), items=[1]
    )
    engine.advance(minutes=1)
    return run


@pytest.mark.parametrize("host", HOSTS)
def test_a_terminate_end_waits_for_work_in_doubt(host):
    run = racing_a_terminate_end(HOSTS[host], Engine(slow_bank).publish(chain(PAY), "child"))
    assert (run.status, run.states("pay"), run.states("idle")) == ("running", ["unknown"], ["cancelled"])
    assert (run.act("complete", "pay").status, run.states("book")) == ("succeeded", [])


@pytest.mark.parametrize("host", HOSTS)
def test_a_terminate_end_leaves_a_failed_node_to_be_retried(host):
    def closed(path):
        raise Fails

    engine = Engine(closed).publish(chain(PAY), "child")
    run = racing_a_terminate_end(HOSTS[host], engine)
    assert (run.status, run.states("pay"), run.states("idle")) == ("failed", ["failed"], ["cancelled"])
    engine.service = lambda path: None
    assert (run.act("resume").status, engine.sent) == ("succeeded", ["pay", "pay"])


def test_a_terminate_end_hides_no_failure_in_a_child_that_is_still_running():
    def closed(path):
        raise Fails

    child = diagram(START, PAY, element("userTask", "approve"), path("start", "pay"), path("start", "approve"))
    run = racing_a_terminate_end(call("pay"), Engine(closed).publish(child, "child"))
    assert (run.status, run.states("pay")) == ("failed", ["failed"])


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("decision", ["resume", "skip"])
def test_a_completion_condition_hides_no_failed_pass(wrapped, decision):
    def closed_for_a(path):
        if path == "a":
            raise Fails

    condition = "<completionCondition>${nrOfCompletedInstances >= 1}</completionCondition>"
    loop = each("${items}", width=1).replace("/>", f">{condition}</multiInstanceLoopCharacteristics>")
    node = subprocess("each", request("ask", "${item}"), loop=loop) if wrapped else request("ask", "${item}", loop=loop)
    engine = Engine(closed_for_a)
    run = engine.start(chain(node, request("book")), items=["a", "b", "c"])
    assert (run.status, engine.sent) == ("failed", ["a", "b"])
    engine.service = lambda path: None
    run.act(decision, "ask" if decision == "skip" else None)
    assert (run.status, engine.sent[2:]) == ("succeeded", ["a"] * (decision == "resume") + ["book"])
