"""What the machine works with: one run, the time, and the events and effects that it has produced."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from batonflow.engine.machine.journal import APPLY
from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import AttemptEnded, Event
from batonflow.schemas.limits import MAX_VARIABLES_BYTES, MIB
from batonflow.schemas.messages.base import Message
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import Outcome, TaskAssignment
from batonflow.schemas.values import Variables, encode_json, normalise


class World(Protocol):
    """What the machine may ask of its server. Every answer comes from memory."""

    executor: str  # the id of this server's own executor
    outcomes: dict[str, int]  # counts the attempts that end
    tenants_with_resources: Container[str]

    def take_slot(self, run: Run, visit: Visit) -> str | None:
        """Reserve a slot on this server's executor and return the claim's id, if it can run this task now."""

    def runs_on(self, executor: str, run: Run, visit: Visit) -> bool:
        """Whether this executor of another server can run the task."""

    def give_back_slot(self, claim: str) -> None: ...

    def turn_is_over(self) -> bool:
        """Whether the run has worked for so long that it must commit, and hear its messages, before it goes on."""

    def resources_for(self, run: Run, own: tuple[str, ...], connections: Iterable[str]) -> tuple[str, ...]:
        """A node's own resources with those of its job and connections, sorted. Raise BadInput if one is unknown."""

    def measure(self, run: Run, variables: Variables) -> tuple[int, int]:
        """Their size as JSON, and how much of that the run's tree has stored already."""

    def is_stored(self, run: Run, value: Any) -> bool:
        """Whether this very object is one of the large values of the run's tree."""

    def secrets(self, run: Run) -> dict[str, str]: ...

    def equip(self, assignment: TaskAssignment, run: Run, inputs: NodeInputs) -> None:
        """Add what the inputs refer to (connection, project, secrets), or raise BadInput."""

    def current_version(self, tenant: str, job: str) -> int:
        """Raise BadInput if the job is not published."""

    def defaults_of(self, tenant: str, job: str) -> list[str]:
        """The job's parameters that have a value even if none is given."""

    def new_child_id(self, cause: str) -> str: ...

    def as_declared(self, run: Run, given: Variables) -> Variables:
        """Read values for the job's parameters as their types, as at a start, or raise BadInput."""


class OfferTask(NamedTuple):
    """Announce a queued task to executors, if it is still queued after the commit."""

    visit: int


class StopTask(NamedTuple):
    """Ask an executor to stop an attempt."""

    executor: str
    claim: str


class OfferedSlot(Struct, eq=False, gc=False):
    """The slot that a task has just left on another server's executor. The run's next task may have it."""

    executor: str
    claim: str
    assignment: TaskAssignment | None = None  # once a task has it


Effect = TaskAssignment | OfferTask | StopTask
"""What happens once a step is committed. A TaskAssignment starts a task on this server."""


class Step:
    """Collects what one run does between two commits."""

    __slots__ = ("effects", "events", "now", "offered_slot", "outbox", "review", "run", "value_bytes", "world")

    def __init__(self, run: Run, world: World, now_ms: int) -> None:
        self.run = run
        self.world = world
        self.now = now_ms
        self.events: list[Event] = []
        self.effects: list[Effect] = []  # released after the commit
        self.outbox: list[Message] = []  # stored in the commit
        self.review: list[Visit] = []  # scopes that a token has just left
        self.offered_slot: OfferedSlot | None = None
        self.value_bytes = 0  # about how much of users' data its events and messages hold

    def record(self, event: Event) -> None:
        self.events.append(event)
        APPLY[type(event)](self.run, event)

    def stop_attempt(self, visit: Visit) -> None:
        self.effects.append(StopTask(visit.attempts[-1].executor, visit.attempts[-1].claim))

    def end_attempt(self, visit: Visit, outcome: Outcome = "succeeded", error: str | None = None) -> None:
        self.world.outcomes[outcome] += 1
        self.record(AttemptEnded(self.now, visit.id, outcome, error))

    def accept_variables(self, given: Variables) -> Variables:
        """Values from outside the run, as it would keep them. Raises BadInput."""
        return self.fit_variables(self.world.as_declared(self.run, given)) if given else given

    def fit_variables(self, values: Variables) -> Variables:
        """Return the values normalised, or raise BadInput if the run cannot hold them."""
        values = {name: normalise(value) for name, value in values.items()}
        self.make_room(values)
        return values

    def make_room(self, values: Variables) -> None:
        run = self.run
        size = len(encode_json(values))
        run.variable_bytes += size
        self.value_bytes += size
        if run.variable_bytes > MAX_VARIABLES_BYTES:
            run.variable_bytes = len(encode_json({**run.variables, **values}))
            if run.variable_bytes > MAX_VARIABLES_BYTES:
                limit = MAX_VARIABLES_BYTES // MIB
                raise BadInput(
                    say(
                        "the run's variables would pass the limit of {limit} MiB. Pass large data in a file",
                        limit=limit,
                    )
                )
