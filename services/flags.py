"""Shows on runs that they are outdated, or that their inputs have changed. A run's actor knows neither."""

from collections.abc import Collection, Sequence

import msgspec

from batonflow.schemas.runs import RunSummary
from batonflow.schemas.values import encode_json
from batonflow.services.access.discretion import discreet
from batonflow.services.context import Context
from batonflow.services.replaced_messages import may_take_messages
from batonflow.storage.tables.inputs import flags_of
from batonflow.storage.tables.taken_messages import flagged_among

_UNFLAGGED = b'"outdated":null,"inputs_changed":null'


class _Shown(msgspec.Struct):
    id: str
    job: str
    version: int
    status: str
    started_at: str | None
    rerun_of: str | None = None
    outdated: str | None = None
    inputs_changed: str | None = None


_decode_shown = msgspec.json.Decoder(_Shown).decode


async def add_flags(ctx: Context, runs: Sequence[RunSummary] | Collection[_Shown]) -> None:
    """A live run that began on an old success is outdated only once it has succeeded."""
    app, tenant = ctx.app, ctx.who.tenant
    jobs = {name: app.graph.job(tenant, name) for name in {run.job for run in runs}}
    started = [run for run in runs if run.started_at]
    others = {run.id: run for run in started if not jobs[run.job].may_be_flagged(is_rerun=bool(run.rerun_of))}
    # Those are flagged only for a message that a node took. One run's plan is at hand, and spares the query.
    only = next(iter(others.values())) if len(runs) == len(others) == 1 else None
    may_have_taken = not only or await may_take_messages(app, tenant, only.job, only.version)
    takers = await flagged_among(app.database, others) if may_have_taken else set()
    if with_inputs := [run for run in started if run.id in takers or run.id not in others]:
        flags = await flags_of(app.database, tenant, [run.id for run in with_inputs])
        for run in with_inputs:
            run.outdated = discreet(ctx, flags.outdated.get(run.id)) if run.status == "succeeded" else None
            run.inputs_changed = discreet(ctx, flags.inputs_changed.get(run.id))


async def with_flags(ctx: Context, view: msgspec.Raw) -> msgspec.Raw:
    """For a run as JSON, whose last fields are the flags. It may be large, so it is not decoded whole."""
    run = _decode_shown(view)
    await add_flags(ctx, [run])
    if not (run.outdated or run.inputs_changed):
        return view
    before, _, after = bytes(view).rpartition(_UNFLAGGED)
    flags = encode_json({"outdated": run.outdated, "inputs_changed": run.inputs_changed})
    return msgspec.Raw(before + flags[1:-1] + after)
