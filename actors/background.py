"""Plain asyncio tasks under one owner."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import anyio


class Background:
    """A task group that callbacks may spawn into at any time, and that cancels each task only once.

    asyncio.TaskGroup refuses a task before it is entered and after one has failed. anyio's group cancels again at
    every await, which cuts short the clean-up of database and NATS clients.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[asyncio.Task[None], None] = {}
        self._crash: asyncio.Future[None] = self._loop.create_future()
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._ended)
        if self._closed:
            task.cancel()
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()) and not self._crash.done():
            self._crash.set_exception(error)

    async def watch(self) -> None:
        """Raise the first error of any task."""
        await self._crash

    def raise_if_crashed(self) -> None:
        if self._crash.done():
            self._crash.result()

    async def close(self) -> None:
        """Cancel every task once, which lets libraries clean up, and wait for them."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        with anyio.CancelScope(shield=True):
            while self._tasks:
                await asyncio.wait(self._tasks)


def stop_if_cancelled() -> None:
    """Raise a cancellation that was swallowed, as nats-py does with one that comes with an answer or an error."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
