"""Who else is on the bus, and who says they own each partition. A hint for routing: only the lease decides."""

import asyncio
import functools
import logging
from collections.abc import Callable

import msgspec

from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.tasks import Queue
from batonflow.services.messaging import logins
from batonflow.services.messaging.bus import Bus

log = logging.getLogger(__name__)

_SILENT_ROUNDS = 4


class Peers:
    """The servers that have published their presence lately."""

    def __init__(self, bus: Bus, me: Presence) -> None:
        self._bus = bus
        self._silence: dict[str, int] = {}
        self.me = me
        self.others: dict[str, Presence] = {}
        self.owners: dict[int, str] = {}
        self.listeners: list[Callable[[], None]] = []  # called when a server comes, goes or changes its partitions

    async def join(self) -> None:
        await self._bus.subscribe(logins.PRESENCE, functools.partial(self._heard, ""))
        await self._bus.subscribe_under(logins.PRESENCE, self._heard)
        self.say(hello=True)

    def say(self, *, hello: bool = False, leaving: bool = False) -> None:
        self.me.leaving = leaving
        subject = f"{logins.PRESENCE}.{scope}" if (scope := logins.scope_of(self.me.server)) else logins.PRESENCE
        self._bus.publish(subject, msgspec.json.encode(msgspec.structs.replace(self.me, hello=hello)))

    def everyone(self) -> list[Presence]:
        return [self.me, *self.others.values()]

    def serving(self, queue: Queue) -> list[Presence]:
        return [server for server in self.everyone() if server.serves(queue)]

    def public_url(self) -> str | None:
        return self.me.public_url or next((peer.public_url for peer in self.others.values() if peer.public_url), None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.say()
            for server in list(self.others):
                self._silence[server] += 1
                if self._silence[server] >= _SILENT_ROUNDS:
                    self._update(server, None)

    def _heard(self, scope: str, data: bytes) -> None:
        try:
            told = msgspec.json.decode(data, type=Presence)
        except msgspec.DecodeError as error:
            log.warning("ignoring an unreadable presence: %s", error)
            return
        peer = logins.believed(scope, told) if scope else told
        if peer is None or peer.server == self.me.server:
            return
        self._update(peer.server, None if peer.leaving else peer)
        if peer.hello:
            self.say()

    def _update(self, server: str, peer: Presence | None) -> None:
        before = self.others.pop(server, None)
        self._silence.pop(server, None)
        if peer:
            self.others[server], self._silence[server] = peer, 0
            self.me.partition_count = self.me.partition_count or peer.partition_count
        # Of two that claim a partition, the one heard last counts; when it takes that back, the other does again.
        self.owners = {partition: other.server for other in self.others.values() for partition in other.partitions}
        if not before or not peer or before.partitions != peer.partitions:
            for listener in self.listeners:
                listener()
