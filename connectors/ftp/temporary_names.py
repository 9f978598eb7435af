"""The names that files have while they are being written."""

import hashlib
import re
from dataclasses import dataclass

from batonflow.connectors.file_patterns import TEMPORARY_PREFIX
from batonflow.schemas.connections import Connection
from batonflow.schemas.tasks import TaskAssignment

DEFAULT_PATTERN = TEMPORARY_PREFIX + "{id}.part"
SET_ASIDE = ".old"  # added to a temporary name, for the file that is being replaced

_PLACEHOLDER = re.compile(r"(\{name}|\{id})")
_SHAPES = {"{name}": ".+", "{id}": r"[0-9a-f]{16}-\d+"}


@dataclass(frozen=True)
class TemporaryNames:
    """Each attempt has its own {id}, because one that was given up for lost may still be writing."""

    pattern: str
    assignment: TaskAssignment

    def current(self, name: str) -> str:
        return self._of(name, self.assignment.attempt)

    def earlier(self, name: str) -> set[str]:
        """Those that earlier attempts may have left."""
        return {self._of(name, attempt) for attempt in range(1, self.assignment.attempt)}

    def _of(self, name: str, attempt: int) -> str:
        assignment = self.assignment
        visit = hashlib.sha256(f"{assignment.run_id}/{assignment.node_id}/{assignment.visit}".encode()).hexdigest()[:16]
        return self.pattern.format(name=name, id=f"{visit}-{attempt}")


def pattern_of(connection: Connection) -> str | None:
    """None if files are stored straight under their own names."""
    pattern = (connection.temporary_name or "").strip() or DEFAULT_PATTERN
    return None if pattern.lower() == "none" else pattern


def shape_of(pattern: str) -> re.Pattern[str]:
    """Matches every name that the pattern can give."""
    parts = [_SHAPES.get(part) or re.escape(part) for part in _PLACEHOLDER.split(pattern)]
    return re.compile("".join(parts) + (f"(?:{re.escape(SET_ASIDE)})?" if "{id}" in pattern else ""))
