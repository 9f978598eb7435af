"""A folder on disk that is made to show versions of files, and whose changes are read back."""

import contextlib
import os
import stat
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from batonflow.connectors.file_patterns import TEMPORARY_PREFIX
from batonflow.schemas.files import Lane
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.history import History, blocks_of, checksum_of, lineage
from batonflow.storage.run_files.records import Change
from batonflow.storage.run_files.scanning import Scanner, Stamp
from batonflow.storage.run_files.versions import Version, Versions

CONTESTED_NOTE = "Parallel passes or branches wrote different files of this name. Put the item in the name.\n"


def is_database(file: Path) -> bool:
    with contextlib.suppress(OSError), disk.open_file(file, "rb") as opened:
        return opened.read(16) == b"SQLite format 3\0"
    return False


class Workspace:
    """The folder that a task works in: the run's own, or a private copy."""

    def __init__(self, root: Path, history: History) -> None:
        self.root = root
        self.scanner = Scanner(root)
        self.shown: dict[str, Version] = {}
        self.borrowed: set[str] = set()  # hard links to files that other tasks see too
        self.hidden: set[str] = set()
        self.unrecorded: set[str] = set()  # in a copy: changed here, whether or not the home has heard
        self.lane: Lane = ()
        self.records = 0  # how many of the history's it reflects
        self.copied_bytes = 0
        self._history = history

    def show(self, versions: Versions, paths: Iterable[str], lender: Callable[[str, Version], Path | None]) -> None:
        """Bring these paths up to date. `lender` names the file to link to, or none for a copy."""
        wanted = {path: None if path in self.hidden else versions.read(path, self.lane) for path in sorted(paths)}
        for path, version in reversed(wanted.items()):
            if version is None and (self.root == self._history.folder or path in self.scanner.stamps):
                self._remove(path)
        for path, version in wanted.items():
            if version and version is not self.shown.get(path):
                self._put(path, version, lender(path, version))

    def _remove(self, path: str) -> None:
        file = self.root / path
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if self.scanner.is_behind_link(path):
                pass
            elif not stat.S_ISDIR(file.lstat().st_mode):
                disk.unlink(file)
            elif not any(file.iterdir()):  # else another pass has put something in it
                with disk.entry(file) as named:
                    named.rmdir()
        self.shown.pop(path, None)
        self.borrowed.discard(path)
        self.scanner.accept(path)

    def _put(self, path: str, version: Version, lender: Path | None) -> None:
        file, change, held = self.root / path, version.change, self.shown.get(path)
        if self.scanner.is_behind_link(path):
            raise NotADirectoryError(f"{path} lies in a folder that another pass has replaced with a link")
        own = not lender and path not in self.borrowed and change.mode & stat.S_IWUSR
        self._make_parents(path)
        if change.kind == "folder":
            if file.is_symlink() or not file.is_dir():
                with disk.entry(file) as named:
                    named.unlink(missing_ok=True)
                    named.mkdir()
            with disk.itself(file) as folder:
                folder.chmod(change.mode | stat.S_IRWXU)
        elif own and held and held.size > version.size and lineage(held, version)[0].base is version:
            with disk.itself(file) as longer:
                os.truncate(longer, version.size)
            self._write(file, version, version)
        elif own and held and lineage(version, held)[0].base is held:
            self._write(file, version, held)
        else:
            self._replace(file, version, lender)
        self.shown[path] = version
        (self.borrowed.add if lender else self.borrowed.discard)(path)
        self.scanner.accept(path)

    def _make_parents(self, path: str) -> None:
        if (parent := path.rpartition("/")[0]) and parent not in self.scanner.stamps:
            self._make_parents(parent)
            with disk.entry(self.root / parent) as named:
                named.mkdir(exist_ok=True)
            self.scanner.accept(parent)

    def _replace(self, file: Path, version: Version, lender: Path | None) -> None:
        change, temporary = version.change, file.with_name(f"{TEMPORARY_PREFIX}new")
        disk.unlink(temporary)
        if lender:
            disk.link_or_copy(lender, temporary)
        elif change.kind == "link":
            with disk.entry(temporary) as named:
                named.symlink_to(change.content)
        elif change.kind == "contested":
            disk.write(temporary, CONTESTED_NOTE.encode())
        elif change.kind == "large":
            disk.copy(self._history.find(change), temporary)
        else:
            self._write(temporary, version, None)
        try:
            disk.replace(temporary, file)
        except (IsADirectoryError, PermissionError):
            disk.remove_tree(file)
            disk.replace(temporary, file)
        if lender:
            disk.unlink(temporary)  # a rename leaves both, if they were links to one file

    def _write(self, file: Path, version: Version, since: Version | None) -> None:
        with disk.open_file(file, "ab" if since else "wb") as output:
            for each in lineage(version, since):
                output.writelines(blocks_of(self._history.find(each.change)))
        disk.set_times_and_mode(file, version.change.modified, version.change.mode)

    def holds(self, path: str, found: os.stat_result, version: Version) -> bool:
        """Whether what was found is that version, though a copy of the folder may have given it another time."""
        change, file = version.change, self.root / path
        if not stat.S_ISREG(found.st_mode):
            linked = stat.S_ISLNK(found.st_mode)
            return (change.kind, change.content) == (("link", os.readlink(file)) if linked else ("folder", ""))
        if change.kind == "contested":
            return found.st_size < 1000 and disk.read(file).strip() == CONTESTED_NOTE.strip().encode()
        if found.st_size != version.size or stat.S_IMODE(found.st_mode) != change.mode:
            return False
        if found.st_mtime_ns == change.modified:
            return True
        return version.is_copied and checksum_of(file) == self._history.checksum(version)

    def is_untouched(self, path: str, found: os.stat_result, version: Version) -> bool:
        if not self.holds(path, found, version):
            return False
        if not version.is_copied:
            return True
        # Writing the same content again is a change too, and a quick write may leave the time as it was.
        is_as_old = found.st_mtime_ns == version.change.modified
        return is_as_old and checksum_of(self.root / path) == self._history.checksum(version)

    def describe(
        self, path: str, before: Stamp | None, found: os.stat_result | None, appends: Callable[[str], bool] | None
    ) -> Change:
        """Keep what is now at the path. `appends` says whether a new file was opened to be appended to."""
        file, history = self.root / path, self._history
        if found is None:
            return Change(path, "gone")
        mode = stat.S_IMODE(found.st_mode)
        if stat.S_ISDIR(found.st_mode):
            return Change(path, "folder", mode=mode)
        if stat.S_ISLNK(found.st_mode):
            with disk.entry(file) as named:
                target = os.readlink(named)
            if target.startswith(f"{self.root}{os.sep}"):  # it must hold in another workspace too
                target = os.path.relpath(target, file.parent)
            return Change(path, "link", target)
        if found.st_size > history.largest_copy or not os.access(file, os.R_OK):
            return Change(path, "large", history.keep_large(file, found), found.st_size, found.st_mtime_ns, mode)
        content, held = disk.read(file), self.shown.get(path)
        appended = bool(appends and before is None and appends(path))
        if appends and held and held.is_copied and before and before.inode == found.st_ino and len(content) > held.size:
            appended = zlib.crc32(memoryview(content)[: held.size]) == history.checksum(held)
            content = content[held.size :] if appended else content
        kept = history.keep(content)
        return Change(path, "append" if appended else "file", kept, len(content), found.st_mtime_ns, mode)
