"""Messages that start, read and steer runs."""

from typing import Any, ClassVar, Literal

import msgspec

from batonflow.schemas.events import Acted, ConditionsUpdated, RerunReservation
from batonflow.schemas.files import FileRewind
from batonflow.schemas.messages.base import JobMessage, Message, RunMessage, partition_of_run, partition_of_text
from batonflow.schemas.runs import (
    Approval,
    Caller,
    Change,
    CutOff,
    Failure,
    Gate,
    Kept,
    MessageInput,
    MessageInputs,
    NodeAction,
    Person,
    Status,
)
from batonflow.schemas.values import Variables

RunAction = Literal["terminate", "resume"]
CallersAction = Literal["time_out", "move_cut_off"]
Action = Literal[
    NodeAction, RunAction, CallersAction, "signal", "set_variables", "update_conditions", "waive", "withdraw"
]
AuditRow = tuple[str, str, int, str, str, str, bytes]

CALLERS = ""  # stands in for a node's id
FIRE = "fire:"  # begins the cause of a trigger's fire
WITHDRAWN = "-withdrawn"  # ends the id that a withdrawn cause has instead of a run's


class StartRun(Message, tag="start"):
    """The reply is the run, as JSON."""

    reply_type: ClassVar[Any] = msgspec.Raw

    tenant: str
    job: str
    cause: str  # unique within the job: a repeat returns the run that the first one made
    variables: Variables = {}
    business_date: str | None = None
    scheduled_at: int | None = None  # a time in the future delays the start
    trigger: str | None = None
    started_by: str | None = None
    wait: float = 0
    version: int | None = None
    caller: Caller | None = None
    child_id: str | None = None
    host: str | None = None
    rerun_of: str | None = None
    sealed: dict[str, str] | None = None  # secrets given with the start, encrypted
    brief: bool = False  # reply with the run's id alone
    kept: dict[str, list[Kept]] | None = None
    folder: str | None = None
    withdraw: bool = False  # start nothing, and see that this cause never does unless it already has
    holds: tuple[str, ...] = ()
    rewind: FileRewind | None = None
    rerun_from: str | None = None
    reason: str = ""
    values_of: str | None = None  # the root whose large values `variables` refers to
    followers: str | None = ""  # None starts none of the jobs that follow it. Other text is a key for their runs
    at_once: bool = False  # even if its scheduled time is still to come
    also_started_by: tuple[str, ...] = ()  # whoever started the runs that led to it
    message_key: str | None = None  # of the message that starts it, or that started the run that it repeats
    side_by_side: bool = False  # for a redo: no other run of its key is live, so it need not queue
    defaulted: tuple[str, ...] = ()  # for a rerun: the parameters that no one gave, though `variables` may have them
    message_inputs: MessageInputs | None = None
    same_messages: bool = False  # for a rerun: a person chose the old messages over any later ones
    nodes: bool = True  # whether the reply lists the run's visits
    call_path: str = ""  # of a child or its rerun: the calls that lead to it, innermost first, each after a `<`
    given_at: dict[str, int] | None = None  # for a rerun: when a person chose each value
    date_named: bool = False  # the message of `message_key` gave the business date itself
    message_work: str | None = None  # its name, and the trigger's if the job has several for that name
    message_digest: str | None = None  # of its variables
    prompts: tuple[str, ...] = ()  # the messages that led to it, the latest first
    was_missed: bool = False  # its trigger is catching up with its message
    resends: tuple[str, ...] = ()  # for a rerun from a node: the children and the sends (`run:visit`) that it repeats

    def partition(self, partitions: int) -> int:
        if self.child_id:
            return partition_of_run(self.child_id) % partitions
        if self.cause.startswith(FIRE):  # beside the job's triggers and queue, so that nothing reorders its fires
            return JobMessage(self.tenant, self.job).partition(partitions)
        return partition_of_text(f"{self.tenant}/{self.job}/{self.cause}", partitions)


class ReadRun(RunMessage, tag="read"):
    reply_type: ClassVar[Any] = msgspec.Raw

    tenant: str
    wait: float = 0
    seen: int | None = None  # wait for a revision other than this one, rather than for the run's end
    nodes: bool = True  # whether the reply lists its visits


class Wake(RunMessage, tag="wake"):
    """Tells a run to fire the timers that are due."""


class CalledTotals(msgspec.Struct):
    """The running values of the jobs that a node calls, at any depth."""

    changes: dict[str, Change] = {}
    is_partial: bool = False  # one of the jobs is not published, or its name is not known yet


class Act(RunMessage, tag="act"):
    """An operator's or a parent's action. The reply is the run, as JSON."""

    reply_type: ClassVar[Any] = msgspec.Raw

    tenant: str
    request: str  # tells a repeat from a second action
    action: Action
    node: str | None = None
    variables: Variables = {}
    user: str = ""
    reason: str = ""
    visit: int | None = None  # which token, where a node has several
    wait: float = 0
    audit: AuditRow | None = None  # it is committed with the action
    for_date: bool = False  # a hold on the whole business date, whose node this run's version may lack
    conditions: ConditionsUpdated | None = None  # for `update_conditions`
    person: Person | None = None  # who is behind `user`, if anyone
    approvals: dict[str, list[Approval]] = {}  # in other runs: by the node that calls them, and under CALLERS
    also_started_by: tuple[str, ...] = ()  # whoever started the runs whose messages led to this one
    replaced_above: tuple[str, ...] = ()  # those of `variables` that have another value in an approved caller
    cut_off: CutOff | None = None  # for `move_cut_off`, and a caller's `resume`
    same_messages: bool = False  # a person chose to go on, despite the run of a later message with its key
    called: CalledTotals | None = None  # for `complete`


class Callback(RunMessage, tag="callback"):
    token: str
    success: bool = True
    variables: Variables = {}
    message: str = ""


ANY_VISIT = -1  # from a child that cannot read which visit called it


class ChildChanged(RunMessage, tag="child_changed"):
    visit: int
    child: str
    turn: int  # counts the child's changes of status
    status: Status
    error: Failure | None = None
    variables: Variables = {}
    changed: list[str] = []
    resumable: bool = True  # false for a failure that leaves nothing to resume
    running: dict[str, tuple[Change, Any]] = {}  # of `changed`, those made from the parent's value, with that value
    unresolved: Literal["failed", "unknown"] | None = None  # it was terminated with such a node
    values_of: str | None = None  # the root whose large values `variables` refers to
    messages: list[str] = []  # the ids of those that it and its children have received
    caught: bool = False  # its callers catch the errors of all the nodes that it ended with
    built_on: Variables = {}  # unless it succeeded: the parent's values that it builds on, each sum as it was given
    overwritten: list[str] = []  # of `changed`, those made from the parent's value that are not `running`


class PinHost(RunMessage, tag="pin_host"):
    """Ask the root of a call tree where its files are, offering a host in case it has none."""

    reply_type: ClassVar[Any] = str

    host: str


class PassGate(RunMessage, tag="pass_gate"):
    """Admission's decision on a pending run. It is ignored if the run's status has changed since `turn`."""

    turn: int
    verdict: Literal["pass", "skip", "fail", "wait", "again"]  # "again" sends it back to the first gate
    variables: Variables = {}
    error: Failure | None = None
    awaited: Any = None  # with "wait": what was seen
    host: str | None = None  # with "pass": where the awaited files are
    messages: list[MessageInput] = []  # with "pass": those that `variables` come from


class RunChanged(JobMessage, tag="run_changed"):
    """Tells admission that a watched run reached a gate or changed its status."""

    run_id: str
    turn: int
    at: int
    status: Status
    business_date: str
    scheduled_at: int | None = None
    gate: Gate | None = None
    admission: dict[str, Any] | None = None
    variables: Variables = {}  # at the parameters and conditions gates only


class WaitingCall(msgspec.Struct, array_like=True):
    visit: int
    attempt: int
    node: str


class FindWaitingCall(RunMessage, tag="find_waiting_call"):
    """Finds the call that a refused callback or signal was meant for, by its token or else its tenant and node."""

    reply_type: ClassVar[Any] = WaitingCall | None

    token: str | None = None
    tenant: str | None = None
    node: str | None = None


class Child(msgspec.Struct, array_like=True):
    run_id: str
    node: str
    retried_with_node: bool  # the call has failed, and waits for a decision
    failed_turn: int | None  # the child's turn, if its caller awaits its resumption


class Reservations(msgspec.Struct):
    status: Status
    reservations: list[RerunReservation]
    children: list[Child]  # those that have not succeeded


class ChangeReservations(RunMessage, tag="change_bids"):
    """With nothing to add or drop, it only reads."""

    reply_type: ClassVar[Any] = Reservations

    tenant: str
    add: RerunReservation | None = None
    drop: RerunReservation | None = None
    turn: int | None = None  # add it only if the run's status has not changed since this turn
    even_if_live: bool = False  # a live run goes on, and is bound by it only if it fails


class NoteRerun(RunMessage, tag="note_rerun"):
    """From a rerun to the run that it repeats, and on to that run's failed children."""

    rerun: str
    asked: Acted | None  # None if it ended before it started
