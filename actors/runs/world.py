"""Answers the state machine's questions, from memory."""

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.runs.assignments import Assignments
from batonflow.actors.runs.dispatch import Dispatcher
from batonflow.engine.machine.state import Run
from batonflow.engine.parameters import has_default
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.base import partition_of_text
from batonflow.schemas.values import Variables
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.catalog.parameters import convert_given, parameters_of


class ServerWorld:
    """The state machine's `World` on a real server."""

    def __init__(self, context: PartitionContext, assignments: Assignments, dispatcher: Dispatcher) -> None:
        self._app = context.app
        self._catalog = context.app.catalog
        self.ids = Ids()
        self.executor = context.executor.id if context.executor else ""
        self.outcomes = context.counters.attempts
        self.secrets, self.equip = assignments.secrets, assignments.equip
        self.take_slot, self.give_back_slot = dispatcher.take_slot, dispatcher.give_back_slot

    def current_version(self, tenant: str, job: str) -> int:
        published = self._catalog.get(FLOW, tenant, job)
        if published is None:
            raise BadInput(f"there is no published job named {job}")
        return published.version

    def defaults_of(self, tenant: str, job: str) -> list[str]:
        return [name for name, each in parameters_of(self._catalog, tenant, job).items() if has_default(each)]

    def new_child_id(self, cause: str) -> str:
        return self.ids.for_run(self._app.clock.now(), partition_of_text(cause, self._app.partitions))

    def as_declared(self, run: Run, given: Variables) -> Variables:
        spec = run.spec
        return convert_given(self._catalog, spec.tenant, spec.job, spec.business_date, given, spec.timezone)
