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
_CMD = re.compile(rf"[%!]{_NAME}[%!:]"), re.compile(rf'\b(?i:set) (?:/[apAP] )?"?{_NAME}=')
_GROOVY = re.compile(rf"""(?<![\w."']){_NAME}\b(?! {{0,2}}[=:][^=])"""), re.compile(rf"\b{_NAME} {{0,2}}=(?!=)")
# These have variables by their bare names: how one is read, and how the script makes its own of that name.
_BARE = {"bash": _SHELL, "shell": _SHELL, "sh": _SHELL, "cmd": _CMD, "bat": _CMD, "groovy": _GROOVY}


def script_reads(source: str, language: str) -> set[str]:
    names: set[str] = set()
    own: set[str] = set()
    bare, has_file = _BARE.get(language.lower()), "BATONFLOW_INPUT" in source
    for line in source.splitlines():
        if line.lstrip().startswith(("#", "//")):
            continue
        names.update(_FROM_ENVIRONMENT.findall(line))
        if has_file:
            names.update(each[each.lastindex or 0] for each in _FROM_INPUT_FILE.finditer(line))
        for statement in re.split(r";|&&|\|\|", line) if bare else ():
            assert bare
            names.update(name for name in bare[0].findall(statement) if name not in own)
            own.update(each[each.lastindex or 0] for each in bare[1].finditer(statement))
    return names
