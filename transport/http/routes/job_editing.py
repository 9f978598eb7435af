"""What an editor of a job's settings asks as the user types."""

from batonflow.schemas.job_editing import ConditionAdvice, ConditionRequest, FiringDay, FlowNode, MonthRequest
from batonflow.schemas.requests import Page
from batonflow.services.definitions import job_editing
from batonflow.transport.http.routing import Call, route


@route("POST", "/api/v1/preview/trigger/month", "viewer")
async def preview_month(call: Call, body: MonthRequest) -> Page[FiringDay]:
    """Each day of a month in the trigger's zone: whether its calendar is open, and the fires still to come."""
    return await job_editing.preview_month(call, body)


@route("POST", "/api/v1/preview/condition", "viewer")
async def preview_condition(call: Call, body: ConditionRequest) -> ConditionAdvice:
    """What is allowed in a condition but probably not meant. Nothing is checked or run."""
    return job_editing.preview_condition(call, body)


@route("GET", "/api/v1/jobs/{job}/nodes", "viewer")
async def list_nodes(call: Call, job: str) -> Page[FlowNode]:
    """The nodes of the job's published flow, at every depth."""
    return await job_editing.list_nodes(call, job)
