"""The files that stubs have written, so that a node which reads one under another name fails as it would in life."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.file_patterns import name_matcher, with_slashes


def _inside(path: str) -> str | None:
    """None for a path outside the run's folder, which a stub neither writes nor looks at."""
    path = posixpath.normpath(with_slashes(path.strip()))
    return None if PureWindowsPath(path).anchor or path.startswith(("~", "../")) or path == ".." else path


def _lies_under(matchers: list[Callable[[str], bool]], parts: list[str]) -> bool:
    return len(parts) >= len(matchers) and all(matches(part) for matches, part in zip(matchers, parts, strict=False))


class StubFiles:
    def __init__(self, on_disk: bool) -> None:
        self._on_disk = on_disk  # for real nodes to read
        self._names: dict[str, set[str]] = defaultdict(set)  # by the run's folder
        self._unknown: set[str] = set()

    def write(self, task: Task[Any], files: Mapping[str, str]) -> None:
        for name, text in files.items():
            if path := _inside(name):
                self._names[task.assignment.run["folder"]].add(path)
                if self._on_disk:
                    (task.folder() / path).parent.mkdir(parents=True, exist_ok=True)
                    (task.folder() / path).write_bytes(text.encode())

    def lose_track(self, task: Task[Any]) -> None:
        """It may have written anything."""
        self._unknown.add(task.assignment.run["folder"])

    def is_folder(self, task: Task[Any], path: str) -> bool:
        return any(name.startswith(f"{_inside(path)}/") for name in self._names[task.assignment.run["folder"]])

    def find(self, task: Task[Any], pattern: str, missing_ok: bool = False) -> list[str]:
        """Where it cannot be known, the pattern is taken to name a file."""
        folder, path = task.assignment.run["folder"], _inside(pattern)
        names = sorted(self._names[folder])
        parts = [name_matcher(part) for part in (path or ".").split("/") if part != "."]
        found = [name for name in names if _lies_under(parts, name.split("/"))]
        if path is None or (not found and folder in self._unknown):
            return [pattern]
        if not found and not missing_ok:
            raise TaskFailed(
                f"no file matches {pattern}. Earlier nodes wrote {', '.join(names) or 'none'}", "file_not_found"
            )
        return found
