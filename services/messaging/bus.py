"""What both buses offer, and the in-process one."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, Protocol

_LONGEST_QUEUE = 100_000


class Queue(NamedTuple):
    """Tasks that the same executors can run."""

    pool: str
    needs: str = ""
    host: str = ""

    @property
    def token(self) -> str:
        """A name that is safe in a subject, whatever users called the pool."""
        return hashlib.blake2b("\n".join(self).encode(), digest_size=10).hexdigest()


class Bus(Protocol):
    """Carries messages between servers, and queues of tasks. Either may be lost."""

    @property
    def connected(self) -> bool: ...

    def publish(self, subject: str, data: bytes) -> None: ...

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> None: ...

    def announce(self, queue: Queue, data: bytes) -> None: ...

    async def pull(self, queue: Queue) -> bytes:
        """Wait for the queue's next message, which no one else then gets."""

    async def run(self) -> None:
        """Keep the bus working until cancelled."""

    async def close(self) -> None: ...


class MemoryBus:
    """The bus of an embedded server."""

    connected = True

    def __init__(self) -> None:
        self._handlers: dict[str, list[Callable[[bytes], None]]] = defaultdict(list)
        self._queues: dict[Queue, asyncio.Queue[bytes]] = defaultdict(asyncio.Queue)

    def publish(self, subject: str, data: bytes) -> None:
        for handle in self._handlers.get(subject, ()):
            asyncio.get_running_loop().call_soon(handle, data)

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> None:
        self._handlers[subject].append(handle)

    def announce(self, queue: Queue, data: bytes) -> None:
        if self._queues[queue].qsize() >= _LONGEST_QUEUE:
            self._queues[queue].get_nowait()  # its owner announces it again
        self._queues[queue].put_nowait(data)

    async def pull(self, queue: Queue) -> bytes:
        return await self._queues[queue].get()

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def close(self) -> None:
        self._handlers.clear()
