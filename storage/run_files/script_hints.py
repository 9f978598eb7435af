"""What a script's text says of how it shares files, where the files themselves cannot tell."""

import fnmatch
import re

_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\([^)]*\)|\$\w+")
_WORD = r"""((?:\$\([^)]*\)|[^\s;|&)])+)"""


def only_appends(source: str, path: str) -> bool:
    """A new file looks the same after `>` and `>>`. What parallel passes plainly append to adds up."""
    if path not in source or re.search(rf"""=["']?{re.escape(path)}""", source):
        return _targets(source, r">>|\btee -a", path) and not _targets(source, r"(?<!>)>(?!>)", path)
    name = re.escape(path)
    appends = rf"""(?:>>|\btee -a)\s*["']?(?:\./)?{name}(?![\w.-])|\bopen\(["']{name}["'],\s*["']ab?["']"""
    return len(re.findall(appends, source)) == source.count(path)


def _targets(source: str, operator: str, path: str) -> bool:
    """Whether a shell's operator leads to this path, by a name with variables in it."""
    assigned = dict(re.findall(rf"\b(\w+)={_WORD}", source))
    for word in re.findall(rf"(?:{operator})\s*{_WORD}", source):
        name = _VARIABLE.sub(lambda found: assigned.get(found[0].strip("${}"), "*"), word)
        pattern = re.sub(r"""["']""", "", _VARIABLE.sub("*", name)).removeprefix("./")
        if pattern.strip("*/") and fnmatch.fnmatchcase(path, pattern):
            return True
    return False


def only_writes(source: str, path: str) -> bool:
    """It makes the file afresh, and never looks for one that is there, as it would for a cache or a counter."""
    name = re.escape(path)
    writes = rf"""(?<!>)>\s*["']?(?:\./)?{name}(?![\w.-])|\bopen\(["']{name}["'],\s*["']w"""
    return "loopCounter" not in source and 0 < len(re.findall(writes, source)) == source.count(path)


def takes_turns(source: str) -> bool:
    """It relies on locks to share a file with the scripts that run beside it."""
    return "sqlite" in source.lower() or takes_locks(source)


def takes_locks(source: str) -> bool:
    return bool(re.search(r"\b(?:flock|lockf|filelock)\b", source, re.IGNORECASE))


def empties(source: str, path: str) -> bool:
    """It clears the database, so it wants one of its own."""
    deletes = rf"\b(?:rm|remove|unlink)\b[^;&\n]*{re.escape(path)}"
    return bool(re.search(rf"""{deletes}|\bdrop\s+table|\bdelete\s+from\s+\w+\s*[;"']""", source, re.IGNORECASE))


def builds_on_any_database(source: str) -> bool:
    return bool(re.search(r"\bif\s+not\s+exists\b", source, re.IGNORECASE))
