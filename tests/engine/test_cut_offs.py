"""No work begins past a timer with a fixed time, in its own run or in one that it called."""

import re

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


@pytest.mark.parametrize("action", [("resume",), ("fire", "late")])
def test_nor_is_it_repeated(action):
    run = failed(chain(PAY, extra=late("pay"))).after(90).act(*action)
    assert (run.status, run.engine.sent) == ("succeeded", ["pay", "other"])


def follow(run, *action):
    """Runs the `fire` command that the action's refusal names."""
    with pytest.raises(Conflict) as refusal:
        run.act(*action)
    id, node = re.search(r"`batonflow fire (\S+) (\S+)`", str(refusal.value)).groups()
    return run.engine.runs[id].act("fire", node)


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("action", [("resume",), ("retry", "pay"), ("skip", "pay"), ("complete", "pay")])
def test_the_command_in_a_childs_refusal_takes_the_timers_path(flow, action):
    run = failed(FLOWS[flow]).after(90)
    follow(innermost(run), *action)
    assert (run.status, innermost(run).status, run.engine.sent) == ("succeeded", "terminated", ["pay", "other"])


@pytest.mark.parametrize("action", [("resume",), ("retry", "down")])
def test_a_call_is_not_retried_past_its_own_cut_off(action):
    run = failed(FLOWS["call"]).after(90)
    with pytest.raises(Conflict, match="Fire it to take its path"):
        run.act(*action)
    run.act("fire", "late").expect("succeeded", down="failed", other="succeeded")


def test_unless_the_retry_gives_a_later_time():
    run = failed(FLOWS["call"]).after(90).act("resume", until="1970-01-01T03:00")
    assert (run.status, run.engine.sent) == ("succeeded", ["pay", "pay", "book"])


def test_past_two_callers_cut_offs_the_directions_lead_to_the_outer_one():
    engine = Engine().publish(chain(request("pay", "${missing}")), "child")
    engine.publish(chain(call("down"), extra=late("down", timer("1970-01-01T00:10", "timeDate"))), "middle")
    run = engine.start(chain(call("down", "middle"), extra=late("down")), until="1970-01-01T00:30").after(90)
    with pytest.raises(Conflict, match=f"batonflow fire {run.children[0].id} late"):
        innermost(run).act("resume")
    follow(run.children[0], "fire", "late")
    assert (run.status, engine.sent) == ("succeeded", ["other"])


def test_the_command_works_while_another_branch_goes_on():
    run = failed(chain(call("down"), extra=late("down") + SIGN + path("start", "sign"))).after(90)
    follow(run.children[0], "resume").expect("running", other="succeeded").complete("sign").expect("succeeded")


@pytest.mark.parametrize("host", [call("host"), subprocess("host", call("down"))])
def test_and_while_the_caller_waits_for_its_place(host):
    broken = request("broken", "${missing}") + path("start", "broken")
    run = let_in(failed(chain(host, extra=late("host") + broken), kind=Queueing))
    child = let_in(run.children[0])
    run.after(90).act("skip", "broken").expect("pending")
    let_in(follow(child, "resume")).expect("succeeded", other="succeeded")


def test_firing_a_calls_timer_gives_the_group_around_it_its_time_afresh():
    slow = element("boundaryEvent", "slow", timer("PT1H"), attachedToRef="host")
    host = subprocess("host", call("down"), inside=late("down") + SIGN + path("other", "sign"))
    failed(chain(host, extra=slow)).after(90).act("fire", "late").after(59).expect_waiting("sign")


def test_a_timer_is_not_fired_over_work_that_was_done():
    run = Engine().start(chain(request("pay", outputs={"x": "${missing}"}), extra=late("pay", timer("PT1H"))))
    with pytest.raises(Conflict, match="Skip or complete pay"):
        run.act("fire", "late")
    run.act("complete", "pay", x=1).expect("succeeded", other="")


def test_a_timer_that_has_left_its_call_in_doubt_names_the_decision():
    run = failed(FLOWS["call"], [subprocess("part", PAY, inside=SIGN + path("part_start", "sign"))]).after(90)
    with pytest.raises(Conflict, match="Skip down to take its path"):
        run.act("fire", "late")
    run.act("skip", "down").expect("succeeded", other="succeeded")


def test_a_failed_node_can_be_skipped_where_the_timer_can_no_longer_be_fired():
    end = SIGN + element("endEvent", "stop", "<terminateEventDefinition/>") + path("start", "sign", "stop")
    run = failed(chain(subprocess("host", PAY), extra=late("host") + end)).complete("sign").after(90)
    with pytest.raises(Conflict, match="Skip it"):
        run.act("resume")
    run.act("skip", "pay").expect("succeeded", other="")
