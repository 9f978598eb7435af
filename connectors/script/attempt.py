"""One script, as its supervisor runs it: from the files that it is given to the last entry in its spool file."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from batonflow.connectors.base import TaskFailed, timed_out
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.script.outputs import EXECUTION_SUFFIX, read_execution, read_outputs
from batonflow.connectors.script.process import MAX_STDOUT_CHARACTERS, ScriptProcess
from batonflow.connectors.script.spool import ATTEMPT_SUFFIX, Began, Ended, Entry, Printed, encode_entry
from batonflow.engine.masking import HIDDEN_IN_RESULT, DataMask, Mask
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_LOG_BYTES, MIB
from batonflow.schemas.values import encode_json, normalise

_LINES_IN_ERROR = 20
_GATHER_SECONDS = 0.05  # gathers a chatty script's lines into fewer pieces
_PIECE_CHARACTERS = MIB // 2


class Request(msgspec.Struct, kw_only=True):
    """All that a supervisor needs to run one script. It holds secrets, so it stays in memory."""

    marker: str
    command: list[str]
    cwd: str
    environment: dict[str, str]
    files: dict[str, bytes]  # removed when the script ends
    kept_files: dict[str, bytes]  # later scripts use them too
    output_path: str
    language: str
    encoding: str
    declared_as_text: list[str]
    result_reads: tuple[str, ...]
    masked: list[str]
    masked_in_results: list[str]
    timeout_ms: int | None
    handover: Any
    databases: dict[str, str] = {}  # the URL of each borrowed PostgreSQL connection, by its name


class Attempt:
    """Secrets are hidden before anything reaches the disk, so the next executor needs none of them."""

    def __init__(self, request: Request, tell: Callable[[str], None]) -> None:
        """`tell` lets the executor know that there is more to read. Raises OSError if the spool cannot be written."""
        self._request = request
        self._tell = tell
        self._mask = Mask(request.masked, request.masked_in_results) if request.masked else None
        self._process = ScriptProcess(self._log, request.marker, request.encoding)
        self._pieces: list[str] = []
        self._gathered = self._logged = 0
        self._unwritten = bytearray()
        self._gathering: asyncio.TimerHandle | None = None
        self._running: asyncio.Task[int] | None = None
        self._stopped: Ended | None = None
        self._file = open(request.marker + ATTEMPT_SUFFIX, "ab", buffering=0)  # noqa: SIM115
        self._unwritten += encode_entry(Began(request.handover))
        while self._unwritten:
            del self._unwritten[: self._file.write(self._unwritten)]

    def stop(self, ended: Ended | None = None) -> None:
        if self._stopped is None:
            self._stopped = ended or Ended("stopped", "it was stopped before it finished")
            if self._running:
                self._running.cancel()

    async def run(self) -> None:
        request = self._request
        try:
            ended = await self._outcome()
        except TaskFailed as error:
            ended = Ended("failed", str(error), error.code)
        except Exception as error:
            ended = Ended("lost", f"its supervisor hit an error: {type(error).__name__}: {error}")
        for path in (*request.files, request.output_path, request.output_path + EXECUTION_SUFFIX):
            with contextlib.suppress(OSError):
                os.unlink(path)
        if self._mask:
            self._pieces.append(self._mask.end_of_stream())
            ended.error = self._mask.text(ended.error)
        self._write(ended)
        await self._written()
        self._file.close()

    async def _outcome(self) -> Ended:
        request, process = self._request, self._process
        if self._stopped:
            return self._stopped
        self._write_files()
        self._running = asyncio.create_task(process.run(request.command, Path(request.cwd), request.environment))
        if request.timeout_ms and not (await asyncio.wait([self._running], timeout=request.timeout_ms / 1000))[0]:
            self.stop(Ended("failed", timed_out(request.timeout_ms), "timeout"))
        try:
            exit_code = await self._running
        except asyncio.CancelledError:
            if self._stopped is None:
                raise
            if doubt := await self._end_statements():
                await self._log(f"[{doubt}]\n")  # an executor that asked for the stop words the error itself
                return Ended("lost", f"{self._stopped.error}, and {doubt}")
            return msgspec.structs.replace(self._stopped, how="lost") if process.in_doubt else self._stopped
        if exit_code:
            raise self._failure(exit_code)
        self._check_stdout()
        return Ended("succeeded", values=await self._values())

    async def _end_statements(self) -> str:
        if not self._request.databases:
            return ""
        from batonflow.connectors.script.statements import end_statements  # the driver would slow every start

        return await end_statements(self._request.databases, self._request.marker)

    def _write_files(self) -> None:
        request = self._request
        missing = {path: content for path, content in request.kept_files.items() if not os.path.exists(path)}
        try:
            for path, content in (missing | request.files).items():
                if not os.path.isdir(folder := os.path.dirname(path)):
                    os.makedirs(folder, 0o700)
                with open(path, "wb") as file:
                    file.write(content)
        except OSError as error:
            for path in missing:
                Path(path).unlink(missing_ok=True)
            raise TaskFailed(f"cannot write the script's files: {error}", "script_not_started") from None

    async def _values(self) -> str:
        request, output = self._request, self._process.output
        path, local = request.output_path, None
        outputs = read_outputs(path, request.encoding, request.declared_as_text, trim=request.language == "cmd")
        if request.language == "groovy":
            variables, local = read_execution(path)
            outputs = (outputs or {}) | variables or None
        values = [{"exit_code": 0, "stdout": output.stdout, "stdout_truncated": output.truncated}, outputs, local]
        if request.masked_in_results:
            mask = DataMask(request.masked_in_results)
            values = mask.value(values)
            if mask.has_hidden:
                await self._log(f"[{HIDDEN_IN_RESULT}]\n")
        try:
            return encode_json([normalise(values[0]), *values[1:]]).decode()
        except BadInput as error:
            raise TaskFailed(f"the work was done, but its result cannot be kept: {error}", "bad_output") from None

    def _check_stdout(self) -> None:
        """A log can do with a part of the text, or with a mark for a bad byte. A flow that reads it cannot."""
        reads, output = self._request.result_reads, self._process.output
        if "stdout" not in reads:
            return
        if output.truncated and "stdout_truncated" not in reads:
            cause = f"it is over {MAX_STDOUT_CHARACTERS:,} characters. Write it to a file or to $BATONFLOW_OUTPUT"
        elif output.garbled:
            cause = f"it is not {self._request.encoding} text. Set the node's input 'encoding'"
        else:
            return
        raise TaskFailed(f"the script ended well, but result.stdout cannot be read: {cause}", "bad_output")

    def _failure(self, exit_code: int) -> TaskFailed:
        how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"ended with exit code {exit_code}"
        tail = excerpt(self._process.output.tail, self._request.masked, from_end=True, length=4000)
        last_lines = tail.splitlines()[-_LINES_IN_ERROR:]
        message = f"the script {how}" + (". Its last lines:\n" + "\n".join(last_lines) if last_lines else "")
        return TaskFailed(message, f"exit_{exit_code}" if exit_code > 0 else f"signal_{-exit_code}")

    async def _log(self, text: str) -> None:
        if self._logged > MAX_LOG_BYTES:  # the executor has enough to say that the log is cut
            return
        text = self._mask.stream(text) if self._mask else text
        self._pieces.append(text)
        self._gathered += len(text)
        self._logged += len(text.encode(errors="replace"))
        if self._gathered >= _PIECE_CHARACTERS:
            self._write()
            await self._written()
        elif self._gathering is None:
            self._gathering = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._write)

    def _write(self, *entries: Entry) -> None:
        if self._gathering:
            self._gathering.cancel()
        text = "".join(self._pieces)
        self._pieces, self._gathered, self._gathering = [], 0, None
        self._unwritten += b"".join(map(encode_entry, [Printed(text), *entries] if text else entries))
        with contextlib.suppress(OSError):
            del self._unwritten[: self._file.write(self._unwritten)]
        self._tell(self._request.marker)

    async def _written(self) -> None:
        """A full disk holds the script back, and loses nothing."""
        while self._unwritten:
            await asyncio.sleep(1)
            self._write()
