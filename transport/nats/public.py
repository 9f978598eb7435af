"""The public subjects' plumbing: publishing with acknowledgements, and pulling what others have published."""

import asyncio
import contextlib
import itertools
import logging
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from nats.js import api

from batonflow.actors.background import stop_if_cancelled
from batonflow.services.batching import Batcher
from batonflow.services.clock import wait_at_most
from batonflow.transport.nats import streams
from batonflow.transport.nats.bus import NatsBus
from batonflow.transport.nats.client import RawClient
from batonflow.transport.nats.streams import NATS_ERRORS

log = logging.getLogger(__name__)

_ACK_SECONDS = 3
_BATCH_BYTES = 512 * 1024
_CONSUMER = api.ConsumerConfig(durable_name="batonflow", ack_wait=5, max_ack_pending=10_000)
_PULL_SUBJECT = f"$JS.API.CONSUMER.MSG.NEXT.{streams.INCOMING.name}.{_CONSUMER.durable_name}"
_PULL_COUNT = 256
_PULL = msgspec.json.encode({"batch": _PULL_COUNT, "max_bytes": 2 * streams.LARGEST_MESSAGE_BYTES, "expires": 10**9})
_MOST_IN_FLIGHT = 1024
_MOST_IN_FLIGHT_BYTES = 2 * streams.LARGEST_MESSAGE_BYTES
_MESSAGE_ID = re.compile(rb"\r\nNats-Msg-Id:([^\r\n]*)")


class StreamWriter:
    """Stores one batch at a time in a stream."""

    def __init__(self, bus: NatsBus, stream: api.StreamConfig) -> None:
        self._bus = bus
        self._stream = stream
        self._client: RawClient | None = None
        self._inbox = ""
        self._numbers = itertools.count()
        self._reply = b""
        self._unacknowledged = 0
        self._over = asyncio.Event()
        self._refusal = ""

    async def write(self, messages: Sequence[tuple[bytes, bytes]]) -> bool:
        """True if every (subject, body) was stored. Otherwise any number were, and it is worth trying again."""
        stop_if_cancelled()
        client = self._bus.client
        if not client.is_connected:
            return False
        with contextlib.suppress(*NATS_ERRORS):
            if client is not self._client:
                self._inbox, self._client = await client.open_raw_inbox(self._acknowledged), client
            self._reply, self._unacknowledged = f"{self._inbox}.{next(self._numbers)}".encode(), len(messages)
            self._over.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ACK_SECONDS):
                    await client.publish_many(messages, self._reply)
                    await self._over.wait()
            if not self._unacknowledged:
                return True
            await self._bus.ensure(self._stream)
        return False

    async def write_lines(self, lines: list[bytes]) -> None:
        """Store alternating subjects and bodies, trying again until all are stored."""
        messages = list(zip(lines[::2], lines[1::2], strict=False))
        count = _BATCH_BYTES // max(256, max(map(len, lines)))
        for start in range(0, len(messages), count):
            while not await self.write(messages[start : start + count]):
                await asyncio.sleep(0.25)

    def _acknowledged(self, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if subject != self._reply:
            return
        if data.startswith(b'{"stream"') and b'"error"' not in data:
            self._unacknowledged -= 1
            if self._unacknowledged:
                return
        elif data and (refusal := data.decode(errors="replace")) != self._refusal:
            self._refusal = refusal
            log.warning("the stream %s refuses a message: %s", self._stream.name, refusal)
        self._over.set()


class Delivery(NamedTuple):
    """One message from the incoming stream."""

    subject: bytes
    body: bytes
    receipt: bytes  # the subject that takes its acknowledgement
    connection: tuple[RawClient, int]
    message_id: bytes  # its Nats-Msg-Id, if the publisher gave one

    @property
    def identity(self) -> str:
        """When it was stored, in nanoseconds, and its sequence: the same on redelivery, and unique across wipes."""
        parts = self.receipt.decode().split(".")
        sequence, _, stored_at = parts[5:8] if len(parts) == 9 else parts[7:10]  # newer servers add a domain
        return f"{stored_at}.{sequence}"

    @property
    def stored_at_ms(self) -> int:
        return int(self.identity.partition(".")[0]) // 1_000_000


class StreamReader:
    """Pulls from the incoming stream as fast as its deliveries are acknowledged."""

    def __init__(self, bus: NatsBus, handle: Callable[[Delivery], None], on_round: Callable[[], None]) -> None:
        self._bus = bus
        self._handle = handle
        self._on_round = on_round
        self._client: RawClient | None = None
        self._inbox = ""
        self._numbers = itertools.count()
        self._pull_inbox = ""
        self._expected = 0
        self._pull_status = b""
        self._pull_over = asyncio.Event()
        self._in_flight = self._in_flight_bytes = 0
        self.verdicts = Batcher(self._send_verdicts)
        self._has_room = asyncio.Event()
        self._stopped = False

    def acknowledge(self, delivery: Delivery, *, done: bool) -> None:
        """One that is not done comes again shortly, to any server."""
        self.verdicts.add((delivery, b"+ACK" if done else b'-NAK {"delay":500000000}'))

    def stop(self) -> None:
        self._stopped = True

    async def pull(self) -> None:
        while True:
            self._on_round()
            full = self._in_flight + _PULL_COUNT > _MOST_IN_FLIGHT or self._in_flight_bytes > _MOST_IN_FLIGHT_BYTES
            if full or self._stopped:
                self._has_room.clear()
                await wait_at_most(self._has_room, 1)
            elif not (self._bus.connected and await self._pull_once()):
                await asyncio.sleep(0.25)
                with contextlib.suppress(*NATS_ERRORS):
                    await self._restore()

    async def _restore(self) -> None:
        if self._bus.connected:
            for stream in (streams.INCOMING, streams.EVENTS, streams.DEAD):
                await self._bus.ensure(stream)
            await self._bus.client.jetstream().add_consumer(str(streams.INCOMING.name), _CONSUMER)

    async def _pull_once(self) -> bool:
        """False if the consumer may be gone, which some servers show only by their silence."""
        client = self._bus.client
        try:
            if client is not self._client:
                await self._restore()
                self._inbox, self._client = await client.open_raw_inbox(self._delivered), client
            self._pull_inbox = f"{self._inbox}.{next(self._numbers)}"
            self._expected, self._pull_status = _PULL_COUNT, b""
            self._pull_over.clear()
            async with asyncio.timeout(2):
                await client.publish(_PULL_SUBJECT, _PULL, self._pull_inbox)
                await self._pull_over.wait()
        except NATS_ERRORS:
            return False
        return not self._pull_status or b" 408 " in self._pull_status or b"MaxBytes" in self._pull_status

    def _delivered(self, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if reply.startswith(b"$JS.ACK."):
            self._expected -= 1
            if not self._expected:
                self._pull_over.set()
            self._in_flight += 1
            self._in_flight_bytes += len(data)
            found = _MESSAGE_ID.search(headers) if headers else None
            self._handle(Delivery(subject, data, reply, self._connection(), found[1].strip() if found else b""))
        elif subject == self._pull_inbox.encode():
            self._pull_status = headers
            self._pull_over.set()

    def _connection(self) -> tuple[RawClient, int]:
        return self._bus.client, self._bus.client.stats["reconnects"]

    async def _send_verdicts(self, verdicts: list[tuple[Delivery, bytes]]) -> None:
        self._in_flight -= len(verdicts)
        self._in_flight_bytes -= sum(len(delivery.body) for delivery, _ in verdicts)
        self._has_room.set()
        if self._bus.connected:
            # After a wipe, an old receipt would acknowledge whichever new message has the same sequence.
            connection = self._connection()
            receipts = [(each.receipt, verdict) for each, verdict in verdicts if each.connection == connection]
            with contextlib.suppress(*NATS_ERRORS):
                await self._bus.client.publish_many(receipts)
