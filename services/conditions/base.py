"""What each kind of condition must provide."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from batonflow.connectors.base import PathCheck
from batonflow.engine.expressions.text import FAILURES, cause_of
from batonflow.engine.observations import Judgement, Observation
from batonflow.schemas.conditions import BaseCondition
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.conditions.probing import Prober

C = TypeVar("C", bound=BaseCondition)
Target = TypeVar("Target", bound=Hashable)


class WaitingRun(NamedTuple):
    """What a condition may use of the run that waits for it."""

    names: Variables  # its variables, and `run`
    secrets: dict[str, str | None]  # each of the job's, with the sealed value that came with the start
    host: str | None = None  # if it is already tied to one


class Look(NamedTuple):
    """The setting of one observation."""

    prober: Prober  # asks executors. Its `app` has the clock, the catalog and the database
    tenant: str
    pool: str
    host: str  # empty unless the kind has `hosts`
    before: Observation | None  # the previous one


class ConditionKind(ABC, Generic[C, Target]):
    """The behaviour of one kind of condition. Only the three abstract methods are required."""

    connection_schemes: ClassVar[tuple[str, ...]] = ()  # what the struct's `connection` may be, if it has one

    def __init__(self, condition: C) -> None:
        self.condition = condition
        self.connection: str | None = getattr(condition, "connection", None)

    @abstractmethod
    def describe(self, names: Variables) -> str:
        """What a run with these variables and `run` waits for, to follow the words "waiting for"."""

    @abstractmethod
    def target(self, run: WaitingRun) -> Target:
        """All that `observe` needs, with the run's values filled in. Runs with equal targets share one poll."""

    @staticmethod
    @abstractmethod
    async def observe(target: Target, look: Look) -> Observation:
        """Look once, from the engine server. A Refusal is shown as the condition's error, and polling goes on."""

    def validate(self) -> None:
        """When the job is saved, raise BadInput inside `naming(field)` for a field that is wrong."""

    def variables(self) -> set[str]:
        """The variables that it may read. The sql parameters among them are evaluated before the first look."""
        return set()

    def required_variables(self, connection: Connection | None) -> set[str]:
        """Those that it is certain to read. Saving the job warns of any that nothing provides."""
        return self.variables()

    @staticmethod
    async def hosts(target: Target, prober: Prober, pool: str) -> list[str]:
        """The hosts to look on, if the answer depends on the host. The run stays on the one where it is met."""
        return []

    @staticmethod
    async def probe(arguments: Any, connection: Connection | None, connection_name: str, check: PathCheck) -> Any:
        """The part of a look that runs on an executor, if `observe` calls `Prober.probe`. It takes and gives JSON."""
        raise NotImplementedError

    def judge(self, observation: Observation, began: int) -> Judgement:
        """What a shared observation means for this condition."""
        return Judgement(observation.state, observation.seen)


@contextlib.contextmanager
def naming(field: str) -> Iterator[None]:
    """Put the field's name before any error in its value."""
    try:
        yield
    except (BadInput, *FAILURES) as error:
        raise BadInput(say("`{name}`: {error}", name=field, error=cause_of(error))) from None
