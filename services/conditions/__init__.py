"""The kinds of condition. A new one is a struct in schemas/conditions.py, a ConditionKind here, and a line in KINDS."""

from typing import Any, get_args

from msgspec.structs import fields

from batonflow.engine.durations import parse_duration_ms
from batonflow.schemas.conditions import Condition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field as at_field
from batonflow.schemas.sentences import joined as joined
from batonflow.schemas.sentences import say
from batonflow.services.conditions.base import ConditionKind, naming
from batonflow.services.conditions.files import FtpFileKind, LocalFileKind
from batonflow.services.conditions.jobs import JobKind
from batonflow.services.conditions.messages import MessageKind
from batonflow.services.conditions.sql import SqlKind

SHORTEST_EVERY_MS = 100

# By the struct's tag, which is the `type` that users write.
KINDS: dict[object, type[ConditionKind[Any, Any]]] = {
    "sql": SqlKind,
    "ftp_file": FtpFileKind,
    "local_file": LocalFileKind,
    "job": JobKind,
    "message": MessageKind,
}

if _unpaired := KINDS.keys() ^ {struct.__struct_config__.tag for struct in get_args(Condition)}:
    raise TypeError(f"the condition types {_unpaired} must be both in KINDS and in schemas.conditions.Condition")


def kind_of(condition: Condition) -> ConditionKind[Any, Any]:
    return KINDS[condition.__struct_config__.tag](condition)


def check_condition(condition: Condition) -> None:
    """Raise BadInput, naming the field. Whether its connection or job exists is for the caller to check."""
    for field in fields(condition):
        value = getattr(condition, field.name)
        if field.required and isinstance(value, str) and not value.strip():
            raise BadInput(say("`{name}` is empty", name=field.name))
    with naming("every"):
        if parse_duration_ms(condition.every) < SHORTEST_EVERY_MS:
            raise BadInput(
                say("it must be at least PT{shortest_every_ms}S", shortest_every_ms=SHORTEST_EVERY_MS / 1000)
            )
    with naming("give_up_after"):
        parse_duration_ms(condition.give_up_after)
    kind_of(condition).validate()
