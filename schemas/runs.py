"""A run: what it is created from, and how users see it."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from batonflow.schemas.files import FileRewind, Place
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.values import Variables

Status = Literal["pending", "running", "succeeded", "failed", "terminated", "skipped"]
VisitState = Literal["queued", "running", "waiting", "held", "succeeded", "failed", "unknown", "skipped", "cancelled"]
NodeAction = Literal["approve", "reject", "complete", "fire", "retry", "skip", "hold", "release"]
Gate = Literal["start_time", "parameters", "conditions", "place"]
"""What a pending run waits for, in the order of admission. A place is given by `once` and the overlap policy."""

Change = Literal["set", "added", "revised"]
"""How a variable got its value: afresh, by adding to the value before, or from that value in some other way."""

MARKED_DONE = "marked_done"  # the code of a run that is skipped as it is created
LIVE = ("pending", "running")
FINAL = ("succeeded", "terminated", "skipped")


class Failure(msgspec.Struct, frozen=True, gc=False):
    code: str
    message: str
    node: str | None = None
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class Approval(NamedTuple):
    """A step that names its approvers."""

    step: str
    approvers: tuple[str, ...]


class Person(NamedTuple):
    """The user behind a session or a token."""

    name: str
    groups: tuple[str, ...] = ()


class CutOff(msgspec.Struct, frozen=True, array_like=True):
    """The fixed time of an interrupting timer around a call."""

    at: int
    run: str
    timer: str


class Caller(msgspec.Struct, frozen=True, array_like=True):
    """The call activity that a child run answers to."""

    run_id: str
    visit: int
    root: str
    depth: int
    catches: list[str | None]  # error codes that an ancestor catches; None stands for all
    unshared: list[str] = []  # names whose starting value in the child is not the parent's variable
    place: Place | None = None  # of the call, among all that share the folder
    item: str | None = None  # of each loop around the call and its callers, in words
    priority: int = 0
    kept_messages: tuple[str, ...] = ()  # in a rerun: those that the tree's kept visits received
    cut_off: CutOff | None = None  # the earliest, among all its callers
    in_rerun: bool = False  # one of its callers is a rerun


class KeptWrite(msgspec.Struct, array_like=True, omit_defaults=True):
    """What a kept visit did to a variable."""

    name: str
    change: Change
    values: list[Any]  # the value or the amount added; if revised, one for each parallel pass outwards, and the run's
    order: int  # its position in the earlier run's journal
    returned: bool = False  # it came from a child
    node: str | None = None  # the node in a loop that set it, if that is not the visit's own


class Kept(msgspec.Struct, array_like=True, omit_defaults=True):
    """What a rerun takes from a visit of the run that it repeats."""

    went_to: list[str]
    collected: Any = None
    writes: list[KeptWrite] = []
    carried: Variables | None = None
    ends_loop: bool = False  # this pass met the completion condition
    repeats: bool = False  # the visit is done again, and takes only what follows
    holds_kept: bool = False
    locals: Variables | None = None
    items: str | None = None  # a digest of the loop's list, whose passes are kept by their position
    caught: Variables | None = None  # the message's variables or the error that it was entered for
    messages: list[str] = []  # the ids of those that it received, or that anything inside it did
    inside: list[str] = []  # in a subprocess's first entry: the nodes that any of its kept visits had reached


class MessageInput(msgspec.Struct):
    """The message that met a condition when the run started."""

    condition: str
    name: str
    key: str
    message: str
    dates: tuple[str, ...]  # the run's business date, and "" if a message with none meets the condition too
    sender: str | None  # if the run took a variable from it


class MessageInputs(msgspec.Struct):
    messages: list[MessageInput]
    names: list[str]  # the variables that they set, and the sql parameters, which were read after them


class RunSpec(msgspec.Struct, omit_defaults=True):
    """All that is pinned when a run is created."""

    tenant: str
    job: str
    version: int
    business_date: str
    timezone: str
    variables: Variables
    salt: str  # makes callback tokens unguessable
    scheduled_at: int | None = None
    trigger: str | None = None
    started_by: str | None = None
    caller: Caller | None = None
    rerun_of: str | None = None
    gates: tuple[Gate, ...] = ()
    admission: dict[str, Any] | None = None  # what the job's actor needs at the gates, such as the conditions
    watched: bool = False  # the job's actor hears of every change of status
    secrets: tuple[str, ...] = ()  # the names of secret parameters; their values stay live
    sealed: dict[str, str] | None = None  # secrets given with the start, encrypted
    snippet_edition: int = 0  # it sees the tenant's snippets as they were at this edition
    declared: tuple[str, ...] = ()  # the parameters that the job's author named
    holds: tuple[str, ...] = ()
    host: str | None = None
    failure: Failure | None = None  # it could not be set up, and is created failed so that this is seen
    kept: dict[str, list[Kept]] | None = None  # for a rerun: the visits that do not repeat, by their place
    folder: str | None = None  # the run whose folder it works in: its tree's root
    own_holds: tuple[str, ...] = ()  # those of `holds` that were placed on the run that this one repeats
    rewind: FileRewind | None = None  # for a rerun: where its files come from
    file_history: bool = False  # false if it began before folders had histories
    priority: int = 0
    rerun_from: str | None = None
    reason: str = ""  # for a rerun
    followers: str | None = ""  # as in StartRun
    also_started_by: tuple[str, ...] = ()  # whoever started the runs that led to it
    message_key: str | None = None  # as in StartRun
    given: tuple[str, ...] = ()  # those of `declared` that came with the start, so that no message replaces them
    message_inputs: MessageInputs | None = None  # for a rerun from a node: the earlier run's
    same_messages: bool = False  # as in StartRun
    call_path: str = ""  # as in StartRun
    given_at: dict[str, int] | None = None  # as in StartRun
    date_named: bool = False  # as in StartRun
    message_work: str | None = None  # as in StartRun
    message_digest: str | None = None  # as in StartRun
    prompts: tuple[str, ...] = ()  # as in StartRun
    resends: tuple[str, ...] = ()  # as in StartRun

    @property
    def in_rerun(self) -> bool:
        """Whether it or one of its callers is a rerun."""
        return bool(self.rerun_of or (self.caller and self.caller.in_rerun))


class AttemptView(msgspec.Struct, gc=False):
    number: int
    state: str
    executor: str
    started_at: str
    ended_at: str | None
    error: str | None
    late_result: str | None


class VisitView(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    type: str
    name: str
    visit: int
    state: VisitState
    attempts: list[AttemptView]
    error: str | None
    started_at: str
    ended_at: str | None
    index: int | None = None  # of a pass of a loop
    error_code: str | None = None
    waiting_for: str | None = None
    due_at: str | None = None
    child: str | None = None
    completed_by: str | None = None  # who approved, completed or skipped it
    allowed_actions: list[NodeAction] = []
    item: str | None = None  # the item of each loop around it, in words
    locals: Variables | None = None  # while it waits for a decision: the values that it sees and the run lacks
    wording: Wordings = msgspec.UNSET
    approvers: tuple[str, ...] = ()  # the users and groups that the step names


class ActionView(msgspec.Struct, gc=False):
    at: str
    action: str
    node: str | None
    user: str
    reason: str


class RunFlags(msgspec.Struct, kw_only=True, gc=False):
    """They come last in a run's JSON, where `services/flags.py` fills them in."""

    outdated: Annotated[str | None, Meta(description="Why its success no longer counts")] = None
    inputs_changed: Annotated[str | None, Meta(description="A replaced input, or a redone earlier date")] = None


class RunSummary(RunFlags, gc=False):
    id: str
    job: str
    version: int
    status: Status
    business_date: str
    scheduled_at: str | None
    created_at: str
    started_at: str | None
    ended_at: str | None
    error: str | None
    parent: str | None
    trigger: str | None
    rerun_of: str | None
    waiting_for: Gate | None
    needs_decision: bool  # a node is failed or unknown
    needs_person: bool  # a node is held, or waits for an approval
    rerun_as: str | None  # the latest rerun that has taken over from it


class RunView(RunSummary, gc=False):
    variables: Variables
    children: list[str]
    nodes: list[VisitView]
    holds: list[str]
    actions: list[ActionView]
    started_by: str | None
    revision: int  # grows with every change
    error_code: str | None
    awaited: Any = None  # what the job's actor last saw at the gate
    visit_counts: dict[str, dict[VisitState, int]] | None = None  # by node, if `nodes` has only some of the visits
    wording: Wordings = msgspec.UNSET
