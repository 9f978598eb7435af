"""Noticing that a script reads a file that is not its to read. Most never do: it was only some pass's scratch file."""

import sys
from collections.abc import Iterable
from pathlib import Path

from batonflow.storage.run_files import disk
from batonflow.storage.run_files.workspace import CONTESTED_NOTE


class Tripwire:
    """Watches the forbidden files while one script runs."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        """Raises OSError where files cannot be watched."""
        if sys.platform != "linux":
            raise OSError("only Linux tells who reads a file")
        from inotify_simple import INotify, flags  # type: ignore[import-untyped]

        self._root = root
        self._inotify = INotify()
        try:
            used = flags.ACCESS | flags.MODIFY | flags.MOVE_SELF
            self._paths: dict[int, str] = {self._inotify.add_watch(root / path, used): path for path in paths}
        except OSError:
            self._inotify.close()
            raise

    def close(self) -> list[str]:
        """The files that were read, moved or appended to. Writing one afresh or deleting it needs no content."""
        from inotify_simple import flags

        first: dict[str, int] = {}
        with self._inotify:
            while events := self._inotify.read(timeout=0):
                for event in events:
                    if event.mask & flags.Q_OVERFLOW:
                        first = dict.fromkeys(self._paths.values(), flags.ACCESS) | first
                    elif not event.mask & flags.IGNORED:
                        first.setdefault(self._paths[event.wd], event.mask)
        return sorted(path for path, mask in first.items() if not mask & flags.MODIFY or self._keeps_note(path))

    def _keeps_note(self, path: str) -> bool:
        try:
            with disk.open_file(self._root / path, "rb") as file:
                return file.read(len(CONTESTED_NOTE)) == CONTESTED_NOTE.encode()
        except OSError:
            return False
