"""One lease, from its first partition to its last: balancing, takeover and handover."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from batonflow.actors.background import Background
from batonflow.actors.executor.executor import Executor
from batonflow.actors.partitions.committer import Committer, LeaseLost
from batonflow.actors.partitions.outbox import Outbox
from batonflow.actors.partitions.refusals import Refusals
from batonflow.actors.partitions.service import PartitionContext, PartitionService, RunCounters, ServiceFactory
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.base import Message
from batonflow.services.app import App
from batonflow.services.clock import wait_at_most
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.tables import leases

Service = TypeVar("Service", bound=PartitionService)

LEASE_MS = 3000
_RENEW_SECONDS = 0.75
_LONGEST_CUT_OFF_SECONDS = 10


class LeaseSession:
    """Keeps one lease alive, holds a fair share of the partitions under it, and runs their services."""

    def __init__(
        self,
        app: App,
        executor: Executor | None,
        services: Sequence[ServiceFactory],
        holder: str,
        counters: RunCounters,
        refusals: Refusals,
    ) -> None:
        self._app = app
        self._holder = holder
        self._look_again = asyncio.Event()
        self._leaving = False
        self._leases = app.database.reserved
        self._connected_at_s = asyncio.get_running_loop().time()
        self.ready = False  # it has had its first chance to take partitions
        self.owned: set[int] = set()
        committer = Committer(app.database, holder, refusals)
        outbox = Outbox(app, committer, self.owned)
        self.context = PartitionContext(app, self.owned, committer, outbox, Background(), executor, counters, refusals)
        self.services = [create(self.context) for create in services]
        self._by_message = {kind: service for service in self.services for kind in service.handles}

    def service(self, kind: type[Service]) -> Service:
        return next(service for service in self.services if isinstance(service, kind))

    def receive(self, message: Message, reply: ReplyTo) -> None:
        if service := self._by_message.get(type(message)):
            service.receive(message, reply)
        else:
            reply(Unavailable(f"this server does not know {type(message).__name__} messages"))

    async def run(self) -> None:
        """Until cancelled, or until the database fails or the lease is lost."""
        router, context = self._app.router, self.context
        await leases.begin(self._leases, self._holder, LEASE_MS)
        router.owner = self
        router.peers.listeners.append(self._look_again.set)
        try:
            for loop in (context.committer.run, self._renew, self._balance, *(each.run for each in self.services)):
                context.background.spawn(loop())
            await context.background.watch()
        finally:
            router.owner = None
            router.peers.listeners.remove(self._look_again.set)
            self._revoke(set(self.owned))
            self._announce_partitions()
            await context.background.close()
            context.committer.on_lease_lost()
            for service in self.services:
                service.on_lease_lost()

    async def leave(self) -> None:
        """Give up every partition cleanly, and end the lease."""
        self._leaving = True
        self._revoke(set(self.owned))
        await self.context.committer.flushed()
        await leases.end(self._leases, self._holder)
        self._announce_partitions()  # only now, as it makes the others look for free partitions

    async def _renew(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            asked_at_s = loop.time()
            renewal = self.context.background.spawn(self._renew_once())
            while not (await asyncio.wait([renewal], timeout=_RENEW_SECONDS))[0]:
                self._give_way_if_replaced()
            renewal.result()
            self.context.committer.lease_safe_until_s = asked_at_s + LEASE_MS / 1000
            await asyncio.sleep(_RENEW_SECONDS)

    async def _renew_once(self) -> None:
        if not await leases.renew(self._leases, self._holder, LEASE_MS):
            raise LeaseLost("another server has taken over, or the database has restarted")

    def _give_way_if_replaced(self) -> None:
        """A silent database cannot say that the lease is lost, but the partitions' new owners do."""
        run_out = asyncio.get_running_loop().time() > self.context.committer.lease_safe_until_s
        if run_out and any(self.owned.intersection(peer.partitions) for peer in self._app.router.peers.others.values()):
            raise LeaseLost("the database does not answer, and another server has taken over")

    async def _balance(self) -> None:
        while not self._leaving:
            self._look_again.clear()
            await self._take_fair_share()
            self.ready = True
            while self.owned and (alerts := self.context.refusals.alerts):
                self.context.outbox.enqueue(min(self.owned), alerts.pop())
            await wait_at_most(self._look_again, _RENEW_SECONDS)

    async def _take_fair_share(self) -> None:
        database = self._leases
        live, holders = await leases.survey(database)
        if any(left < 0 for holder, left in live.items() if holder != self._holder):
            await leases.renew(database, self._holder, LEASE_MS)  # after a long stall, ours has run out too
            await leases.end_expired(database)
            live, holders = await leases.survey(database)
        if self._holder not in live:
            raise LeaseLost("another server has taken over")
        self._give_way_if_cut_off(len(live) > 1)
        share, extra = divmod(len(holders), len(live))
        share += sorted(live).index(self._holder) < extra
        if len(self.owned) > share:
            await self._release(set(sorted(self.owned)[share:]))
            return
        free = defaultdict(list)
        for partition in [each for each in sorted(holders) if holders[each] not in live][: share - len(self.owned)]:
            free[holders[partition]].append(partition)
        for holder, partitions in free.items():
            if taken := await leases.hand_over(database, partitions, holder, self._holder):
                await self._assign(taken)

    def _give_way_if_cut_off(self, others_live: bool) -> None:
        now_s = asyncio.get_running_loop().time()
        if self._app.router.bus.connected:
            self._connected_at_s = now_s
        elif others_live and now_s - self._connected_at_s > _LONGEST_CUT_OFF_SECONDS:
            raise LeaseLost("no other server can reach this one")

    async def _assign(self, partitions: list[int]) -> None:
        await self._app.catalog.refresh()
        for service in self.services:
            await service.on_assigned(partitions)
        await self.context.outbox.resume(partitions)
        if self._leaving:
            return
        self.owned.update(partitions)
        self._announce_partitions()
        for service in self.services:
            service.on_ready(partitions)
        self.context.outbox.deliver_resumed()

    async def _release(self, partitions: set[int]) -> None:
        self._revoke(partitions)
        await self.context.committer.flushed()
        await leases.hand_over(self._leases, sorted(partitions), self._holder, "")
        self._announce_partitions()

    def _revoke(self, partitions: set[int]) -> None:
        self.owned -= partitions
        for service in self.services:
            service.on_revoked(partitions)

    def _announce_partitions(self) -> None:
        self._app.router.me.partitions = sorted(self.owned)
        self._app.router.peers.say()
