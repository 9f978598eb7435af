"""Turns what comes on `batonflow.in.>` into starts, signals and messages. Each is acknowledged after its commit."""

import asyncio
import functools
import logging
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote

import anyio

from batonflow.engine.causes import keyed_request
from batonflow.engine.json_bodies import json_reader
from batonflow.engine.names import check_name
from batonflow.schemas.correlation import MessageRequest
from batonflow.schemas.errors import BadInput, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.schemas.messages.runs import Act, FindWaitingCall, StartRun
from batonflow.schemas.requests import SignalRequest, StartRequest
from batonflow.schemas.values import normalise
from batonflow.services.access.principals import check_tenant, need_tenant
from batonflow.services.app import App
from batonflow.services.approvals import may_meet_approvals, send_with_approvals
from batonflow.services.batching import Batcher
from batonflow.services.dead_letters import LONGEST_REASON, dead_letter
from batonflow.services.messages import publication
from batonflow.services.messaging.router import ReplyTo
from batonflow.services.runs import known_run_id, log_refusal, start_message
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.message_ids import Labelled, first_identities
from batonflow.transport.nats import streams
from batonflow.transport.nats.bus import NatsBus
from batonflow.transport.nats.public import Delivery, StreamReader, StreamWriter

log = logging.getLogger(__name__)

_USER = "nats"
_SIGNAL_SUBJECT = re.compile(r"batonflow\.in\.(?P<tenant>[^.]+)\.signal\.(?P<run>[0-9a-f]{24})\.(?P<node>.+)")
_read_start = json_reader(StartRequest)
_read_message = json_reader(MessageRequest)
_read_signal = json_reader(SignalRequest)


class _Unusable(NamedTuple):
    delivery: Delivery
    reason: str
    revision: int  # of this server's catalog when the message was read


class Intake:
    """Reads the incoming stream, and writes what can never be used to the dead letters."""

    def __init__(self, app: App, bus: NatsBus, on_round: Callable[[], None]) -> None:
        self._app = app
        self._bus = bus
        self._reader = StreamReader(bus, self._take, on_round)
        self._dead_letters = StreamWriter(bus, streams.DEAD)
        self._unusable: Batcher[_Unusable] = Batcher(self._reject, largest=100)
        self._labelled: Batcher[Delivery] = Batcher(self._match_repeats)
        self._guarded: Batcher[tuple[Act, ReplyTo]] = Batcher(self._send_guarded, largest=100)
        self.outcomes = {"accepted": 0, "postponed": 0, "dead": 0}
        self.stop = self._reader.stop

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._reader.pull)
            for batcher in (self._reader.verdicts, self._unusable, self._labelled, self._guarded):
                group.start_soon(batcher.run)

    def _take(self, delivery: Delivery) -> None:
        if delivery.message_id:
            self._labelled.add(delivery)
        else:
            self._send(delivery, delivery.identity)

    async def _match_repeats(self, deliveries: list[Delivery]) -> None:
        """A message that repeats another's Nats-Msg-Id is handled as a redelivery of that one."""
        labelled = [Labelled(each.subject, each.message_id, each.identity, each.stored_at_ms) for each in deliveries]
        try:
            identities = await first_identities(self._app.database, labelled)
        except StoreDown:
            for delivery in deliveries:
                self._acknowledge(delivery, "postponed")
            return
        for delivery, identity in zip(deliveries, identities, strict=True):
            self._send(delivery, identity)

    def _send(self, delivery: Delivery, identity: str) -> None:
        answered = functools.partial(self._answered, delivery, self._app.catalog.revision)
        try:
            message = self._message_for(delivery, identity)
            if isinstance(message, Act) and may_meet_approvals(self._app, message.tenant, message):
                self._guarded.add((message, answered))
            else:
                self._app.router.send(message, answered)
        except Refusal as refusal:
            answered(refusal)
        except Exception as error:
            log.exception("cannot handle a message on %r", delivery.subject[:200])
            answered(Refusal(f"an internal error occurred: {error!r}"))

    async def _send_guarded(self, signals: list[tuple[Act, ReplyTo]]) -> None:
        await asyncio.gather(*(send_with_approvals(self._app, act.tenant, act, reply) for act, reply in signals))

    def _message_for(self, delivery: Delivery, identity: str) -> StartRun | Act | PublishMessage:
        try:
            words = delivery.subject.decode().split(".", 5)[2:]
        except UnicodeDecodeError:
            raise BadInput("the subject is not UTF-8") from None
        match words:
            case [tenant, "start", job]:
                check_name(tenant, "tenant")
                request = _read_start(delivery.body)
                start = start_message(self._app, tenant, check_name(job, "job"), request, _USER)
                start.brief = True
                if not request.key:
                    start.cause = f"nats:{identity}"
                return start
            case [tenant, "signal", run_id, node]:
                check_tenant(self._app.catalog, check_name(tenant, "tenant"))
                signal = _read_signal(delivery.body)
                cause = keyed_request(node, signal.key) if signal.key else f"nats:{identity}"
                variables = normalise(signal.variables or {})
                run_id = known_run_id(run_id)
                return Act(run_id, tenant, cause, "signal", node, variables, _USER, signal.reason, signal.visit)
            case [tenant, "message", *name] if name:
                sent = _read_message(delivery.body)
                sent.id = f"nats:{identity}" if sent.id is None else sent.id
                need_tenant(self._app.catalog, check_name(tenant, "tenant"))
                return publication(self._app, tenant, unquote(".".join(name)), sent, _USER)
        raise BadInput(
            "the subject must be batonflow.in.TENANT.start.JOB, batonflow.in.TENANT.signal.RUN.NODE "
            "or batonflow.in.TENANT.message.NAME"
        )

    def _answered(self, delivery: Delivery, revision: int, answer: Any) -> None:
        # A tenant that keeps its limit of messages may stay there for days, and must not fill the stream for others.
        is_full = isinstance(answer, Overloaded) and delivery.subject.split(b".")[3] == b"message"
        if isinstance(answer, Unavailable | Overloaded) and not is_full:
            self._acknowledge(delivery, "postponed")
        elif isinstance(answer, Refusal):
            self._unusable.add(_Unusable(delivery, "; ".join(map(str, (answer, *answer.problems))), revision))
        else:
            self._acknowledge(delivery, "accepted")

    def _acknowledge(self, delivery: Delivery, outcome: str) -> None:
        self.outcomes[outcome] += 1
        self._reader.acknowledge(delivery, done=outcome != "postponed")

    async def _reject(self, refused: list[_Unusable]) -> None:
        """A message that was judged by definitions since replaced is read again instead."""
        catalog = self._app.catalog
        try:
            await catalog.refresh()
        except StoreDown:
            for each in refused:
                self._acknowledge(each.delivery, "postponed")
            return
        for each in refused:
            if each.revision < catalog.revision:
                self._take(each.delivery)
        if unusable := [each for each in refused if each.revision == catalog.revision]:
            await self._write_dead_letters(unusable)

    async def _write_dead_letters(self, unusable: list[_Unusable]) -> None:
        most_bytes = self._bus.client.max_payload  # a larger message would close the connection
        letters = [
            dead_letter(self._app, each.identity, each.subject, each.body, reason, most_bytes)
            for each, reason, _ in unusable
        ]
        stored = await self._dead_letters.write(letters)
        if stored:
            subject, reason = unusable[0].delivery.subject[:200], unusable[0].reason[:LONGEST_REASON]
            log.warning(
                "%d NATS message(s) went to the dead letters. The first, on %r: %s", len(letters), subject, reason
            )
        for each in unusable:
            if signal := _SIGNAL_SUBJECT.fullmatch(each.delivery.subject.decode(errors="replace")):
                wanted = FindWaitingCall(signal["run"], tenant=signal["tenant"], node=signal["node"])
                await log_refusal(self._app, wanted, each.reason)
            self._acknowledge(each.delivery, "dead" if stored else "postponed")
