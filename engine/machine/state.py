"""A run's state: slotted objects, changed in place by events alone."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, overload

import msgspec

from batonflow.engine.plan import Node, Plan
from batonflow.engine.run_facts import run_facts
from batonflow.schemas.events import (
    Acted,
    EndBegun,
    MessagePutOff,
    RerunReservation,
    Stage,
    State,
    StopBegun,
    Subscribed,
)
from batonflow.schemas.runs import LIVE, Change, Failure, Gate, Kept, MessageInputs, RunSpec, Status
from batonflow.schemas.tasks import Outcome, Share
from batonflow.schemas.values import Variables

ABSENT: Any = object()
"""Stands for a name that has no value."""

Mark = Literal["set", "running", "corrected"]
"""Why a visit holds a name: its parallel pass has set it or added to it, or a person gave it."""


class Returned(NamedTuple):
    """A variable's value came from the child of this call."""

    call: "Visit"
    before: Any
    earlier: "Returned | None"  # where the value before came from


class Attempt(msgspec.Struct, eq=False, gc=False):
    """One start of a task, by one executor."""

    started_at: int
    executor: str
    claim: str
    repeatable: bool
    round: int
    outcome: Outcome | None = None
    ended_at: int | None = None
    error: str | None = None
    late: str | None = None


class ResourceClaim(msgspec.Struct, eq=False, gc=False):
    """A task's claim on all its resources."""

    number: int
    names: tuple[str, ...]
    granted: bool = False


class LoopState(msgspec.Struct, eq=False):
    """How far a multi-instance activity has got."""

    total: int
    items: list[Any] | None
    started: int = 0
    completed: int = 0
    cut: bool = False
    cut_by: int | None = None
    collected: dict[int, Any] = {}
    # For parallel passes:
    outside: Variables = {}  # running values as they were before any pass added to them
    written: dict[str, tuple[tuple[bool, bool, int], Any, "Visit | None"]] = {}  # by name: rank, value and call
    placeless: set[int] = set()  # the passes that have failed, and do not count towards the width
    queue: dict[int, "Visit"] = {}  # those of them that wait for a place


_NOTHING: Any = MappingProxyType({})
_MOST_PROMPTS = 4


class Visit(msgspec.Struct, eq=False):
    """One token's stay at a node. lifecycle.py has its states."""

    id: int
    node: Node
    scope: "Visit | None"
    index: int | None
    started_at: int
    state: State = "ready"
    ended_at: int | None = None
    attempts: tuple[Attempt, ...] = ()
    locals: Variables | None = None
    marks: dict[str, Mark] | None = None
    carried: Variables | None = None  # locals that go on with the token
    returned: dict[str, Returned] | None = None
    set_in: dict[str, tuple[int, ...]] | None = None  # of the values that it holds: the passes that set each
    corrected: frozenset[str] = frozenset()  # since this loop or call read its inputs
    kept: Kept | None = None
    timers: dict[str, tuple[int, int]] | None = None  # node id to (due, times fired)
    subscriptions: dict[str, Subscribed] = _NOTHING  # by node. Only those in the run's `subscriptions` are open
    heard: frozenset[str] = frozenset()  # the nodes for which it has taken a message
    backlogs: int = 0  # how many of the run's are its own. Its timers do not fire meanwhile
    put_off: dict[int, MessagePutOff] = _NOTHING  # by subscription
    has_listened: bool = False  # it is ready again after `listening`, so its boundary events are set up already
    caught: Variables | None = None
    stop: StopBegun | None = None
    error: Failure | None = None
    stage: Stage = "work"
    result: Any = None  # kept only while its outputs cannot be evaluated
    round: int = 0  # names the Idempotency-Key and the callback token
    failures: int = 0
    losses: int = 0
    loop: LoopState | None = None
    child: str | None = None
    completed_by: str | None = None
    child_job: str = ""
    child_turn: int = 0
    child_status: Status = "running"
    built_on: Variables | None = None  # the running values that its script or failed child began with
    # A scope's own:
    cut: bool = False  # by a terminate end or a completion condition
    failed_inside: int = 0  # open visits at any depth. No timer takes its interrupting path meanwhile
    timed_out: str = ""  # the error's code. The same goes for timers meanwhile, and no work begins
    timed_out_by: str = ""  # the timer, unless it is a caller's
    interrupted_by: int = 0  # the visit of an event subprocess
    broken_off: frozenset[Node] = frozenset()  # the nodes, at any depth, that ended unfinished. Kept only in a loop
    inside: dict[int, "Visit"] = _NOTHING
    joins: dict[Node, list["Visit"]] = _NOTHING

    @property
    def is_loop(self) -> bool:
        """True for the visit that stands for a whole multi-instance activity, rather than one pass."""
        return self.node.loop is not None and self.index is None

    @property
    def is_shown(self) -> bool:
        """Users see a loop's passes in its place."""
        return self.scope is not None and not (self.loop and self.loop.started and self.state != "failed")

    @property
    def is_parallel_pass(self) -> bool:
        return self.index is not None and self.node.loop is not None and not self.node.loop.sequential

    @property
    def handlers(self) -> list[Node]:
        """The event subprocesses of this scope."""
        start = self.node if self.scope is None else None if self.is_loop else self.node.start
        return start.handlers if start else []

    @property
    def sees_only_variables(self) -> bool:
        return self.scope is not None and self.scope.id == 0 and not (self.locals or self.carried or self.loop)

    def outwards(self) -> Iterator["Visit"]:
        """This visit and the scopes around it, without the process itself."""
        visit = self
        while visit.scope is not None:
            yield visit
            visit = visit.scope

    @property
    def passes(self) -> tuple[int, ...]:
        """The visits of the multi-instance passes that it is in, outermost first."""
        passes: tuple[int, ...] = ()
        at = self
        while at.scope is not None and at.node.loop_depth:
            if at.index is not None and at.node.loop and not at.node.loop.is_standard:
                passes = (at.id, *passes)
            at = at.scope
        return passes

    @property
    def rerun_key(self) -> str:
        """The node, and which pass of each loop around it. It names the visit in a rerun."""
        return " ".join([self.node.id, *(str(at.index) for at in self.outwards() if at.index is not None)])

    def mark(self, name: str) -> Mark | None:
        return self.marks.get(name) if self.marks else None

    def has_local(self, name: str) -> bool:
        """Whether the name is the pass's item or one of the visit's locals, and so ends with the visit."""
        if self.locals and name in self.locals:
            return self.mark(name) in (None, "corrected")
        return self.index is not None and self.node.loop is not None and name == self.node.loop.item_name

    @property
    def needs_person(self) -> bool:
        return self.state == "held" or (self.state == "waiting" and self.node.tag == "userTask")

    def open_scope(self) -> None:
        self.inside = {}
        self.joins = {}


class Remembered:
    """Stands for the list of a run's visits once it has forgotten some. A visit's index is still its number."""

    def __init__(self, visits: Iterable[Visit], count: int) -> None:
        self.by_number = {visit.id: visit for visit in visits}
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Visit]:
        return iter(self.by_number.values())

    def __reversed__(self) -> Iterator[Visit]:
        return reversed(self.by_number.values())

    @overload
    def __getitem__(self, index: int) -> Visit: ...

    @overload
    def __getitem__(self, index: slice) -> list[Visit]: ...

    def __getitem__(self, index: int | slice) -> Visit | list[Visit]:
        if not isinstance(index, slice):
            return self.by_number[index if index >= 0 else self._count + index]
        numbers = range(self._count)[index]
        if len(numbers) < len(self.by_number):
            return [self.by_number[number] for number in numbers if number in self.by_number]
        return [visit for visit in self if visit.id in numbers]

    def append(self, visit: Visit) -> None:
        self.by_number[visit.id] = visit
        self._count += 1


class Run:
    """One execution of a job's flow, as its journal so far leaves it."""

    reservations: tuple[RerunReservation, ...] = ()
    reruns: dict[str, bool] = _NOTHING  # whether each has taken over
    file_records = 0
    awaited_on_host = False
    resource_claim_count = 0
    replaced_children: tuple[str, ...] = ()  # a retry of their call has started another
    forgotten: dict[tuple[str, State], int] = _NOTHING  # how many visits, by node and state
    arrivals: dict[tuple[int, str], int] = _NOTHING  # files.py's counts of those visits
    has_freed_places = False  # or a scope has timed out. Until then, places.py need not be asked
    replaced_queries: tuple[str, ...] = ()
    corrected_names: tuple[str, ...] = ()  # the run's variables that an action has set
    message_inputs: MessageInputs | None = None
    subscription_count = 0
    subscriptions: dict[int, Subscribed] = _NOTHING  # the open ones, by number
    backlogs: dict[int, int] = _NOTHING  # the visit, by the number of each subscription that has a backlog
    received: dict[str, None] = _NOTHING  # the ids of the messages that have had their effect here or in a child
    kept_messages: dict[str, None] = _NOTHING  # those that the visits which this rerun has passed had received
    messages_taken: dict[tuple[int, str], None] = _NOTHING  # by subscription and id, to answer a repeated delivery
    approvals_elsewhere: dict[str, str] = _NOTHING  # these two gather what ApprovalsNoted has
    replaced_above: tuple[str, ...] = ()
    overwritten: tuple[str, ...] = ()  # the names that its children have made anew from their value
    built_by: dict[Node, dict[str, Change]] = _NOTHING  # the running values that each call in a loop has changed
    pass_names: dict[int, tuple[list[Any], list[str]]] = _NOTHING  # message_places.py's cache, by the loop's visit

    def __init__(self, id: str, plan: Plan, spec: RunSpec, at: int) -> None:
        self.id = id
        self.plan = plan
        self.spec = spec
        self.share = Share(spec.tenant, spec.caller.root if spec.caller else id, spec.priority)
        self.created_at = at
        self.host = spec.host
        self.variables = dict(spec.variables)
        self.root = Visit(0, plan.start, None, None, at)
        self.root.state = "open"
        self.root.open_scope()
        self.visits: list[Visit] | Remembered = [self.root]
        self.open: dict[int, Visit] = {}
        self.ready: deque[Visit] = deque()
        self.timer_heap: list[tuple[int, int, str]] = []  # may hold timers that are gone, and lack suspended ones
        self.holds = set(spec.holds)
        self.own_holds = spec.own_holds  # placed on this run and not on its date, so a rerun takes them over
        self.signals: dict[str, list[Variables]] = {}
        self.actions: dict[str, Acted] = {}
        self.children: list[str] = []
        self.changed: dict[str, Change] = {}  # kept by a child, for its parent
        self.inherited: Variables = {}  # its parent's corrections
        self.set_by: dict[Node, set[str]] = {}  # the names that each node's work has set
        self.status: Status = "pending"
        self.gate: Gate | None = None
        self.awaited: Any = None
        self.resource_claims: dict[int, ResourceClaim] = _NOTHING  # by visit
        self.turn = 0
        self.error: Failure | None = None
        self.ending: EndBegun | None = None
        self.started_at: int | None = None
        self.ended_at: int | None = None
        self.incident_count = 0  # open visits that are failed or unknown
        self.awaiting_person = 0  # open visits that need a person
        self.variable_bytes = 0  # an upper bound, so that most writes need no measuring
        self.kept_used: dict[str, int] | None = None
        self.kept_order: dict[tuple[int, str], int] = {}  # by holder and name, of the latest kept value
        self._facts: dict[str, Any] | None = None

    def dismantle(self) -> None:
        """For a run that is used no more, whose scopes and visits would otherwise keep each other in memory."""
        for visit in (self.root, *self.open.values()):
            visit.inside = visit.joins = _NOTHING

    def facts(self) -> dict[str, Any]:
        """What expressions see as `run`."""
        if self._facts is None:
            spec, caller = self.spec, self.spec.caller
            parent, root = (caller.run_id, caller.root) if caller else (None, None)
            self._facts = run_facts(
                spec.tenant,
                spec.job,
                spec.version,
                spec.business_date,
                spec.timezone,
                spec.trigger,
                self.id,
                parent,
                root,
                spec.folder,
            )
        return self._facts

    def prompts(self) -> tuple[str, ...]:
        """The messages that it may be answering: the last that it received, and those that it began on."""
        if not (self.received or self.kept_messages or self.message_inputs):
            return self.spec.prompts
        received = itertools.chain(reversed(self.received), reversed(self.kept_messages))
        met = (each.message for each in self.message_inputs.messages) if self.message_inputs else ()
        return *itertools.islice(received, _MOST_PROMPTS), *met, *self.spec.prompts

    @property
    def binding_reservations(self) -> tuple[RerunReservation, ...]:
        """A redo also reserves a live run, which is left to finish."""
        return () if self.status in LIVE else self.reservations

    @property
    def rerun_as(self) -> str | None:
        return max((id for id, stands in self.reruns.items() if stands), default=None) if self.reruns else None

    @property
    def is_at_rest(self) -> bool:
        return self.status not in LIVE and (self.ending is None or self.ending.status == self.status)

    def find(self, number: int) -> Visit:
        """For a number from outside. One that is unknown or forgotten gives the root, which has no attempts."""
        try:
            return self.visits[number] if number >= 0 else self.root
        except LookupError:
            return self.root

    def has_forgotten(self, number: int) -> bool:
        return 0 < number < len(self.visits) and self.find(number) is self.root

    def stray_holds(self) -> list[str]:
        """Holds on nodes that this version of the flow lacks. Any node may be the one meant, so they stop all."""
        return sorted(id for id in self.holds if not (self.plan.names(id) or self._is_held_here(id)))

    def _is_held_here(self, id: str) -> bool:
        """A hold that was placed on the run itself means what this version calls so."""
        return id in self.own_holds and id in self.plan.nodes

    def is_held(self, node: Node) -> bool:
        return node.id in self.holds or bool(self.stray_holds())

    def next_timer(self) -> tuple[int, Visit, str] | None:
        while self.timer_heap:
            due, visit_id, node_id = self.timer_heap[0]
            visit = self.visits[visit_id]
            is_suspended: object = visit.backlogs
            if (visit.failed_inside or visit.timed_out) and (event := self.plan.nodes[node_id]).interrupting:
                is_suspended = is_suspended or visit.timed_out or (event.timer and event.timer.is_relative)
            if visit.timers and node_id in visit.timers and visit.timers[node_id][0] == due and not is_suspended:
                return due, visit, node_id
            heapq.heappop(self.timer_heap)
        return None

    def next_cut_off(self) -> tuple[int, Visit, str] | None:
        """The next timer that may have a fixed time, of those around a child that is at work."""
        calls = (visit for visit in self.open.values() if visit.state == "calling" and not visit.stop)
        hosts = dict.fromkeys(at for call in calls for at in (*call.outwards(), self.root))
        timers = (
            (due, host, id)
            for host in hosts
            for id, (due, _) in (host.timers or {}).items()
            if not (host.timed_out or host.backlogs)
            and (event := self.plan.nodes[id]).interrupting
            and event.timer
            and not event.timer.is_relative
        )
        return min(timers, key=lambda timer: timer[0], default=None)

    def has_work(self) -> bool:
        """Whether it must stay in memory: it has a step to take, a task to hand out or a claim to watch."""
        if self.ready and self.status == "running":
            return True
        for visit in self.open.values():  # noqa: SIM110 (a generator costs more than the rest of a step's checks)
            if visit.state == "running" or visit.state == "queued":
                return True
        return False

    def due_at(self) -> int | None:
        """When the clock next moves it."""
        if self.status == "running":
            timer = self.next_timer()
            return timer[0] if timer else None
        if self.status == "pending" and self.started_at is not None:  # its children do not wait for its place
            timer = self.next_cut_off()
            return timer[0] if timer else None
        return self.spec.scheduled_at if self.gate == "start_time" and self.status == "pending" else None
