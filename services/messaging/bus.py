"""What both buses offer."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple, Protocol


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
