"""A timeout that nothing catches fails the work where it is, and a resume goes on from there."""

import pytest

from batonflow.definitions import read_folder
from batonflow.engine.machine.status import on_pass_gate
from batonflow.engine.machine.step import StopTask
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.runs import PassGate, StartRun
from tests.engine.driver import SERVICE, Engine, Hangs, request
from tests.support.diagrams import call, chain, each, element, event_subprocess, path, subprocess, task, timer
from tests.support.steps import written

FIRST, LAST, BOOK, SIGN = request("first"), request("last"), request("book"), element("userTask", "sign")
HOUR = timer("PT1H")


def limit(host="host", when=HOUR):
    end = element("endEvent", f"{host}_over", '<errorEventDefinition errorRef="timeout"/>')
    return (
        element("boundaryEvent", f"{host}_late", when, attachedToRef=host) + end + path(f"{host}_late", f"{host}_over")
    )


class Slow(Engine):
    """The first call of each path that begins with `slow` hangs. When it is stopped, it ends with this outcome."""

    def __init__(self, outcome="cancelled"):
        super().__init__(self.answer)
        self.outcome = outcome

    def answer(self, path):
        if path.startswith("slow") and self.sent.count(path) == 1:
            raise Hangs

    def deliver(self, message):
        if isinstance(message, StopTask) and message.claim in self.hanging:
            self.report(self.hanging.pop(message.claim), self.outcome)
        else:
            super().deliver(message)


def limit_inside(*nodes, when=HOUR):
    return event_subprocess(
        "on", when, *nodes, element("endEvent", "over", '<errorEventDefinition errorRef="timeout"/>')
    )


def start(engine, shape, *nodes, when=HOUR, **variables):
    engine.publish(chain(*nodes), "child").publish(chain(call("down")), "middle")
    if shape == "process with a handler":
        return engine.start(chain(*nodes, BOOK, extra=limit_inside(when=when)), **variables)
    if shape.endswith("with a handler"):
        engine.publish(chain(*nodes, extra=limit_inside(when=when)), "child")
        loop = each("${items}") if "pass" in shape else ""
        host = (
            call("host") if "child" in shape else subprocess("host", *nodes, loop=loop, inside=limit_inside(when=when))
        )
        return engine.start(chain(host, BOOK), items=[1], **variables)
    host = {
        "group": subprocess("host", *nodes),
        "nested": subprocess("host", subprocess("inner", *nodes)),
        "loop": subprocess("host", *nodes, loop=each("${items}")),
        "call": call("host"),
        "call of a call": call("host", "middle"),
        "call in a group": subprocess("host", call("down")),
    }[shape]
    return engine.start(chain(host, BOOK, extra=limit(when=when)), items=[1], **variables)


def innermost(run):
    return innermost(run.children[0]) if run.children else run


HANDLERS = [f"{scope} with a handler" for scope in ("process", "group", "pass", "child")]
shapes = pytest.mark.parametrize(
    "shape", ["group", "nested", "loop", "call", "call of a call", "call in a group", *HANDLERS]
)


@shapes
@pytest.mark.parametrize("resumed", [lambda run: run, innermost])
def test_a_resume_repeats_only_what_was_stopped(shape, resumed):
    engine = Slow()
    run = start(engine, shape, FIRST, request("slow"), LAST).after(60).expect("failed", book="")
    assert run.step.run.error.code == "timeout"
    resumed(run.after(600)).act("resume")
    assert (run.status, engine.sent) == ("succeeded", ["first", "slow", "slow", "last", "book"])


@shapes
@pytest.mark.parametrize("resumed", [lambda run: run, innermost])
def test_the_time_starts_afresh(shape, resumed):
    run = start(Slow(), shape, FIRST, SIGN).after(90).expect("failed")
    resumed(run).act("resume")
    run.after(59).expect("running").after(1).expect("failed")
    innermost(run).expect("failed", first="succeeded", sign="failed").act("skip", "sign")
    run.expect("succeeded", book="succeeded")


@shapes
def test_work_that_succeeds_meanwhile_is_kept_and_nothing_begins_after_it(shape):
    engine = Slow("succeeded")
    run = start(engine, shape, request("slow"), LAST).after(60).expect("failed")
    assert engine.sent == ["slow"]
    assert (run.act("resume").status, engine.sent) == ("succeeded", ["slow", "last", "book"])


@shapes
def test_if_that_was_the_last_of_the_work_the_run_goes_on(shape):
    run = start(Slow("succeeded"), shape, request("slow")).after(60)
    if "process" in shape:  # `book` is under the timer too
        run.act("resume")
    run.expect("succeeded", book="succeeded")


@shapes
@pytest.mark.parametrize("decision", ["retry", "complete"])
def test_work_in_doubt_is_not_resumed(shape, decision):
    engine = Slow("lost")
    run = start(engine, shape, request("slow"), LAST).after(60)
    with pytest.raises(Conflict):
        run.act("resume")
    innermost(run).expect("running", slow="unknown").act(decision, "slow")
    if "call" in shape:  # only the caller can give it more time
        run.expect("failed").act("resume")
    assert (run.status, engine.sent) == ("succeeded", ["slow", *["slow"] * (decision == "retry"), "last", "book"])


def test_a_loop_begins_no_further_pass_and_keeps_what_it_has_collected():
    engine, items = Slow(), ["a", "slow1", "slow2", "b", "c"]
    loop = each("${items}", width=2, collectInto="done", collect="${item}")
    run = engine.start(chain(request("host", "${item}", loop=loop), extra=limit()), items=items).after(60)
    run.expect("failed", host="succeeded failed failed")
    assert engine.take_sent() == items[:3]
    engine.service = lambda path: None
    assert (run.act("resume").variables["done"], engine.take_sent()) == (items, ["b", "c", "slow1", "slow2"])


def test_a_pass_with_a_group_that_has_timed_out_gives_up_its_place():
    inner = request("inner", "${item}", loop=each("${item}"))
    outer = subprocess("outer", inner, inside=limit("inner"), loop=each("${items}", width=1))
    run = Slow().start(chain(outer), items=[["slow"], ["b"]]).after(60).expect("failed", inner="failed succeeded")
    run.act("resume").expect("succeeded")


def test_a_catch_inside_does_not_get_the_timeout_of_the_group():
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="down")
    engine = Slow().publish(chain(SIGN), "child")
    run = engine.start(chain(subprocess("host", call("down"), inside=caught), extra=limit()))
    run.after(60).expect("failed", down="failed", caught="")


def test_a_task_with_such_a_timer_can_be_resumed_too():
    engine = Slow()
    run = engine.start(chain(request("slow"), BOOK, extra=limit("slow"))).after(60).expect("failed", slow="failed")
    assert (run.act("resume").status, engine.sent) == ("succeeded", ["slow", "slow", "book"])


def test_a_late_callback_ends_its_node_but_gives_no_more_time():
    run = start(
        Slow(), "group", task("ask", "http", {"url": SERVICE + "ask", "mode": "async"}), LAST, when=timer("PT5M")
    )
    run.after(5).expect("running", ask="unknown").call_back()
    run.expect("failed", ask="succeeded", last="failed").act("resume").expect("succeeded")


def test_a_child_that_had_not_started_is_resumed_too():
    class Queueing(Slow):
        def deliver(self, message):
            if not isinstance(message, StartRun):
                return super().deliver(message)
            return self.create(message.child_id, message.job, {}, caller=message.caller, gates=["place"])

    engine = Queueing()
    run = start(engine, "call", FIRST).after(60).expect("failed").act("resume")
    child = run.children[0].expect("pending")
    child.feed(on_pass_gate, PassGate(child.id, child.step.run.turn, "pass"))
    run.after(0).expect("succeeded")


@pytest.mark.parametrize("shape", ["group", "call in a group"])
def test_firing_the_timer_gives_the_work_up(shape):
    run = start(Slow(), shape, SIGN).after(60).act("fire", "host_late")
    run.expect("failed", host="cancelled", host_over="failed")
    assert [child.status for child in run.children] in ([], ["terminated"])


@pytest.mark.parametrize("shape", HANDLERS)
def test_so_does_firing_an_event_subprocesss_timer(shape):
    run = start(Slow(), shape, SIGN).after(60)
    innermost(run).act("fire", "on_start").expect("failed", over="failed").act("skip", "over")
    assert run.status == "succeeded"


@pytest.mark.parametrize(
    "catch",
    [
        element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="host"),
        event_subprocess("caught", "<errorEventDefinition/>", LAST),
    ],
)
@pytest.mark.parametrize("host", [subprocess("host", SIGN, inside=limit_inside()), call("host")])
def test_an_event_subprocesss_error_is_still_caught_outside_its_scope(host, catch):
    engine = Slow().publish(chain(SIGN, extra=limit_inside()), "child")
    engine.start(chain(host, extra=catch)).after(60).expect("succeeded", caught="succeeded")


def test_but_not_by_another_event_subprocess_of_that_scope():
    catch = event_subprocess("caught", "<errorEventDefinition/>", LAST)
    Slow().start(chain(SIGN, extra=limit_inside() + catch)).after(60).expect("failed", sign="failed", caught="")


def test_an_event_subprocess_that_does_work_first_still_cancels_its_scope():
    run = Slow().start(chain(SIGN, extra=limit_inside(LAST))).after(60)
    run.expect("failed", sign="cancelled", last="succeeded", over="failed")


@shapes
def test_terminating_it_ends_all_its_runs(shape):
    run = start(Slow("lost"), shape, request("slow")).after(60).act("terminate")
    assert {run.status, innermost(run).status} == {"terminated"}


def test_a_rerun_from_the_stopped_node_keeps_what_came_before():
    engine = Slow()
    rerun = start(engine, "group", FIRST, request("slow")).after(60).rerun("slow")
    assert (rerun.status, engine.sent) == ("succeeded", ["first", "slow", "slow", "book"])


STEPS = f"[{{id: first, type: http, url: '{SERVICE}first'}}, {{id: nap, wait: PT40M}}, {{id: doze, wait: PT40M}}]"


@pytest.mark.parametrize("step", [f"steps: {STEPS}", f"for_each: [a], steps: {STEPS}"])
@pytest.mark.parametrize("catch", ["", ", catch: {rejected: []}"])
def test_steps(tmp_path, step, catch):
    files = {"job.yaml": f"steps:\n- {{id: all, {step}, timeout: PT1H{catch}}}"}
    engine = Slow()
    run = engine.start(read_folder(written(tmp_path, files)).flows["job"]).after(40).after(20)
    assert run.expect("failed", doze="failed").step.run.error.message.endswith(": the time for all ran out")
    assert (run.act("resume").after(40).status, engine.sent) == ("succeeded", ["first"])
