"""A copy of a run's folder, on another host than its home. Every method blocks, and only one may run at a time.

Only the home adds to the history. A copy repeats the home's journal, holds the contents that its tasks have needed,
and describes each task's changes in a record for the home to add. So a copy can be deleted between tasks.
"""

import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from msgspec.structs import replace

from batonflow.schemas.files import FolderFacts
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.folder import Folder, Use
from batonflow.storage.run_files.history import History, encode, large_name, lineage
from batonflow.storage.run_files.records import WITH_CONTENT, Change, FilesLost, Record, check_foreign
from batonflow.storage.run_files.resuming import Loan
from batonflow.storage.run_files.scanning import Changed
from batonflow.storage.run_files.versions import apart
from batonflow.storage.run_files.workspace import Workspace

LINES = "lines"  # the name under which a journal or a record is offered, beside its contents


def finder(history: History, lines: Path, records: list[Record]) -> Callable[[str], Path]:
    """Finds what another host may ask for: the records' lines, and the contents that they name."""

    @functools.cache
    def changes() -> dict[str, Change]:
        return {each.content: each for record in records[:] for each in record.changes if each.kind in WITH_CONTENT}

    def find(name: str) -> Path:
        if name == LINES:
            return lines
        if name not in changes():
            raise FilesLost(f"{history.path} knows nothing of {name}")
        return history.find(changes()[name])

    return find


class Copy(Folder):
    """Lends workspaces as the folder itself does, with the files that the home last told of."""

    def __init__(self, work_folder: Path, name: str) -> None:
        super().__init__(work_folder, name, FolderFacts(0, False, None))
        self.history.path.mkdir(0o700, parents=True, exist_ok=True)
        self.history.folder.mkdir(0o700, exist_ok=True)
        self._unshown: set[str] = set()  # paths at which `main` may differ from the history

    def _catch_up(self) -> None:
        """Only `follow` does, or a task would be shown files that have not been fetched."""

    def follow(self, offset: int = 0, lines: bytes = b"", home_folders: list[str] | None = None) -> None:
        """Add the home's journal from that offset."""
        with self._lock:
            if home_folders and not offset:
                self._write_whole(self.history.path / "home", json.dumps(home_folders).encode())
            self.history.mirror(offset, lines)
            for record in self.history.read_new():
                check_foreign(record)
                self._add(record)
                self._unshown.update(change.path for change in record.changes)

    def _write_whole(self, file: Path, content: bytes) -> None:
        disk.write(self.history.path / "new", content)
        disk.replace(self.history.path / "new", file)

    def home_folders(self) -> list[PurePath]:
        """The paths by which the run's variables know the folder: its own first, and then earlier runs'."""
        paths = json.loads(disk.read(self.history.path / "home"))
        return [PurePosixPath(path) if path.startswith("/") else PureWindowsPath(path) for path in paths]

    def record_file(self, use: Use) -> Path:
        """It exists once the attempt's changes are described, so the next executor can give them back too."""
        whose = repr((use.attempt, use.access.at, use.access.place.path))
        return self.history.path / f"record-{hashlib.sha256(whose.encode()).hexdigest()}"

    def delete(self) -> None:
        for folder in (self.history.folder, self.history.path):
            disk.remove_tree(folder)

    def needed(self, use: Use) -> list[Change]:
        """The changes that make up the files which the task will see."""
        lane = apart(use.access.place.lane)
        seen = filter(None, (self.versions.read(path, lane) for path in self.versions.paths()))
        return [each.change for version in seen for each in lineage(version)]

    def preview(self, use: Use) -> Path:
        """A folder in which to read the task's files, until the next task enters."""
        workspace = self._pool.take(use.access.place.lane, use.is_script, False, set())
        self._pool.give_back(workspace)
        return workspace.root

    def _settle(self, use: Use, has_main: bool) -> None:
        """The home has done that."""

    def _update_main(self, busy: object) -> None:
        """Whatever the home was not told of is undone, such as the work of a task that was cut short."""
        if not busy:  # no task is to work there, and the contents may not be here
            return
        main = self.main
        main.root.mkdir(0o700, exist_ok=True)
        for path, (_, present) in main.scanner.changes().items():
            version = self.versions.read(path)
            if version and present and path not in main.shown and main.is_untouched(path, present, version):
                main.shown[path] = version
            else:
                main.shown.pop(path, None)
            self._unshown.add(path)
        main.show(self.versions, self._unshown, self._lender_for_main)
        self._unshown, main.records = set(), len(self.versions.records)
        self._write_state(main.records, None)

    def loan(self, use: Use, workspace: Workspace) -> Loan:
        return replace(super().loan(use, workspace), in_copy=True)

    def _is_recorded(self, use: Use) -> bool:
        return self.record_file(use).exists()

    def _record_changes(self, use: Use, workspace: Workspace, changed: Changed) -> None:
        record = self._describe(use, workspace, changed)
        # A large file that was only renamed keeps the name under which the home has it.
        known = {
            large_name(before.inode, before.size, before.modified): version.change.content
            for path, (before, _) in changed.items()
            if before and (version := workspace.shown.get(path)) and version.change.kind == "large"
        }
        for number, change in enumerate(record.changes):
            if change.kind == "large" and (name := known.get(change.content, change.content)) != change.content:
                disk.link_or_copy(self.history.path / change.content, self.history.path / name)
                disk.unlink(self.history.path / change.content)
                record.changes[number] = replace(change, content=name)
        replaced = [version for path in changed if (version := workspace.shown.pop(path, None))]
        self._free_space(replaced, record.changes, workspace.lane)
        workspace.borrowed.difference_update(changed)
        if workspace is self.main:
            self._unshown.update(changed)
        else:
            workspace.unrecorded.update(changed)
        self._write_whole(self.record_file(use), encode([record]))
