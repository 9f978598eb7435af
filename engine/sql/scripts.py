"""What the readers of psql's and mysql's scripts share."""

import re
from dataclasses import dataclass, field

from batonflow.engine.sql.masking import line_at
from batonflow.schemas.errors import BadInput

LOAD_ADVICE = "Read the file in a script node, and insert its lines with the `rows` input"


class Unrunnable(BadInput):
    """The text is plainly meant for one database, and cannot run there."""


@dataclass
class Script:
    text: str
    spans: list[tuple[int, int]] = field(default_factory=list)
    copy_data: dict[int, tuple[int, int]] = field(default_factory=dict)  # by where its statement starts

    def __post_init__(self) -> None:
        # Lower-casing ASCII alone keeps every position.
        self._code = list(re.sub("[A-Z]+", lambda word: word[0].lower(), self.text))

    def code(self, start: int = 0, end: int | None = None) -> str:
        """The text in lower case, less what has been hidden."""
        return "".join(self._code[start:end])

    def hide(self, start: int, end: int, mark: str = " ") -> None:
        """Comments become blank, strings all ' and quoted names all "."""
        self._code[start:end] = mark * (end - start)

    def line(self, position: int) -> int:
        return line_at(self.text, position)

    def line_end(self, position: int) -> int:
        found = self.text.find("\n", position)
        return len(self.text) if found < 0 else found

    def unclosed(self, position: int) -> BadInput:
        return BadInput(f"a quote or comment that opens on line {self.line(position)} of the SQL is never closed")
