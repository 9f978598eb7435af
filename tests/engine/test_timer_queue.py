from hypothesis import given
from hypothesis import strategies as st

from batonflow.actors.timers import TimerQueue


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.none() | st.integers(0, 5))), st.integers(0, 5))
def test_each_key_comes_once_at_its_last_time_and_equal_times_keep_their_order(changes, now):
    timers, model = TimerQueue(), {}
    for key, due in changes:
        timers.set(key, due)
        model.pop(key, None)
        if due is not None:
            model[key] = due
    assert list(timers.pop_due(now)) == [key for key in sorted(model, key=model.get) if model[key] <= now]
    assert timers.next_due(9) == min((due for due in model.values() if due > now), default=9)


def test_a_timer_is_only_ever_brought_forward():
    timers = TimerQueue()
    firsts = [timers.bring_forward(*timer) for timer in (("a", 5), ("a", 7), ("b", 6), ("b", 4))]
    assert (firsts, list(timers.pop_due(5))) == ([True, False, False, True], ["b", "a"])


def test_a_caller_may_cancel_timers_or_stop_while_taking_them():
    timers = TimerQueue()
    for key in "abcd":
        timers.set(key, 1)
    due = timers.pop_due(1)
    assert next(due) == "a"
    timers.set("b", None)
    assert (next(due), list(timers.pop_due(1))) == ("c", ["d"])
