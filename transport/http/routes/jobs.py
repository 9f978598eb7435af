"""Jobs' definitions: all but their diagrams."""

from urllib.parse import quote

from aiohttp import web

from batonflow.schemas.definitions import JobItem, JobsQuery
from batonflow.schemas.jobs import Job
from batonflow.schemas.requests import Page
from batonflow.services.definitions import editing, jobs
from batonflow.services.definitions.kinds import JOBS
from batonflow.transport.http.etags import PRECONDITIONS, expected, reply_with
from batonflow.transport.http.routing import Call, route

_MOST_WARNINGS = 10  # proxies limit the size of headers


@route("GET", "/api/v1/jobs", "viewer")
async def list_jobs(call: Call, query: JobsQuery) -> Page[JobItem]:
    """Jobs, by name."""
    return jobs.list_jobs(call, query)


@route("GET", "/api/v1/jobs/{job}", "viewer", Job)
async def read_job(call: Call, job: str) -> web.Response:
    """A job, without its secrets' values. Send its ETag as If-Match to save it safely."""
    return reply_with(editing.view_of(JOBS, editing.find(call, JOBS, job)))


@route("PUT", "/api/v1/jobs/{job}", "author", Job, headers=PRECONDITIONS)
async def save_job(call: Call, job: str, body: Job) -> web.Response:
    """Create or replace a job. A secret parameter with no value keeps the one that it has.

    Each warning comes as a Batonflow-Warning header, percent-encoded so that a comma only ever parts two of them.
    """
    stored, warnings = await editing.save(call, JOBS, job, body, expected(call))
    reply = reply_with(editing.view_of(JOBS, stored))
    for warning in warnings[:_MOST_WARNINGS]:
        reply.headers.add("Batonflow-Warning", quote(f"{warning.element}: {warning.cause}", safe=" :`()*>"))
    return reply
