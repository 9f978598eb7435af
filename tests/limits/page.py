"""The figures in docs/limits.md."""

import re
from pathlib import Path

from batonflow.schemas.limits import MIB

_ROWS = re.findall(r"(?m)^\| (.+?) \| (.+?) \|", (Path(__file__).parents[2] / "docs/limits.md").read_text("utf-8"))
FIGURES = {
    what: [int(digits.replace(",", "")) * (MIB if mib else 1) for digits, mib in re.findall(r"(\d[\d,]*)( MiB)?", cell)]
    for what, cell in _ROWS
    if what != "What"
}


def stated(what):
    """The first figure of the row with this name."""
    return FIGURES[what][0]
