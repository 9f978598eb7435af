"""Trying out expressions and templates."""

import asyncio

from batonflow.engine.expressions import compile_text
from batonflow.schemas.requests import ExpressionReply, ExpressionRequest, TemplateReply, TemplateRequest
from batonflow.schemas.values import normalise
from batonflow.services.context import Context


async def preview_expression(ctx: Context, body: ExpressionRequest) -> ExpressionReply:
    """Evaluate `${...}` text over the given variables."""
    return ExpressionReply(normalise(compile_text(body.expression)(normalise(body.variables or {}))))


async def preview_template(ctx: Context, body: TemplateRequest) -> TemplateReply:
    """Render a FreeMarker template, escaping values if `html` is true, as mail does."""
    from batonflow.engine.templates import compile_template

    def render() -> str:
        return compile_template(body.template).render(normalise(body.data or {}), html=body.html)

    return TemplateReply(normalise(await asyncio.to_thread(render)))
