"""Grants resources to tasks, and never more than their capacity.

A grant is stored before its run hears of it, and is deleted only once the run has committed that it is over. So after
any crash the table has at least what the runs believe that they hold, and asking each holder again finds the rest.
"""

import asyncio
import functools
import heapq
import itertools
from collections.abc import Sequence
from typing import Any

import msgspec

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.resources.ledger import Ledger, ResourceClaim
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import NotFound, Refusal
from batonflow.schemas.messages.resources import (
    AnswerResourceClaim,
    ClaimResources,
    KeeperMessage,
    ReadResources,
    ReleaseResources,
)
from batonflow.schemas.resources import ResourceClaimView, ResourceUse
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.kinds import RESOURCE
from batonflow.storage.databases.database import Batch, Row, readable
from batonflow.storage.tables.resource_claims import RESOURCE_CLAIM, read_resource_claims

_decode_request = msgspec.json.Decoder(ClaimResources).decode
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2
_LOOK_SECONDS = 2
_TURNED_AWAY_AT_A_TIME = 500
_PUT_OFF_MS = 10_000


class ResourceKeeper(PartitionService):
    """Has a ledger for each tenant whose resources are in this server's partitions."""

    handles = (ClaimResources, ReleaseResources, ReadResources)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._ledgers: dict[str, Ledger] = {}
        self._changed: dict[str, None] = {}  # tenants in which a grant may have become possible
        self._stored: Sequence[Row] = ()  # of partitions that are being assigned
        self._put_off: dict[tuple[str, int], tuple[int, ClaimResources]] = {}  # refused rows, and when to try again
        self._app.catalog.listeners.append(self._on_saved)
        context.committer.on_left_out[RESOURCE_CLAIM] = self._on_left_out

    def _partition_of(self, tenant: str) -> int:
        return KeeperMessage(tenant).partition(self._app.partitions)

    def _ledger_of(self, tenant: str) -> Ledger:
        if tenant not in self._ledgers:
            self._ledgers[tenant] = Ledger(functools.partial(self._capacity, tenant))
        return self._ledgers[tenant]

    def _capacity(self, tenant: str, name: str) -> int:
        """One that is missing may only be too new for this server's catalog, so it is not taken to be unlimited."""
        resource = self._app.catalog.get_if_readable(RESOURCE, tenant, name)
        return resource.capacity if resource else 0

    def receive(self, message: Any, reply: ReplyTo) -> None:
        ledger, committer = self._ledger_of(message.tenant), self.context.committer
        if type(message) is ReadResources:
            committer.reply_after(reply, self._uses(ledger, message))
            return
        key = message.run_id, message.number
        claim = ledger.claims.get(key)
        if type(message) is ClaimResources:
            if not claim and key not in self._put_off:
                self._add(message)
            committer.reply_after(functools.partial(self._acknowledge, key, reply))
            return
        if claim:
            self._delete(claim)
        elif self._put_off.pop(key, None):
            committer.batch.delete(RESOURCE_CLAIM, *key)
        committer.reply_after(reply)

    def _add(self, request: ClaimResources) -> None:
        claim = ResourceClaim(request, self._app.clock.now())
        self._ledger_of(request.tenant).add(claim)
        self._store(claim, self.context.committer.batch)
        self._grant_soon(request.tenant)

    def _acknowledge(self, key: tuple[str, int], reply: ReplyTo, answer: Any) -> None:
        """A claim that is not stored stays in its run's outbox, which a restart does not lose."""
        reply(Refusal(say("the claim on resources cannot be stored")) if key in self._put_off else answer)

    def _on_left_out(self, row: Row) -> None:
        """A grant that only memory knew of would be given again after a restart, so the claim steps out for a while."""
        request = _decode_request(row[-1])
        key, ledger = (request.run_id, request.number), self._ledgers.get(request.tenant)
        claim = ledger.claims.get(key) if ledger else None
        if ledger and claim:
            ledger.remove(claim)
            if claim.held and not row[3]:  # it was granted meanwhile, and the next commit would say so
                self.context.committer.batch.delete(RESOURCE_CLAIM, *key)
            self._grant_soon(request.tenant)
        if claim or not ledger:
            self._put_off[key] = self._app.clock.now() + _PUT_OFF_MS, request

    def _take_back_put_off(self) -> None:
        now = self._app.clock.now()
        for key, (until, request) in list(self._put_off.items()):
            if until <= now:
                del self._put_off[key]
                is_ours = self._partition_of(request.tenant) in self.context.owned
                if is_ours and key not in self._ledger_of(request.tenant).claims:
                    self._add(request)

    def _store(self, claim: ResourceClaim, batch: Batch) -> None:
        request, partition = claim.request, self._partition_of(claim.request.tenant)
        row = (request.run_id, request.number, partition, int(claim.held), claim.since, encode_json(request))
        batch.put(RESOURCE_CLAIM, row)

    def _delete(self, claim: ResourceClaim) -> None:
        request = claim.request
        self._ledgers[request.tenant].remove(claim)
        self.context.committer.batch.delete(RESOURCE_CLAIM, request.run_id, request.number)
        self._grant_soon(request.tenant)

    def _grant_soon(self, tenant: str) -> None:
        """Not at once: a run's release and its next claim come together, and that claim may have the first turn."""
        if not self._changed:
            asyncio.get_running_loop().call_soon(self._grant)
        self._changed[tenant] = None

    def _grant(self) -> None:
        tenants, self._changed, committer = self._changed, {}, self.context.committer
        for tenant in tenants:
            for claim in self._ledgers[tenant].grant() if tenant in self._ledgers else ():
                claim.since = self._app.clock.now()
                self._store(claim, committer.batch)
                committer.after(functools.partial(self._tell_run, claim))

    def _is_current(self, claim: ResourceClaim) -> bool:
        request, ledger = claim.request, self._ledgers.get(claim.request.tenant)
        return ledger is not None and ledger.claims.get((request.run_id, request.number)) is claim

    def _tell_run(self, claim: ResourceClaim, pause_seconds: float = _FIRST_PAUSE_SECONDS) -> None:
        """The claim is held, and that is committed."""
        if self._is_current(claim):
            self._answer(claim, functools.partial(self._run_answered, claim, pause_seconds))

    def _answer(self, claim: ResourceClaim, reply: ReplyTo) -> None:
        request = claim.request
        self._app.router.send(AnswerResourceClaim(request.run_id, request.visit, request.number, claim.held), reply)

    def _run_answered(self, claim: ResourceClaim, pause_seconds: float | None, answer: Any) -> None:
        if answer is False or isinstance(answer, NotFound):  # as when a release overtook its claim
            if self._is_current(claim):
                self._delete(claim)
        elif answer is not True and pause_seconds:
            longer_seconds = min(pause_seconds * 2, _LONGEST_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(pause_seconds, self._tell_run, claim, longer_seconds)

    def _uses(self, ledger: Ledger, query: ReadResources) -> list[ResourceUse]:
        uses = []
        for name in query.names:
            if resource := self._app.catalog.get_if_readable(RESOURCE, query.tenant, name):
                holders = ledger.holders[name]
                claims = list(itertools.islice(holders, query.most_claims))
                if query.with_waiting:
                    room, waiting = query.most_claims - len(claims), ledger.waiting_for(name)
                    claims += heapq.nsmallest(room, waiting, key=lambda claim: -claim.request.share.priority)
                counts = resource.capacity, len(holders), ledger.waiting[name]
                uses.append(ResourceUse(name, resource.description, *counts, list(map(_view_of, claims))))
        return uses

    def _on_saved(self, keys: list[tuple[str, str, str]]) -> None:
        for kind, tenant, _ in keys:
            if kind == RESOURCE.name:
                self._grant_soon(tenant)

    async def on_assigned(self, partitions: list[int]) -> None:
        self._stored = await read_resource_claims(self._app.database, partitions)

    def on_ready(self, partitions: list[int]) -> None:
        claims = readable(self._stored, _claim_of, "a claim on resources")
        self._stored = ()
        for claim in claims:
            self._ledger_of(claim.request.tenant).add(claim)
            self._grant_soon(claim.request.tenant)
        for claim in claims:
            if claim.held:
                self._tell_run(claim)

    def on_revoked(self, partitions: set[int]) -> None:
        for tenant in [tenant for tenant in self._ledgers if self._partition_of(tenant) in partitions]:
            del self._ledgers[tenant]

    def on_lease_lost(self) -> None:
        self._app.catalog.listeners.remove(self._on_saved)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            self._turn_away_from_deleted()
            self._take_back_put_off()

    def _turn_away_from_deleted(self) -> None:
        """Their runs work out again what they need."""
        for tenant, ledger in list(self._ledgers.items()):
            for name in [name for name, count in ledger.waiting.items() if count]:
                if self._app.catalog.get_if_readable(RESOURCE, tenant, name) is None:
                    for claim in list(itertools.islice(ledger.waiting_for(name), _TURNED_AWAY_AT_A_TIME)):
                        self._answer(claim, functools.partial(self._run_answered, claim, None))


def _claim_of(row: Row) -> ResourceClaim:
    held, since, message = row
    return ResourceClaim(_decode_request(message), since, bool(held))


def _view_of(claim: ResourceClaim) -> ResourceClaimView:
    it = claim.request
    priority, since = it.share.priority, iso(claim.since)
    return ResourceClaimView(it.job, it.run_id, it.node, it.visit, it.names, priority, claim.held, since)
