"""How far a redo has got. It is read from its runs, so it is never behind them."""

from collections import defaultdict
from typing import Any

from batonflow.engine.causes import redo_cause
from batonflow.engine.timestamps import iso
from batonflow.schemas.days import Redo, RedoItem, RedoStatus, RedoStep, RedoView
from batonflow.schemas.runs import LIVE, Status
from batonflow.services.app import App
from batonflow.services.upstream import read_upstreams
from batonflow.storage.tables.runs import cause_digest, runs_caused_by, statuses_of

_STOPPED = ("failed", "terminated", "skipped")
_WORST_FIRST: tuple[Any, ...] = (*_STOPPED, "running", "pending", "not_started", "succeeded")


def causes_of(redo: Redo, step: RedoStep) -> dict[str, str]:
    """The cause of each of the step's new runs, with the run that it repeats, if any."""
    if step.only_waits:
        return {}
    return {redo_cause(redo.id, step.business_date, id): id for id in step.repeats or [""]}


async def view_of(app: App, redo: Redo) -> RedoView:
    digests = [[cause_digest(redo.tenant, step.job, cause) for cause in causes_of(redo, step)] for step in redo.steps]
    runs = await runs_caused_by(app.database, [digest for of_step in digests for digest in of_step])
    pending = [id for step in redo.steps for id in step.pending]
    statuses, items = await statuses_of(app.database, [*runs.values(), *pending]), []
    for step, of_step in zip(redo.steps, digests, strict=True):
        ids = [runs.get(digest, "") for digest in of_step] + step.pending
        status = _WORST_FIRST[min(_WORST_FIRST.index(statuses.get(id, "not_started")) for id in ids)]
        items.append(RedoItem(step.job, step.business_date, step.effects, [id for id in ids if id in statuses], status))
    if not redo.cancelled_by:
        await _credit_later_successes(app, redo.tenant, [item for item in items if item.status in _STOPPED], statuses)
    stopped = next((item for item in items if item.status in _STOPPED and not redo.cancelled_by), None)
    error = redo.error or (f"job {stopped.job} is {stopped.status} for {stopped.business_date}" if stopped else None)
    asked = redo.id or None, redo.job, redo.business_date, redo.through
    by = redo.user, redo.reason, iso(redo.created_at)
    return RedoView(
        *asked,
        _status(redo, items, error),
        error,
        *by,
        items,
        redo.stops_at,
        redo.flagged_inputs,
        redo.accepted,
        redo.later,
    )


def _status(redo: Redo, items: list[RedoItem], error: str | None) -> RedoStatus:
    if not redo.id:
        return "planned"
    if redo.cancelled_by:
        return "cancelled"
    if all(item.status == "succeeded" for item in items):
        return "succeeded"
    return "failed" if error else "running"


async def _credit_later_successes(app: App, tenant: str, stopped: list[RedoItem], statuses: dict[str, Status]) -> None:
    """A person may have rerun the step, or marked it done."""
    by_date = defaultdict(list)
    for item in stopped:
        by_date[item.business_date].append(item)
    for day, items in by_date.items():
        upstreams = await read_upstreams(app, tenant, day, [item.job for item in items])
        for item in items:
            upstream = upstreams[item.job]
            outcome = await upstream.deciding_outcome()
            marked = upstream.mark.id if upstream.mark else ""
            if outcome and outcome.succeeded and max(outcome.run_id, marked) > min(item.runs):
                live = (statuses[id] for id in item.runs if statuses[id] in LIVE)  # such as another market's
                item.status = min(live, key=_WORST_FIRST.index, default="succeeded")
