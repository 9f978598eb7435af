"""Takes up the scripts that earlier executors on this work folder left running, and any results left unreported."""

import asyncio
import contextlib
import math
import shutil
import socket
import sys
import time
from decimal import Decimal
from pathlib import Path

import msgspec
import psutil

from batonflow.actors.executor import handover
from batonflow.actors.executor.executor import Executor
from batonflow.actors.executor.handover import Handover
from batonflow.actors.executor.logs import LogSender
from batonflow.actors.executor.work import Work
from batonflow.connectors.base import OutcomeLost
from batonflow.connectors.file_lock import FileLock
from batonflow.connectors.protection import SPOOL_FOLDER, every_runs_folder
from batonflow.connectors.script import spool
from batonflow.connectors.script.following import SpooledScript
from batonflow.schemas.errors import NotFound, Refusal
from batonflow.schemas.messages.tasks import Heartbeat, TaskResult
from batonflow.schemas.tasks import TaskAssignment

_LOOK_SECONDS = 0.1  # for more of a script's log
_ROUND_SECONDS = 1
_WAIT_AT_START_SECONDS = 2  # for a supervisor to notice that its executor has gone
_REMEMBER_SECONDS = 600  # so that engines, when they are back, learn which scripts an executor never started


class _Origin(msgspec.Struct):
    """Who started a spool folder's scripts."""

    executor: str
    machine: str
    boot: str


class Survivors:
    """Each executor locks its own folder of the spool. One that is not locked is taken over whole.

    Its scripts keep their claims, in the name of the executor that started them.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._router = executor.router
        self._spool = executor.connectors.settings.work_folder / SPOOL_FOLDER
        self._own = self._spool / executor.router.me.server
        self._origin = _Origin(executor.id, socket.gethostname(), _boot())
        self._locks: dict[Path, FileLock] = {}
        self._open_own()

    def _open_own(self) -> None:
        for folder in (self._spool.parent, self._spool, self._own):
            folder.mkdir(0o700, exist_ok=True)
        self._lock(self._own)
        (self._own / spool.EXECUTOR).write_bytes(msgspec.json.encode(self._origin))

    def close(self) -> None:
        for work in self._executor.unreported():
            if work.result and not work.spool_file:
                handover.keep_result(self._own / spool.RESULTS, work.assignment, work.result)
        for lock in self._locks.values():
            lock.release()
        if not self._executor.has_tasks():
            shutil.rmtree(self._own, ignore_errors=True)

    def _lock(self, folder: Path) -> bool:
        lock = FileLock(folder / spool.OWNER)
        if not lock.take():
            return False
        self._locks[folder] = lock
        return True

    async def take_over_at_start(self) -> None:
        """Before this server's engine starts, or that would count the scripts as lost."""
        give_up_at_s = time.monotonic() + _WAIT_AT_START_SECONDS
        while not self._take_over() and time.monotonic() < give_up_at_s:
            await asyncio.sleep(0.01)

    async def run(self) -> None:
        while True:
            for work in self._executor.taken_up.values():
                assignment = work.assignment
                heartbeat = Heartbeat(assignment.run_id, assignment.visit, work.executor_id, assignment.claim)
                self._router.send(heartbeat, work.heartbeat_answered)
            await asyncio.sleep(min(_ROUND_SECONDS, self._executor.heartbeat_seconds))
            with contextlib.suppress(OSError):
                if not spool.is_locked(self._own / spool.OWNER):  # someone has cleared the work folder
                    self._open_own()
            if self._router.me.slots:
                self._take_over()

    def _take_over(self) -> bool:
        """False if a folder has to wait, as one of its supervisors may yet start a script."""
        is_complete = True
        for file in self._spool.glob(f"*/{spool.EXECUTOR}"):
            folder = file.parent
            with contextlib.suppress(OSError, msgspec.DecodeError):  # another has just removed it, or is writing it
                origin = msgspec.json.decode(file.read_bytes(), type=_Origin)
                if folder in self._locks or spool.is_locked(folder / spool.OWNER):
                    continue
                if any(map(spool.is_locked, folder.glob(f"*/{spool.LISTENING}"))):
                    is_complete = False
                else:
                    self._adopt(folder, origin)
        return is_complete

    def _adopt(self, folder: Path, origin: _Origin) -> None:
        if not self._lock(folder):
            return
        try:
            began = {file: _read_handover(file) for file in folder.glob(f"*/*{spool.ATTEMPT_SUFFIX}")}
        except OSError:
            self._locks.pop(folder).release()
            raise
        scripts = {file: each for file, each in began.items() if each}
        # Nothing here is synced, so after a restart of the host neither an outcome nor its absence can be trusted.
        if origin.boot == self._origin.boot and len(scripts) == len(began):
            self._router.me.took_over[origin.executor] = [each.claim for each in scripts.values()]
        has_restarted = origin.machine == self._origin.machine and origin.boot != self._origin.boot
        finishing = [self._begin(file, each, origin.executor, has_restarted) for file, each in scripts.items()]
        self._executor.background.spawn(self._remove_after(folder, origin, finishing))

    def _begin(self, file: Path, given: Handover, executor_id: str, has_restarted: bool) -> asyncio.Task[None]:
        executor = self._executor

        def open_log(assignment: TaskAssignment) -> LogSender:
            return LogSender(assignment, executor_id, self._router, executor.background, given.log_sequence)

        assignment = given.assignment()
        work = Work(
            assignment,
            assignment.inputs,
            executor.connectors.settings,
            in_doubt=True,
            executor_id=executor_id,
            open_log=open_log,
            assigned_at_s=0,
            deliver=None,
            loan=given.loan,
        )
        slot = executor.slots.occupy(work.tenant, assignment.run["root"])
        executor.taken_up[slot] = work
        return executor.background.spawn(self._finish(work, slot, file, has_restarted))

    async def _finish(self, work: Work, slot: str, file: Path, has_restarted: bool) -> None:
        if (result := await asyncio.to_thread(_read_result, file)) is None:
            result = await self._perform(work, file, has_restarted)
            await work.close_log()
            handover.note_result(file, result)
        while True:
            try:
                await self._router.ask(result, math.inf)
                break
            except NotFound:
                break
            except Refusal:
                await asyncio.sleep(_ROUND_SECONDS)
        handover.forget(file)
        del self._executor.taken_up[slot]
        self._executor.slots.give_back(slot)

    async def _perform(self, work: Work, file: Path, has_restarted: bool) -> TaskResult:
        script = SpooledScript(file, _LOOK_SECONDS)
        work.on_stop = script.ask_to_stop  # it is followed to its end all the same, for its log and its files
        if work.stopping:
            script.ask_to_stop()
        try:
            if has_restarted:
                with contextlib.suppress(Exception):
                    await script.follow(work)
                raise OutcomeLost("its host has restarted")
            return work.succeeded(await self._executor.files.run(work, script.follow))
        except Exception as error:
            if work.spool_file is None:  # its folder cannot be had, and the script is not to run unwatched
                script.ask_to_stop()
                return work.ended_by(OutcomeLost(f"it could not be taken up: {error}"))
            return work.ended_by(asyncio.CancelledError() if script.was_stopped and work.stopping else error)

    async def _remove_after(self, folder: Path, origin: _Origin, finishing: list[asyncio.Task[None]]) -> None:
        if finishing:
            await asyncio.wait(finishing)
        await asyncio.sleep(_REMEMBER_SECONDS)
        await asyncio.to_thread(_remove, folder)
        self._locks.pop(folder).release()
        self._router.me.took_over.pop(origin.executor, None)


def _remove(folder: Path) -> None:
    """A supervisor that was killed has also left its scripts' inputs beside the runs' folders."""
    work_folder = folder.parents[1]
    for supervisor in folder.glob("*/"):
        for runs in every_runs_folder(work_folder):
            shutil.rmtree(runs / spool.scratch_name(supervisor.name), ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def _boot() -> str:
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return str(round(psutil.boot_time() / 100))


def _read_handover(file: Path) -> Handover | None:
    with file.open("rb") as opened, contextlib.suppress(msgspec.ValidationError):
        if isinstance(entry := spool.read_entry(opened), spool.Began):
            return msgspec.convert(entry.handover, Handover)
    return None


def _read_result(file: Path) -> TaskResult | None:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        while entry := spool.read_entry(opened):
            if isinstance(entry, spool.Reported):
                return msgspec.json.Decoder(TaskResult, float_hook=Decimal).decode(entry.result)
    return None
