"""Which variables a script takes from the run, as far as its text shows."""

import re

_NAME = r"([A-Za-z_]\w{0,99})"
_FROM_ENVIRONMENT = re.compile(
    rf"""(?:env(?:iron)?(?:\.get|\.fetch)?|(?:get|has)Variable(?:Local)?)[\[({{:] ?["']?{_NAME}""", re.IGNORECASE
)
_FROM_INPUT_FILE = re.compile(rf"""\[["']{_NAME}["']\](?! {{0,2}}=[^=])|(?:\.|(?:get|fetch)\(["']|>\{{["']?){_NAME}""")
_SHELL = (
    re.compile(rf"\$\{{?#?{_NAME}"),
    re.compile(rf"(?:^|[;&|]|\b(?:then|do|else|local|export))[ \t]{{0,40}}{_NAME}=|\b(?:for|read(?: -r)?) {_NAME}"),
)
_ARITHMETIC = re.compile(r"\(\(.{0,500}\)\)")
_OPERAND = re.compile(rf"(?<![\w$]){_NAME}\b(?! {{0,2}}=(?!=))")
_KEYWORD = re.compile(r"\s*(?:(?:then|do|else)\s+)?(if|case|for|while|until|fi|esac|done)\b")
_NEXT_BRANCH = re.compile(r"\s*(?:(else\b|\*\))|elif\b|[^\s()=$]{1,99}\))")
_CMD = re.compile(rf"[%!]{_NAME}[%!:]"), re.compile(rf'\b(?i:set) (?:/[apAP] )?"?{_NAME}=')
_GROOVY = re.compile(rf"""(?<![\w."']){_NAME}\b(?! {{0,2}}[=:][^=])"""), re.compile(rf"\b{_NAME} {{0,2}}=(?!=)")
_Bare = tuple[re.Pattern[str], re.Pattern[str]]
# These have variables by their bare names: how one is read, and how the script makes its own of that name.
_BARE = {"bash": _SHELL, "shell": _SHELL, "sh": _SHELL, "cmd": _CMD, "bat": _CMD, "groovy": _GROOVY}


def script_reads(source: str, language: str) -> set[str]:
    names: set[str] = set()
    bare, has_file = _BARE.get(language.lower()), "BATONFLOW_INPUT" in source
    lines = [line for line in source.splitlines() if not line.lstrip().startswith(("#", "//"))]
    for line in lines:
        names.update(_FROM_ENVIRONMENT.findall(line))
        if has_file:
            names.update(each[each.lastindex or 0] for each in _FROM_INPUT_FILE.finditer(line))
    if bare is _SHELL:
        return names | _shell_reads(lines)
    own: set[str] = set()
    for statement in re.split(r";|&&|\|\||\n", "\n".join(lines)) if bare else ():
        assert bare
        names |= _take(statement, bare, own)
    return names


def is_shell(language: str) -> bool:
    return _BARE.get(language.lower()) is _SHELL


def names_in_command(command: str) -> set[str]:
    """Every name that a shell command reads, be it the run's or the script's own."""
    return set(_SHELL[0].findall(_with_dollars(command)))


def _with_dollars(text: str) -> str:
    return _ARITHMETIC.sub(lambda found: _OPERAND.sub(r"$\1", found[0]), text)


def _take(statement: str, bare: _Bare, own: set[str]) -> set[str]:
    """Return what the statement reads of the run's, and add what it assigns to `own`."""
    read = {name for name in bare[0].findall(statement) if name not in own}
    own.update(each[each.lastindex or 0] for each in bare[1].finditer(statement))
    return read


class _Block:
    """A shell's `if`, `case` or loop, or the whole script."""

    def __init__(self, before: set[str], is_case: bool = False) -> None:
        self._before = before
        self._branches: list[set[str]] = []  # what each of the earlier ones has assigned
        self._is_in_branch = not is_case
        self._has_else = False
        self.own = set(before)  # the names that the script is sure to have assigned by now

    def begin_branch(self, is_else: bool) -> None:
        if self._is_in_branch:
            self._branches.append(self.own)
        self.own, self._is_in_branch, self._has_else = set(self._before), True, is_else

    def own_afterwards(self) -> set[str]:
        return self.own.intersection(*self._branches) if self._has_else else self._before


def _shell_reads(lines: list[str]) -> set[str]:
    """A name that is assigned only on some condition may still have the run's value."""
    names: set[str] = set()
    blocks = [_Block(set())]
    for command in re.split(r"[;\n]", _with_dollars("\n".join(lines))):
        if len(blocks) > 1 and (branch := _NEXT_BRANCH.match(command)):
            blocks[-1].begin_branch(is_else=bool(branch[1]))
            command = command[branch.end() :]
        if keyword := _KEYWORD.match(command):
            if keyword[1] not in ("fi", "esac", "done"):
                blocks.append(_Block(blocks[-1].own, is_case=keyword[1] == "case"))
            elif len(blocks) > 1:
                ended = blocks.pop()
                blocks[-1].own = ended.own_afterwards()
        first, *rest = re.split(r"&&|\|\|", command)
        names |= _take(first, _SHELL, blocks[-1].own)
        maybe_own = set(blocks[-1].own) if rest else set()
        for statement in rest:
            names |= _take(statement, _SHELL, maybe_own)
    return names
