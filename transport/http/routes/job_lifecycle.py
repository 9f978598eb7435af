"""Enabling, disabling, copying and deleting jobs. Live runs carry on with the version that they have."""

from batonflow.schemas.requests import Done
from batonflow.schemas.versions import CopyRequest, JobState
from batonflow.services.definitions import jobs
from batonflow.transport.http.routing import Call, route


@route("POST", "/api/v1/jobs/{job}/enable", "operator")
async def enable_job(call: Call, job: str) -> JobState:
    """Let the job start again."""
    return await jobs.set_enabled(call, job, True)


@route("POST", "/api/v1/jobs/{job}/disable", "operator")
async def disable_job(call: Call, job: str) -> JobState:
    """Stop the job's triggers and refuse its starts. Other jobs can still call it."""
    return await jobs.set_enabled(call, job, False)


@route("POST", "/api/v1/jobs/{job}/copy", "author")
async def copy_job(call: Call, job: str, body: CopyRequest) -> JobState:
    """Copy the job's settings and current flow, or its draft if it has no flow. The copy's triggers are paused."""
    return await jobs.copy(call, job, body.name)


@route("DELETE", "/api/v1/jobs/{job}", "author")
async def delete_job(call: Call, job: str) -> Done:
    """Delete the job and its draft. Its runs, and the versions that they use, stay readable."""
    await jobs.delete(call, job)
    return Done()
