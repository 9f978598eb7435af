"""Runs one script's process, streams what it prints to the log, and sees that nothing of it is left."""

import asyncio
import codecs
import contextlib
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.script.tree import ProcessTree
from batonflow.schemas.limits import MIB

MAX_STDOUT_CHARACTERS = MIB
CLEAN_UP_SECONDS = 3.0  # between asking a script to end and forcing it
KILL_SECONDS = 5.0
LEFTOVER_SECONDS = 1.0  # for a helper such as `tee` to finish after the script

_STDOUT, _STDERR = 1, 2
_BUFFER_BYTES = 256 * 1024
_LONGEST_LINE = 64 * 1024
_TAIL_CHARACTERS = 32 * 1024
# Ctrl-C and Ctrl-Break are for the executor, which gives its scripts time to finish. Windows sends them to every
# process on a console, so there each script gets a hidden console of its own.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NO_WINDOW}


class Output:
    """Turns the two streams into whole lines of text, and keeps the start of stdout and the end of both."""

    def __init__(self, encoding: str) -> None:
        decoder = codecs.getincrementaldecoder(encoding)
        self._decoders = {_STDOUT: decoder("replace"), _STDERR: decoder("replace")}
        self._unfinished = {_STDOUT: "", _STDERR: ""}
        self.stdout = ""
        self.truncated = False
        self.garbled = False  # some bytes of `stdout` are not text in the encoding
        self._strict = decoder()
        self.tail = ""

    def lines(self, stream: int, data: bytes) -> str:
        """Empty `data` ends the stream. Whole lines keep the streams apart, and a secret in one piece for masking."""
        text = self._decoders[stream].decode(data, final=not data)
        if stream == _STDOUT and not self.truncated:
            room = MAX_STDOUT_CHARACTERS - len(self.stdout)
            self.stdout += text[:room]
            self.truncated = len(text) > room
            try:
                self._strict.decode(data, final=not data)
            except UnicodeError:
                self.garbled = True
        text = self._unfinished[stream] + text
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if not data or len(text) - end > _LONGEST_LINE:
            end = len(text)
        lines, self._unfinished[stream] = text[:end], text[end:]
        if lines and not data:
            lines += "\n"
        self.tail = (self.tail + lines)[-_TAIL_CHARACTERS:]
        return lines


class ScriptProcess(asyncio.SubprocessProtocol):
    """A protocol, because asyncio's streams report an exit only after every holder of the pipes has gone."""

    def __init__(self, log: Callable[[str], Awaitable[None]], marker: str, encoding: str) -> None:
        self.output = Output(encoding)
        self.in_doubt = False  # true for as long as any of the script may be running
        self._write_log = log
        self._tree = ProcessTree(marker)
        self._transport: asyncio.SubprocessTransport | None = None
        self._changed = asyncio.Event()
        self._chunks: list[tuple[int, bytes]] = []
        self._buffered = 0
        self._paused = False
        self._open = {_STDOUT, _STDERR}
        self._exited = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._tree.leader = self._transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._chunks.append((fd, data))
        self._buffered += len(data)
        self._set_paused(self._buffered > _BUFFER_BYTES)
        self._changed.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self._open:
            self._open.remove(fd)
            self._chunks.append((fd, b""))
            self._changed.set()

    def process_exited(self) -> None:
        self._exited = True
        self._changed.set()

    def _set_paused(self, paused: bool) -> None:
        if paused != self._paused and self._transport:
            self._paused = paused
            for fd in self._open:
                pipe = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(fd))
                pipe.pause_reading() if paused else pipe.resume_reading()

    async def run(self, command: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> int:
        """Return the exit code."""
        try:
            await self._start(command, cwd, environment)
            return await self._follow()
        except BaseException:
            if self.in_doubt:
                self.in_doubt = not await self._end_tree()
            raise
        finally:
            if self._transport:
                self._transport.close()

    async def _start(self, command: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> None:
        self.in_doubt = True
        starting = asyncio.ensure_future(
            asyncio.get_running_loop().subprocess_exec(
                lambda: self, *command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, **APART
            )
        )
        try:
            # Cancelled halfway, asyncio would kill only the first process and then wait for its children to finish.
            await asyncio.shield(starting)
        except asyncio.CancelledError:
            await asyncio.wait([starting])
            self.in_doubt = starting.exception() is None
            raise
        except (OSError, ValueError) as error:
            self.in_doubt = False
            raise TaskFailed(f"cannot start {command[0]}: {error}", "script_not_started") from None

    async def _follow(self) -> int:
        while not self._exited:
            await self._changed.wait()
            await self._log()
        assert self._transport
        exit_code = self._transport.get_returncode()
        assert exit_code is not None
        if not await self._drain(LEFTOVER_SECONDS):
            await self._write_log("The script has ended. Stopping the processes that still hold its output.\n")
            await self._end_tree()
        elif exit_code:
            await self._end_tree()  # or a retry would run beside what the failed attempt left behind
        self.in_doubt = False
        return exit_code

    async def _log(self) -> None:
        self._changed.clear()
        chunks, self._chunks, self._buffered = self._chunks, [], 0
        self._set_paused(False)
        if text := "".join([self.output.lines(stream, data) for stream, data in chunks]):
            await self._write_log(text)

    async def _drain(self, seconds: float) -> bool:
        """Log until both pipes close, and say if they did. Time spent waiting for the log does not count."""
        while (self._open or self._chunks) and seconds > 0:
            started = time.monotonic()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
            seconds -= time.monotonic() - started
            await self._log()
        return not self._open

    async def _end_tree(self) -> bool:
        """Return whether every process is known to be gone. A log that is behind cannot delay the killing."""
        started = time.monotonic()
        pause_seconds = 0.005
        alive = await asyncio.to_thread(self._tree.signal, force=False)
        while alive and (waited := time.monotonic() - started) < CLEAN_UP_SECONDS + KILL_SECONDS:
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(pause_seconds * 2, 0.25)
            if waited < CLEAN_UP_SECONDS:
                alive = bool(await asyncio.to_thread(self._tree.alive))
            else:
                alive = await asyncio.to_thread(self._tree.signal, force=True)
        # Pipes that stay open betray a process that could not be traced.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(KILL_SECONDS):
                await self._drain(LEFTOVER_SECONDS)
        return not alive and not self._open
