"""Runs a server as a process: its event loop, its signals and its log."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from batonflow.server import Server
from schemas.errors import Refusal, Unavailable
from schemas.settings import Settings
from transport.store.database import StoreDown

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def run_async(main: Callable[[], Awaitable[Result]]) -> Result:
    """Run on the fastest event loop, raising a lone refusal as itself rather than in a group."""
    try:
        return anyio.run(main, backend_options={"use_uvloop": sys.platform != "win32"})
    except Exception as raised:
        error: BaseException = raised
        while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if isinstance(error, StoreDown):
            raise Unavailable(str(error)) from None
        if isinstance(error, Refusal):
            raise error from None
        raise


def serve(settings: Settings) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    run_async(lambda: _serve(settings))


async def _serve(settings: Settings) -> None:
    server, loop = Server(settings), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(server.stop))
    async with anyio.create_task_group() as group:
        await group.start(server.run)
        # What start-up built lives for ever, and most other objects die by reference count.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        log.info("serving as %s%s", ", ".join(settings.roles), f" on {server.url}" if server.url else "")
