import asyncio
import contextlib
import os
import re
import secrets
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from batonflow.connectors import interpreters
from batonflow.connectors.base import Connector, ConnectorSettings, Task, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.interpreters import Interpreter
from batonflow.connectors.script import environment, sources
from batonflow.connectors.script.outputs import EXECUTION_SUFFIX, read_execution, read_outputs
from batonflow.connectors.script.process import MAX_STDOUT_CHARACTERS, Output, ScriptProcess
from batonflow.connectors.script.references import names_read
from batonflow.connectors.script.tree import MARKER, Watchdog
from batonflow.schemas.nodes.script import ScriptInputs, canonical_language, encoding_problems
from batonflow.schemas.values import as_text, encode_json

_KEPT_SOURCES = 512
_KEPT_SOURCE_BYTES = 16 * 1024
_LINES_IN_ERROR = 20
_RUN_BY_CMD = re.compile(r'["%^&|<>!\r\n]')


class ScriptConnector(Connector):
    """The script node: writes the script and its input to files, runs it, and reads back what it set."""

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
        exported, left_out = environment.build(task, self._inherited, interpreter)
        script = _script(task, interpreter, cwd)
        if left_out:
            await asyncio.to_thread(_refuse_if_needed, task, interpreter, cwd, script, left_out)
            names = excerpt(", ".join(left_out), None, length=500)
            await task.log(f"Only in $BATONFLOW_INPUT, because of their name or size: {names}\n")

        marker = secrets.token_hex(12)
        stem = f"{self._scratch}{os.sep}script_{marker}"
        script_path, input_path, output_path = stem + interpreter.suffix, f"{stem}_input.json", f"{stem}_output"
        exported |= {MARKER: marker, "BATONFLOW_INPUT": input_path, "BATONFLOW_OUTPUT": output_path}
        passing = [script_path, input_path, output_path]
        if interpreter.language == "groovy":
            passing.append(output_path + EXECUTION_SUFFIX)
        process = ScriptProcess(task, marker, inputs.encoding)
        try:
            command = [
                *interpreter.launch(continue_on_error=inputs.continue_on_error),
                *self._place_script(task, interpreter, cwd, script, script_path),
                *_arguments(inputs.args, interpreter),
            ]
            self._write(input_path, encode_json(task.assignment.variables or {}))
            if exit_code := await process.run(command, cwd, exported, self._watchdog):
                raise _failure(task, exit_code, process.output.tail)
            _check_stdout(task, process.output)
            texts = task.assignment.declared_as_text or ()
            task.outputs = read_outputs(output_path, inputs.encoding, texts, trim=interpreter.language == "cmd")
            if interpreter.language == "groovy":
                variables, task.locals = read_execution(output_path)
                task.outputs = (task.outputs or {}) | variables or None
        finally:
            for path in passing:
                with contextlib.suppress(OSError):
                    os.unlink(path)
        return {"exit_code": 0, "stdout": process.output.stdout, "stdout_truncated": process.output.truncated}

    def _interpreter(self, language: str) -> Interpreter:
        if found := self._interpreters.get(canonical_language(language)):
            return found
        offered = ", ".join(sorted(self._interpreters))
        raise TaskFailed(f"this executor has no interpreter for '{language}'. It has {offered}", "script_not_started")

    def _place_script(
        self, task: Task[ScriptInputs], interpreter: Interpreter, cwd: Path, script: bytes, path: str
    ) -> list[str]:
        """Return the words that name the script to its interpreter, having written it to `path` if need be."""
        if not task.inputs.file:
            return [self._keep(script, interpreter.suffix, path)]
        file = cwd / task.inputs.file
        sources.refuse_if_misread(file, script, interpreter)
        if (clean := sources.clean_copy(file, script, interpreter, task.inputs.encoding)) is None:
            return _arguments(str(file), interpreter)
        self._write(path, clean)
        # Bash's copy sets its own $0. Sourcing it would show to a script that asks whether it is being run.
        return ["-c", f". {shlex.quote(path)}", str(file)] if interpreter.language == "sh" else [path]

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


def _script(task: Task[ScriptInputs], interpreter: Interpreter, cwd: Path) -> bytes:
    inputs = task.inputs
    if inputs.file:
        return sources.read_script(cwd / inputs.file)
    source = task.assignment.snippet if inputs.snippet_name() else inputs.source
    if source is None:
        raise TaskFailed(f"there is no snippet '{inputs.snippet}'", "bad_input")
    if not source.strip("\ufeff").strip():
        raise TaskFailed("the script is empty, or the name of its file is", "bad_input")
    return sources.inline_content(source, interpreter, inputs.encoding)


def _refuse_if_needed(
    task: Task[ScriptInputs], interpreter: Interpreter, cwd: Path, script: bytes, left_out: dict[str, str]
) -> None:
    folders = [cwd, (cwd / task.inputs.file).parent] if task.inputs.file else [cwd]
    source = script.decode(errors="replace")
    if needed := names_read(source, interpreter.suffix, folders, left_out, interpreter.ignores_case):
        raise TaskFailed(
            f"the script reads the variable '{needed[0]}', which is not in its environment: {left_out[needed[0]]}. "
            "Read it from the JSON file $BATONFLOW_INPUT",
            "bad_input",
        )


def _check_stdout(task: Task[ScriptInputs], output: Output) -> None:
    """A log can do with a part of the text, or with a mark for a bad byte. A flow that reads it cannot."""
    reads = task.assignment.result_reads
    if "stdout" not in reads:
        return
    if output.truncated and "stdout_truncated" not in reads:
        cause = f"it is over {MAX_STDOUT_CHARACTERS:,} characters. Write it to a file or to $BATONFLOW_OUTPUT"
    elif output.garbled:
        cause = f"it is not {task.inputs.encoding} text. Set the node's input 'encoding'"
    else:
        return
    raise TaskFailed(f"the script ended well, but result.stdout cannot be read: {cause}", "bad_output")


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
    last_lines = excerpt(tail, task.assignment.masked, from_end=True, length=4000).splitlines()[-_LINES_IN_ERROR:]
    message = f"the script {how}" + (". Its last lines:\n" + "\n".join(last_lines) if last_lines else "")
    return TaskFailed(message, f"exit_{exit_code}" if exit_code > 0 else f"signal_{-exit_code}")
