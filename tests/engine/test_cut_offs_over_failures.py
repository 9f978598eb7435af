"""A cut-off stops the work beside a failed node on time. Only the timer's path waits for a person."""

import pytest

from batonflow.schemas.errors import Conflict
from tests.engine.driver import Fails, request
from tests.engine.test_resumed_timeouts import Slow
from tests.support.diagrams import call, chain, each, element, event_subprocess, path, subprocess, timer

PAY, BOOK, OTHER, SIGN = request("pay"), request("book"), request("other"), element("userTask", "sign")
NAP = element("intermediateCatchEvent", "nap", timer("PT40M"))
UNTIL = timer("${until}", "timeDate")


class Failing(Slow):
    def answer(self, path):
        if path == "pay" and self.sent.count(path) == 1:
            raise Fails
        super().answer(path)


def late(host, when=UNTIL, id="late", then="other"):
    return element("boundaryEvent", id, when, attachedToRef=host) + request(then) + path(id, then)


def start(shape, first=NAP, when=UNTIL, outcome="cancelled"):
    """`pay` fails at once. Beside it, `first` leads to `book`."""
    engine = Failing(outcome).publish(chain(first, BOOK), "child")
    handler = event_subprocess("on", when, OTHER).replace("on_start", "late")
    beside = PAY + path("host_start", "pay")
    xml = {
        "group": chain(subprocess("host", first, BOOK, inside=beside), extra=late("host", when)),
        "call": chain(subprocess("host", call("down"), inside=beside), extra=late("host", when)),
        "handler": chain(subprocess("host", first, BOOK, inside=beside + handler)),
        "process": chain(first, BOOK, extra=PAY + path("start", "pay") + handler),
    }[shape]
    return engine.start(xml, until="1970-01-01T00:30")


shapes = pytest.mark.parametrize("shape", ["group", "call", "handler", "process"])


@shapes
def test_nothing_begins_and_firing_takes_the_timers_path(shape):
    run = start(shape).after(30).after(60)
    assert (run.status, run.engine.sent) == ("failed", ["pay"])
    with pytest.raises(Conflict, match="the time of timer late has passed"):
        run.act("resume")
    assert (run.act("fire", "late").status, run.engine.sent) == ("succeeded", ["pay", "other"])


@shapes
def test_with_a_later_time_all_of_it_goes_on(shape):
    run = start(shape).after(30).expect("failed").act("set_variables", until="1970-01-01T03:00").act("resume")
    assert (run.after(40).status, run.engine.sent) == ("succeeded", ["pay", "pay", "book"])


@shapes
def test_a_time_that_was_put_off_in_time_stops_nothing_until_then(shape):
    run = start(shape, SIGN).act("set_variables", until="1970-01-01T01:00")
    run.after(30).expect("running").after(30).expect("failed")


@shapes
def test_work_that_ends_as_it_is_stopped_leads_to_no_more(shape):
    run = start(shape, request("slow"), outcome="succeeded").after(30)
    assert (run.status, run.engine.take_sent()) == ("failed", ["pay", "slow"])


@shapes
def test_firing_does_not_decide_work_in_doubt(shape):
    run = start(shape, request("slow"), outcome="lost").after(30).act("fire", "late").expect("running", other="")
    run.act("skip", "down" if shape == "call" else "slow").expect("succeeded", other="succeeded")


def test_a_loop_begins_no_further_pass():
    loop = subprocess("host", request("send", "${item}"), NAP, loop=each("${items}", width=1))
    run = Failing().start(chain(loop, extra=late("host")), items=["pay", "a", "b"], until="1970-01-01T00:30")
    assert (run.after(30).after(60).status, run.engine.sent) == ("failed", ["pay", "a"])


def test_a_cycle_is_a_cut_off_at_its_last_time():
    run = start("group", SIGN, timer("R2/1970-01-01T00:30/PT1H", "timeCycle"))
    run.after(31).expect("running").after(60).expect("failed")


def test_a_duration_stops_nothing_as_it_starts_afresh():
    start("group", when=timer("PT30M")).after(30).after(10).expect("failed", book="succeeded")


def test_giving_up_an_inner_group_does_not_get_round_the_cut_off():
    inner = subprocess("inner", PAY, inside=SIGN + path("inner_start", "sign"))
    host = subprocess("host", inner, inside=late("inner", timer("PT9H"), "slow", "instead"))
    run = Failing().start(chain(host, extra=late("host")), until="1970-01-01T00:30").after(30).act("fire", "slow")
    assert (run.status, run.engine.sent) == ("succeeded", ["pay", "other"])
