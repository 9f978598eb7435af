"""Enabling, disabling, copying and deleting jobs. Live runs carry on with the version that they have."""

import asyncio

from msgspec.structs import replace

from batonflow.engine.bpmn.copying import diagram_for_copy
from batonflow.engine.names import check_name
from batonflow.schemas.errors import Conflict
from batonflow.schemas.requests import Done
from batonflow.schemas.versions import CopyRequest, JobState
from batonflow.services.definitions.references import References
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.drafts import drop_draft, read_draft_xml, save_draft
from batonflow.storage.catalog.flows import compile_flow, publish, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.transport.http.routing import Call, route


def _state(definitions: Definitions, tenant: str, job: str) -> JobState:
    published = definitions.get(FLOW, tenant, job)
    return JobState(job, definitions.need(JOB, tenant, job).enabled, published.version if published else None)


async def _set_enabled(call: Call, job: str, enabled: bool) -> JobState:
    tenant = call.who.tenant
    async with call.app.catalog.change() as change:
        change.put(JOB, tenant, job, replace(change.need(JOB, tenant, job), enabled=enabled))
        return _state(change, tenant, job)


@route("POST", "/api/v1/jobs/{job}/enable", "operator")
async def enable_job(call: Call, job: str) -> JobState:
    """Let the job start again."""
    return await _set_enabled(call, job, True)


@route("POST", "/api/v1/jobs/{job}/disable", "operator")
async def disable_job(call: Call, job: str) -> JobState:
    """Stop the job's triggers and refuse its starts. Other jobs can still call it."""
    return await _set_enabled(call, job, False)


@route("POST", "/api/v1/jobs/{job}/copy", "author")
async def copy_job(call: Call, job: str, body: CopyRequest) -> JobState:
    """Copy the job's settings and current flow, or its draft if it has no flow. The copy's triggers are paused."""
    name, tenant, user, now = check_name(body.name, "job"), call.who.tenant, call.who.user, call.app.clock.now()
    published = call.app.catalog.get(FLOW, tenant, job)
    if published:
        xml = await read_xml(call.app.database, tenant, job, published.version)
        xml = await asyncio.to_thread(diagram_for_copy, xml, job, name)
        plan = await compile_flow(xml, name)
    async with call.app.catalog.change() as change:
        original = change.need(JOB, tenant, job)
        if change.get(JOB, tenant, name):
            raise Conflict(f"there is already a job named {name}")
        for condition in original.conditions.values():
            References(change, tenant).refuse_cycle(name, condition)
        paused = {key: replace(trigger, paused=True) for key, trigger in original.triggers.items()}
        change.put(JOB, tenant, name, replace(original, triggers=paused))
        if published:
            await publish(change, tenant, name, xml, plan, user, now)
        elif (draft := await read_draft_xml(change.transaction, tenant, job)) is not None:
            save_draft(change, tenant, name, draft, None, user, now)
        return _state(change, tenant, name)


@route("DELETE", "/api/v1/jobs/{job}", "author")
async def delete_job(call: Call, job: str) -> Done:
    """Delete the job and its draft. Its runs, and the versions that they use, stay readable."""
    tenant = call.who.tenant
    async with call.app.catalog.change() as change:
        change.need(JOB, tenant, job)
        change.delete(JOB, tenant, job)
        change.delete(FLOW, tenant, job)
        drop_draft(change, tenant, job)
    return Done()
