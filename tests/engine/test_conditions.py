import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.observations import FilesSeen, judge_files, observe_files
from batonflow.schemas.conditions import Condition, LocalFileCondition
from batonflow.schemas.errors import BadInput
from batonflow.services.conditions import check_condition, kind_of
from batonflow.services.conditions.files import resolve_paths

FILE = {"type": "local_file", "path": "/in/a"}
QUERY = {"type": "sql", "connection": "books", "sql": "select 1"}


@pytest.mark.parametrize(
    ("condition", "field", "value"),
    [
        (FILE, "every", "30s"),
        (FILE, "every", "PT0S"),
        (FILE, "give_up_after", "P1M"),
        (FILE, "stable_for", "soon"),
        (FILE, "min_age", "-PT1S"),
        (FILE, "path", "in/a"),
        (FILE, "path", "/in/${a +}"),
        (FILE, "path", "\\server\new.ok"),
        (FILE, "flag", " "),
        (QUERY, "sql", "delete from t"),
        (QUERY, "sql", "select ${day}"),
        (QUERY, "connection", ""),
    ],
)
def test_a_bad_condition_is_refused_by_its_field(condition, field, value):
    check_condition(msgspec.convert(condition, Condition))
    with pytest.raises(BadInput, match=f"`{field}`"):
        check_condition(msgspec.convert(condition | {field: value}, Condition))


def test_a_flag_whose_time_is_unknown_does_not_spare_the_files_their_minute():
    condition = LocalFileCondition(path="/in/a", flag="done")
    observation = observe_files(FilesSeen(1, "a", "", None, True, flag_is_undated=True), None, 0)
    assert [judge_files(condition, observation, now).state for now in (59_999, 60_000)] == ["waiting", "met"]


def test_a_description_has_the_file_name_if_it_can_be_worked_out():
    condition = LocalFileCondition(path="/in/${day}.csv", flag="${day}.ok")
    assert kind_of(condition).describe({"day": 7}) == "file /in/7.csv on the executor, with the flag /in/7.ok"
    assert "${day}.csv" in kind_of(condition).describe({})


@given(st.lists(st.tuples(st.integers(1, 80_000), st.sampled_from(["", "a", "a", "b"])), max_size=20))
def test_a_file_is_met_exactly_when_every_look_for_a_minute_saw_the_same(looks):
    condition, now, observation, history = LocalFileCondition(path="/a"), 0, None, []
    for gap, digest in looks:
        now += gap
        history = [*history, (now, digest)] if history and history[-1][1] == digest else [(now, digest)]
        observation = observe_files(FilesSeen(len(digest), "a", digest, 0, False), observation, now)
        assert (judge_files(condition, observation, now).state == "met") == (
            bool(digest) and now - history[0][0] >= 60_000
        )


@pytest.mark.parametrize(
    ("field", "text"), [("path", "/in/${a}"), ("path", "/in/${a}*.csv"), ("flag", "/in/${a}/ok"), ("flag", "${a}")]
)
def test_an_empty_value_does_not_widen_what_is_awaited(field, text):
    with pytest.raises(BadInput, match=f"`{field}`.*empty"):
        resolve_paths(msgspec.convert(FILE | {field: text}, Condition), {"a": ""})
