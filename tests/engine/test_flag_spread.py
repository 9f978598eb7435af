"""Flags spread as a plain search from each cause would have it."""

from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.flags import Cause, spread

RUNS, IDS = st.sampled_from("abcdefg"), st.sampled_from("12345")


@given(
    st.lists(st.tuples(IDS, RUNS, st.booleans()), max_size=4),
    st.lists(st.tuples(RUNS, RUNS, st.booleans()), max_size=15),
    st.dictionaries(RUNS, IDS),
)
def test_a_run_has_the_newest_cause_that_reaches_it_through_no_accepted_run(changes, uses, accepted):
    causes = [Cause(id, run, id, outdates) for id, run, outdates in changes]
    expected = {True: {}, False: {}}
    for cause in sorted(causes):
        reached = {(cause.run, cause.outdates)}
        for _ in range(14):
            reached |= {
                (user, outdates and is_same_date)
                for run, outdates in reached
                for used, user, is_same_date in uses
                if used == run and accepted.get(user, "") < cause.id
            }
        for run, outdates in reached:
            expected[outdates][run] = cause.id
    flags = spread(causes, [(*use, accepted.get(use[1])) for use in uses])
    assert (flags.outdated, flags.inputs_changed) == (expected[True], expected[False])
