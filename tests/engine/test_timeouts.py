"""A timer hides no failure, and a wait that has timed out can be resumed."""

import pytest

from batonflow.definitions import read_folder
from batonflow.engine.machine.status import on_pass_gate
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.runs import PassGate
from tests.engine.driver import SERVICE, Engine, Fails, request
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
    timer,
    with_messages,
)
from tests.support.steps import written

PAY, SIGN, HOUR = request("pay"), element("userTask", "sign"), timer("PT1H")
HALF_PAST = timer("1970-01-01T00:30", "timeDate")


def late(host, when=HOUR):
    return element("boundaryEvent", "late", when, attachedToRef=host) + request("other") + path("late", "other")


FLOWS = {
    "subprocess": chain(subprocess("host", PAY, SIGN), extra=late("host")),
    "nested": chain(subprocess("host", subprocess("inner", PAY), SIGN), extra=late("host")),
    "loop": chain(subprocess("host", PAY, SIGN, loop=each("${items}")), extra=late("host")),
    "event subprocess": chain(PAY, SIGN, extra=event_subprocess("on", HOUR, request("other"))),
    "call": chain(subprocess("host", call("child"), SIGN), extra=late("host")),
}
BESIDE = subprocess("host", PAY, inside=SIGN + path("host_start", "sign"))


def failing_once():
    def service(path):
        if engine.sent == ["pay"]:
            raise Fails

    engine = Engine(service).publish(chain(PAY), "child")
    return engine


@pytest.fixture
def steps(tmp_path):
    return lambda text: read_folder(written(tmp_path, {"job.yaml": f"steps:\n{text}"})).flows["job"]


@pytest.mark.parametrize("flow", FLOWS)
def test_a_resume_retries_the_node_and_starts_the_timer_afresh(flow):
    engine = failing_once()
    run = engine.start(FLOWS[flow], items=[1]).after(90).expect("failed").act("resume")
    assert engine.sent == ["pay", "pay"]
    run.after(59).expect_waiting("sign").after(1).expect("succeeded", other="succeeded")


@pytest.mark.parametrize("action", ["skip", "complete"])
def test_so_does_any_other_decision(action):
    run = failing_once().start(FLOWS["subprocess"]).after(90).act(action, "pay")
    run.after(59).expect_waiting("sign").after(1).expect("succeeded", other="succeeded")


def test_so_does_resuming_the_child():
    run = failing_once().start(FLOWS["call"]).after(90)
    run.children[0].act("resume")
    run.after(59).expect_waiting("sign")


def test_the_wait_for_a_place_does_not_use_up_the_new_time():
    engine = failing_once().publish(FLOWS["subprocess"])
    run = engine.create(next(engine.ids), "job", {}, gates=["place"])
    for _ in range(2):
        run.feed(on_pass_gate, PassGate(run.id, run.step.run.turn, "pass"))
        engine.play()
        if run.status == "failed":
            run.act("resume").after(90).expect("pending")
    run.expect_waiting("sign")


def test_a_timer_does_not_fire_over_a_failure_while_another_branch_goes_on():
    run = failing_once().start(chain(BESIDE, extra=late("host"))).after(90)
    run.expect("running", pay="failed", other="").act("retry", "pay")
    run.after(59).expect_waiting("sign").after(1).expect("succeeded", pay="succeeded", other="succeeded")


def test_a_reminder_still_fires():
    nag = event_subprocess("on", HOUR, request("nag"), interrupts=False)
    failing_once().start(chain(BESIDE, extra=nag)).after(60).expect("running", pay="failed", nag="succeeded")


def test_the_timer_starts_afresh_once_a_node_that_a_message_called_off_is_skipped():
    off = element("boundaryEvent", "off", on_message("off"), attachedToRef="host") + path("off", "idle")
    extra = off + element("userTask", "idle") + event_subprocess("on", HOUR, request("other"))
    run = failing_once().start(with_messages(chain(BESIDE, extra=extra), off="1")).after(90)
    run.act("signal", "off").expect("failed").act("skip", "pay").after(59).expect_waiting("idle")
    run.after(1).expect("succeeded", other="succeeded")


CUT_OFF = chain(subprocess("host", PAY, SIGN), extra=late("host", HALF_PAST))


@pytest.mark.parametrize("action", [("resume",), ("retry", "pay"), ("skip", "pay"), ("complete", "pay")])
def test_nothing_goes_on_past_a_cut_off(action):
    engine = failing_once()
    run = engine.start(CUT_OFF).after(90)
    with pytest.raises(Conflict, match="the time of timer late has passed"):
        run.act(*action)
    run.act("fire", "late").expect("succeeded", other="succeeded")
    assert engine.sent == ["pay", "other"]


def test_a_parents_resume_does_not_take_its_child_past_a_cut_off():
    engine = failing_once().publish(CUT_OFF, "child")
    engine.start(chain(call("child"))).after(90).act("resume").expect("failed", child="failed")
    assert engine.sent == ["pay"]


def test_a_cut_off_from_a_variable_can_be_put_off():
    flow = chain(subprocess("host", PAY, SIGN), extra=late("host", timer("${until}", "timeDate")))
    run = failing_once().start(flow, until="1970-01-01T00:30").after(90)
    run.act("set_variables", until="1970-01-01T03:00").act("resume").expect_waiting("sign")


def test_a_time_that_is_still_ahead_stays():
    run = failing_once().start(chain(subprocess("host", PAY, SIGN), extra=late("host", HALF_PAST)))
    run.after(10).act("resume").after(20).expect("succeeded", other="succeeded")


@pytest.mark.parametrize("flow", [FLOWS["subprocess"], FLOWS["call"], chain(BESIDE, extra=late("host"))])
def test_an_operator_can_take_the_timers_path_instead(flow):
    failing_once().start(flow).after(90).act("fire", "late").expect("succeeded", other="succeeded")


@pytest.mark.parametrize(
    "flow",
    [
        chain(call("child"), extra=late("child")),
        chain(subprocess("host", call("child")), extra=late("host")),
        chain(call("child"), extra=event_subprocess("on", HOUR, request("other"))),
    ],
)
def test_a_timer_hides_no_failure_in_a_child_that_is_still_running(flow):
    engine = failing_once().publish(diagram(START, PAY, SIGN, path("start", "pay"), path("start", "sign")), "child")
    run = engine.start(flow).after(60).expect("running", child="unknown", other="")
    run.act("skip", "child").expect("succeeded", other="succeeded")


def test_a_group_that_catches_its_timeout_hides_no_failed_step(steps):
    xml = steps(f"- {{steps: [{{id: pay, type: http, url: '{SERVICE}pay'}}], timeout: PT1H, catch: {{timeout: []}}}}")
    failing_once().start(xml).after(90).act("resume").expect("succeeded", pay="succeeded")


@pytest.mark.parametrize("catch", ["", ", catch: {rejected: []}"])
@pytest.mark.parametrize("wait", ["approval: Pay", "receive: paid"])
def test_a_step_that_timed_out_waits_again_or_is_skipped(steps, wait, catch):
    xml = steps(f"- {{id: sign, {wait}, timeout: PT1H{catch}}}\n- {{id: book, type: noop}}")
    engine = Engine()
    run = engine.start(xml).after(90).expect("failed", book="")
    assert run.step.run.error.code == "timeout"
    run.act("resume").after(59).expect_waiting("sign").after(1).expect("failed").act("resume")
    engine.send("paid", "") if "receive" in wait else run.act("approve", "sign")
    run.expect("succeeded", book="succeeded")
    engine.start(xml).after(60).act("skip", "sign").expect("succeeded", book="succeeded")


def test_so_does_a_wait_whose_timer_leads_straight_to_an_error_end():
    ending = element("endEvent", "too_late", '<errorEventDefinition errorRef="e"/>') + path("late", "too_late")
    xml = chain(SIGN, extra=element("boundaryEvent", "late", HOUR, attachedToRef="sign") + ending)
    engine = Engine().publish(xml, "child")
    engine.start(xml).after(60).expect("failed").act("resume").after(59).expect_waiting("sign")
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="child")
    run = engine.start(chain(call("child"), extra=caught)).after(60).expect("succeeded")
    run.children[0].expect("failed", sign="cancelled")


def test_a_wait_that_times_out_does_not_cancel_a_failed_step_beside_it(steps):
    branches = f"[{{id: pay, type: http, url: '{SERVICE}pay'}}, {{id: sign, approval: Pay, timeout: PT1H}}]"
    run = failing_once().start(steps(f"- {{steps: [{{parallel: {branches}}}], catch: {{timeout: []}}}}")).after(60)
    run.expect("failed", pay="failed").act("resume").expect("running", pay="succeeded", sign="waiting")
    run.after(60).expect("succeeded")
