"""Sends each channel that asks for it a summary of the day, at its time."""

import asyncio
import logging

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.deadlines import next_deadline_ms
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.base import partition_of_text
from batonflow.services.day_summary import summarise
from batonflow.storage.catalog.catalog import Key
from batonflow.storage.catalog.kinds import CHANNEL
from batonflow.storage.catalog.tenants import is_disabled

log = logging.getLogger(__name__)

_CATCH_UP_MS = 3_600_000  # a summary that fell due while no server was up is still of use for this long


class Summaries(PartitionService):
    """It stores nothing. After a restart it may raise a summary again, and the notifier drops the repeat."""

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._since: dict[tuple[str, str], int] = {}  # by tenant and channel, when it was last looked at
        self._changed = asyncio.Event()

    def on_ready(self, partitions: list[int]) -> None:
        self._changed.set()

    def _catalog_changed(self, keys: list[Key]) -> None:
        for kind, tenant, name in keys:
            if kind == CHANNEL.name:
                self._since[tenant, name] = self._app.clock.now()
                self._changed.set()

    async def run(self) -> None:
        clock, catalog = self._app.clock, self._app.catalog
        catalog.listeners.append(self._catalog_changed)
        try:
            while True:
                channels = [
                    (each, name) for each in catalog.tenants_with(CHANNEL) for name in catalog.names(CHANNEL, each)
                ]
                times = [await self._look(*channel) for channel in channels]
                await clock.sleep_until(min([clock.now() + _CATCH_UP_MS, *filter(None, times)]), self._changed)
        finally:
            catalog.listeners.remove(self._catalog_changed)

    async def _look(self, tenant: str, name: str) -> int | None:
        """Return when its next summary is due."""
        app, partition = self._app, partition_of_text(tenant, self._app.partitions)
        channel, now = app.catalog.get_if_readable(CHANNEL, tenant, name), app.clock.now()
        if not (channel and channel.summary_at and partition in self.context.owned):
            return None
        zone, since = channel.timezone or app.settings.timezone, self._since.get((tenant, name), 0)
        self._since[tenant, name] = now
        try:
            due = next_deadline_ms(max(since, now - _CATCH_UP_MS), channel.summary_at, zone)
            if due <= now and not is_disabled(app.catalog, tenant):
                text = await summarise(app, tenant, zone)
                if partition in self.context.owned:
                    alert = RaiseAlert(tenant, "(day)", "summary", f"{name}:{due}", text, channel=name)
                    self.context.outbox.enqueue(partition, alert)
            return next_deadline_ms(now, channel.summary_at, zone)
        except BadInput as error:  # a stored zone that this server does not know
            log.warning("channel %s gets no summary: %s", name, error)
            return None
