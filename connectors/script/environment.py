"""A script's environment: a few basics from the executor, and the variables that are safe to export."""

import codecs
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.interpreters import Interpreter
from batonflow.schemas.nodes.script import ScriptInputs, listed_names
from batonflow.schemas.values import Variables, as_text

_WINDOWS = sys.platform == "win32"
MAX_VALUE_BYTES = 32_000 if _WINDOWS else 100_000
MAX_TOTAL_BYTES = 500_000
_ENTRY_OVERHEAD_BYTES = 10  # the kernel also counts a pointer, the = and a terminator

_INHERITED = re.compile(
    "PATH|HOME|USER|LOGNAME|TZ|TMPDIR|JAVA_HOME|GROOVY_HOME"
    "|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|TEMP|TMP|USERNAME|USERPROFILE|COMPUTERNAME|(LOCAL)?APPDATA"
    r"|PROGRAM(DATA|FILES|FILES\(X86\))"
)
_STEERING = re.compile(r".*_proxy|npm_config_.*", re.IGNORECASE)
# Windows ignores the case of names, so there `perl5opt` steers as well as PERL5OPT does.
_STEERING_ON_WINDOWS = re.compile(
    r"(_|python|perl|ruby|gem_|bundle_|java_|jdk_|groovy|node_|dotnet_|cor_|coreclr_|complus_|git_|ssl_|openssl_).*"
    r"|classpath|psmodulepath|bash_env|env|errorlevel|cd|copycmd|dircmd",
    re.IGNORECASE,
)


def inherited(run_as: str | None = None) -> dict[str, str]:
    """What every script on this executor starts with."""
    environment = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    locale = os.environ.get("LANG", "")
    environment["LANG"] = locale if locale.lower().endswith(("utf-8", "utf8")) else "C.UTF-8"
    # Debian's Groovy launcher otherwise looks only in a folder that most Java packages do not create.
    if "JAVA_HOME" not in environment and not _WINDOWS and (java := shutil.which("java")):
        environment["JAVA_HOME"] = str(Path(java).resolve().parent.parent)
    if run_as:
        environment |= {"HOME": os.path.expanduser(f"~{run_as}"), "USER": run_as, "LOGNAME": run_as}
    return environment


def build(
    task: Task[ScriptInputs], base: dict[str, str], interpreter: Interpreter
) -> tuple[dict[str, str], dict[str, str]]:
    """The environment, and the variables that it leaves out, each with the reason."""
    inputs, assignment, language = task.inputs, task.assignment, interpreter.language
    exported, left_out = _export_variables(task, ignores_case=interpreter.ignores_case)
    environment = base | _language_settings(interpreter, inputs) | exported
    for name, value in inputs.env.items():
        environment[name] = _checked(name, as_text(value))
    mentioned = (assignment.secrets or {}).keys() & inputs.secret_names()
    if secret_names := list(dict.fromkeys([*listed_names(inputs.secrets), *sorted(mentioned)])):
        for name in secret_names:
            if name not in (assignment.secrets or {}):
                raise TaskFailed(f"the script asks for the secret '{name}', and the job has none such", "bad_input")
            environment[name] = _checked(name, (assignment.secrets or {})[name])
        environment["BATONFLOW_SECRET_NAMES"] = ",".join(secret_names)
    environment["BATONFLOW_RUN_ID"] = assignment.run_id
    if language == "groovy":
        environment["BATONFLOW_TENANT"] = as_text(assignment.run.get("tenant"))
    environment["BATONFLOW_JOB"] = as_text(assignment.run.get("job"))
    environment["BATONFLOW_BUSINESS_DATE"] = as_text(assignment.run.get("business_date"))
    # Such a name has another value, which is the one that the script means.
    taken = environment.keys() | {"BATONFLOW_INPUT", "BATONFLOW_OUTPUT"} if left_out else set()
    if interpreter.ignores_case:
        taken |= {name for name in left_out if name.upper() in base}
    return environment, {name: reason for name, reason in left_out.items() if name not in taken}


def _language_settings(interpreter: Interpreter, inputs: ScriptInputs) -> dict[str, str]:
    language, encoding = interpreter.language, inputs.encoding
    if interpreter.is_powershell:
        carry_on = {"BATONFLOW_CONTINUE_ON_ERROR": "true"} if inputs.continue_on_error else {}
        return {"BATONFLOW_ENCODING": codecs.lookup(encoding).name, "NO_COLOR": "1"} | carry_on
    if language == "python":
        return {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": encoding, "PYTHONUTF8": "1"}
    if language == "groovy":
        return {"JAVA_OPTS": f"-Dfile.encoding={encoding} -Dstdout.encoding={encoding} -Dstderr.encoding={encoding}"}
    return {}


def _checked(name: str, text: str) -> str:
    if not name or "=" in name or "\0" in name + text or len(text.encode()) > MAX_VALUE_BYTES:
        raise TaskFailed(
            f"{name!r} cannot be an environment variable: a name has no '=', "
            f"and a value has no NUL and at most {MAX_VALUE_BYTES:,} bytes",
            "bad_input",
        )
    return text


def _export_variables(task: Task[ScriptInputs], *, ignores_case: bool) -> tuple[dict[str, str], dict[str, str]]:
    declared = task.assignment.declared or ()
    variables = task.assignment.variables or {}
    if task.inputs.flatten:
        variables = dict(_flattened(variables)) | variables
    spellings = Counter(map(str.upper, variables)) if ignores_case else None
    candidates = []
    left_out = {}
    for name, value in variables.items():
        if reason := _fault_of_name(name, name in declared, ignores_case):
            left_out[name] = reason
        elif spellings and spellings[name.upper()] > 1:
            left_out[name] = "another's name differs only in case, which Windows ignores"
        elif "\0" in (text := as_text(value)):
            left_out[name] = "it holds a NUL character"
        else:
            candidates.append((len(name) + len(text.encode()) + _ENTRY_OVERHEAD_BYTES, name, text))
    exported = {}
    room = MAX_TOTAL_BYTES
    for size, name, text in sorted(candidates):  # smallest first, so that bulky values do not crowd out a date
        if size > MAX_VALUE_BYTES:
            left_out[name] = f"it is over {MAX_VALUE_BYTES:,} bytes"
        elif size > room:
            left_out[name] = f"the variables are over {MAX_TOTAL_BYTES:,} bytes in all"
        else:
            exported[name] = text
            room -= size
    return exported, left_out


def _fault_of_name(name: str, declared: bool, ignores_case: bool) -> str | None:
    if not name.isidentifier():
        return "its name is not letters, digits and _"
    # Whoever declared `path` did not mean PATH.
    if name.upper().startswith("BATONFLOW_") or (
        ignores_case and not name.isupper() and _INHERITED.fullmatch(name.upper())
    ):
        return "its name is reserved"
    steers = name.isupper() or _STEERING.fullmatch(name) or (ignores_case and _STEERING_ON_WINDOWS.fullmatch(name))
    if steers and not declared:
        return "its name could steer a program, and the job does not declare it as a parameter or an output"
    return None


def _flattened(variables: Variables) -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        if isinstance(value, list | dict):
            for key, item in enumerate(value) if isinstance(value, list) else value.items():
                yield f"{name}_{key}", item
