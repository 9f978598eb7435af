import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.conditions import check_condition, condition_warnings, describe_condition
from engine.sightings import files_sighting, judge
from schemas.conditions import Condition, LocalFileCondition, SqlCondition
from schemas.errors import BadInput
from schemas.messages.admission import FilesSeen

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


@pytest.mark.parametrize(
    ("sql", "warns"),
    [
        ("-- any?\nSELECT COUNT(*) FROM t", True),
        ("select max(day) from t", True),
        ("select count(*) from t having count(*) > 0", False),
        ("select count(*) from t group by day", False),
        ("select 1 where (select count(*) from t) > 0", False),
    ],
)
def test_a_query_that_always_returns_a_row_gets_a_warning(sql, warns):
    assert bool(condition_warnings(SqlCondition(connection="books", sql=sql))) == warns


def test_a_description_has_the_file_name_if_it_can_be_worked_out():
    condition = LocalFileCondition(path="/in/${day}.csv", flag="${day}.ok")
    assert describe_condition(condition, {"day": 7}) == "file /in/7.csv on the executor, with the flag /in/7.ok"
    assert "${day}.csv" in describe_condition(condition, {})


@given(st.lists(st.tuples(st.integers(1, 8000), st.sampled_from(["", "a", "a", "b"])), max_size=20))
def test_a_file_is_met_exactly_when_every_look_for_five_seconds_saw_the_same(looks):
    condition, now, sighting, history = LocalFileCondition(path="/a"), 0, None, []
    for gap, digest in looks:
        now += gap
        history = [*history, (now, digest)] if history and history[-1][1] == digest else [(now, digest)]
        sighting = files_sighting(FilesSeen(len(digest), "a", digest, 0, False), sighting, now)
        assert (judge(condition, sighting, now).state == "met") == (bool(digest) and now - history[0][0] >= 5000)
