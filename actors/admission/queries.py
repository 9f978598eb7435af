"""The values of a run's sql parameters."""

import asyncio
from collections.abc import Callable

import msgspec

from batonflow.actors.admission.job_looks import JobLooks
from batonflow.actors.admission.message_values import read_message_values
from batonflow.engine.observations import Observation
from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Awaited, Ticket
from batonflow.schemas.conditions import JobCondition, with_after
from batonflow.schemas.errors import BadInput, Refusal, Unavailable
from batonflow.schemas.messages.runs import PassGate, RunChanged
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.runs import Failure
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, as_text
from batonflow.services.conditions.base import WaitingRun
from batonflow.services.conditions.checks import internal_error
from batonflow.services.conditions.jobs import awaited_job
from batonflow.services.conditions.probing import Prober, bind_query
from batonflow.storage.catalog.ownership import check_connection
from batonflow.storage.catalog.projects import home_of

_RETRY_SECONDS = 1


def _shaped(rows: list[Variables], shape: str | None) -> object:
    """With no shape, one row gives its first column, and any other number a list of maps."""
    if shape == "rows" or (shape is None and len(rows) != 1):
        return rows
    if len(rows) > 1:
        raise BadInput(
            say(
                "the shape `{shape}` needs at most one row, but there are {count}",
                shape=shape,
                count=format(len(rows), ","),
            )
        )
    if not rows:
        return None
    return rows[0] if shape == "row" else next(iter(rows[0].values()), None)


async def evaluate(prober: Prober, queries: dict[str, Parameter], run: WaitingRun, pool: str) -> Variables:
    """A query may bind those before it."""
    values: Variables = {}
    catalog, tenant = prober.app.catalog, run.names["run"]["tenant"]
    for name, parameter in queries.items():
        query = bind_query(parameter.connection or "", as_text(parameter.value), run.names | values, run.secrets)
        try:
            check_connection(catalog, tenant, query.connection, home_of(catalog, tenant, run.names["run"]["job"]))
            rows = await prober.rows(tenant, pool, query)
            values[name] = _shaped(rows, parameter.shape)
        except Refusal as refusal:
            raise type(refusal)(say("parameter {name}: {refusal}", name=name, refusal=refusal)) from None
        except Exception as error:
            raise internal_error(error) from None
        if parameter.required and values[name] in (None, "", []):
            raise BadInput(say("parameter {name}: it is required, and its query gave no value", name=name))
    return values


class Evaluation:
    """Reads one run's sql parameters. Like a task, it waits for as long as there is no executor.

    For a run that has just got its concurrency slot, it first reads the variables of its messages, and at the end
    checks that no job which it awaited has run again.
    """

    def __init__(
        self,
        change: RunChanged,
        ticket: Ticket,
        prober: Prober,
        job_looks: JobLooks,
        pool: Callable[[], str],
        tell: Callable[[PassGate], None],
    ) -> None:
        self._change = change
        self._ticket = ticket
        self._prober = prober
        self._job_looks = job_looks
        self._observations: dict[str, Observation] = {}
        self._pool = pool  # asked at each try, since the job may be moved to a pool that has an executor
        self._tell = tell
        self._seen = say("the queries are running")
        self._checked_at: str | None = None

    def awaited(self) -> list[Awaited]:
        waiting_for = say("the values of {queries}", queries=", ".join(self._ticket.queries or self._ticket.conditions))
        return [Awaited("parameters", waiting_for, "waiting", self._seen, self._checked_at)]

    def observations(self) -> dict[str, Observation]:
        return self._observations

    async def _jobs_still_hold(self) -> bool:
        change, conditions = self._change, with_after(self._ticket.after, self._ticket.conditions)
        on_jobs = ((name, each) for name, each in conditions.items() if isinstance(each, JobCondition))
        if targets := {name: awaited_job(each, change.business_date) for name, each in on_jobs}:
            seen = await self._job_looks.look(change.tenant, targets.values())
            self._observations = {name: seen[target] for name, target in targets.items()}
        return all(each.state == "met" for each in self._observations.values())

    async def run(self) -> None:
        run_id, turn = self._change.run_id, self._change.turn
        run = WaitingRun({**self._change.variables, "run": self._ticket.run}, self._ticket.secrets)
        while True:
            try:
                sent = await read_message_values(self._prober.app, self._ticket, run)
                if sent is None:
                    return self._tell(PassGate(run_id, turn, "again"))
                queries = {name: each for name, each in self._ticket.queries.items() if name not in sent.values}
                informed = run._replace(names=run.names | sent.values | {"run": self._ticket.run})
                values = sent.values | await evaluate(self._prober, queries, informed, self._pool())
                if not await self._jobs_still_hold():
                    return self._tell(PassGate(run_id, turn, "again"))
                return self._tell(PassGate(run_id, turn, "pass", values, messages=sent.messages))
            except Unavailable as refusal:
                before, self._seen, self._checked_at = self._seen, str(refusal), iso(self._prober.app.clock.now())
                if self._seen != before:
                    self._tell(PassGate(run_id, turn, "wait", awaited=msgspec.to_builtins(self.awaited())))
            except Refusal as refusal:
                return self._tell(PassGate(run_id, turn, "fail", error=Failure("bad_parameter", str(refusal))))
            await asyncio.sleep(_RETRY_SECONDS)
