"""A caught error or a message stops a group, but leaves its failed nodes for a decision."""

import pytest

from batonflow.engine.machine.step import StopTask
from batonflow.schemas.errors import Conflict
from tests.engine.driver import SERVICE, Engine, Fails, Hangs, request
from tests.support.diagrams import (
    START,
    call,
    chain,
    diagram,
    each,
    element,
    event_subprocess,
    on_message,
    path,
    subprocess,
    task,
    timer,
    with_messages,
)

PAY, BOOK, SIGN, OTHER = request("pay"), request("book"), element("userTask", "sign"), request("other")
REJECTED = '<errorEventDefinition errorRef="rejected"/>'
THROW = element("endEvent", "throw", REJECTED) + path("sign", "throw")


def boundary(definition):
    return element("boundaryEvent", "caught", definition, attachedToRef="host") + OTHER + path("caught", "other")


def group(*nodes, beside=SIGN, first="sign", loop=""):
    return subprocess("host", *nodes, inside=beside + path("host_start", first), loop=loop)


def both(*more):
    return diagram(START, PAY, BOOK, SIGN, *more, path("start", "pay", "book"), path("start", "sign"))


def engine_where_pay(raises):
    def service(path):
        if path == "pay" and engine.sent.count("pay") == 1:
            raise raises

    engine = Engine(service).publish(chain(PAY), "child")
    return engine


def slow_to_stop():
    """`pay` is under way, and does not hear that it is to stop."""
    engine = engine_where_pay(Hangs)
    engine.deliver = lambda message, deliver=engine.deliver: isinstance(message, StopTask) or deliver(message)
    return engine


def end_pay(engine, outcome="failed", **fields):
    engine.report(engine.hanging.popitem()[1], outcome, error="refused", **fields)
    engine.play()


CAUGHT = {
    "boundary": chain(group(PAY, BOOK), extra=boundary(REJECTED)),
    "nested": chain(group(subprocess("inner", PAY, BOOK), request("more")), extra=boundary(REJECTED)),
    "loop": chain(group(PAY, BOOK, loop=each("${items}")), extra=boundary(REJECTED)),
    "failed call": chain(group(call("pay"), BOOK), extra=boundary(REJECTED)),
    "event subprocess": both(event_subprocess("on", REJECTED, OTHER)),
}


@pytest.mark.parametrize("flow", CAUGHT)
@pytest.mark.parametrize("decision", ["resume", "skip", "complete"])
@pytest.mark.parametrize("fails_first", [True, False])
def test_a_caught_error_waits_for_a_decision_on_a_failed_sibling(flow, decision, fails_first):
    engine = engine_where_pay(Fails) if fails_first else slow_to_stop()
    run = engine.start(CAUGHT[flow], items=[1]).act("reject", "sign")
    if not fails_first:
        end_pay(engine)
    is_in_doubt = flow == "failed call" and not fails_first  # its child is gone
    if is_in_doubt:
        run.expect("running", pay="unknown", other="")
        decision = "skip"
    else:
        assert run.expect("failed", pay="failed", other="").step.run.error.node == "pay"
    run.act(decision, None if decision == "resume" else "pay").expect("succeeded")
    assert engine.sent == ["pay", *["pay"] * (decision == "resume"), "other"]


def test_the_rest_of_the_group_stops_at_once_and_a_retry_may_fail_again():
    def closed(path):
        raise Fails

    idle = element("userTask", "idle") + path("host_start", "idle")
    run = Engine(closed).start(chain(group(PAY, beside=SIGN + THROW + idle), extra=boundary(REJECTED)))
    run.complete("sign").expect("failed", idle="cancelled").act("resume").expect("failed", pay="failed", other="")


def test_failed_passes_of_a_stopped_loop_are_retried_within_its_width():
    def service(path):
        if engine.sent.count(path) == 1 and path in "abc":
            raise Fails

    engine = Engine(service)
    loop = subprocess("host", request("pay", "${item}"), SIGN, loop=each("${items}", width=1))
    run = engine.start(chain(loop, extra=boundary(REJECTED)), items=list("abcde")).act("reject", "sign")
    run.expect("failed", pay="failed failed failed succeeded").act("resume").expect("succeeded")
    assert (engine.sent, engine.most_at_once) == ([*"abcdabc", "other"], 1)


def test_an_error_in_the_event_subprocess_still_goes_outwards():
    handler = event_subprocess("on", REJECTED, element("endEvent", "again", REJECTED))
    run = engine_where_pay(Fails).start(chain(group(PAY, beside=SIGN + handler), extra=boundary(REJECTED)))
    run.act("reject", "sign").expect("failed").act("resume").expect("succeeded", other="succeeded")


def test_a_terminate_end_further_out_leaves_the_failed_node_too():
    end = element("userTask", "quit") + element("endEvent", "stop", "<terminateEventDefinition/>")
    xml = chain(group(PAY), extra=boundary(REJECTED) + end + path("start", "quit", "stop"))
    run = engine_where_pay(Fails).start(xml).act("reject", "sign").complete("quit")
    run.expect("failed", pay="failed").act("resume").expect("succeeded", pay="succeeded", other="")


def test_an_unknown_node_is_not_cancelled_even_if_it_only_reads():
    def silent(path):
        if path == "ask":
            raise Hangs

    engine = Engine(silent)
    run = engine.start(chain(group(task("ask", "http", {"url": SERVICE + "ask"})), extra=boundary(REJECTED)))
    while engine.hanging:
        end_pay(engine, "lost")
        run.after(1)
    run.expect("running", ask="unknown").act("reject", "sign").expect("running", ask="unknown", other="")
    run.act("skip", "ask").expect("succeeded", other="succeeded")


@pytest.mark.parametrize(
    "xml",
    [
        chain(group(PAY), extra=boundary("<errorEventDefinition/>")),
        chain(group(call("pay")), extra=boundary("<errorEventDefinition/>")),
        chain(group(request("pay", retries=1)), extra=boundary(REJECTED)),
    ],
)
def test_a_late_failure_that_would_have_been_caught_or_retried_needs_no_decision(xml):
    engine = slow_to_stop()
    run = engine.start(xml).act("reject", "sign")
    end_pay(engine)
    run.expect("succeeded", other="succeeded")


@pytest.mark.parametrize("fails_first", [True, False])
def test_an_error_that_the_caller_catches_hides_no_failure_in_the_child(fails_first):
    engine = (engine_where_pay(Fails) if fails_first else slow_to_stop()).publish(both(THROW), "child")
    run = engine.start(chain(call("host"), extra=boundary(REJECTED)))
    run.children[0].complete("sign")
    if not fails_first:
        end_pay(engine)
    run.expect("failed", other="").act("resume").expect("succeeded")
    assert engine.sent == ["pay", "pay", "other"]


def test_a_child_with_two_failures_reports_the_one_that_nothing_catches():
    child = diagram(START, SIGN, PAY, path("start", "sign"), path("start", "pay"))
    run = engine_where_pay(Fails).publish(child, "child").start(chain(call("host"), extra=boundary(REJECTED)))
    run.children[0].act("reject", "sign")
    run.expect("failed", other="").children[0].act("retry", "pay")
    run.expect("succeeded", other="succeeded")


@pytest.mark.parametrize("job", ["child", "middle"])
@pytest.mark.parametrize("by", ["error", "message"])
def test_a_stopped_call_hides_no_failure_in_a_child_that_is_still_running(job, by):
    engine = engine_where_pay(Fails).publish(both(), "child").publish(chain(call("down")), "middle")
    xml = chain(group(call("pay", job)), extra=boundary(REJECTED if by == "error" else on_message("off")))
    run = engine.start(with_messages(xml, off="1"))
    run.act("reject", "sign") if by == "error" else engine.send("off", "1")
    run.expect("running", pay="unknown", other="").act("skip", "pay").expect("succeeded", other="succeeded")


CALLED_OFF = {
    "boundary": chain(group(PAY, BOOK), extra=boundary(on_message("off"))),
    "call": chain(group(call("pay"), BOOK), extra=boundary(on_message("off"))),
    "event subprocess": both(event_subprocess("on", on_message("off"), OTHER)),
}


@pytest.mark.parametrize("flow", CALLED_OFF)
def test_a_message_leaves_a_failed_node_to_be_skipped_and_never_repeated(flow):
    engine = engine_where_pay(Fails)
    run = engine.start(with_messages(CALLED_OFF[flow], off="1"))
    engine.send("off", "1")
    run.expect("failed", pay="failed", sign="cancelled", other="")
    assert "retry" not in run.visits("pay")[0]["allowed_actions"]
    for action in (("resume",), ("retry", "pay")):
        with pytest.raises(Conflict, match="Skip it"):
            run.act(*action)
    assert [child.status for child in run.children] in ([], ["terminated"])
    run.act("skip", "pay").expect("succeeded")
    assert engine.sent == ["pay", "other"]


@pytest.mark.parametrize("when", [timer("PT1H"), timer("1970-01-01T00:30", "timeDate")])
def test_a_node_that_fails_while_a_timer_stops_it_needs_a_decision(when):
    engine = slow_to_stop()
    run = engine.start(chain(group(PAY, BOOK), extra=boundary(when))).after(60)
    end_pay(engine)
    run.expect("failed", pay="failed", other="").act("skip", "pay").expect("succeeded", other="succeeded", book="")


def test_completing_its_sibling_does_not_undo_that_timer():
    def slow(path):
        if path != "other":
            raise Hangs

    engine = slow_to_stop()
    engine.service = slow
    run = engine.start(chain(group(PAY, beside=request("ask"), first="ask"), extra=boundary(timer("PT1H")))).after(60)
    for assignment in list(engine.hanging.values()):
        engine.report(assignment, "failed" if assignment.inputs.url.endswith("pay") else "lost")
    run.act("skip", "pay").complete("ask").expect("succeeded", other="succeeded")


@pytest.mark.parametrize("by", ["terminate end", "completion condition"])
def test_a_node_that_fails_while_its_scope_ends_needs_a_decision(by):
    condition = "<completionCondition>${nrOfCompletedInstances >= 1}</completionCondition>"
    loop = each("${items}").replace("/>", f">{condition}</multiInstanceLoopCharacteristics>")
    ending = element("endEvent", "stop", "<terminateEventDefinition/>") + path("sign", "stop")
    engine = slow_to_stop()
    if by == "terminate end":
        run = engine.start(both(ending)).complete("sign")
    else:
        run = engine.start(chain(request("pay", "${item}", loop=loop)), items=["pay", "quick"])
    end_pay(engine)
    run.expect("failed").act("resume").expect("succeeded", book="")
    assert engine.sent.count("pay") == 2


def test_terminating_the_run_waits_for_no_decision():
    run = engine_where_pay(Fails).start(CAUGHT["boundary"]).act("reject", "sign")
    run.act("terminate").expect("terminated", other="")
