"""Runs a server as a process: its event loop, its signals and its log."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import anyio

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.script.connector import ScriptConnector
from batonflow.local_servers import advertised
from batonflow.monitor.logs import set_up_logging
from batonflow.protecting import hide_secrets_in_command_line
from batonflow.schemas.errors import Refusal, Unavailable
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.settings import Settings
from batonflow.server import Server
from batonflow.services.access.accounts import on_server_start
from batonflow.storage.databases.database import StoreDown

log = logging.getLogger(__name__)

Result = TypeVar("Result")
_OPEN_FILES = 65_536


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
    set_up_logging(settings.log_format, settings.log_level)
    for name in [name for name in os.environ if name.startswith("BATONFLOW_")]:
        del os.environ[name]  # no child process inherits them
    _allow_more_open_files()
    hide_secrets_in_command_line(settings)
    run_async(lambda: _serve(settings))


def _allow_more_open_files() -> None:
    """The usual soft limit of 1,024 is for programs that use select(), and is too low for a busy server."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


async def _serve(settings: Settings) -> None:
    server = Server(settings)
    _stop_on_signals(server)
    with contextlib.ExitStack() as advertisement:
        async with anyio.create_task_group() as group:
            await group.start(server.run)
            if "api" in settings.roles:
                advertisement.enter_context(
                    advertised(server.bound_url, server.settings.token, settings.tls_certificate)
                )
            await _prepare_scripts(server)
            # What start-up built lives for ever, and most other objects die by reference count.
            gc.freeze()
            gc.set_threshold(50_000, 20, 20)
            if not server.stopping:  # or its database may be closed by now
                await _greet(server)
    log.info("stopped")


async def _prepare_scripts(server: Server) -> None:
    """Starting a supervisor shows at once whether scripts can be confined, and spares the first script the wait."""
    if server.executor and isinstance(scripts := server.executor.connectors["script"], ScriptConnector):
        if server.settings.unconfined_scripts:
            log.warning("tenant default's scripts are not confined. They can reach this server's files")
        try:
            await scripts.supervisors.of(DEFAULT_TENANT)
        except TaskFailed as error:
            log.error("no script can run: %s", error)


def _stop_on_signals(server: Server) -> None:
    loop, interrupted = asyncio.get_running_loop(), False

    def begin_stop() -> None:
        log.info("stopping. Running tasks get %g seconds; Ctrl-C again stops at once", server.settings.grace)
        server.stop()

    def on_signal(number: int, frame: object) -> None:
        nonlocal interrupted
        if interrupted and number == signal.SIGINT:
            _exit_at_once()
        interrupted = True
        loop.call_soon_threadsafe(begin_stop)

    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), on_signal)
    if sys.platform != "win32":
        signal.signal(signal.SIGUSR1, lambda *_: loop.call_soon_threadsafe(server.drain))


def _exit_at_once() -> NoReturn:
    """To runs this is a crash, which they survive. It works even if the event loop is stuck."""
    import psutil

    for script in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            script.kill()
    os._exit(128 + signal.SIGINT)


async def _greet(server: Server) -> None:
    settings, app = server.settings, server.app
    where = f" on {server.url}" if server.url else ""
    log.info("serving as %s%s", ", ".join(settings.roles), where)
    if app is None:
        return
    log.info("jobs that name no timezone run in %s", settings.timezone)
    if settings.secret_key is None:
        log.warning("BATONFLOW_SECRET_KEY is not set, so no password or secret can be stored")
    if server.url and (line := await on_server_start(app, settings.public_url or server.url)):
        if settings.token is None:
            log.warning("no one can log in yet: there is no user, and BATONFLOW_TOKEN is not set")
        log.log(max(logging.INFO, log.getEffectiveLevel()), "%s", line)
