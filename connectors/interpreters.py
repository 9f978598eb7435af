"""The script languages that an executor offers, and the command that runs each."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.nodes.script import canonical_language

_PRELUDES = Path(__file__).parent / "script" / "preludes"
_SUFFIXES = {
    "bash": ".sh",
    "python": ".py",
    "perl": ".pl",
    "ruby": ".rb",
    "powershell": ".ps1",
    "pwsh": ".ps1",
    "node": ".js",
    "javascript": ".js",
}
_STOP_ON_ERROR = {"bash": ("-e", "-o", "pipefail"), "sh": ("-e",)}


@dataclass(frozen=True)
class Interpreter:
    """The command that runs one language."""

    language: str
    command: tuple[str, ...]

    @property
    def suffix(self) -> str:
        return _SUFFIXES.get(self.language, f".{self.language}")

    @property
    def is_shell(self) -> bool:
        return self.language in _STOP_ON_ERROR

    @property
    def is_powershell(self) -> bool:
        return self.suffix == ".ps1"

    @property
    def ignores_case(self) -> bool:
        """In the names of environment variables."""
        return sys.platform == "win32" or self.language == "cmd"

    def launch(self, *, continue_on_error: bool) -> list[str]:
        """The command line, up to the script's path."""
        if self.language == "groovy" or self.is_powershell:
            return [*self.command, str(_PRELUDES / f"batonflow_launcher{self.suffix}")]
        return [*self.command, *(() if continue_on_error else _STOP_ON_ERROR.get(self.language, ()))]


def _built_in() -> dict[str, list[str]]:
    commands = {
        "groovy": ["groovy"],
        # Perl and Ruby hold back output to a pipe, which would keep it from the log until they end.
        "perl": ["perl", f"-I{_PRELUDES}", "-MBatonflowFlush"],
        "ruby": ["ruby", f"-r{_PRELUDES / 'flush.rb'}"],
    }
    if sys.platform == "win32":
        # On the PATH, python3 and bash are usually stubs for the Store and WSL. Without `call`, cmd drops quotes.
        return commands | {"cmd": ["cmd", "/d", "/c", "call"], "python": [sys.executable]}
    return commands | {"bash": ["bash"], "sh": ["sh"], "python": [shutil.which("python3") or sys.executable]}


def find(settings: ConnectorSettings) -> dict[str, Interpreter]:
    """The built-in and configured interpreters whose program is installed, by language."""
    configured = {canonical_language(name): command for name, command in settings.interpreters.items()}
    return {
        language: Interpreter(language, (os.path.abspath(program), *command[1:]))
        for language, command in (_built_in() | configured).items()
        if command and (program := shutil.which(command[0]))
    }


def available(settings: ConnectorSettings) -> set[str]:
    return set(find(settings))
