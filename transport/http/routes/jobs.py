"""Jobs' definitions: all but their diagrams."""

from urllib.parse import quote

from aiohttp import web

from batonflow.schemas.definitions import JobItem, JobsQuery
from batonflow.schemas.jobs import Job
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.requests import Page
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.transport.http.definitions import PRECONDITIONS, reply_with, save_with_warnings
from batonflow.transport.http.routing import Call, route

_MOST_WARNINGS = 10  # proxies limit the size of headers


@route("GET", "/api/v1/jobs", "viewer")
async def list_jobs(call: Call, query: JobsQuery) -> Page[JobItem]:
    """Jobs, by name."""
    catalog, tenant = call.app.catalog, call.who.tenant

    def item(name: str) -> JobItem | None:
        job, flow = catalog.need(JOB, tenant, name), catalog.get(FLOW, tenant, name)
        project = job.project or ROOT_PROJECT
        if query.project not in (None, project):
            return None
        title, version = (flow.name, flow.version) if flow else ("", None)
        return JobItem(name, title or name, job.description, version, job.enabled, project, len(job.triggers))

    return page_of(catalog.names(JOB, tenant), query, item)


@route("GET", "/api/v1/jobs/{job}", "viewer", Job)
async def read_job(call: Call, job: str) -> web.Response:
    """A job, without its secrets' values. Send its ETag as If-Match to save it safely."""
    return reply_with(call.app.catalog.need(JOB, call.who.tenant, job))


@route("PUT", "/api/v1/jobs/{job}", "author", Job, headers=PRECONDITIONS)
async def save_job(call: Call, job: str, body: Job) -> web.Response:
    """Create or replace a job. A secret parameter with no value keeps the one that it has.

    Each warning comes as a Batonflow-Warning header, percent-encoded so that a comma only ever parts two of them.
    """
    stored, warnings = await save_with_warnings(call, "jobs", job, body)
    reply = reply_with(stored)
    for warning in warnings[:_MOST_WARNINGS]:
        reply.headers.add("Batonflow-Warning", quote(f"{warning.element}: {warning.cause}", safe=" :`()*>"))
    return reply
