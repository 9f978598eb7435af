"""No work begins past a timer with a fixed time, in its own run or in one that it called."""

import pytest

from batonflow.engine.machine.status import on_pass_gate
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.runs import PassGate
from tests.engine.driver import Engine, Fails, request
from tests.support.diagrams import call, chain, element, event_subprocess, path, subprocess, timer

PAY, BOOK, OTHER, SIGN = request("pay"), request("book"), request("other"), element("userTask", "sign")
UNTIL = timer("${until}", "timeDate")


def late(host, when=UNTIL):
    return element("boundaryEvent", "late", when, attachedToRef=host) + OTHER + path("late", "other")


FLOWS = {
    "group": chain(subprocess("host", call("down")), extra=late("host")),
    "call": chain(call("down"), extra=late("down")),
    "event subprocess": chain(call("down"), extra=event_subprocess("on", UNTIL, OTHER)),
    "call of a call": chain(subprocess("host", call("down", "middle")), extra=late("host")),
}


def failed(xml, child=(PAY, BOOK), kind=Engine):
    def service(path):
        if engine.sent == ["pay"]:
            raise Fails

    engine = kind(service).publish(chain(*child), "child").publish(chain(call("down")), "middle")
    return engine.start(xml, until="1970-01-01T00:30")


def innermost(run):
    return innermost(run.children[0]) if run.children else run


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("action", [("resume",), ("retry", "pay"), ("skip", "pay"), ("complete", "pay")])
def test_a_child_does_not_go_on_past_its_callers_cut_off(flow, action):
    run = failed(FLOWS[flow]).after(90)
    with pytest.raises(Conflict, match=f"in run {run.id} has passed"):
        innermost(run).act(*action)
    assert (run.status, run.engine.sent) == ("failed", ["pay"])


def test_nor_by_a_timer_of_its_own():
    run = failed(FLOWS["group"], [subprocess("part", subprocess("inner", PAY), inside=late("inner", timer("PT9H")))])
    with pytest.raises(Conflict, match="has passed"):
        run.after(90).children[0].act("fire", "late")


@pytest.mark.parametrize("flow", FLOWS)
def test_before_the_cut_off_it_goes_on_and_is_stopped_in_time(flow):
    run = failed(FLOWS[flow], (PAY, SIGN)).after(10)
    innermost(run).act("resume").expect_waiting("sign")
    run.after(20).expect("succeeded", other="succeeded")


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("resumed", [lambda run: run, innermost])
def test_the_child_follows_a_cut_off_that_is_put_off(flow, resumed):
    run = failed(FLOWS[flow]).after(90).act("set_variables", until="1970-01-01T03:00")
    resumed(run).act("resume")
    assert (run.status, run.engine.sent) == ("succeeded", ["pay", "pay", "book"])


@pytest.mark.parametrize("flow", FLOWS)
def test_and_one_that_is_brought_forward(flow):
    run = failed(FLOWS[flow]).after(10).act("set_variables", until="1970-01-01T00:05")
    with pytest.raises(Conflict, match="has passed"):
        innermost(run).act("resume")


class Queueing(Engine):
    def create(self, id, job, variables, **pinned):
        return super().create(id, job, variables, gates=["place"], **pinned)


def let_in(run):
    run.feed(on_pass_gate, PassGate(run.id, run.step.run.turn, "pass"))
    return run.after(0)


@pytest.mark.parametrize("flow", ["group", "call", "event subprocess"])
def test_a_caller_that_waits_for_its_place_still_stops_its_child_in_time(flow):
    nap = element("intermediateCatchEvent", "nap", timer("PT40M"))
    run = let_in(failed(FLOWS[flow], (PAY, nap, BOOK), Queueing))
    let_in(let_in(run.children[0]).act("resume"))
    assert run.step.run.due_at() == 30 * 60_000
    run.after(30).after(30).expect("pending")
    assert run.engine.sent == ["pay", "pay"]
    let_in(run).expect("succeeded", other="succeeded")


def test_a_child_that_gets_its_place_too_late_does_not_start_again():
    run = let_in(failed(FLOWS["group"], kind=Queueing))
    child = let_in(run.children[0]).act("resume")
    run.expect("pending").engine.now += 90 * 60_000  # the child hears first
    child.feed(on_pass_gate, PassGate(child.id, child.step.run.turn, "pass"))
    run.engine.play()
    assert (child.status, run.engine.sent) == ("failed", ["pay"])


def test_a_task_does_not_begin_past_its_own_cut_off():
    run = failed(chain(SIGN, PAY, extra=late("pay"))).after(90).complete("sign")
    assert (run.status, run.engine.sent) == ("succeeded", ["other"])


@pytest.mark.parametrize("node", [PAY, call("pay")])
def test_nor_is_it_repeated(node):
    run = failed(chain(node, extra=late("pay"))).after(90).act("resume")
    if run.children:
        run.expect("running", pay="unknown").act("skip", "pay")
    assert (run.status, run.engine.sent) == ("succeeded", ["pay", "other"])


def test_a_failed_node_can_be_skipped_where_the_timer_can_no_longer_be_fired():
    end = SIGN + element("endEvent", "stop", "<terminateEventDefinition/>") + path("start", "sign", "stop")
    run = failed(chain(subprocess("host", PAY), extra=late("host") + end)).complete("sign").after(90)
    with pytest.raises(Conflict, match="Skip it"):
        run.act("resume")
    run.act("skip", "pay").expect("succeeded", other="")
