"""Finding what a script has changed in its workspace, when another executor lent it that workspace."""

import contextlib
import os
import stat
from pathlib import Path

import msgspec

from batonflow.storage.run_files import disk
from batonflow.storage.run_files.history import History
from batonflow.storage.run_files.scanning import Stamp
from batonflow.storage.run_files.versions import Versions
from batonflow.storage.run_files.workspace import Workspace


class Loan(msgspec.Struct):
    """Enough to tell, from the history, what a workspace showed when its script began."""

    workspace: str  # its name in the history's folder. Empty for the run's own folder
    records: int
    hidden: list[str]
    forbidden: list[str]
    in_copy: bool = False


def recall(workspace: Workspace, versions: Versions, history: History) -> None:
    """Leave the workspace as if it had been watched all along, so that its next scan finds the script's changes."""
    then, changed_since = Versions(versions.records[: workspace.records]), versions.changed_since(workspace.records)
    shown = {path: (then if path in changed_since else versions).read(path, workspace.lane) for path in then.paths()}
    workspace.shown = {path: version for path, version in shown.items() if version and path not in workspace.hidden}
    stamps = workspace.scanner.stamps
    stamps.clear()
    workspace.scanner.close()
    found = {path: present for path, (_, present) in workspace.scanner.changes().items() if present}
    for path in found.keys() - workspace.shown.keys():
        del stamps[path]
    for path, version in workspace.shown.items():
        present = found.get(path)
        if present and stat.S_ISREG(present.st_mode) and present.st_nlink > 1 and workspace.root != history.folder:
            workspace.borrowed.add(path)
        if not present or not workspace.is_untouched(path, present, version):
            stamps[path] = Stamp(0, present.st_ino if present else 0, modified=version.change.modified)


def mark_unread(workspace: Workspace, path: str, is_note: bool) -> None:
    """The tripwire ends with its executor. The time of the file's last reading lasts, so that is set to zero."""
    file = workspace.root / path
    with contextlib.suppress(OSError):
        if stat.S_ISREG((found := file.lstat()).st_mode):
            # The scanner itself reads a file that is fresh, and the age of a note does not matter.
            with disk.itself(file) as held:
                os.utime(held, ns=(0, found.st_mtime_ns - 10**9 * is_note))
            workspace.scanner.accept(path)


def is_unread(file: Path) -> bool:
    """It reads the file, as some disks note no reading at all."""
    with contextlib.suppress(OSError):
        if file.lstat().st_atime_ns == 0:
            with disk.open_file(file, "rb") as opened:
                opened.read(1)
            return file.lstat().st_atime_ns != 0
    return False
