"""What the script connector checks before it starts a script, with no need of the interpreter."""

import posixpath

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.interpreters import Interpreter
from batonflow.connectors.script import connector, environment
from batonflow.schemas.nodes.script import ScriptInputs, canonical_language, encoding_problems
from batonflow.testing.files import StubFiles


def check_start(task: Task[ScriptInputs], files: StubFiles) -> None:
    inputs, language = task.inputs, canonical_language(connector.language_of(task.inputs))
    interpreter, folder = Interpreter(language, (language,)), task.settings.work_folder
    for problem in encoding_problems(inputs.encoding):
        raise TaskFailed(problem, "bad_input")
    for path in () if inputs.in_executor_folder else (inputs.cwd, posixpath.join(inputs.cwd, inputs.file)):
        try:
            if posixpath.normpath(path) != ".":
                files.find(task, path)
        except TaskFailed as error:
            raise TaskFailed(f"a relative path lies in the run's folder, where {error}", "bad_input") from None
    _, left_out = environment.build(task, environment.inherited(), interpreter)
    if not inputs.file:
        source = connector.read_source(task, interpreter, folder)
        if left_out:
            connector.refuse_if_needed(task, interpreter, folder, source, left_out)
    connector.arguments(inputs.args, interpreter)
