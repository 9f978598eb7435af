"""Which variables a shell script gives the run, and what it makes them from, as far as its text shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from batonflow.engine.bpmn.script_reads import is_shell, names_in_command, script_reads

_NAME = r"([A-Za-z_]\w{0,99})"
_OUTPUT = "BATONFLOW_OUTPUT"
# A quoted text, such as an awk program, stays whole, and so does a here document.
_COMMAND = re.compile(
    r"""(?P<head>[^\n;]{0,500}?(?<!<)<<-? ?["']?([A-Z_a-z]\w*+)[^\n]*+)\n(?P<document>.*?)(?:^\t*+\2$|\Z)"""
    r"""|(?:"(?:[^"\\]|\\.)*+"?|'[^']*+'?|\\.|[^;\n"'\\])++""",
    re.DOTALL | re.MULTILINE,
)
_GIVEN = re.compile(rf"""(?:(?<!-v )["']|\becho +|\\n){_NAME}=""")
_GIVEN_BY_LINE = re.compile(rf"^\s*+{_NAME}=", re.MULTILINE)
_ASSIGNED = re.compile(rf"\s*(?:(?:then|do|else|local|export|\{{)\s+)*{_NAME}=")
_COPY = re.compile(rf"""\b{_NAME}="?\$(?:\1|\{{\1\}})(?=["\s]|$)""")
_MAY_ASSIGN = re.compile(rf"(?<![\w${{]){_NAME}(?:\+?=|\+\+|--| [-+*/]?= )|\bfor {_NAME}")
_PRINTS = re.compile(r"\s*(?:(?:then|do|else|\{)\s+)*(?:echo|printf)\b")
_OWN_DEFAULT = re.compile(rf"""\b{_NAME}="?\$\{{\1:?[-=][^}}$]{{0,100}}\}}"?(?=[\s;]|$)""")
_SETS_UNSEEN = re.compile(r"(?:^|[;&|]|\b(?:then|do|else))[ \t]{0,40}(?:source|eval|\.)[ \t]", re.MULTILINE)
_FILLS = re.compile(r"\b(?:read|declare|typeset|readonly|mapfile|readarray|let|printf -v)\b([^;\n<]{0,200})")
_LONGEST_READ = 100_000


@dataclass(slots=True)
class ScriptWrites:
    """The empty one says that nothing is known."""

    rebuilt: dict[str, bool] = field(default_factory=dict)  # names that it reads and gives. True if made from that
    only: frozenset[str] | None = None  # all that it may change, if it plainly prints each one's name


def script_writes(source: str, language: str) -> ScriptWrites:
    if not is_shell(language) or _OUTPUT not in source or len(source) > _LONGEST_READ:
        return ScriptWrites()
    text = "\n".join(line for line in source.splitlines() if not line.lstrip().startswith("#"))
    reads, sets_unseen = script_reads(text, language), bool(_SETS_UNSEEN.search(text))
    filled = {name for found in _FILLS.findall(text) for name in re.findall(r"\w+", found)}
    text = _OWN_DEFAULT.sub(":", text)
    touched = filled | {each[each.lastindex or 0] for each in _MAY_ASSIGN.finditer(_COPY.sub("", text))}
    made_from: dict[str, set[str]] = {}
    writes, changed, is_plain, loops = ScriptWrites(), set[str](), True, 0
    grown: set[str] = set()  # in a loop of the script's, which may begin from nothing
    for command, given in _commands(text):
        loops += bool(re.match(r"\s*do\b", command)) - bool(re.match(r"\s*done\b", command))
        origins = {origin for name in names_in_command(command) for origin in made_from.get(name, [name])}
        if assigned := _ASSIGNED.match(command):
            made_from[assigned[1]] = origins
            grown.update(assigned.groups() if loops else ())
        is_plain &= given is None or bool(given and _PRINTS.match(command))
        copies = set(_COPY.findall(command))
        for name in given or ():
            is_copy = name in copies
            if is_copy and not sets_unseen and name not in touched:
                continue  # it hands back what it was given
            changed.add(name)
            if name in reads and name not in filled and not sets_unseen:
                is_certain = name in (made_from.get(name, ()) if is_copy else origins) and name not in grown
                writes.rebuilt[name] = is_certain or writes.rebuilt.get(name, False)
    writes.only = frozenset(changed) if is_plain else None
    return writes


def _commands(text: str) -> Iterator[tuple[str, list[str] | None]]:
    """Each command with the names that it writes to the output file, or None if it does not write there."""
    found = list(_COMMAND.finditer(text))
    redirected: set[int] = set()
    groups: list[int] = []
    for index, each in enumerate(found):
        command = each[0].strip()
        if re.match(r"(?:(?:then|do|else)\s+)?\{(?:\s|$)|\w+ ?\(\) ?\{", command):
            groups.append(index)
        if command.startswith("}") and groups:
            first = groups.pop()
            redirected.update(range(first, index) if _OUTPUT in command else ())
        elif _OUTPUT in command:
            redirected.add(index)
    for index, each in enumerate(found):
        if index not in redirected or each[0].strip() == "{":
            yield each[0], None
        elif each["head"] and _OUTPUT not in each["head"]:  # a program in another language
            yield each[0], []
        elif each["head"]:
            yield from ((line, _GIVEN_BY_LINE.findall(line)) for line in each["document"].splitlines())
        else:
            yield each[0], _GIVEN.findall(each[0])
