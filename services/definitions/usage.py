"""Who refers to a definition, so that nothing in use is deleted."""

import asyncio
from collections.abc import Iterator
from typing import Any

from batonflow.schemas.alerts import Channel
from batonflow.schemas.errors import Conflict
from batonflow.schemas.jobs import Job
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.parameters import Parameter
from batonflow.services.definitions.diagrams import named_by
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.channels import CHANNEL
from batonflow.storage.catalog.flows import Plans
from batonflow.storage.catalog.kinds import CALENDAR, CONNECTION, FLOW, JOB, PARAMETER, PROJECT, SNIPPET, Kind
from batonflow.storage.catalog.snippets import split_reference

_USERS_SHOWN = 10
_REFERRING: tuple[Kind[Any], ...] = (JOB, PARAMETER, PROJECT, CHANNEL)
_Reference = tuple[Kind[Any], str | None]


async def refuse_if_used(definitions: Definitions, plans: Plans, kind: Kind[Any], tenant: str, name: str) -> None:
    """A diagram counts if its published version names the definition outright."""
    users = [
        f"{user.name} {each}"
        for user in _REFERRING
        for each in definitions.names(user, tenant)
        if (kind, name) in _references(definitions.need(user, tenant, each))
    ]
    for job in definitions.names(FLOW, tenant) if kind in (CONNECTION, SNIPPET) else ():
        plan = await plans.get(tenant, job, definitions.need(FLOW, tenant, job).version)
        users += (f"node {node.id} of job {job}" for node, *named in named_by(plan) if named == [kind, name])
        await asyncio.sleep(0)
    if users:
        more = f" and {len(users) - _USERS_SHOWN} more" if len(users) > _USERS_SHOWN else ""
        raise Conflict(f"{kind.name} {name} is used by {', '.join(users[:_USERS_SHOWN])}{more}")


def _references(body: Any) -> Iterator[_Reference]:
    if isinstance(body, Job):
        yield PROJECT, body.project or ROOT_PROJECT
        yield from ((PARAMETER, name) for name in body.shared_parameters)
        yield from ((CHANNEL, name) for name in body.alerts or ())
        yield from ((CALENDAR, trigger.calendar) for trigger in body.triggers.values())
        yield from ((CONNECTION, getattr(each, "connection", None)) for each in body.conditions.values())
        for parameter in body.parameters.values():
            yield from _references(parameter)
    elif isinstance(body, Parameter):
        yield CALENDAR, body.calendar
        yield CONNECTION, body.connection
        if body.type == "snippet" and body.value:
            yield SNIPPET, split_reference(body.value)[0]
    elif isinstance(body, Channel):
        yield CONNECTION, body.connection if body.type == "mail" else None
    else:
        yield PROJECT, body.parent
