"""What Attemper's Java SDK sends and expects. Replies have no spare keys."""

from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.nodes.bean import TaskResult
from batonflow.schemas.triggers import Misfire

LAST_MOMENT_MS = 7_258_118_399_000  # the end of 2199
MISFIRES: dict[int | None, Misfire] = {-1: "all", 0: "once", 1: "once", 2: "skip", None: "skip"}
BUILT_IN_CALENDARS = {"A_Stock": "XSHG", "China_Legal": "CN", "Working": "weekdays"}

Moment = Annotated[int, Meta(ge=0, le=LAST_MOMENT_MS, description="Milliseconds since 1970")]
DelayId = Annotated[str, Meta(max_length=255)]


class Envelope(msgspec.Struct, rename="camel", omit_defaults=True):
    code: Annotated[int, Meta(description="200, or what is wrong. The HTTP status is 200 either way")]
    msg: str
    handle_time: int
    duration: str
    result: dict[str, str] | None = None


class ServiceLogin(msgspec.Struct, rename="camel"):
    user_name: str | None = None
    password: str | None = None


class SignalledCall(msgspec.Struct, rename="camel"):
    """Services echo the call's whole `metaParam`, of which this one key counts."""

    act_inst_id: str | None


class ServiceSignal(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    base_execution_param: SignalledCall
    task_result: TaskResult | None = None


class DelayOrder(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    id: DelayId | None = None
    job_name: str | None = None
    start_time: Moment | None = None
    end_time: Annotated[int, Meta(ge=0)] | None = None
    repeat_interval: Annotated[int, Meta(ge=0, lt=2**31, description="Seconds. With none, it fires once")] | None = None
    repeat_count: Annotated[int, Meta(ge=-1, description="Fires after the first; -1 is until endTime")] | None = None
    misfire_instruction: int | None = None
    calendar_names: list[str] | None = None


class DelayIds(msgspec.Struct, forbid_unknown_fields=True):
    ids: Annotated[list[DelayId], Meta(max_length=10_000)] | None = None
