"""Split a SQL Server script. `GO` lines end its batches, and variables and control flow last to a batch's end."""

import re
from collections.abc import Iterator

from batonflow.engine.sql.masking import line_at
from batonflow.schemas.errors import BadInput

MOST_REPEATS = 10_000

_GO = re.compile(r"^[ \t]*go(?:[ \t]+(\d{1,9}))?[ \t;]*$", re.MULTILINE)
_SQLCMD = re.compile(r"^[ \t]*:(setvar|r|connect|on[ \t]+error)[ \t]+[\w'\"./\\]", re.MULTILINE)
_BEGIN_TRANSACTION = re.compile(r"\bbegin\s+tran(?:saction)?\b")
_PROCEDURAL = re.compile(
    r"""(?<![\w@#$.:])(?:
        declare | while | goto | return | begin(?!\s*$|\s+tran(?:saction)?\b)
      | if(?!\s+exists\s+[^\s(])  # but not DROP TABLE IF EXISTS t
      | (?:create|alter)\s+(?:proc|procedure|function|trigger)
    )\b | ^\s*\w+:(?!:)""",
    re.VERBOSE,
)


def batch_spans(code: str) -> Iterator[tuple[int, int]]:
    """Where each statement lies in masked, lower-case text. `GO 3` gives its batch three times."""
    if directive := _SQLCMD.search(code):
        raise BadInput(
            f"line {line_at(code, directive.start())} of the SQL has :{directive[1]}, which only sqlcmd reads. "
            "Remove it, and write :name for a value or {{name}} for part of a name"
        )
    start = 0
    for go in _GO.finditer(code):
        repeats = int(go[1] or 1)
        if not 1 <= repeats <= MOST_REPEATS:
            raise BadInput(f"the GO at line {line_at(code, go.start())} needs a count from 1 to {MOST_REPEATS:,}")
        yield from list(_statements(code, start, go.start())) * repeats
        start = go.end()
    yield from _statements(code, start, len(code))


def _statements(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while (semicolon := code.find(";", start, end)) >= 0 and not _PROCEDURAL.search(code[start:semicolon]):
        yield start, semicolon
        start = semicolon + 1
    yield start, end


def nests_transactions(statements: list[str]) -> bool:
    """Whether the script has transactions of its own, beyond a BEGIN and COMMIT around all of it."""
    first, *inner = [statement.strip() for statement in statements] or [""]
    if not _BEGIN_TRANSACTION.fullmatch(first):
        return any(map(_BEGIN_TRANSACTION.search, statements))
    if inner and re.fullmatch(r"commit(?:\s+(?:tran|transaction|work))?", inner[-1]):
        inner.pop()
    return any(_BEGIN_TRANSACTION.search(code) or re.search(r"\bcommit\b", code) for code in inner)
