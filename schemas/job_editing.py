"""What an editor of a job's settings asks, and is told."""

from datetime import date
from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR
from batonflow.schemas.conditions import Condition
from batonflow.schemas.firing import MOST_COUNTED, TriggerInJob
from batonflow.schemas.requests import Request
from batonflow.schemas.sentences import Wordings, keep_wording


class MonthRequest(TriggerInJob):
    year: Annotated[int, Meta(ge=FIRST_YEAR, le=LAST_YEAR)]
    month: Annotated[int, Meta(ge=1, le=12)]


class FiringDay(msgspec.Struct):
    day: date
    open: Annotated[bool | None, Meta(description="Null if the calendar does not cover it")]
    count: Annotated[int, Meta(description=f"Of the fires still to come. Counting stops at {MOST_COUNTED}")] = 0
    first: Annotated[str | None, Meta(description="The time of day of the first of them")] = None


class ConditionRequest(Request):
    condition: Condition
    job: Annotated[str | None, Meta(description="The job that it is for, whose variables it may use")] = None


class ConditionAdvice(msgspec.Struct):
    warnings: list[str]
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class FlowNode(msgspec.Struct):
    id: str
    name: str
    type: str
