"""The script node: writes the script and its input to files, runs it, and reads back what it set."""

import asyncio
import codecs
import contextlib
import os
import re
import secrets
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

from schemas.nodes.script import ScriptInputs, canonical_language, encoding_problems
from schemas.values import as_text, encode_json
from transport.connectors import interpreters
from transport.connectors.base import Connector, ConnectorSettings, Task, TaskFailed
from transport.connectors.excerpt import excerpt
from transport.connectors.interpreters import Interpreter
from transport.connectors.script import environment
from transport.connectors.script.outputs import read_outputs
from transport.connectors.script.process import ScriptProcess
from transport.connectors.script.tree import MARKER, Watchdog

_KEPT_SOURCES = 512
_KEPT_SOURCE_BYTES = 16 * 1024
_LINES_IN_ERROR = 20
_RUN_BY_CMD = re.compile(r'["%^&|<>!\r\n]')


class ScriptConnector(Connector):
    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self._interpreters = interpreters.find(settings)
        self._inherited = environment.inherited()
        self._scratch = settings.work_folder.absolute() / f".scripts-{secrets.token_hex(8)}"
        self._watchdog = Watchdog(self._scratch)
        self._kept: dict[tuple[bytes, str], str] = {}

    async def run(self, task: Task[ScriptInputs]) -> dict[str, Any]:
        inputs = task.inputs
        interpreter = self._interpreter(_language(inputs))
        for problem in encoding_problems(inputs.encoding):
            raise TaskFailed(problem, "bad_input")
        cwd = Path.cwd() if inputs.in_executor_folder else task.folder().absolute()
        if inputs.cwd and not (cwd := cwd / inputs.cwd).is_dir():
            raise TaskFailed(f"the working folder {cwd} does not exist", "bad_input")
        exported, left_out = environment.build(task, self._inherited, interpreter.language)
        if left_out:
            names = excerpt(", ".join(left_out), None, length=500)
            await task.log(f"Only in $BATONFLOW_INPUT, because of their name or size: {names}\n")

        marker = secrets.token_hex(12)
        stem = f"{self._scratch}{os.sep}script_{marker}"
        script_path, input_path, output_path = stem + interpreter.suffix, f"{stem}_input.json", f"{stem}_output"
        exported |= {MARKER: marker, "BATONFLOW_INPUT": input_path, "BATONFLOW_OUTPUT": output_path}
        process = ScriptProcess(task, marker, inputs.encoding)
        try:
            command = [
                *interpreter.launch(continue_on_error=inputs.continue_on_error),
                *self._place_script(task, interpreter, cwd, script_path),
                *_arguments(inputs.args, interpreter),
            ]
            self._write(input_path, encode_json(task.grant.variables or {}))
            if exit_code := await process.run(command, cwd, exported, self._watchdog):
                raise _failure(task, exit_code, process.output.tail)
            task.outputs = read_outputs(output_path, inputs.encoding, trim=interpreter.language == "cmd")
        finally:
            for path in (script_path, input_path, output_path):
                with contextlib.suppress(OSError):
                    os.unlink(path)
        return {"exit_code": 0, "stdout": process.output.stdout, "stdout_truncated": process.output.truncated}

    def _interpreter(self, language: str) -> Interpreter:
        if found := self._interpreters.get(canonical_language(language)):
            return found
        offered = ", ".join(sorted(self._interpreters))
        raise TaskFailed(f"this executor has no interpreter for '{language}'. It has {offered}", "script_not_started")

    def _place_script(self, task: Task[ScriptInputs], interpreter: Interpreter, cwd: Path, path: str) -> list[str]:
        """Return the words that name the script to its interpreter, having written it to `path` if need be."""
        inputs = task.inputs
        if inputs.file:
            return self._place_file(cwd / inputs.file, interpreter, path)
        source = task.grant.snippet if inputs.snippet_name() else inputs.source
        if source is None:
            raise TaskFailed(f"there is no snippet '{inputs.snippet}'", "bad_input")
        if not source.strip():
            raise TaskFailed("the script is empty, or the name of its file is", "bad_input")
        source = source.removeprefix("\ufeff").replace("\r\n", "\n")
        if interpreter.language == "python" and source.lstrip("\n")[0] in " \t":  # indented along with its XML
            source = textwrap.dedent(source)
        try:
            is_cmd = interpreter.language == "cmd"
            content = f"{source}\n".replace("\n", "\r\n").encode(inputs.encoding) if is_cmd else source.encode()
        except UnicodeError:
            raise TaskFailed(f"the script has characters that {inputs.encoding} lacks", "bad_input") from None
        return [self._keep(content, interpreter.suffix, path)]

    def _keep(self, content: bytes, suffix: str, passing_path: str) -> str:
        """Creating a file is a fair part of a short script's time, so the first few hundred sources keep theirs."""
        path = self._kept.get((content, suffix))
        if path and os.path.exists(path):
            return path
        if not path and len(self._kept) < _KEPT_SOURCES and len(content) <= _KEPT_SOURCE_BYTES:
            path = f"{self._scratch}{os.sep}script_{len(self._kept)}{suffix}"
        self._write(path or passing_path, content)
        if path:
            self._kept[content, suffix] = path
        return path or passing_path

    def _place_file(self, file: Path, interpreter: Interpreter, path: str) -> list[str]:
        try:
            with file.open("rb") as script:
                start = script.readline(4096)
                if not interpreter.is_shell or not (start.startswith(codecs.BOM_UTF8) or start.endswith(b"\r\n")):
                    return _arguments(str(file), interpreter)
                content = start + script.read()
        except (OSError, ValueError) as error:
            raise TaskFailed(
                f"cannot read the script {file}: {getattr(error, 'strerror', error)}", "bad_input"
            ) from None
        # A shell cannot read a file saved on Windows. It runs a clean copy, with $0 still naming the original.
        self._write(path, content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"))
        return ["-c", f". {shlex.quote(path)}", str(file)]

    def _write(self, path: str, content: bytes) -> None:
        if not os.path.isdir(self._scratch):
            self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)

    async def close(self) -> None:
        await asyncio.to_thread(self._watchdog.close)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _language(inputs: ScriptInputs) -> str:
    extension = inputs.extension.strip().removeprefix(".").lower()
    return "bash" if extension == "sh" else extension or inputs.language


def _arguments(args: Any, interpreter: Interpreter) -> list[str]:
    words = [] if args is None else [as_text(arg) for arg in (args if isinstance(args, list) else [args])]
    # Windows passes arguments as one line, which Cmd reads as commands whatever the quoting. Groovy starts through Cmd.
    through_cmd = interpreter.language == "cmd" or (
        sys.platform == "win32" and interpreter.command[0].lower().endswith((".bat", ".cmd"))
    )
    if through_cmd and any(map(_RUN_BY_CMD.search, words)):
        raise TaskFailed(
            'Cmd would act on " % ^ & | < > ! or a line break in an argument or file name. '
            "Read that value from the environment instead",
            "bad_input",
        )
    return words


def _failure(task: Task[ScriptInputs], exit_code: int, tail: str) -> TaskFailed:
    how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"ended with exit code {exit_code}"
    last_lines = excerpt(tail, task.grant.masked, from_end=True, length=4000).splitlines()[-_LINES_IN_ERROR:]
    message = f"the script {how}" + (". Its last lines:\n" + "\n".join(last_lines) if last_lines else "")
    return TaskFailed(message, f"exit_{exit_code}" if exit_code > 0 else f"signal_{-exit_code}")


connector = ScriptConnector
