"""Catching up with the messages that a trigger has missed."""

import asyncio

from batonflow.schemas.firing import TriggerRecord
from batonflow.schemas.messages.correlation import StartForMessage
from batonflow.schemas.triggers import MessageTrigger, Misfire
from batonflow.services.app import App
from batonflow.services.void_messages import void_among
from batonflow.storage.tables.missed_messages import missed_by_trigger

_AT_A_TIME = 200


async def catch_up(app: App, tenant: str, job: str, trigger: str, record: TriggerRecord, policy: Misfire) -> None:
    """Start a run for each that is neither expired nor void, oldest first, or with `once` for the latest."""
    if not isinstance(record.trigger, MessageTrigger) or record.status != "active" or policy == "skip":
        return
    after = ""
    latest: list[StartForMessage] = []
    while page := await missed_by_trigger(app.database, tenant, job, trigger, after, app.clock.now(), _AT_A_TIME):
        void = await void_among(app, [row[0] for row in page])
        starts = [StartForMessage(tenant, name, key, id, job, trigger) for id, name, key in page if id not in void]
        after, latest = page[-1][0], starts[-1:] or latest
        if policy == "all":
            await asyncio.gather(*map(app.router.ask, starts))
    if policy == "once" and latest:
        await app.router.ask(latest[0])
