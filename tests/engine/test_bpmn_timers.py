from datetime import datetime

import pytest

from batonflow.schemas.errors import BadInput
from tests.engine.diagrams import element, read_node


def timer(tag, text):
    definition = f"<timerEventDefinition><{tag}>{text}</{tag}></timerEventDefinition>"
    return read_node(element("intermediateCatchEvent", inner=definition)).timer


def at(text):
    return int(datetime.fromisoformat(text + "+08:00").timestamp() * 1000)


@pytest.mark.parametrize(
    ("tag", "text", "fires"),
    [
        ("timeDuration", "\n PT90M ", ["2027-01-31T10:30"]),
        ("timeDuration", "P1M", ["2027-02-28T09:00"]),
        ("timeDuration", "PT${minutes}M", ["2027-01-31T09:05"]),
        ("timeDate", "2027-01-31T17:30", ["2027-01-31T17:30"]),
        ("timeDate", "2027-01-31T17:30:00Z", ["2027-02-01T01:30"]),
        ("timeDate", "2020-01-01", ["2020-01-01T00:00"]),
        ("timeDate", "${day}T15:00", ["2027-02-02T15:00"]),
        ("timeCycle", "R2/PT1H", ["2027-01-31T10:00", "2027-01-31T11:00"]),
        ("timeCycle", "R2/PT${minutes}M", ["2027-01-31T09:05", "2027-01-31T09:10"]),
        ("timeCycle", "R2/2027-01-31T12:00/PT1H", ["2027-01-31T12:00", "2027-01-31T13:00"]),
        ("timeCycle", "R4/2027-01-31T07:30/PT1H", ["2027-01-31T09:30", "2027-01-31T10:30"]),
        ("timeCycle", "R2/2020-01-01T00:00/PT1H", ["2020-01-01T01:00"]),
        ("timeCycle", "R4/2026-12-31T12:00/P1M", ["2027-01-31T12:00", "2027-02-28T12:00", "2027-03-31T12:00"]),
    ],
)
def test_a_timer_fires_at_its_times_and_then_stops(tag, text, fires):
    armed, scope, now = timer(tag, text), {"minutes": 5, "day": "2027-02-02"}, at("2027-01-31T09:00")
    for times_fired, expected in enumerate(fires):
        assert armed.due(scope, now, times_fired, "Asia/Shanghai") == at(expected)
        now = max(now, at(expected))
    assert armed.due(scope, now, len(fires), "Asia/Shanghai") is None


def test_an_endless_cycle_keeps_to_its_start():
    armed = timer("timeCycle", "R/2000-01-01T00:00/PT1S")
    assert armed.due({}, at("2027-01-31T09:00:00.4"), 7, "Asia/Shanghai") == at("2027-01-31T09:00:01")


def test_a_slot_fired_early_by_hand_does_not_fire_again():
    armed = timer("timeCycle", "R/2027-01-31T12:00/PT1H")
    assert armed.due({}, at("2027-01-31T09:00"), 1, "Asia/Shanghai") == at("2027-01-31T13:00")


@pytest.mark.parametrize(
    ("tag", "text", "cause"),
    [
        ("timeDuration", "5m", "write PT5M"),
        ("timeDuration", "", "is empty"),
        ("timeDate", "01/02/2027", "not an ISO 8601 time"),
        ("timeCycle", "0 0/5 * * * ?", "not an ISO 8601 cycle"),
        ("timeCycle", "R/PT0S", "period of zero"),
        ("timeCycle", "R0/PT1S", "never fires"),
    ],
)
def test_a_bad_constant_is_refused_on_publishing(tag, text, cause):
    with pytest.raises(BadInput, match=cause):
        timer(tag, text)


def test_a_bad_value_is_refused_when_the_timer_is_armed():
    with pytest.raises(BadInput, match="PT30S"):
        timer("timeDuration", "${delay}").due({"delay": 30}, 0, 0, "UTC")
