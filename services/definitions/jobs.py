"""Jobs, apart from their flows. A change leaves live runs with the version that they have."""

import asyncio

from msgspec.structs import replace

from batonflow.engine.bpmn.document import diagram_for_copy
from batonflow.engine.names import check_name
from batonflow.schemas.definitions import JobItem, JobsQuery
from batonflow.schemas.errors import Conflict
from batonflow.schemas.jobs import Job
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.requests import Done, Page
from batonflow.schemas.sentences import say
from batonflow.schemas.versions import CopyRequest, JobState
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.definitions import editing
from batonflow.services.definitions.deleting import refuse_if_used, remove
from batonflow.services.definitions.editing import Expected, View
from batonflow.services.definitions.kinds import JOBS
from batonflow.services.definitions.permits import Permits
from batonflow.services.definitions.receivers import stored_receivers
from batonflow.services.definitions.references import References
from batonflow.services.paging import page_of
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.drafts import read_draft_xml, save_draft
from batonflow.storage.catalog.flows import compile_flow, publish, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB


async def list_jobs(ctx: Context, query: JobsQuery) -> Page[JobItem]:
    """Jobs, by name."""
    catalog, tenant = ctx.app.catalog, ctx.who.tenant

    def item(name: str) -> JobItem | None:
        if not rights.on_job(ctx, "viewer", name):
            return None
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


async def _set_enabled(ctx: Context, job: str, enabled: bool) -> JobState:
    tenant = ctx.who.tenant
    async with ctx.app.catalog.change() as change:
        change.put(JOB, tenant, job, replace(change.need(JOB, tenant, job), enabled=enabled))
        return _state(change, tenant, job)


async def copy_job(ctx: Context, job: str, body: CopyRequest) -> JobState:
    """Copy the job's settings and current flow, or its draft if it has no flow. The copy's triggers are paused."""
    name, tenant, user, now = check_name(body.name, "job"), ctx.who.tenant, ctx.who.user, ctx.app.clock.now()
    published = ctx.app.catalog.get(FLOW, tenant, job)
    if published:
        xml = await read_xml(ctx.app.database, tenant, job, published.version)
        xml = await asyncio.to_thread(diagram_for_copy, xml, job, name)
        plan = await compile_flow(xml, name)
    async with ctx.app.catalog.change() as change:
        original = change.need(JOB, tenant, job)
        if change.get(JOB, tenant, name):
            raise Conflict(say("there is already a job named {name}", name=name))
        paused = {key: replace(trigger, paused=True) for key, trigger in original.triggers.items()}
        await Permits(ctx, change).check(JOB, name, original)
        change.put(JOB, tenant, name, replace(original, triggers=paused))
        references = References(change, tenant)
        for awaited in original.after + original.jobs_in_conditions():
            references.refuse_cycle(name, awaited)
        if published:
            await Permits(ctx, change).check_flow(name, plan)
            await publish(change, tenant, name, xml, plan, user, now)
        elif (draft := await read_draft_xml(change.transaction, tenant, job)) is not None:
            save_draft(change, tenant, name, draft, None, user, now)
        return _state(change, tenant, name)


async def delete_job(ctx: Context, job: str) -> Done:
    """Delete the job and its draft. Its runs, and the versions that they use, stay readable."""
    async with ctx.app.catalog.change() as change:
        change.need(JOB, ctx.who.tenant, job)
        await refuse_if_used(ctx, change, {(JOB, job)})
        remove(ctx, change, JOBS, job)
    return Done()


async def read_job(ctx: Context, job: str) -> View:
    """A job, without its secrets' values. Send its ETag as If-Match to save it safely."""
    return editing.view_of(JOBS, editing.find(ctx, JOBS, job))


async def save_job(ctx: Context, job: str, body: Job, expected: Expected) -> View:
    """Create or replace a job. A secret parameter with no value keeps the one that it has.

    Each warning comes as a Batonflow-Warning header, percent-encoded so that a comma only ever parts two of them.
    """
    stored, warnings = await editing.save(ctx, JOBS, job, body, expected)
    return editing.view_of(JOBS, stored, warnings + await stored_receivers(ctx, job, stored))


async def enable_job(ctx: Context, job: str) -> JobState:
    """Let the job start again."""
    return await _set_enabled(ctx, job, True)


async def disable_job(ctx: Context, job: str) -> JobState:
    """Stop the job's triggers and refuse its starts. Other jobs can still call it."""
    return await _set_enabled(ctx, job, False)
