"""Checks that people ask for by hand: a connection, or a job's conditions. They change nothing."""

import asyncio
from typing import Any

from actors.admission.checks import Checker, check_for
from actors.admission.pinning import queries_of
from actors.admission.probing import internal_error
from actors.admission.queries import evaluate
from actors.partitions.resident import Home, Resident
from engine.business_dates import business_date_of
from engine.conditions import describe_condition, queries_used
from engine.machine.view import iso
from engine.sightings import Sighting, judge_together
from schemas.admission import Awaited, CheckResult, ConnectionTestResult
from schemas.errors import BadInput, Overloaded, Refusal, Unavailable
from schemas.messages.admission import CheckNow, TryConnection
from transport.bus.router import Reply
from transport.catalog.kinds import CONNECTION, FLOW, JOB
from transport.catalog.parameters import parameters_of, resolve_parameters, seal_given
from transport.catalog.schedules import job_zone
from transport.store.database import StoreDown

_MOST_AT_ONCE = 100
_LONGEST_WATCH_MS = 60_000


class Trials(Resident):
    handles = (CheckNow, TryConnection)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._checker = Checker(home.services)
        self._under_way = 0

    def receive(self, message: Any, reply: Reply) -> None:
        if self._under_way >= _MOST_AT_ONCE:
            reply(Overloaded("too many checks are under way. Try again shortly"))
        else:
            self._under_way += 1
            self.home.background.spawn(self._answer(message, reply))

    async def _answer(self, message: CheckNow | TryConnection, reply: Reply) -> None:
        answer: object = Unavailable("the server is recovering its state")
        try:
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
        prober, tenant = self._checker.prober, message.tenant
        self.home.services.catalog.need(CONNECTION, tenant, message.name)
        try:
            found = await prober.try_connection(tenant, message.pool or prober.grants.pool(tenant, ""), message.name)
        except Refusal as refusal:
            return ConnectionTestResult(False, str(refusal))
        return ConnectionTestResult(True, found)

    async def _check(self, message: CheckNow) -> CheckResult:
        services, prober, tenant = self.home.services, self._checker.prober, message.tenant
        job, flow = services.catalog.need(JOB, tenant, message.job), services.catalog.get(FLOW, tenant, message.job)
        timezone = job_zone(job, services.settings.timezone)
        day = message.business_date or business_date_of(services.clock.now(), timezone, job.day_starts)
        names = resolve_parameters(services.catalog, tenant, job, day, message.variables, timezone)
        names["run"] = {"tenant": tenant, "job": message.job, "business_date": day, "timezone": timezone}
        names["run"] |= {"version": flow and flow.version, "trigger": None, "parent": None}
        parameters = parameters_of(services.catalog, tenant, job)
        given = seal_given(services.vault, parameters, message.variables)
        secrets = {name: given.get(name) for name, each in parameters.items() if each.type == "secret"}
        queries = queries_used(job.conditions.values(), queries_of(services, tenant, job, names))
        names |= await evaluate(prober, queries, names, secrets)
        pool = prober.grants.pool(tenant, message.job)
        checks = {name: check_for(condition, names, secrets, pool, None) for name, condition in job.conditions.items()}
        seen: list[dict[str, Sighting]] = [{} for _ in checks]
        for is_first in (True, False):
            began = services.clock.now()
            seen = await asyncio.gather(*map(self._checker.look, checks.values(), seen))
            looks = {name: (began, sightings) for name, sightings in zip(checks, seen, strict=True)}
            judgements, _ = judge_together(job.conditions, looks)
            pause = max((each.look_at or 0 for each in judgements.values() if each.needs_second_look), default=0)
            if not is_first or not pause or pause - services.clock.now() > _LONGEST_WATCH_MS:
                break
            await services.clock.reach(pause)
        items = [
            Awaited(name, describe_condition(job.conditions[name], names), each.state, each.seen, iso(began))
            for name, each in judgements.items()
        ]
        return CheckResult(day, all(item.state == "met" for item in items), items)
