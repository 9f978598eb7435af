"""Follows a script through its spool file, whichever executor started it."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any, BinaryIO

from batonflow.connectors.base import OutcomeLost, Task, TaskFailed
from batonflow.connectors.script.spool import ALIVE, STOP_SUFFIX, Ended, Entry, Printed, is_locked, read_entry
from batonflow.connectors.script.tree import ProcessTree
from batonflow.schemas.values import decode_json

_STOP_PATIENCE_SECONDS = 15


class SpooledScript:
    """A script that a supervisor has been given."""

    def __init__(self, path: Path, look_seconds: float = 1.0) -> None:
        """It looks for more every `look_seconds`, and at once when it is woken."""
        self.path = path
        self.was_stopped = False
        self._look_seconds = look_seconds
        self._file: BinaryIO | None = None
        self._news = asyncio.Event()
        self._refusal = ""
        self._unlogged: Printed | None = None
        self._patience_seconds = float("inf")

    def wake(self, refusal: str = "") -> None:
        self._refusal = self._refusal or refusal
        self._news.set()

    async def follow(self, task: Task[Any]) -> Any:
        """Pass on its log from the start, and end as a connector does."""
        task.in_doubt, task.spool_file = True, self.path
        try:
            ended = await self._until_ended(task)
        except asyncio.CancelledError:
            if task.left_running:
                raise
            self.ask_to_stop()
            ended = await self._until_ended(task)
            if ended.how != "succeeded":  # else the stop came too late, and the work is done
                task.in_doubt = ended.how == "lost"
                raise
        finally:
            if self._file:
                self._file.close()
        task.in_doubt, self.was_stopped = ended.how == "lost", ended.how == "stopped"
        if ended.how in ("lost", "stopped"):
            raise OutcomeLost(ended.error)
        if ended.how == "failed":
            raise TaskFailed(ended.error, ended.code)
        result, task.outputs, task.locals = decode_json(ended.values)
        return result

    def ask_to_stop(self) -> None:
        self._patience_seconds = _STOP_PATIENCE_SECONDS
        with contextlib.suppress(OSError):
            self.path.with_suffix(STOP_SUFFIX).touch()

    async def _until_ended(self, task: Task[Any]) -> Ended:
        is_orphan = False
        while self._patience_seconds > 0:
            self._news.clear()
            while entry := self._unlogged or self._next():
                if isinstance(entry, Ended):
                    return entry
                if isinstance(entry, Printed):
                    self._unlogged = entry  # a stop may come while the log is behind
                    await task.log_piece(entry.text)
                    self._unlogged = None
            if self._refusal or (is_orphan and not self._file and self.path.parent.exists()):
                return Ended("failed", self._refusal or "its supervisor ended first", "script_not_started")
            if is_orphan:
                await asyncio.to_thread(ProcessTree(self.path.stem).kill)
                return Ended("lost", "its supervisor has gone, as when the host restarts")
            try:
                async with asyncio.timeout(self._look_seconds):
                    await self._news.wait()
            except TimeoutError:
                self._patience_seconds -= self._look_seconds
                is_orphan = not is_locked(self.path.with_name(ALIVE))  # what it wrote before it went is read first
        return Ended("lost", "its supervisor does not answer")

    def _next(self) -> Entry | None:
        if self._file is None:
            try:
                self._file = self.path.open("rb")
            except FileNotFoundError:
                return None
        return read_entry(self._file)
