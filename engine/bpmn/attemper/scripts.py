"""Attemper's shell and Groovy tasks."""

import re

from batonflow.engine.bpmn.attemper.markup import Rewrite
from batonflow.engine.bpmn.attemper.pasting import lone_name, starts_with_expression
from batonflow.engine.bpmn.names import BPMN, CAMUNDA
from batonflow.engine.expressions import is_constant
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.script import canonical_language

_WINDOWS_COMMAND = re.compile(r'\s*"?(?:[A-Za-z]:[\\/]|\S+\.(?:bat|cmd|exe)\b)', re.IGNORECASE)
_GROOVY_FILE = re.compile(r"(?:[A-Za-z]:)?[\w./\\ -]+\.groovy")


def script_task(node: Rewrite) -> None:
    element, script = node.element, node.element.find(BPMN + "script")
    source = "" if script is None else script.text or ""
    names_file = "File Path" in element.get(CAMUNDA + "modelerTemplate", "")
    language = canonical_language(element.get("scriptFormat", ""))
    if language != "groovy":
        language = _shell_language(node, source, language, names_file)
    element.set("scriptFormat", language)
    node.give(in_executor_folder=True, mentioned_secrets=True, flatten=True, continue_on_error=True)
    if script is not None and starts_with_expression(source):
        if not (parameter := lone_name(source)):
            raise BadInput(
                "has a script that starts with ${...}, so values would become code. "
                'Name one snippet parameter there, or read variables from the environment, as in "$folder"/run.sh'
            )
        element.remove(script)
        node.give(text_parameter=parameter)
        node.differs("a script that is ${name} runs only a parameter's stored text", "Keep it in a snippet")
    elif script is not None and language == "groovy" and (names_file or _GROOVY_FILE.fullmatch(source.strip())):
        element.remove(script)
        node.give(file=source.strip())
    node.differs(
        "a script starts with a clean environment, in a process of its own, and gets only the secrets that it mentions",
        "Give it what it needs as parameters. In Groovy, Attemper's classes and beans are out of reach",
    )


def _shell_language(node: Rewrite, source: str, language: str, names_file: bool) -> str:
    is_written = "shell_language" in node.parameters
    extension = node.field("shell_language", "") if is_written or not names_file else ""
    if extension and is_constant(extension):
        named = canonical_language(extension.removeprefix("."))
        language = "bash" if named == "sh" else named
    else:
        node.give(extension=extension)
        language = "cmd" if language == "cmd" or _WINDOWS_COMMAND.match(source) else "bash"
    if language == "cmd":
        node.give(encoding=node.field("shell_charset_command", "utf-8"))
    elif (node.written("shell_charset_command") or "UTF-8").upper() not in ("UTF-8", "US-ASCII"):
        node.differs("the script is saved as UTF-8, whatever its charset", "Remove any line that declares another")
    return language
