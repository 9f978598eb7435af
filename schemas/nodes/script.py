import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.sentences import say

_ALIASES = {
    "shell": "bash",
    "bat": "cmd",
    "batch": "cmd",
    "py": "python",
    "python3": "python",
    "pl": "perl",
    "rb": "ruby",
}
_SOURCES = ("source", "file", "snippet", "text_parameter")


def canonical_language(language: str) -> str:
    name = language.strip().lower()
    return _ALIASES.get(name, name)


def listed_names(text: str) -> list[str]:
    return re.findall(r"""[^\s,;，；\[\]"']+""", text)


def connection_variable(name: str) -> str:
    return "BATONFLOW_CONNECTION_" + re.sub(r"\W", "_", name.upper())


def encoding_problems(encoding: str) -> Iterator[str]:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        yield say("the encoding '{encoding}' is not known; use a name such as utf-8 or gbk", encoding=encoding)


def check_encoding(written: Mapping[str, str]) -> Iterator[str]:
    if (encoding := written.get("encoding", "").strip()) and "{" not in encoding:
        yield from encoding_problems(encoding)


class ScriptInputs(NodeInputs):
    """Runs a script on an executor that has its interpreter."""

    node_type = "script"

    language: Annotated[
        str, described("bash, sh, cmd, groovy, python, perl, ruby, or one configured on the executor", "literal")
    ]
    source: Annotated[str, described("The script itself", "literal", multiline=True)] = ""
    file: Annotated[str, described("A script on the executor, instead of the source", "path")] = ""
    snippet: Annotated[str, described("A stored script, as name or name@version", "literal")] = ""
    args: Annotated[Any, described("Words, such as --date ${day}, or a JSON list", "json")] = None
    cwd: Annotated[str, described("The working folder. By default, the run's own", "path")] = ""
    encoding: Annotated[str, described("The encoding of what the script prints and of its output file")] = "utf-8"
    secrets: Annotated[str, described("Names of the secrets that the script gets, with commas between", "literal")] = ""
    connections: Annotated[
        str, described("Names of the connections that the script borrows, with commas between", "literal")
    ] = ""
    env: Annotated[dict[str, Any], described("A JSON object of further environment variables", "json")] = {}
    continue_on_error: Annotated[bool, described("Bash, sh, PowerShell: carry on after a failing line")] = False
    flatten: Annotated[bool, described("Also export lists as name_0, name_1 and maps as name_key")] = False
    text_parameter: Annotated[str, described("A parameter whose stored text is the source", "literal")] = ""
    extension: Annotated[str, described("A file extension, such as .py, that picks another interpreter")] = ""
    mentioned_secrets: Annotated[bool, described("Also give it each secret whose name is in its source")] = False
    in_executor_folder: Annotated[bool, described("Start from the executor's working folder, not the run's")] = False

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        given = [name for name in _SOURCES if written.get(name, "").strip()]
        if not given:
            yield say("there is no script: write one, or give the input 'file' or 'snippet'")
        elif len(given) > 1:
            yield say("the script is given as {given}: keep one", given=" and as ".join(given))
        if "language" in written and not cls.needs(written):
            yield say("the script's language is empty: set scriptFormat, for example to bash")
        yield from check_encoding(written)
        if "${" in written.get("connections", ""):
            yield say("`connections` takes no expression: write the connections' names, with commas between")
            return
        borrowers: dict[str, str] = {}
        for name in listed_names(written.get("connections", "")):
            if (other := borrowers.setdefault(connection_variable(name), name)) != name:
                yield say(
                    "the connections {other} and {name} would both be {name2}: rename one",
                    other=other,
                    name=name,
                    name2=connection_variable(name),
                )

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return True

    @classmethod
    def needs(cls, written: Mapping[str, str]) -> str:
        return canonical_language(written.get("language", ""))

    def uses_variables(self) -> bool:
        return True

    def secret_names(self) -> list[str]:
        return listed_names(self.secrets) + (re.findall(r"\w+", self.source) if self.mentioned_secrets else [])

    def borrowed_connections(self) -> list[str]:
        return listed_names(self.connections)

    def snippet_name(self) -> str | None:
        return self.snippet.strip() or None
