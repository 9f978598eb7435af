"""What both buses offer, and the in-process one."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol


class Bus(Protocol):
    """Carries messages between servers. Any may be lost."""

    @property
    def connected(self) -> bool: ...

    @property
    def largest_message_bytes(self) -> int: ...

    def publish(self, subject: str, data: bytes) -> None: ...

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> None: ...

    async def subscribe_under(self, prefix: str, handle: Callable[[str, bytes], None]) -> None:
        """Hear the subjects that have one more token, which the handler is given."""

    async def run(self) -> None:
        """Keep the bus working until cancelled."""

    async def close(self) -> None: ...


class MemoryBus:
    """The bus of an embedded server."""

    connected = True
    largest_message_bytes = sys.maxsize

    def __init__(self) -> None:
        self._handlers: dict[str, list[Callable[[bytes], None]]] = defaultdict(list)

    def publish(self, subject: str, data: bytes) -> None:
        for handle in self._handlers.get(subject, ()):
            asyncio.get_running_loop().call_soon(handle, data)

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> None:
        self._handlers[subject].append(handle)

    async def subscribe_under(self, prefix: str, handle: Callable[[str, bytes], None]) -> None:
        """Only confined executors use such subjects, and an embedded server has none."""

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def close(self) -> None:
        self._handlers.clear()
