"""Trying out expressions, templates and loads."""

import asyncio

from batonflow.engine.expressions import compile_text
from batonflow.engine.inputs import compile_inputs
from batonflow.engine.run_facts import run_facts
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.schemas.errors import BadInput
from batonflow.schemas.load_preview import LoadPreview, LoadPreviewRequest
from batonflow.schemas.messages.admission import TryLoad
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.requests import ExpressionReply, ExpressionRequest, RunQuery, TemplateReply, TemplateRequest
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, decode_json, normalise
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.definitions.permits import may_see
from batonflow.services.stored_runs import read_run, replay_run
from batonflow.storage.catalog.kinds import CONNECTION, FLOW, JOB
from batonflow.storage.catalog.ownership import check_connection
from batonflow.storage.catalog.projects import home_of
from batonflow.storage.catalog.schedules import job_zone

_NOT_PREVIEWED = ("before", "expect_rows", "expect_sum", "max_rejected", "source", "query")


async def preview_expression(ctx: Context, body: ExpressionRequest) -> ExpressionReply:
    """Evaluate `${...}` text over the given variables."""
    return ExpressionReply(normalise(compile_text(body.expression)(normalise(body.variables or {}))))


async def preview_template(ctx: Context, body: TemplateRequest) -> TemplateReply:
    """Render a FreeMarker template, escaping values if `html` is true, as mail does."""
    from batonflow.engine.templates import compile_template

    data = await _names_of_run(ctx, body) | normalise(body.data or {})

    def render() -> str:
        return compile_template(body.template).render(data, html=body.html)

    return TemplateReply(normalise(await asyncio.to_thread(render)))


async def preview_load(ctx: Context, body: LoadPreviewRequest) -> LoadPreview:
    """Show a sample file's first rows as a load node would store them. Nothing is written."""
    names = await _names_of_run(ctx, TemplateRequest("", job=body.job)) | normalise(body.data or {})
    written = {name: text for name, text in body.inputs.items() if name not in _NOT_PREVIEWED} | {"file": "sample"}
    try:
        inputs = compile_inputs(LoadInputs, written)(names)
    except BadInput:  # `values` often reads what only a run has
        inputs = compile_inputs(LoadInputs, written | {"values": ""})(names)
    assert isinstance(inputs, LoadInputs)
    _check_connection(ctx, body.job, inputs.connection)
    zone = (names.get("run") or {}).get("timezone", "UTC") if body.job else "UTC"
    trial = TryLoad(ctx.who.tenant, body.job or "", inputs, zone, body.name, body.content)
    shown: LoadPreview = await ctx.app.router.ask(trial)
    return shown


def _check_connection(ctx: Context, job: str | None, name: str) -> None:
    """The preview is of a job's node. With no job, the caller must be able to write one that uses the connection."""
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    if job:
        rights.need_job(ctx, "author", job)
        check_connection(catalog, tenant, name, home_of(catalog, tenant, job))
    elif not may_see(ctx, CONNECTION, name, "author"):
        raise BadInput(say("there is no connection named {name}", name=name))


async def _names_of_run(ctx: Context, body: TemplateRequest) -> Variables:
    """A past run's variables come as the API shows them, so they hold no secret."""
    app, tenant = ctx.app, ctx.who.tenant
    if body.run:
        replayed = await replay_run(ctx, body.run)
        view = decode_json(bytes(await read_run(ctx, body.run, RunQuery())))
        return {**view["variables"], "run": replayed.facts()}
    if not body.job:
        return {}
    rights.need_job(ctx, "viewer", body.job)
    job, flow = app.catalog.need(JOB, tenant, body.job), app.catalog.get(FLOW, tenant, body.job)
    zone = job_zone(job, app.settings.timezone)
    day = business_date_of(app.clock.now(), zone, job.day_starts)
    return {"run": run_facts(tenant, body.job, flow.version if flow else 1, day, zone, id="sample")}
