"""Listing, enabling, disabling, copying and deleting jobs."""

import asyncio

from msgspec.structs import replace

from batonflow.engine.bpmn.copying import diagram_for_copy
from batonflow.engine.names import check_name
from batonflow.schemas.definitions import JobItem, JobsQuery
from batonflow.schemas.errors import Conflict
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.requests import Page
from batonflow.schemas.versions import JobState
from batonflow.services.context import Context
from batonflow.services.definitions.references import References
from batonflow.services.paging import page_of
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.drafts import drop_draft, read_draft_xml, save_draft
from batonflow.storage.catalog.flows import compile_flow, publish, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB


def list_jobs(context: Context, query: JobsQuery) -> Page[JobItem]:
    catalog, tenant = context.app.catalog, context.who.tenant

    def item(name: str) -> JobItem | None:
        job, flow = catalog.need(JOB, tenant, name), catalog.get(FLOW, tenant, name)
        project = job.project or ROOT_PROJECT
        if query.project not in (None, project):
            return None
        title, version = (flow.name, flow.version) if flow else ("", None)
        return JobItem(name, title or name, job.description, version, job.enabled, project, len(job.triggers))

    return page_of(catalog.names(JOB, tenant), query, item)


def _state(definitions: Definitions, tenant: str, job: str) -> JobState:
    published = definitions.get(FLOW, tenant, job)
    return JobState(job, definitions.need(JOB, tenant, job).enabled, published.version if published else None)


async def set_enabled(context: Context, job: str, enabled: bool) -> JobState:
    tenant = context.who.tenant
    async with context.app.catalog.change() as change:
        change.put(JOB, tenant, job, replace(change.need(JOB, tenant, job), enabled=enabled))
        return _state(change, tenant, job)


async def copy(context: Context, job: str, name: str) -> JobState:
    check_name(name, "job")
    tenant, user, now = context.who.tenant, context.who.user, context.app.clock.now()
    published = context.app.catalog.get(FLOW, tenant, job)
    if published:
        xml = await read_xml(context.app.database, tenant, job, published.version)
        xml = await asyncio.to_thread(diagram_for_copy, xml, job, name)
        plan = await compile_flow(xml, name)
    async with context.app.catalog.change() as change:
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


async def delete(context: Context, job: str) -> None:
    tenant = context.who.tenant
    async with context.app.catalog.change() as change:
        change.need(JOB, tenant, job)
        change.delete(JOB, tenant, job)
        change.delete(FLOW, tenant, job)
        drop_draft(change, tenant, job)
