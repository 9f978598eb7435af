"""Finds the environment variables that a script reads, so that it never takes one that was left out for empty."""

import contextlib
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from batonflow.connectors.base import PathCheck, TaskFailed
from batonflow.connectors.held_paths import open_checked
from batonflow.schemas.limits import MIB

_MOST_FILES = 100
_COMMENT = re.compile(r"^[ \t]*(?:#|//|::|@?rem\b).*", re.IGNORECASE | re.MULTILINE)
_SCRIPT_PATH = re.compile(r"(?<![\w.:~/\\-])[\w.:~/\\-]+\.(?:sh|bash|ksh|py|pl|pm|rb|groovy|js|php|ps1|bat|cmd)\b")
_SHELL_SUFFIXES = (".sh", ".bash", ".ksh", ".zsh")
_ENVIRONMENT = r"(?:\b(?:environ|ENVIRON|[gG]etenv|_?ENV|GetEnvironmentVariable)|\b(?:System|process)\.env)\b"
_KEY = r"""(?:\.get|\.fetch|\.pop|\(\))?\s*(?:[\[({]\s*\\?["']|[.{])"""
# One script often holds another language's, as in `python -c`, so these are looked for in all.
_LOOKED_UP = re.compile(rf"""(?:{_ENVIRONMENT}{_KEY}|\$\{{?(?i:env):|\bprintenv +["']?)([\w-]+)""")
_TAKEN_WHOLE = re.compile(rf"{_ENVIRONMENT}(?!{_KEY})")
_QUOTED = re.compile(r"""["']([\w-]+)["']""")
_IN_SHELL = re.compile(r"(?<!\\)\$\{?[#!]?(\w+)")
_IN_ARITHMETIC = re.compile(r"\(\((.*?)\)\)")
_IN_CMD = re.compile(r"[%!](\w+)(?=[%!:])")
_BUILT_UP = re.compile(r"""\b(\w+)_(?=[$%!{"']|#\{)""")  # such as ids_$n, for a flattened list
_SET_IN_SHELL = (
    r"(?m)(?:^|[;|({{]|&&|\) )[ \t]*(?:(?:then|do|else|if|while|!|\w+=\S*)[ \t]+)*"  # where a command starts
    r"(?:{0}=|(?:export|readonly|declare|typeset|local)\b[^\n;]*? {0}=|(?:for|getopts \S+|printf -v) +{0}\b"
    r"|(?:read|mapfile|readarray)\b[^\n;<|]*? {0}\b)"
)
_SET_IN_CMD = r'(?i:\bset +(?:/[ap] +)?"?{0}=)'


def names_read(
    source: str, suffix: str, folders: list[Path], names: Collection[str], ignores_case: bool, check: PathCheck
) -> list[str]:
    """Those of `names` that are read by the script, or by the script files that it names, which lie in `folders`."""
    wanted = {name.lower() if ignores_case else name: name for name in names}
    found: set[str] = set()
    scripts = list(_scripts(source, suffix, folders, check))
    for text, kind in scripts:
        for name in set(_looked_up(text, kind)):
            key = name.lower() if ignores_case else name
            if key in wanted and not any(_sets_first(*script, name) for script in scripts):
                found.add(key)
        stems = set(_BUILT_UP.findall(text))
        found.update(key for key in wanted if key.rpartition("_")[0] in stems and key.rpartition("_")[2].isdecimal())
    return sorted(wanted[key] for key in found)


def _scripts(source: str, suffix: str, folders: list[Path], check: PathCheck) -> Iterator[tuple[str, str]]:
    scripts = [(source, suffix, folders)]
    seen: set[Path] = set()
    for text, kind, places in scripts:
        text = _COMMENT.sub("", text)
        yield text, kind
        for word in dict.fromkeys(_SCRIPT_PATH.findall(text)):
            # What follows `$(dirname "$0")` looks absolute.
            for file in (place / path for place in places for path in (word, word.lstrip("/\\"))):
                with contextlib.suppress(OSError, TaskFailed):  # the script cannot read a protected one either
                    if len(seen) < _MOST_FILES and file not in seen and file.is_file() and file.stat().st_size < MIB:
                        seen.add(file)
                        with io.TextIOWrapper(open_checked(str(file), check), "utf-8", "replace") as opened:
                            scripts.append((opened.read(MIB), file.suffix, [folders[0], file.parent]))


def _looked_up(text: str, suffix: str) -> Iterator[str]:
    for name in _LOOKED_UP.findall(text):
        yield from (name, name.partition("-")[0])
    if _TAKEN_WHOLE.search(text) and "BATONFLOW_INPUT" not in text:  # as in `env = os.environ`
        yield from _QUOTED.findall(text)
    if suffix in _SHELL_SUFFIXES:
        yield from _IN_SHELL.findall(text)
        yield from re.findall(r"\w+", " ".join(_IN_ARITHMETIC.findall(text)))
    elif suffix == ".py":  # in a command for a shell, or in expandvars()
        yield from _IN_SHELL.findall(text)
    elif suffix in (".cmd", ".bat"):
        yield from _IN_CMD.findall(text)


def _sets_first(text: str, suffix: str, name: str) -> bool:
    """Whether the script gives the name a value of its own, as from $BATONFLOW_INPUT, before it reads it."""
    setting = _SET_IN_SHELL if suffix in _SHELL_SUFFIXES else _SET_IN_CMD if suffix in (".cmd", ".bat") else None
    if not setting or not (found := re.search(setting.format(re.escape(name)) + r"[^;&\n]*", text)):
        return False
    return name not in _looked_up(text[: found.end()], suffix)
