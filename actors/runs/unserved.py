"""Alerts on queued tasks that no executor can run."""

import asyncio
import functools

from batonflow.actors.runs.registry import RunRegistry
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.base import partition_of_run
from batonflow.services.messaging.bus import Queue

_LOOK_EVERY_MS = 5000
_PATIENCE_MS = 60_000

_Since = dict[tuple[str, Queue], int | None]
"""When each run was first seen to wait in a queue that no one serves. None once the alert is enqueued."""


async def watch_unserved(registry: RunRegistry) -> None:
    """One alert for each run and queue, however many of the run's tasks wait in it."""
    clock = registry.context.app.clock
    since: _Since = {}
    while True:
        await clock.sleep_until(clock.now() + _LOOK_EVERY_MS, asyncio.Event())
        since = _look(registry, since, clock.now())


def _look(registry: RunRegistry, before: _Since, now: int) -> _Since:
    since: _Since = {}
    serving = functools.cache(registry.context.app.router.peers.serving)
    for queue, run, visit in registry.queued():
        if (key := (run.id, queue)) not in since and not serving(queue):
            first_seen = since[key] = before.get(key, now)
            if first_seen is not None and now - first_seen >= _PATIENCE_MS:
                since[key] = None
                name = f"no_executor:{run.id}:{visit.id}:{len(visit.attempts)}"
                text = f"{visit.node!r} has waited a minute for {registry.placement.why_queued(run, visit)}"
                alert = RaiseAlert(run.spec.tenant, run.spec.job, "no_executor", name, text, run.id, visit.node.id)
                registry.context.outbox.enqueue(partition_of_run(run.id), alert)
    return since
