"""What a run brings to the gates of admission, and what users are told while it waits there."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.conditions import Condition
from batonflow.schemas.jobs import Overlap
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.runs import Gate
from batonflow.schemas.sentences import Wordings, keep_wording, plain
from batonflow.schemas.values import Variables

AwaitedState = Literal["met", "waiting", "error"]


class Ticket(msgspec.Struct, omit_defaults=True):
    """Pinned when the run is created, but for the last four fields, which the run adds at each gate."""

    overlap: Overlap = "allow"
    once: bool = False
    rerun: bool = False
    child: bool = False
    backfill: bool = False
    fired: bool = False  # a trigger started it, and no one has acted on it since
    queries: dict[str, Parameter] = {}  # the sql parameters that the caller did not give
    late: tuple[str, ...] = ()  # those that no condition uses, read only once the run has its concurrency slot
    conditions: dict[str, Condition] = {}
    after: tuple[str, ...] = ()
    waived_conditions: dict[str, Condition] = {}
    waived_after: tuple[str, ...] = ()
    secrets: dict[str, str | None] = {}  # each of the job's, with the sealed value that came with the start
    checked_with: tuple[str, ...] = ()  # the variables that its conditions use, which no message may change
    required: tuple[str, ...] = ()  # required parameters that are left to its messages
    given: tuple[str, ...] = ()  # by the start or an operator, so that no message replaces them
    given_at: dict[str, int] = {}  # when a rerun was given some of those. A message that changes one since does
    resumed: bool = False  # it has run before
    host: str | None = None
    run: dict[str, Any] = {}  # what expressions see as `run`


class Awaited(msgspec.Struct, frozen=True):
    name: Annotated[str, Meta(description="The condition's name, or `overlap` or `parameters`")]
    waiting_for: str
    state: AwaitedState
    seen: Annotated[str, Meta(description="What the check found, or its error")]
    checked_at: str | None
    gives_up_at: str | None = None
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        """Its texts are left plain, since it is also turned into builtins and stored with its run."""
        keep_wording(self)
        for name in ("waiting_for", "seen"):
            msgspec.structs.force_setattr(self, name, plain(getattr(self, name)))


class AwaitedList(msgspec.Struct):
    gate: Annotated[Gate | None, Meta(description="Null if the run waits for nothing")]
    items: list[Awaited]
    has_old_conditions: Annotated[bool, Meta(description="It has not started, and its job's have changed")] = False


class CheckRequest(msgspec.Struct, forbid_unknown_fields=True):
    business_date: Annotated[str | None, Meta(description="The default is today's")] = None
    variables: Variables = {}


class CheckResult(msgspec.Struct):
    business_date: str
    met: bool
    items: list[Awaited]
    runs_with_old_conditions: Annotated[list[str], Meta(description="The date's runs that wait for other ones")] = []


class ConnectionTestQuery(msgspec.Struct, forbid_unknown_fields=True):
    pool: Annotated[str | None, Meta(description="Whose executor tries it. The default is the root project's")] = None


class ConnectionTestResult(msgspec.Struct):
    ok: bool
    message: str
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)
