"""The process that owns one tenant's scripts, and outlives the executor that started it.

It is confined once, so that each script starts as cheaply as any child. Requests come on standard input, and standard
output names the scripts that have news. It works in its folder of the spool, which scripts cannot see, and exits when
the executor has gone and the last script has ended. An upgrade may replace our files meanwhile, so it imports nothing
of ours later on.
"""

import asyncio
import concurrent.futures.thread  # noqa: F401  (asyncio would import it on first use)
import contextlib
import encodings
import importlib
import json
import os
import pickle
import pkgutil
import shutil
import sys
import threading
from pathlib import Path

import msgspec

from batonflow.connectors.file_lock import FileLock
from batonflow.connectors.protection import Cover
from batonflow.connectors.script.attempt import Attempt, Request
from batonflow.connectors.script.confinement import NoConfinement, confine
from batonflow.connectors.script.spool import ALIVE, ATTEMPT_SUFFIX, LISTENING, STOP_SUFFIX

READY, NO_CONFINEMENT = "ready", "no confinement"  # its first news
_LOOK_SECONDS = 0.05


class Setup(msgspec.Struct):
    """The first thing that a supervisor reads."""

    spool: Path
    scratch: Path  # holds the scripts' sources, inputs and outputs
    covers: list[Cover] | None  # None leaves it unconfined
    run_as: str | None
    outlives: bool  # or else it stops its scripts when the executor goes
    read_only: list[Path]
    writable: list[Path]  # even where they lie in one of those


class Supervisor:
    """Starts the scripts that it is asked to, and stops those that have a stop file."""

    def __init__(self, setup: Setup, listening: FileLock) -> None:
        self._setup = setup
        self._listening = listening
        self._attempts: dict[str, Attempt] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()

    async def run(self) -> None:
        if sys.version_info < (3, 12) and sys.platform == "linux":  # which starts a thread for each child
            with contextlib.suppress(OSError, AttributeError):
                os.close(os.pidfd_open(os.getpid()))
                asyncio.set_child_watcher(watcher := asyncio.PidfdChildWatcher())
                watcher.attach_loop(asyncio.get_running_loop())
        threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], daemon=True).start()
        while self._listening.is_held or self._attempts:
            await self._changed.wait()
            self._changed.clear()
            while self._attempts:
                await asyncio.sleep(_LOOK_SECONDS)
                self._stop_unwanted()

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):  # the executor may die halfway through one
                while True:
                    loop.call_soon_threadsafe(self._start, pickle.load(sys.stdin.buffer))
        finally:
            loop.call_soon_threadsafe(self._stop_listening)

    def _stop_listening(self) -> None:
        self._listening.release()
        self._changed.set()

    def _start(self, request: Request) -> None:
        try:
            attempt = self._attempts[request.marker] = Attempt(request, _tell)
        except OSError as error:
            _tell(request.marker, f"cannot write to {self._setup.spool}: {error.strerror}")
            return
        task = asyncio.create_task(attempt.run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._attempts.pop(request.marker))
        self._changed.set()

    def _stop_unwanted(self) -> None:
        try:
            names = set(os.listdir())
        except OSError:  # a network disk may be back soon
            return
        no_one_will_ask = ALIVE not in names or not (self._listening.is_held or self._setup.outlives)
        for marker, attempt in self._attempts.items():
            if no_one_will_ask or marker + STOP_SUFFIX in names or marker + ATTEMPT_SUFFIX not in names:
                attempt.stop()
                with contextlib.suppress(OSError):
                    os.unlink(marker + STOP_SUFFIX)


def _tell(subject: str, problem: str = "") -> None:
    with contextlib.suppress(OSError):  # the executor is frozen or gone, and the spool says the same
        os.write(1, json.dumps([subject, problem]).encode() + b"\n")


def _become(name: str, scratch: Path) -> None:
    import pwd

    for module in pkgutil.iter_modules(encodings.__path__):  # that user may be unable to read Python's library
        with contextlib.suppress(ImportError):
            importlib.import_module(f"encodings.{module.name}")
    user = pwd.getpwnam(name)
    for folder in (Path(), scratch):
        os.chown(folder, user.pw_uid, user.pw_gid, follow_symlinks=False)
    os.initgroups(name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)


def main() -> None:
    setup: Setup = pickle.load(sys.stdin.buffer)
    alive, listening = FileLock(Path(ALIVE)), FileLock(Path(LISTENING))
    try:
        alive.take()
        listening.take()
        if setup.covers is not None:
            confine(setup.covers, setup.spool, setup.read_only, setup.writable)
        setup.scratch.mkdir(0o700)
        if setup.run_as:
            _become(setup.run_as, setup.scratch)
    except NoConfinement as cause:
        _tell(NO_CONFINEMENT, str(cause))
        return
    except (OSError, KeyError) as error:
        _tell(READY, str(error))
        return
    _tell(READY)
    if sys.platform != "win32":
        os.set_blocking(1, False)
    asyncio.run(Supervisor(setup, listening).run())
    shutil.rmtree(setup.scratch, ignore_errors=True)
