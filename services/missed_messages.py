"""Catching up with the messages that came while their trigger was paused."""

import asyncio

from batonflow.engine.message_fields import message_name
from batonflow.engine.timestamps import id_prefix
from batonflow.schemas.firing import TriggerRecord
from batonflow.schemas.messages.correlation import StartForMessage
from batonflow.schemas.triggers import MessageTrigger, Misfire
from batonflow.services.app import App
from batonflow.storage.tables.messages import missed_by_trigger

_AT_A_TIME = 200


async def catch_up(app: App, tenant: str, job: str, trigger: str, record: TriggerRecord, policy: Misfire) -> None:
    """Start a run for each that has not expired, oldest first, or with `once` for the latest."""
    if not isinstance(record.trigger, MessageTrigger) or record.status != "active" or policy == "skip":
        return
    name, after = message_name(record.trigger.message), id_prefix(record.since * 1000)
    latest: list[StartForMessage] = []
    while page := await missed_by_trigger(app.database, tenant, name, job, trigger, after, app.clock.now(), _AT_A_TIME):
        starts = [StartForMessage(tenant, name, each.key, each.id, job, trigger) for each in page]
        after, latest = page[-1].id, starts[-1:]
        if policy == "all":
            await asyncio.gather(*map(app.router.ask, starts))
    if policy == "once" and latest:
        await app.router.ask(latest[0])
