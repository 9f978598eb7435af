"""Journal events: the facts that make up a run. Tags never change, and fields are only ever appended."""

from decimal import Decimal
from typing import Any, Literal

import msgspec

from batonflow.schemas.runs import Change, CutOff, Failure, Gate, MessageInputs, RunSpec, Status
from batonflow.schemas.tasks import Outcome
from batonflow.schemas.values import Variables

FORMAT = 1
FORMAT_WITH_REFERENCES = 2  # of a row whose large values are stored apart

State = Literal[
    "ready",  # entered, and not yet begun
    "claiming",  # a task that waits for its resources
    "queued",
    "running",
    "backoff",
    "waiting",
    "joining",
    "open",  # a subprocess or loop with tokens inside
    "calling",
    "held",
    "parked",  # retried, and waiting for a place in its loop
    "listening",  # not begun until the messages that came early for it, or for a scope around it, are delivered
    "succeeded",
    "failed",
    "unknown",
    "skipped",
    "cancelled",
]
Stage = Literal["work", "outputs", "flows"]
"""How far a visit got before it failed. A retry takes up from there, so finished work never repeats."""


Layer = Literal["variable", "local", "carried"]
"""A variable of the run or of a parallel pass, a local of a scope, or a local that goes on with the token."""


class Event(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """One fact in a run's journal. Each kind is listed in `AnyEvent`."""


class Created(Event, tag=1):
    at: int
    spec: RunSpec


class StatusChanged(Event, tag=2):
    at: int
    status: Status
    gate: Gate | None = None
    error: Failure | None = None


class VariablesSet(Event, tag=3):
    values: Variables


class Entered(Event, tag=4):
    """A token arrived. Visits are numbered in this order; 0 is the process itself."""

    at: int
    node: str
    scope: int = 0
    index: int | None = None
    follows: int | None = None  # the visit whose carried locals the token brings


class StateChanged(Event, tag=5):
    visit: int
    state: State


class Left(Event, tag=6):
    at: int
    visit: int
    state: State = "succeeded"


class Failed(Event, tag=7):
    at: int
    visit: int
    state: Literal["failed", "unknown"]
    error: Failure
    stage: Stage = "work"
    result: Any = None


class Retried(Event, tag=8):
    visit: int
    new_round: bool


class LocalsSet(Event, tag=9):
    visit: int
    values: Variables


class TimerSet(Event, tag=10):
    visit: int
    node: str
    due: int | None  # None takes it away
    times_fired: int = 0


class Claimed(Event, tag=11):
    at: int
    visit: int
    executor: str
    claim: str
    repeatable: bool = False


class AttemptEnded(Event, tag=12):
    at: int
    visit: int
    outcome: Outcome = "succeeded"
    error: str | None = None


class LateResult(Event, tag=13):
    visit: int
    attempt: int
    summary: str


class StopBegun(Event, tag=14):
    visit: int
    then: str | None = None  # the boundary event to take once the work has stopped
    error: Failure | None = None
    message: Variables | None = None  # the variables of the message that stops it
    pauses: bool = False  # it stays open once its work has stopped, and fails with the error


class EndBegun(Event, tag=15):
    status: Status
    error: Failure | None = None


class LoopOpened(Event, tag=16):
    visit: int
    total: int
    items: list[Any] | None = None


class PassCompleted(Event, tag=17):
    visit: int
    index: int
    value: Any = None


class LoopCut(Event, tag=18):
    visit: int
    by: int | None = None  # the index of the pass that ended it


class Called(Event, tag=19):
    visit: int
    child: str
    job: str = ""


class ChildHeard(Event, tag=20):
    visit: int
    turn: int
    status: Status
    messages: list[str] = []  # the ids of those that the child's tree has received
    built_on: Variables | None = None  # the running values that lack its share, as in `ChildChanged`
    overwritten: list[str] | None = None  # for a run that must tell its own caller


class HostPinned(Event, tag=21):
    host: str
    awaited: bool = False  # a condition found its files there


class Acted(Event, tag=22):
    at: int
    request: str
    action: str
    node: str | None
    user: str
    reason: str
    same_messages: bool = False  # a person lets the run go on, although its message has been replaced


class HoldChanged(Event, tag=23):
    node: str
    held: bool
    for_date: bool = False  # it comes from a hold on the whole business date


class SignalHeld(Event, tag=24):
    node: str
    variables: Variables


class SignalUsed(Event, tag=25):
    node: str


class GateNoted(Event, tag=26):
    awaited: Any


class KeptUsed(Event, tag=27):
    place: str
    visit: int | None = None


class LeftByHand(Event, tag=28):
    visit: int
    user: str


class RerunReservation(msgspec.Struct, frozen=True, array_like=True):
    """A rerun's claim on a run's work. It names the rerun, which may not exist yet, by its start."""

    job: str
    cause: str


class ReservationChanged(Event, tag=29):
    reservation: RerunReservation
    stands: bool


class Assigned(Event, tag=30):
    """Values for one scope. `VariablesSet` is the short form, for the outputs of a node at the top of the flow."""

    holder: int
    values: Variables
    layer: Layer = "variable"
    change: Literal[Change, "corrected", "inherited"] = "set"  # inherited: it follows from a correction further out
    source: int | None = None  # the call whose child returned them
    order: int = 0  # in a rerun, where the earlier run's journal has them
    writer: int | None = None  # the visit whose work set them
    node: str | None = None  # in a rerun, the node inside that visit which had set them


class PlaceChanged(Event, tag=31):
    """A pass of a parallel loop gave up its place, waits for one, or has one again."""

    visit: int
    place: Literal["freed", "wanted", "taken"]


class ItemsCorrected(Event, tag=32):
    visit: int
    total: int
    items: list[Any] | None = None


class StopWithdrawn(Event, tag=33):
    visit: int


class ScopeCut(Event, tag=34):
    """A terminate end or a completion condition was reached, so no token in the scope goes on."""

    visit: int


class QueriesReplaced(Event, tag=40):
    """An action gave these sql parameters their values before the run started."""

    names: list[str]


class FilesNoted(Event, tag=50):
    """The history of the run's folder holds this many records."""

    records: int


class RerunNoted(Event, tag=62):
    """A rerun has taken over from the run or, having ended before it started, has not after all."""

    rerun: str
    stands: bool


class ConditionsUpdated(Event, tag=63):
    """A run that has not started took its job's present conditions."""

    gates: tuple[Gate, ...]
    admission: dict[str, Any]


class ResourcesClaimed(Event, tag=80):
    """A task has asked for its resources. A run's claims on resources are numbered in this order."""

    visit: int
    names: tuple[str, ...]


class ResourcesGranted(Event, tag=81):
    visit: int


class ResourcesReleased(Event, tag=82):
    visit: int


class Subscribed(Event, tag=110):
    """The visit listens for the message of this node. A run's subscriptions are numbered in this order."""

    number: int
    visit: int
    node: str
    key: str
    only_new: bool = False  # in a rerun, it does not take the earlier run's messages
    has_backlog: bool = False  # the visit's work and timers wait for BacklogDelivered


class Unsubscribed(Event, tag=111):
    number: int


class MessageTaken(Event, tag=112):
    number: int
    visit: int
    node: str
    message: str | None = None  # none for a signal that stands for one
    is_kept: bool = False  # a visit that this rerun keeps had it, so it has no further effect


class Caught(Event, tag=113):
    """The message's variables or the error that an event or event subprocess was entered for."""

    visit: int
    value: Variables


class ScopeInterrupted(Event, tag=114):
    """An event subprocess takes the place of all else in its scope."""

    by: int


class BacklogDelivered(Event, tag=115):
    """The subscription has been offered every message that was kept for it when it opened."""

    number: int


class MessagePutOff(Event, tag=116):
    """It was offered to an event-based gateway, for whose other events an older one may be kept."""

    at: int
    number: int
    message: str


class ApprovalsNoted(Event, tag=130):
    """What came with a message or a signal about approvals in other runs, kept until its variables are applied."""

    steps: dict[str, str]  # one approval's name for each node that calls it, and under CALLERS
    replaced_above: tuple[str, ...]


class MessagesRead(Event, tag=135):
    """The run starts on these messages. Their values are in the `VariablesSet` before it."""

    inputs: MessageInputs


class TimedOut(Event, tag=140):
    """No work begins in the scope, because a timer's path cannot be taken. With no code, work may begin again."""

    visit: int
    code: str = ""
    by: str = ""  # the timer, unless it is a caller's


class CutOffMoved(Event, tag=141):
    """The run's callers now give it another cut-off."""

    cut_off: CutOff | None


AnyEvent = (
    Created
    | StatusChanged
    | VariablesSet
    | Entered
    | StateChanged
    | Left
    | Failed
    | Retried
    | LocalsSet
    | TimerSet
    | Claimed
    | AttemptEnded
    | LateResult
    | StopBegun
    | EndBegun
    | LoopOpened
    | PassCompleted
    | LoopCut
    | Called
    | ChildHeard
    | HostPinned
    | Acted
    | HoldChanged
    | SignalHeld
    | SignalUsed
    | GateNoted
    | KeptUsed
    | LeftByHand
    | ReservationChanged
    | Assigned
    | PlaceChanged
    | ItemsCorrected
    | StopWithdrawn
    | ScopeCut
    | QueriesReplaced
    | RerunNoted
    | ConditionsUpdated
    | FilesNoted
    | ResourcesClaimed
    | ResourcesGranted
    | ResourcesReleased
    | Subscribed
    | Unsubscribed
    | MessageTaken
    | Caught
    | ScopeInterrupted
    | BacklogDelivered
    | MessagePutOff
    | ApprovalsNoted
    | MessagesRead
    | TimedOut
    | CutOffMoved
)
decode_events = msgspec.json.Decoder(list[AnyEvent], float_hook=Decimal).decode
