"""Noticing what has changed in a folder."""

import contextlib
import os
import stat
import sys
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from batonflow.connectors.file_patterns import TEMPORARY_PREFIX
from batonflow.schemas.limits import MAX_KEPT_FILE_BYTES, MIB
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.records import outer_paths

_WATCH_FROM_ENTRIES = 100  # below this, looking at every file costs less than starting to watch
_CLOCK_TICK_NS = 20_000_000


class Stamp(NamedTuple):
    """Enough of a file's state to tell later whether it has changed."""

    mode: int
    inode: int = 0
    size: int = 0
    modified: int = 0
    touched: int = 0  # 0 where making or removing another link to the file would change it
    checksum: int | None = None  # of a file so fresh that another write might leave its times as they are


Changed = dict[str, tuple[Stamp | None, os.stat_result | None]]


class Scanner:
    """It looks at every file, until there are so many that it asks Linux to name those that change."""

    def __init__(self, root: Path) -> None:
        self.stamps: dict[str, Stamp] = {}
        self._root = f"{root}/"
        self._suspects: set[str] = set()
        self._inotify: Any = None
        self._watches: dict[int, str] = {}
        self._may_watch = sys.platform == "linux"

    def changes(self) -> Changed:
        """Each path that has changed since the last look, with its stamp from then and its present state."""
        found = self._look()
        changed = {}
        for path, present in found.items():
            before = self.stamps.get(path)
            if self._differs(path, before, present):
                changed[path] = before, present
                self._stamp(path, present)
            elif before and before.checksum is not None:
                self._stamp(path, present)
        return changed

    def suspect(self, paths: Iterable[str]) -> None:
        """Another host may have changed these, which this one's kernel would not hear of."""
        self._suspects.update(paths)

    def accept(self, path: str) -> None:
        """The path's present state is no change."""
        self._stamp(path, None if self.is_behind_link(path) else self._stat(path))

    def is_behind_link(self, path: str) -> bool:
        """Such a path is not the folder's own."""
        return any(os.path.islink(self._root + parent) for parent in outer_paths(path.rpartition("/")[0]))

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify, self._watches = None, {}

    def _look(self) -> dict[str, os.stat_result | None]:
        suspects, self._suspects = self._suspects, set()
        if self._inotify and self._read_events(suspects):
            found = {path: None if self.is_behind_link(path) else self._stat(path) for path in suspects}
            for path, present in list(found.items()):
                if present and stat.S_ISDIR(present.st_mode):
                    self._walk(path + "/", found)
            return found
        self.close()
        if self._may_watch and len(self.stamps) >= _WATCH_FROM_ENTRIES:
            from inotify_simple import INotify  # type: ignore[import-untyped]

            with contextlib.suppress(OSError):  # the user has too many
                self._inotify = INotify()
        found = dict.fromkeys(self.stamps)
        self._walk("", found)
        return found

    def _read_events(self, suspects: set[str]) -> bool:
        """False if the events do not tell all: some were dropped, or a whole folder has moved."""
        from inotify_simple import flags

        moved: list[str] = []
        while events := self._inotify.read(timeout=0):
            for event in events:
                folder = self._watches.get(event.wd)
                if event.mask & flags.Q_OVERFLOW or (folder == "" and not event.name):
                    return False
                if folder is not None and event.name and not event.name.startswith(TEMPORARY_PREFIX):
                    suspects.add(path := folder + event.name)
                    if event.mask & flags.ISDIR and event.mask & flags.MOVED_FROM:
                        moved.append(path + "/")
        if inside := tuple(moved):
            suspects.update(path for path in self.stamps if path.startswith(inside))
        return True

    def _walk(self, top: str, found: dict[str, os.stat_result | None]) -> None:
        folders = [top]
        while folders:
            folder = folders.pop()
            self._watch(folder)
            with (
                contextlib.suppress(FileNotFoundError, PermissionError),
                disk.itself(Path(self._root + folder)) as held,
                os.scandir(held) as entries,
            ):
                for entry in entries:
                    path = folder + entry.name
                    if not entry.name.startswith(TEMPORARY_PREFIX):
                        present = found[path] = self._stat(path)
                        if present and stat.S_ISDIR(present.st_mode):
                            folders.append(path + "/")

    def _watch(self, folder: str) -> None:
        if self._inotify:
            from inotify_simple import flags

            written = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
            named = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
            try:
                watch = self._inotify.add_watch(self._root + folder, written | named | flags.MOVE_SELF)
                self._watches[watch] = folder
            except OSError:
                self._may_watch = False
                self.close()

    def _stat(self, path: str) -> os.stat_result | None:
        try:
            found = os.lstat(self._root + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return found if stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else None

    def _differs(self, path: str, before: Stamp | None, present: os.stat_result | None) -> bool:
        if before is None or present is None:
            return (before is None) != (present is None)
        stamp = _stamp_of(present)
        if stamp[:4] != before[:4] or (stamp.touched and before.touched and stamp.touched != before.touched):
            return True
        return before.checksum is not None and before.checksum != self._checksum(path)

    def _stamp(self, path: str, present: os.stat_result | None) -> None:
        if present is None:
            self.stamps.pop(path, None)
            return
        stamp = _stamp_of(present)
        tick = _CLOCK_TICK_NS if present.st_mtime_ns % 10**9 else 2 * 10**9  # some disks keep whole seconds
        if (
            stat.S_ISREG(present.st_mode)
            and present.st_size <= MIB
            and abs(time.time_ns() - present.st_mtime_ns) < tick
        ):
            stamp = stamp._replace(checksum=self._checksum(path))
        self.stamps[path] = stamp

    def _checksum(self, path: str) -> int | None:
        try:
            return zlib.crc32(disk.read(Path(self._root + path)))
        except OSError:
            return None


def _stamp_of(found: os.stat_result) -> Stamp:
    if stat.S_ISDIR(found.st_mode):
        return Stamp(found.st_mode)
    linked = found.st_nlink > 1 or found.st_size > MAX_KEPT_FILE_BYTES
    return Stamp(found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, 0 if linked else found.st_ctime_ns)
