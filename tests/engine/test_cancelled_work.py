"""When a timer's path has done work and failed at its error end, the refusal names the rerun that does the job."""

import re

import pytest

from batonflow.schemas.errors import Conflict
from tests.engine.driver import Fails, request
from tests.engine.test_resumed_timeouts import BOOK, FIRST, HOUR, LAST, Slow
from tests.support.diagrams import call, chain, each, element, event_subprocess, path, subprocess, task, timer

PRE, SLOW, TELL = request("pre"), request("slow"), task("tell")
OVER = element("endEvent", "over", '<errorEventDefinition errorRef="timeout"/>')


def late(when=HOUR, tell=TELL):
    return element("boundaryEvent", "late", when, attachedToRef="host") + tell + OVER + path("late", "tell", "over")


def timed_out(host, extra=None, engine=None, **variables):
    run = (engine or Slow()).start(chain(PRE, host, BOOK, extra=late() if extra is None else extra), **variables)
    run.after(60).expect("failed", over="failed").engine.take_sent()
    run.engine.service = lambda path: None  # nothing hangs any more
    return run


def refusal(run, *action):
    with pytest.raises(Conflict) as caught:
        run.act(*action or ["resume"])
    return str(caught.value)


def follow(run, text, **given):
    return run.rerun(re.search(rf"`batonflow rerun {run.id} --from ([^ `]+)", text)[1], **given)


GROUP = subprocess("host", FIRST, SLOW, LAST)
HANDLER = event_subprocess("on", HOUR, TELL, OVER)


@pytest.mark.parametrize("action", [("resume",), ("retry", "over"), ("retry", "slow")])
@pytest.mark.parametrize(
    ("host", "extra"),
    [
        (GROUP, late()),
        (subprocess("host", FIRST, subprocess("inner", SLOW), LAST), late()),
        (subprocess("host", FIRST, SLOW, LAST, inside=HANDLER), ""),
        (GROUP, HANDLER),
    ],
)
def test_the_named_rerun_does_only_what_was_not_done(host, extra, action):
    run = timed_out(host, extra)
    text = refusal(run, *action)
    assert text.endswith("--from slow`")
    assert (follow(run, text).status, run.engine.sent) == ("succeeded", ["slow", "last", "book"])


def test_a_rerun_that_times_out_again_is_given_directions_too():
    run = timed_out(subprocess("host", FIRST, element("userTask", "sign")))
    again = follow(run, refusal(run)).after(60)
    assert (text := refusal(again)).endswith("--from sign`")
    assert (follow(again, text).complete("sign").status, run.engine.sent) == ("succeeded", ["book"])


def test_a_task_with_the_timer_on_itself():
    run = timed_out(request("host", "slow"))
    assert (follow(run, refusal(run)).status, run.engine.sent) == ("succeeded", ["slow", "book"])


def test_every_stopped_branch_goes_on():
    beside = request("done") + request("slow2") + path("host_start", "done", "slow2")
    run = timed_out(subprocess("host", FIRST, SLOW, inside=beside))
    assert (follow(run, refusal(run)).status, run.engine.take_sent()) == ("succeeded", ["book", "slow", "slow2"])


@pytest.mark.parametrize("sequential", [True, False])
def test_the_finished_passes_of_a_subprocess_are_kept(sequential):
    send = request("send", "${item}", {"total": "${total + 1}"})
    host = subprocess("host", FIRST, send, loop=each("${items}", sequential=sequential, width=1))
    run = timed_out(host, items=["a", "slow", "b"], total=0)
    text = refusal(run)
    again = follow(run, text)
    assert "repeats" not in text
    assert (again.status, again.variables["total"], run.engine.sent) == ("succeeded", 3, ["slow", "first", "b", "book"])


def test_it_says_when_finished_passes_would_be_repeated():
    run = timed_out(request("host", "${item}", loop=each("${items}", sequential=True)), items=["a", "slow"])
    assert "also repeats what host had done" in (text := refusal(run))
    assert (follow(run, text).status, run.engine.sent) == ("succeeded", ["a", "slow", "book"])


def test_and_when_a_child_would_begin_again():
    run = timed_out(call("host"), engine=Slow().publish(chain(FIRST, SLOW), "child"))
    assert "also repeats what host had done" in (text := refusal(run))
    assert (follow(run, text).status, run.engine.sent) == ("succeeded", ["first", "slow", "book"])


def test_it_warns_of_a_node_that_may_have_cleaned_up():
    assert "If tell undid finished work" in refusal(timed_out(GROUP, late(tell=request("tell"))))


def test_a_time_that_has_passed_must_be_put_off():
    run = timed_out(GROUP, late(timer("${until}", "timeDate")), until="1970-01-01T00:30")
    assert "--from slow -p until=...`" in (text := refusal(run))
    assert (follow(run, text, until="1970-01-01T03:00").status, run.engine.sent) == (
        "succeeded",
        ["slow", "last", "book"],
    )


def test_one_that_is_written_in_the_flow_needs_a_new_version():
    run = timed_out(GROUP, late(timer("1970-01-01T00:30", "timeDate")))
    assert f"Publish a later one, and then use `batonflow rerun {run.id} --latest`" in refusal(run)


def test_a_caller_that_is_resumed_hears_the_directions():
    engine = Slow().publish(chain(GROUP, extra=late()), "child")
    run = engine.start(chain(call("down"), BOOK)).after(60).act("resume").expect("failed")
    error = run.step.run.error
    assert error.code == "timeout" and error.message.endswith(f"Then complete the call in run {run.id}")
    follow(run.children[0], error.message).expect("succeeded")
    assert (run.complete("down").status, engine.sent) == ("succeeded", ["first", "slow", "slow", "last", "book"])


def test_another_failed_node_is_still_resumed():
    class Failing(Slow):
        def answer(self, path):
            if path == "pay" and self.sent.count(path) == 1:
                raise Fails
            super().answer(path)

    run = Failing().start(chain(GROUP, extra=late() + request("pay") + path("start", "pay"))).after(60)
    assert "--from slow" in refusal(run.act("resume").expect("failed", pay="succeeded"))


def test_an_error_that_the_usual_way_leads_to_is_not_put_down_to_the_timer():
    back = element("boundaryEvent", "late", HOUR, attachedToRef="host") + path("late", "check")
    xml = chain(GROUP, task("check"), extra=back + OVER + path("check", "over"))
    Slow().start(xml).after(60).act("resume").expect("failed", over="failed")
