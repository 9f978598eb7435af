"""A run's state: slotted objects, changed in place by events alone."""

import heapq
from collections import deque
from typing import Any

from engine.plan import Node, Plan
from schemas.events import Acted, EndBegun, Stage, State, StopBegun
from schemas.runs import Failure, Gate, RunSpec, Status
from schemas.tasks import Outcome
from schemas.values import Variables


class Attempt:
    __slots__ = ("claim", "ended_at", "error", "executor", "late", "outcome", "repeatable", "round", "started_at")

    def __init__(self, at: int, executor: str, claim: str, repeatable: bool, round: int) -> None:
        self.started_at = at
        self.executor = executor
        self.claim = claim
        self.repeatable = repeatable
        self.round = round
        self.outcome: Outcome | None = None
        self.ended_at: int | None = None
        self.error: str | None = None
        self.late: str | None = None


class LoopState:
    __slots__ = ("collected", "completed", "cut", "items", "started", "total")

    def __init__(self, total: int, items: list[Any] | None) -> None:
        self.total = total
        self.items = items
        self.started = 0
        self.completed = 0
        self.cut = False
        self.collected: dict[int, Any] = {}


class Visit:
    """One token's stay at a node. What few visits need defaults on the class, which keeps a step cheap."""

    ended_at: int | None = None
    attempts: tuple[Attempt, ...] = ()
    locals: Variables | None = None
    timers: dict[str, tuple[int, int]] | None = None  # node id to (due, times fired)
    stop: StopBegun | None = None
    error: Failure | None = None
    stage: Stage = "work"
    result: Any = None  # kept only while its outputs cannot be evaluated
    round = 0  # names the Idempotency-Key and the callback token
    failures = 0
    losses = 0
    loop: LoopState | None = None
    child: str | None = None
    completed_by: str | None = None
    child_turn = 0
    child_status: Status = "running"
    # A scope's own:
    inside: dict[int, "Visit"]
    joins: dict[Node, list["Visit"]]

    def __init__(self, id: int, node: Node, scope: "Visit | None", index: int | None, at: int) -> None:
        self.id = id
        self.node = node
        self.scope = scope
        self.index = index
        self.started_at = at
        self.state: State = "ready"

    @property
    def is_loop(self) -> bool:
        """True for the visit that stands for a whole multi-instance activity, rather than one pass."""
        return self.node.loop is not None and self.index is None

    def open_scope(self) -> None:
        self.inside = {}
        self.joins = {}


class Run:
    status: Status = "pending"
    gate: Gate | None = None
    awaited: Any = None
    turn = 0
    error: Failure | None = None
    ending: EndBegun | None = None
    started_at: int | None = None
    ended_at: int | None = None
    troubles = 0  # open visits that are failed or unknown
    variable_bytes = 0  # an upper bound, so that most writes need no measuring
    kept_used: dict[str, int] | None = None
    _facts: dict[str, Any] | None = None

    def __init__(self, id: str, plan: Plan, spec: RunSpec, at: int) -> None:
        self.id = id
        self.plan = plan
        self.spec = spec
        self.created_at = at
        self.host = spec.host
        self.variables = dict(spec.variables)
        self.root = Visit(0, plan.start, None, None, at)
        self.root.state = "open"
        self.root.open_scope()
        self.visits = [self.root]
        self.open: dict[int, Visit] = {}
        self.ready: deque[Visit] = deque()
        self.timer_heap: list[tuple[int, int, str]] = []  # may hold timers that are gone
        self.holds = set(spec.holds)
        self.signals: dict[str, list[Variables]] = {}
        self.actions: dict[str, Acted] = {}
        self.children: list[str] = []
        self.changed: set[str] = set()

    def facts(self) -> dict[str, Any]:
        """What expressions see as `run`."""
        if self._facts is None:
            spec, caller = self.spec, self.spec.caller
            self._facts = {
                "id": self.id,
                "job": spec.job,
                "version": spec.version,
                "tenant": spec.tenant,
                "business_date": spec.business_date,
                "timezone": spec.timezone,
                "trigger": spec.trigger,
                "parent": caller.run_id if caller else None,
                "root": caller.root if caller else self.id,
                "folder": spec.folder or self.id,
            }
        return self._facts

    def next_timer(self) -> tuple[int, Visit, str] | None:
        while self.timer_heap:
            due, visit_id, node_id = self.timer_heap[0]
            visit = self.visits[visit_id]
            if visit.timers and node_id in visit.timers and visit.timers[node_id][0] == due:
                return due, visit, node_id
            heapq.heappop(self.timer_heap)
        return None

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
        return self.spec.scheduled_at if self.gate == "start_time" and self.status == "pending" else None
