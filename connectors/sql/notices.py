import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from batonflow.schemas.limits import MAX_LOG_BYTES


class Notices:
    """Carry a database's notices and warnings to the node's log while its statement is still running."""

    def __init__(self, log: Callable[[str], Awaitable[None]]) -> None:
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._lines: deque[str] = deque()
        self._size = 0
        self._writing: asyncio.Task[None] | None = None

    def add(self, text: str) -> None:
        """May be called from a driver's thread."""
        if self._size <= MAX_LOG_BYTES:  # the log keeps no more
            self._size += len(text) + 1
            self._lines.append(text + "\n")
            self._loop.call_soon_threadsafe(self._start)

    async def flush(self) -> None:
        """Waits only if there is something to write."""
        self._start()
        if self._writing:
            await asyncio.shield(self._writing)

    def _start(self) -> None:
        if self._lines and self._writing is None:
            self._writing = self._loop.create_task(self._write())

    async def _write(self) -> None:
        try:
            while self._lines:
                await self._log(self._lines.popleft())
        finally:
            self._writing = None
