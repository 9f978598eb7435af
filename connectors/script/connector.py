"""The side of a script node that runs in the executor."""

import asyncio
import re
import secrets
import shlex
import sys
from pathlib import Path
from typing import Any

from batonflow.connectors import interpreters
from batonflow.connectors.base import Connector, ConnectorSettings, Task, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.interpreters import Interpreter
from batonflow.connectors.script import environment, sources
from batonflow.connectors.script.attempt import Request
from batonflow.connectors.script.borrowing import borrow
from batonflow.connectors.script.references import names_read
from batonflow.connectors.script.supervisors import SupervisorProcess, Supervisors
from batonflow.connectors.script.tree import MARKER
from batonflow.schemas.nodes.script import ScriptInputs, canonical_language, encoding_problems
from batonflow.schemas.values import as_text, encode_json

_KEPT_SOURCES = 512
_KEPT_SOURCE_BYTES = 16 * 1024
_RUN_BY_CMD = re.compile(r'["%^&|<>!\r\n]')


class ScriptConnector(Connector):
    """The script node: works out the command, its files and its environment, and has a supervisor run it."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self.supervisors = Supervisors(settings)
        self._interpreters = interpreters.find(settings)
        self._inherited = environment.inherited(settings.protection.run_as)

    async def run(self, task: Task[ScriptInputs]) -> Any:
        inputs, assignment = task.inputs, task.assignment
        interpreter = self._interpreter(language_of(inputs))
        for problem in encoding_problems(inputs.encoding):
            raise TaskFailed(problem, "bad_input")
        cwd = Path.cwd() if inputs.in_executor_folder else task.folder().absolute()
        if inputs.cwd and not (cwd := cwd / inputs.cwd).is_dir():
            raise TaskFailed(f"the working folder {cwd} does not exist", "bad_input")
        exported, left_out = environment.build(task, self._inherited, interpreter)
        script = read_source(task, interpreter, cwd)
        if left_out:
            await asyncio.to_thread(refuse_if_needed, task, interpreter, cwd, script, left_out)
            names = excerpt(", ".join(left_out), None, length=500)
            await task.log(f"Only in $BATONFLOW_INPUT, because of their name or size: {names}\n")

        handover = await task.handover()
        supervisor = await self.supervisors.of(task.tenant)
        marker = secrets.token_hex(12)
        stem = str(supervisor.setup.scratch / f"script_{marker}")
        input_path, output_path = f"{stem}_input.json", f"{stem}_output"
        borrowed = borrow(assignment.connections or {}, stem, as_text(assignment.run.get("timezone")), marker)
        exported |= {name: value for name, value in borrowed.variables.items() if name not in inputs.env}
        request = Request(
            marker=marker,
            command=interpreter.launch(continue_on_error=inputs.continue_on_error),
            cwd=str(cwd),
            environment=exported | {MARKER: marker, "BATONFLOW_INPUT": input_path, "BATONFLOW_OUTPUT": output_path},
            files=borrowed.files | {input_path: encode_json(assignment.variables or {})},
            kept_files={},
            output_path=output_path,
            language=interpreter.language,
            encoding=inputs.encoding,
            declared_as_text=assignment.declared_as_text or [],
            result_reads=assignment.result_reads,
            masked=assignment.masked or [],
            masked_in_results=assignment.masked_in_results or [],
            timeout_ms=assignment.timeout_ms,
            handover=handover,
            databases=borrowed.databases,
        )
        if inputs.file:
            _name_file(request, cwd / inputs.file, script, interpreter, stem + interpreter.suffix)
        else:
            _name_source(request, supervisor, script, interpreter.suffix, stem + interpreter.suffix)
        request.command += arguments(inputs.args, interpreter)
        try:
            return await supervisor.start(request).follow(task)
        finally:
            if not task.left_running:
                del supervisor.scripts[marker]

    def _interpreter(self, language: str) -> Interpreter:
        if found := self._interpreters.get(canonical_language(language)):
            return found
        offered = ", ".join(sorted(self._interpreters))
        raise TaskFailed(f"this executor has no interpreter for '{language}'. It has {offered}", "script_not_started")

    async def close(self) -> None:
        await self.supervisors.close()


def _name_file(request: Request, file: Path, script: bytes, interpreter: Interpreter, copy_path: str) -> None:
    """Add the words that name a script file to its interpreter, or its clean copy if it needs one."""
    sources.refuse_if_misread(file, script, interpreter)
    if (clean := sources.clean_copy(file, script, interpreter, request.encoding)) is None:
        request.command += arguments(str(file), interpreter)
        return
    request.files[copy_path] = clean
    # Bash's copy sets its own $0. Sourcing it would show to a script that asks whether it is being run.
    request.command += ["-c", f". {shlex.quote(copy_path)}", str(file)] if request.language == "sh" else [copy_path]


def _name_source(request: Request, supervisor: SupervisorProcess, source: bytes, suffix: str, own_path: str) -> None:
    """Creating a file is a fair part of a short script's time, so the first few hundred sources keep theirs."""
    kept = supervisor.kept_sources
    if len(kept) < _KEPT_SOURCES and len(source) <= _KEPT_SOURCE_BYTES:
        kept.setdefault((source, suffix), str(supervisor.setup.scratch / f"script_{len(kept)}{suffix}"))
    path = kept.get((source, suffix))
    (request.kept_files if path else request.files)[path or own_path] = source
    request.command.append(path or own_path)


def language_of(inputs: ScriptInputs) -> str:
    extension = inputs.extension.strip().removeprefix(".").lower()
    return "bash" if extension == "sh" else extension or inputs.language


def read_source(task: Task[ScriptInputs], interpreter: Interpreter, cwd: Path) -> bytes:
    inputs = task.inputs
    if inputs.file:
        return sources.read_script(task, cwd / inputs.file)
    source = task.assignment.snippet if inputs.snippet_name() else inputs.source
    if source is None:
        raise TaskFailed(f"there is no snippet '{inputs.snippet}'", "bad_input")
    if not source.strip("\ufeff").strip():
        raise TaskFailed("the script is empty, or the name of its file is", "bad_input")
    return sources.inline_content(source, interpreter, inputs.encoding)


def refuse_if_needed(
    task: Task[ScriptInputs], interpreter: Interpreter, cwd: Path, script: bytes, left_out: dict[str, str]
) -> None:
    folders = [cwd, (cwd / task.inputs.file).parent] if task.inputs.file else [cwd]
    source = script.decode(errors="replace")
    if needed := names_read(source, interpreter.suffix, folders, left_out, interpreter.ignores_case, task.check_path):
        raise TaskFailed(
            f"the script reads the variable '{needed[0]}', which is not in its environment: {left_out[needed[0]]}. "
            "Read it from the JSON file $BATONFLOW_INPUT",
            "bad_input",
        )


def arguments(args: Any, interpreter: Interpreter) -> list[str]:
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
