"""What a job or flow refers to and cannot find. That is only a warning, since it may be saved before the rest."""

import functools
from collections import deque
from collections.abc import Iterator
from typing import Any

from batonflow.engine.machine.reach import called_job
from batonflow.engine.plan import Plan
from batonflow.schemas.conditions import Condition, JobCondition, SqlCondition
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.operations import Holds
from batonflow.schemas.values import as_text
from batonflow.services.conditions import kind_of
from batonflow.services.definitions.diagrams import named_by
from batonflow.services.definitions.overridden_dates import overridden_dates
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CONNECTION, HOLDS, JOB, SNIPPET, Kind
from batonflow.storage.catalog.parameters import parameters_of


class References:
    """Warns of the jobs, connections, snippets and variables that a job or flow names and that do not exist."""

    def __init__(self, definitions: Definitions, tenant: str, bundle: Bundle | None = None) -> None:
        """`definitions` holds the bundle's, but for its flows and snippets."""
        self._definitions = definitions
        self._tenant = tenant
        self._bundled: dict[Kind[Any], Any] = {JOB: bundle.flows, SNIPPET: bundle.snippets} if bundle else {}

    def _missing(self, kind: Kind[Any], name: str) -> Iterator[str]:
        if name not in self._bundled.get(kind, ()) and self._definitions.get(kind, self._tenant, name) is None:
            yield f"there is no {kind.name} named {name[:100]}"

    def of_flow(self, job: str, plan: Plan) -> Iterator[Problem]:
        calls = ((node, JOB, name) for node in plan.nodes.values() if (name := called_job(node)) and name != job)
        for node, kind, name in (*named_by(plan), *calls):
            yield from (Problem(cause, "", node.id, node.line, None, "warning") for cause in self._missing(kind, name))
        parameters = functools.partial(parameters_of, self._definitions, self._tenant)
        for node, _, cause in overridden_dates(job, plan, parameters):
            yield Problem(cause, "", node.id, node.line, None, "warning")
        for day, nodes in (self._definitions.get(HOLDS, self._tenant, job) or Holds()).by_date.items():
            for held in nodes:
                if held not in plan.nodes:
                    cause = f"{held} is held for {day}, and this flow has no such node, so that date's runs will wait"
                    yield Problem(cause, "Hold the node that took its place, then release it", severity="warning")

    def of_job(self, job: Job) -> Iterator[tuple[str, str]]:
        """Each element within a valid job, and its warning."""
        for name, condition in job.conditions.items():
            yield from ((f"conditions.{name}", cause) for cause in self.of_condition(condition, job))
        for name, parameter in job.parameters.items():
            if parameter.type == "sql":
                query = SqlCondition(connection=parameter.connection or "", sql=as_text(parameter.value))
                yield from ((f"parameters.{name}", cause) for cause in self.of_condition(query, job))

    def of_condition(self, condition: Condition, job: Job | None) -> Iterator[str]:
        if isinstance(condition, JobCondition):
            yield from self._missing(JOB, condition.job)
        if job:
            kind = kind_of(condition)
            connection = self._definitions.get(CONNECTION, self._tenant, kind.connection or "")
            yield from self._undeclared(kind.required_variables(connection), job)

    def _undeclared(self, names: set[str], job: Job) -> Iterator[str]:
        triggers = job.triggers.values()
        for name in sorted(names - {"run", "execution", *parameters_of(self._definitions, self._tenant, job)}):
            if not triggers or any(name not in trigger.variables for trigger in triggers):
                yield f"there is no parameter named {name[:100]}, so each start must give that variable"

    def refuse_cycle(self, job: str, condition: Condition) -> None:
        """Jobs that wait for each other's success on one business date would all wait for ever."""
        if not isinstance(condition, JobCondition):
            return
        awaited_by, frontier = {condition.job: job}, deque([condition.job])
        while frontier and job not in awaited_by:
            waiter = frontier.popleft()
            for each in (self._definitions.get(JOB, self._tenant, waiter) or Job()).conditions.values():
                if isinstance(each, JobCondition) and each.job not in awaited_by:
                    awaited_by[each.job] = waiter
                    frontier.append(each.job)
        if job in awaited_by:
            cycle = [job, awaited_by[job]]
            while cycle[-1] != job:
                cycle.append(awaited_by[cycle[-1]])
            raise BadInput(f"the jobs would wait for each other in a cycle: {' > '.join(reversed(cycle))}")
