"""NATS: core subjects for messages between servers, and a JetStream work queue for tasks."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api

from schemas.errors import Unavailable
from transport.bus.bus import Queue

log = logging.getLogger(__name__)

TASK_STREAM = "BATONFLOW_TASKS"
_TASKS = "batonflow.sys.task"
_LONGEST_BACKLOG = 10_000
_ERRORS = (nats.errors.Error, OSError)


class NatsBus:
    def __init__(self, urls: str) -> None:
        self._urls = [url.strip() for url in urls.split(",")]
        self.client = Client()
        self._handlers: dict[str, Callable[[bytes], None]] = {}
        self._outgoing: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(_LONGEST_BACKLOG)
        self._pulls: dict[Queue, JetStreamContext.PullSubscription] = {}
        self._last_error = ""

    @classmethod
    async def open(cls, urls: str) -> "NatsBus":
        bus = cls(urls)
        try:
            async with asyncio.timeout(10):
                await bus._connect()
                await bus._create_task_stream()
        except (*_ERRORS, ValueError) as error:
            await bus.close()
            raise Unavailable(f"cannot use NATS with JetStream: {bus._last_error or repr(error)}") from error
        return bus

    async def _connect(self) -> None:
        self.client = Client()
        self._pulls.clear()
        await self.client.connect(
            self._urls,
            name="batonflow",
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=2,
            no_echo=True,
            error_cb=self._note_error,
        )
        for subject, handle in self._handlers.items():
            await self.subscribe(subject, handle)

    async def _note_error(self, error: Exception) -> None:
        if repr(error) != self._last_error:
            self._last_error = repr(error)
            log.warning("NATS: %r", error)

    async def _create_task_stream(self) -> None:
        # In memory and unreplicated: the database holds the tasks, and their owners announce them again.
        await self.client.jetstream().add_stream(
            name=TASK_STREAM,
            subjects=[f"{_TASKS}.*"],
            retention=api.RetentionPolicy.WORK_QUEUE,
            storage=api.StorageType.MEMORY,
            max_bytes=64 * 2**20,
            max_age=3600,
        )

    @property
    def connected(self) -> bool:
        return self.client.is_connected

    def publish(self, subject: str, data: bytes) -> None:
        if self.connected and not self._outgoing.full():
            self._outgoing.put_nowait((subject, data))

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> None:
        async def deliver(message: Msg) -> None:
            handle(message.data)

        self._handlers[subject] = handle
        await self.client.subscribe(subject, cb=deliver)

    def announce(self, queue: Queue, data: bytes) -> None:
        self.publish(f"{_TASKS}.{queue.token}", data)

    async def pull(self, queue: Queue) -> bytes:
        while True:
            try:
                subscription = self._pulls.get(queue) or await self._bind(queue)
                try:
                    # One at a time, as fetch(n) can sit on a message. Each holds many tasks.
                    [message] = await subscription.fetch(1, timeout=5)
                except TimeoutError:
                    await self._create_consumer(queue)  # a lost consumer looks just like an empty queue
                    continue
                await message.ack()
                return message.data
            except _ERRORS:
                await asyncio.sleep(0.25)
                with contextlib.suppress(*_ERRORS):
                    await self._create_consumer(queue)

    async def _create_consumer(self, queue: Queue) -> None:
        await self._create_task_stream()
        config = api.ConsumerConfig(durable_name=queue.token, filter_subject=f"{_TASKS}.{queue.token}", ack_wait=2)
        await self.client.jetstream().add_consumer(TASK_STREAM, config)

    async def _bind(self, queue: Queue) -> JetStreamContext.PullSubscription:
        await self._create_consumer(queue)
        self._pulls[queue] = await self.client.jetstream().pull_subscribe_bind(queue.token, TASK_STREAM)
        return self._pulls[queue]

    async def run(self) -> None:
        await asyncio.gather(self._send(), self._replace_closed_client())

    async def _send(self) -> None:
        while True:
            subject, data = await self._outgoing.get()
            with contextlib.suppress(*_ERRORS):
                await self.client.publish(subject, data)

    async def _replace_closed_client(self) -> None:
        """Some errors close the client for good, even with unlimited reconnects."""
        while True:
            await asyncio.sleep(1)
            if self.client.is_closed:
                with contextlib.suppress(*_ERRORS):
                    await self._connect()

    async def close(self) -> None:
        with contextlib.suppress(*_ERRORS, AssertionError):
            async with asyncio.timeout(2):
                while self.connected and not self._outgoing.empty():
                    await self.client.publish(*self._outgoing.get_nowait())
                await self.client.close()
