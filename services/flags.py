"""Shows on runs that they are outdated, or that their inputs have changed. A run's actor knows neither."""

from collections.abc import Collection, Sequence

import msgspec

from batonflow.schemas.runs import RunSummary
from batonflow.schemas.values import encode_json
from batonflow.services.access.discretion import discreet
from batonflow.services.context import Context
from batonflow.storage.tables.inputs import flags_of

_UNFLAGGED = b'"outdated":null,"inputs_changed":null'


class _Shown(msgspec.Struct):
    id: str
    job: str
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
    if with_inputs := [
        run for run in runs if run.started_at and jobs[run.job].may_be_flagged(is_rerun=bool(run.rerun_of))
    ]:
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
