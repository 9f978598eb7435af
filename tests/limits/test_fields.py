"""Limits that the types of requests and definitions carry."""

import msgspec
import pytest

from batonflow.schemas import (
    access,
    backfills,
    calendars,
    connections,
    firing,
    jobs,
    operations,
    requests,
    resources,
    snippets,
    triggers,
)
from batonflow.schemas.attemper import DelayIds
from tests.limits.page import FIGURES


def text(length):
    return "清" * length


# The row, then the struct, its field, and how to make a value of a given size.
FIELDS = {
    "Idempotency key": (requests.StartRequest, "key", text),
    "Reason for an action": (requests.ActionRequest, "reason", text),
    "Wait for a run's end": (requests.WaitQuery, "wait", int),
    "Items on a page": (requests.PageQuery, "limit", int),
    "Fires in a preview": (firing.PreviewRequest, "count", int),
    "Days of statistics": (operations.StatisticsQuery, "days", int),
    "Parallel runs of a backfill": (backfills.BackfillRequest, "parallel", int),
    "Delays in one request of Attemper's SDK": (DelayIds, "ids", lambda count: ["a"] * count),
    "Snippet": (snippets.Snippet, "text", text),
    "Cron expression": (triggers.CronTrigger, "expression", text),
    "A trigger's `interval` or `repeat_count`": (triggers.CalendarIntervalTrigger, "interval repeat_count", int),
    "A trigger's `outer_offset`": (triggers.CalendarOffsetTrigger, "outer_offset", int),
    "Dates in a calendar's list": (
        calendars.CalendarDefinition,
        "excluded_dates included_dates",
        lambda count: ["2025-10-01"] * count,
    ),
    "A connection's `pool_size`": (connections.Connection, "pool_size", int),
    "A connection's `timeout`": (connections.Connection, "timeout", int),
    "A resource's `capacity`": (resources.Resource, "capacity", int),
    "A job's `priority`": (jobs.Job, "priority", int),
    "Password": (access.SetupRequest, "password", text),
    "Life of a token that expires": (access.TokenRequest, "days", int),
}


@pytest.mark.parametrize("what", FIELDS)
def test_a_field_takes_its_limit_and_no_more(what):
    struct, names, make = FIELDS[what]
    types = {field.name: field.type for field in msgspec.structs.fields(struct)}
    *least, most = FIGURES[what]
    for name in names.split():
        for edge, beyond in [(most, most + 1), *((low, low - 1) for low in least)]:
            assert msgspec.convert(make(edge), types[name])
            with pytest.raises(msgspec.ValidationError, match=f"[<>]= {edge}"):
                msgspec.convert(make(beyond), types[name])
