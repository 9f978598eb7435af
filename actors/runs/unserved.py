"""Alerts on queued tasks that no executor can run."""

import asyncio
from typing import TYPE_CHECKING

from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.base import partition_of_run
from batonflow.services.messaging.bus import Queue

if TYPE_CHECKING:
    from batonflow.actors.runs.registry import Runs

_LOOK_EVERY_MS = 5000
_PATIENCE_MS = 60_000

_Since = dict[tuple[str, Queue], int | None]
"""When each run was first seen to wait in a queue that no one serves. None once the alert is owed."""


async def watch_unserved(runs: "Runs") -> None:
    """One alert for each run and queue, however many of the run's tasks wait in it."""
    clock = runs.context.app.clock
    since: _Since = {}
    nudge = asyncio.Event()
    while True:
        await clock.sleep_until(clock.now() + _LOOK_EVERY_MS, nudge)
        since = _look(runs, since, clock.now())


def _look(runs: "Runs", before: _Since, now: int) -> _Since:
    since: _Since = {}
    for key, (run, visit) in _unserved(runs).items():
        first_seen = since[key] = before.get(key, now)
        if first_seen is not None and now - first_seen >= _PATIENCE_MS:
            since[key] = None
            runs.context.outbox.enqueue(partition_of_run(run.id), _alert(runs, run, visit))
    return since


def _unserved(runs: "Runs") -> dict[tuple[str, Queue], tuple[Run, Visit]]:
    peers = runs.context.app.router.peers
    served: dict[Queue, bool] = {}
    found: dict[tuple[str, Queue], tuple[Run, Visit]] = {}
    for actor in runs.actors.values():
        for visit in () if actor.dropped else actor.run.open.values():
            if visit.state == "queued":
                queue = runs.dispatcher.queue_of(actor.run, visit)
                if queue not in served:
                    served[queue] = bool(peers.serving(queue))
                if not served[queue]:
                    found.setdefault((actor.run.id, queue), (actor.run, visit))
    return found


def _alert(runs: "Runs", run: Run, visit: Visit) -> RaiseAlert:
    key = f"no_executor:{run.id}:{visit.id}:{len(visit.attempts)}"
    text = f"{visit.node!r} has waited a minute for {runs.dispatcher.why_queued(run, visit)}"
    return RaiseAlert(run.spec.tenant, run.spec.job, "no_executor", key, text, run.id, visit.node.id)
