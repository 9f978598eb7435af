"""Checks that people ask for by hand: a connection, or a job's conditions. They change nothing."""

import asyncio
from typing import Any

from batonflow.actors.admission.queries import evaluate
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.runs.assignments import Assignments
from batonflow.engine.observations import Observation, judge_together
from batonflow.engine.run_facts import run_facts
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Awaited, CheckResult, ConnectionTestResult
from batonflow.schemas.conditions import with_after
from batonflow.schemas.errors import BadInput, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.admission import CheckNow, TryConnection, TryLoad
from batonflow.schemas.sentences import say
from batonflow.services.conditions import kind_of
from batonflow.services.conditions.base import WaitingRun
from batonflow.services.conditions.checks import check_for, internal_error
from batonflow.services.conditions.pinning import left_to_messages, queries_of, queries_used
from batonflow.services.conditions.probing import Prober
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.kinds import CONNECTION, FLOW, JOB
from batonflow.storage.catalog.parameters import parameters_of, resolve_parameters, seal_given
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.databases.database import StoreDown

_MOST_AT_ONCE = 100
_LONGEST_WATCH_MS = 60_000


class Trials(PartitionService):
    """Answers `batonflow conditions`, the test of a connection and the preview of a load."""

    handles = (CheckNow, TryConnection, TryLoad)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._prober = Prober(context.app)
        self._assignments = Assignments(context.app)
        self._under_way = 0

    def receive(self, message: Any, reply: ReplyTo) -> None:
        if self._under_way >= _MOST_AT_ONCE:
            reply(Overloaded(say("too many checks are under way. Try again shortly")))
        else:
            self._under_way += 1
            self.context.background.spawn(self._answer(message, reply))

    async def _answer(self, message: CheckNow | TryConnection | TryLoad, reply: ReplyTo) -> None:
        answer: object = Unavailable(say("the server is recovering its state"))
        try:
            if isinstance(message, TryLoad):
                answer = await self._prober.try_load(self._assignments.pool(message.tenant, message.job), message)
            else:
                answer = await (self._check(message) if isinstance(message, CheckNow) else self._connect(message))
        except (Unavailable, StoreDown) as error:
            answer = BadInput(str(error))  # the person is told at once, where Unavailable would be asked again
        except Refusal as refusal:
            answer = refusal
        except Exception as error:
            answer = internal_error(error)
        finally:
            self._under_way -= 1
            reply(answer)

    async def _connect(self, message: TryConnection) -> ConnectionTestResult:
        prober, tenant = self._prober, message.tenant
        connection = message.unsaved or self.context.app.catalog.need(CONNECTION, tenant, message.name)
        try:
            found = await prober.try_connection(
                tenant, message.pool or self._assignments.pool(tenant, ""), message.name, connection
            )
        except Refusal as refusal:
            return ConnectionTestResult(False, str(refusal))
        return ConnectionTestResult(True, found)

    async def _check(self, message: CheckNow) -> CheckResult:
        app, prober, tenant = self.context.app, self._prober, message.tenant
        app.catalog.need(JOB, tenant, message.job)
        flow = app.catalog.get(FLOW, tenant, message.job)
        job = app.graph.dated(tenant, message.job)
        timezone = job_zone(job, app.settings.timezone)
        day = message.business_date or business_date_of(app.clock.now(), timezone, job.day_starts)
        later = left_to_messages(app, tenant, job, message.variables)
        names = resolve_parameters(app.catalog, tenant, job, day, message.variables, timezone, later)
        names["run"] = run_facts(tenant, message.job, flow.version if flow else None, day, timezone)
        parameters = parameters_of(app.catalog, tenant, job)
        given = seal_given(app.vault, parameters, message.variables)
        secrets = {name: given.get(name) for name, each in parameters.items() if each.type == "secret"}
        queries = queries_used(job.conditions.values(), queries_of(app, tenant, job, names))
        run, pool = WaitingRun(names, secrets), self._assignments.pool(tenant, message.job)
        names.update(await evaluate(prober, queries, run, pool))
        kinds = {name: kind_of(condition) for name, condition in with_after(job.after, job.conditions).items()}
        checks = {name: check_for(kind, run, pool, app.catalog) for name, kind in kinds.items()}
        looks: dict[str, tuple[int, dict[str, Observation]]] = {name: (0, {}) for name in checks}
        for is_first in (True, False):
            began = app.clock.now()
            seen = await asyncio.gather(*(check.look(prober, looks[name][1]) for name, check in checks.items()))
            looks = {name: (began, observations) for name, observations in zip(checks, seen, strict=True)}
            judgements, _ = judge_together({name: kind.judge for name, kind in kinds.items()}, looks)
            pause = max((each.look_at or 0 for each in judgements.values() if each.needs_second_look), default=0)
            if not is_first or not pause or pause - app.clock.now() > _LONGEST_WATCH_MS:
                break
            await app.clock.reach(pause)
        items = [
            Awaited(name, kinds[name].describe(names), each.state, each.seen, iso(began))
            for name, each in judgements.items()
        ]
        return CheckResult(day, all(item.state == "met" for item in items), items)
