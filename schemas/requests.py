"""Bodies and queries of the HTTP API for flows and runs."""

from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta

from batonflow.schemas.errors import Problem
from batonflow.schemas.limits import MAX_KEY_LENGTH, MAX_WAIT_SECONDS
from batonflow.schemas.runs import Status, VisitState
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.values import Variables

Item = TypeVar("Item")
Key = Annotated[str, Meta(min_length=1, max_length=MAX_KEY_LENGTH, description="Idempotency key")]
Reason = Annotated[str, Meta(max_length=2000)]
# For text whose absence means "all" or "now", which a script's unset variable must not come to mean.
Filled = Annotated[str, Meta(min_length=1)]
Failing = Annotated[bool, Meta(description="Only runs that have failed and not been rerun, or that need a decision")]


class Request(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Page(msgspec.Struct, Generic[Item]):
    items: list[Item]
    next: Annotated[str | None, Meta(description="Pass it as `cursor` for the next page")] = None
    unreadable: (
        Annotated[list[str], Meta(description="Definitions that are left out, as they cannot be read")]
        | msgspec.UnsetType
    ) = msgspec.UNSET


class PageQuery(Request):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: str | None = None


WithNodes = Annotated[bool, Meta(description="False leaves the run's `nodes` empty, which makes the reply quicker")]


class WaitQuery(Request):
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the run to end")] = 0


class RunQuery(WaitQuery):
    nodes: WithNodes = True


class RunsQuery(PageQuery):
    job: str | None = None
    status: Status | None = None
    business_date: str | None = None
    rerun_of: str | None = None
    failing: Failing = False


class VisitsQuery(PageQuery):
    node: str | None = None
    state: VisitState | None = None


class LogQuery(Request):
    node: str | None = None


class VersionQuery(Request):
    version: Annotated[int, Meta(ge=1, lt=2**31)] | None = None


class StartRequest(Request):
    variables: Variables | None = None
    key: Key | None = None
    business_date: Filled | None = None
    at: Annotated[Filled | None, Meta(description="A delayed start. With no offset, in the job's timezone")] = None


class ReasonRequest(Request):
    reason: Reason = ""


DespiteLaterRun = Annotated[
    bool, Meta(description="Go on although a later message with the run's key has started another run")
]


class ActionRequest(Request):
    variables: Variables | None = None
    reason: Reason = ""
    visit: Annotated[int | None, Meta(description="Which token, where the node has several")] = None
    same_messages: DespiteLaterRun = False


class SignalRequest(ActionRequest):
    key: Key | None = None


SameMessages = Annotated[bool, Meta(description="Use the old messages that the preview lists")]


class RerunQuery(Request):
    from_node: Annotated[Filled | None, Meta(description="The default is the start")] = msgspec.field(
        default=None, name="from"
    )


class RerunRequest(RerunQuery):
    variables: Variables | None = None
    reason: Reason = ""
    key: Key | None = None
    latest: Annotated[bool, Meta(description="Use the published flow, not the earlier run's version")] = False
    drop_corrections: Annotated[bool, Meta(description="Start without the preview's `corrections`")] = False
    same_messages: SameMessages = False


class Repeat(msgspec.Struct):
    """A node with outside effects that has already run, and may run again."""

    node: str
    name: str
    type: str
    times: int


class Correction(msgspec.Struct):
    """A value that a person gave the earlier run."""

    name: str
    value: Any
    can_keep: Annotated[bool, Meta(description="No node sets it, so the rerun can start with it")]


class MessageBrief(msgspec.Struct):
    message: Annotated[str, Meta(description="Batonflow's own id for it")]
    name: str
    key: str
    sender: str
    received_at: str
    expired: Annotated[bool, Meta(description="It reaches only the reruns of runs that have had it")]
    may_discard: bool


class MessageChoice(msgspec.Struct):
    """Messages of one name and key that a job would get again, although a later one may correct them."""

    job: Annotated[str | None, Meta(description="Null if the caller may not see it")]
    old: Annotated[list[MessageBrief], Meta(description="The last ten at most")]
    later: Annotated[list[MessageBrief], Meta(description="The first ten at most that the job has not had")]
    sent_again: Annotated[bool, Meta(description="The step that sent or asked for an old one is repeated too")]
    hidden: Annotated[bool, Meta(description="Some are left out, as the caller may not see them")]


MessageChoices = Annotated[
    list[MessageChoice], Meta(description="While there are any, it is refused without `same_messages`. At most 100")
]


class CorrectedCondition(msgspec.Struct):
    """A message condition whose old values a rerun from a node would keep."""

    condition: str
    old: Annotated[str, Meta(description="The message that gave the values")]
    later: Annotated[str, Meta(description="The newest message, which a whole rerun would read")]
    variables: Annotated[list[str], Meta(description="The names whose values differ")]


class RerunPreview(msgspec.Struct):
    repeats: list[Repeat]
    kept: list[str]
    dropped: Annotated[list[Correction], Meta(description="Corrections that the rerun will not have")]
    corrections: Annotated[list[Correction], Meta(description="Corrections that a whole rerun starts with")]
    messages: MessageChoices
    replaced_by: Annotated[
        str | None, Meta(description="The run of a later message with its key. If set, it needs `same_messages`")
    ] = None
    corrected_conditions: Annotated[
        list[CorrectedCondition], Meta(description="If there are any, it needs `same_messages`, and is flagged")
    ] = []


class NodeOutput(msgspec.Struct):
    """A variable to give when a node is completed by hand."""

    name: str
    read_by: Annotated[list[str], Meta(description="The later nodes that read it")]


class CallbackRequest(Request):
    success: bool = True
    variables: Variables | None = None
    message: str | None = None


class ExpressionRequest(Request):
    expression: str
    variables: Variables | None = None


class ExpressionReply(msgspec.Struct):
    value: Any


class TemplateRequest(Request):
    template: str
    data: Variables | None = None
    html: bool = False
    job: Annotated[str | None, Meta(description="Gives `run` as a run of this job would have it today")] = None
    run: Annotated[str | None, Meta(description="Gives this run's variables and `run`, under those in `data`")] = None


class TemplateReply(msgspec.Struct):
    output: str


class FlowReply(msgspec.Struct):
    job: str
    version: int
    warnings: list[Problem]


class Done(msgspec.Struct):
    ok: bool = True


class ProblemDocument(msgspec.Struct):
    """RFC 9457."""

    title: str
    status: int
    detail: str
    problems: list[Problem]
    type: str = "about:blank"
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)
