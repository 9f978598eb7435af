"""How far a redo has got. It is read from its runs, so it is never behind them."""

from collections import defaultdict
from typing import Any

from batonflow.engine.causes import redo_cause
from batonflow.engine.dependencies import standing_successes
from batonflow.engine.timestamps import id_prefix, iso, time_of_id
from batonflow.schemas.days import DatedJob, Redo, RedoItem, RedoStatus, RedoStep, RedoView
from batonflow.schemas.runs import LIVE, Status
from batonflow.services.app import App
from batonflow.services.redos.blockers import mark_blockers
from batonflow.services.redos.sends import COMING, UNSTARTED, runs_started_by
from batonflow.services.upstream import Upstream, read_upstream, read_upstreams
from batonflow.storage.tables.inputs import outdated_on
from batonflow.storage.tables.redos import last_end
from batonflow.storage.tables.runs import cause_digest, runs_caused_by, statuses_of

_STOPPED = ("failed", "terminated", "skipped")
_WORST_FIRST: tuple[Any, ...] = (*_STOPPED, "running", "pending", "not_started", "succeeded")


def causes_of(redo: Redo, step: RedoStep) -> dict[str, str]:
    """The cause of each of the step's new runs, with the run that it repeats, if any."""
    if step.only_waits:
        return {}
    return {redo_cause(redo.id, step.business_date, id): id for id in step.repeats or [""]}


async def view_of(app: App, redo: Redo) -> RedoView:
    items = await items_of(app, redo)
    stopped = next((item for item in items if item.status in _STOPPED and not redo.cancelled_by), None)
    error = redo.error or (f"job {stopped.job} is {stopped.status} for {stopped.business_date}" if stopped else None)
    if redo.id and not redo.cancelled_by and all(item.status == "succeeded" for item in items):
        error = await _mark_outdated(app, redo.tenant, items) or error
    elif redo.id and not redo.cancelled_by and not error:
        error = await mark_blockers(app, redo.tenant, items)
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


async def items_of(app: App, redo: Redo) -> list[RedoItem]:
    """One for each step."""
    digests = [[cause_digest(redo.tenant, step.job, cause) for cause in causes_of(redo, step)] for step in redo.steps]
    runs = await runs_caused_by(app.database, [digest for of_step in digests for digest in of_step])
    pending = [id for step in redo.steps for id in step.pending]
    progress = _Progress(app, redo, await statuses_of(app.database, [*runs.values(), *pending]))
    own = [
        (step, [runs.get(digest, "") for digest in of_step] + step.pending)
        for step, of_step in zip(redo.steps, digests, strict=True)
    ]
    await progress.add([(step, ids) for step, ids in own if not step.senders])
    for step, ids in own:
        if step.senders:
            await progress.add([(step, ids + await progress.sent_runs(step))])
    return [progress.items[DatedJob(step.job, step.business_date)] for step in redo.steps]


class _Progress:
    """A step that messages start is read after their senders, so it cannot end before they have."""

    def __init__(self, app: App, redo: Redo, statuses: dict[str, Status]) -> None:
        self._app = app
        self._redo = redo
        self._statuses: dict[str, Any] = {**statuses, COMING: "pending", UNSTARTED: "skipped"}
        self._stand_ins: dict[DatedJob, list[str]] = {}  # the runs that have made a step good
        self.items: dict[DatedJob, RedoItem] = {}

    async def add(self, steps: list[tuple[RedoStep, list[str]]]) -> None:
        stopped = defaultdict(list)
        for step, ids in steps:
            statuses = (self._statuses.get(id, "not_started") for id in ids)
            runs = [id for id in ids if id in self._statuses and id not in (COMING, UNSTARTED)]
            status: Any = min(statuses, key=_WORST_FIRST.index, default="succeeded")
            item = RedoItem(step.job, step.business_date, step.effects, runs, status)
            self.items[DatedJob(step.job, step.business_date)] = item
            if status in _STOPPED and not self._redo.cancelled_by:
                stopped[step.business_date].append((step, ids))
        for day, of_day in stopped.items():
            upstreams = await read_upstreams(self._app, self._redo.tenant, day, [step.job for step, _ in of_day])
            for step, ids in of_day:
                await self._credit_later_success(step, ids, upstreams[step.job])

    async def _credit_later_success(self, step: RedoStep, ids: list[str], upstream: Upstream) -> None:
        """A person may have rerun the step, or marked it done."""
        item, outcome = self.items[DatedJob(step.job, step.business_date)], await upstream.deciding_outcome()
        marked = upstream.mark.id if upstream.mark else ""
        # One message's run must not make good what became of another.
        since = (max if step.senders else min)(item.runs, default=self._redo.id)
        if outcome and outcome.succeeded and max(outcome.run_id, marked) > since:
            statuses = (self._statuses.get(id, "not_started") for id in ids)  # such as another market's
            live = (status for status in statuses if status in LIVE or (step.senders and status == "not_started"))
            item.status = min(live, key=_WORST_FIRST.index, default="succeeded")
            self._stand_ins[DatedJob(item.job, item.business_date)] = [id for id in upstream.runs if id > since]

    async def sent_runs(self, step: RedoStep) -> list[str]:
        """With an empty id for as long as a sender may still send."""
        app, day = self._app, step.business_date
        senders = [each for job in step.senders if (each := DatedJob(job, day)) in self.items]
        sending = [id for each in senders for id in (*self.items[each].runs, *self._stand_ins.get(each, ()))]
        ids = await runs_started_by(app, self._redo.tenant, sending, DatedJob(step.job, day))
        self._statuses |= await statuses_of(app.database, sorted(ids))
        return sorted(ids) + [""] * any(self.items[each].status != "succeeded" for each in senders)


async def _mark_outdated(app: App, tenant: str, items: list[RedoItem]) -> str | None:
    """Those whose run was outdated by the time that the last ended, and has not been made good. Returns the error."""
    run_ids, error = [id for item in items for id in item.runs], None
    ended_at = max([await last_end(app.database, run_ids), *map(time_of_id, run_ids)])
    outdated = await outdated_on(app.database, tenant, {item.business_date for item in items}, id_prefix(ended_at + 1))
    for item in items:
        if reason := next((outdated[id] for id in item.runs if id in outdated), None):
            upstream = await read_upstream(app, tenant, item.business_date, item.job)
            if any(each.run_id in outdated for each in standing_successes(await upstream.outcomes(calls=True))):
                item.status = "outdated"
                error = error or f"job {item.job} is outdated for {item.business_date}: {reason}"
    return error
