"""Workspaces for tasks that run beside others. One that is used again needs only the differences put right."""

import posixpath
import re
import tempfile
from pathlib import Path

from batonflow.schemas.files import Lane
from batonflow.schemas.limits import MIB
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.history import History
from batonflow.storage.run_files.versions import Version, Versions, apart
from batonflow.storage.run_files.workspace import Workspace, is_database

_COPIED_FOR_ONE = 32 * MIB  # beyond these, workspaces get hard links to the files that they have in common
_COPIED_FOR_ALL = 512 * MIB
_BLOCK = 4096
SMALL_FILE_BYTES = 64 * 1024  # such a file is always copied


class WorkspacePool:
    """Makes and reuses one folder's private workspaces."""

    def __init__(self, history: History, versions: Versions, main: Workspace) -> None:
        self._history = history
        self._versions = versions
        self._main = main
        self._spare: list[Workspace] = []
        self._copied_bytes = 0

    def take(self, whole_lane: Lane, is_script: bool, in_turn: bool, hidden: set[str]) -> Workspace:
        versions, lane = self._versions, apart(whole_lane)
        if self._spare:
            workspace = self._spare.pop()
            self._history.refuse_links(workspace.root)
            paths = versions.changed_since(workspace.records) | versions.may_differ(workspace.lane, lane)
        else:
            with disk.itself(self._history.path) as history:
                name = Path(tempfile.mkdtemp(prefix="apart-", dir=history)).name
            workspace = Workspace(self._history.path / name, self._history)
            paths = set(versions.paths())
        paths |= (workspace.hidden ^ hidden) | workspace.unrecorded
        workspace.hidden, workspace.unrecorded = hidden, set()
        items = [split.item for split in whole_lane if split.item]

        def is_own(path: str, version: Version) -> bool:
            written = apart(version.record.place.lane)
            same = written and lane and (written[-1].group, written[-1].member) == (lane[-1].group, lane[-1].member)
            return bool(same) or _names_any(path, items) or (in_turn and is_database(self._main.root / path))

        def lender(path: str, version: Version) -> Path | None:
            size = version.size + _BLOCK
            if not version.size or (is_script and is_own(path, version)):
                return None
            if version.change.kind == "large":
                return self._history.find(version.change)
            room = min(_COPIED_FOR_ONE - workspace.copied_bytes, _COPIED_FOR_ALL - self._copied_bytes)
            if size > room and version.size > SMALL_FILE_BYTES and self._main.shown.get(path) is version:
                return self._main.root / path
            if path not in workspace.shown:
                workspace.copied_bytes += size
                self._copied_bytes += size
            return None

        for path in list(workspace.borrowed) if is_script else ():
            if is_own(path, workspace.shown[path]):
                del workspace.shown[path]
                paths.add(path)
        workspace.lane, workspace.records = lane, len(versions.records)
        workspace.show(versions, paths, lender)
        return workspace

    def give_back(self, workspace: Workspace) -> None:
        self._spare.append(workspace)

    def clear(self) -> None:
        while self._spare:
            self.discard(self._spare.pop())

    def discard(self, workspace: Workspace) -> None:
        self._copied_bytes -= workspace.copied_bytes
        workspace.scanner.close()
        disk.remove_tree(workspace.root, ignore_errors=True)


def _names_any(path: str, items: list[str]) -> bool:
    """Whether the file seems to be for one of these loop items. It only decides between a copy and a link."""
    name = posixpath.basename(path)
    return any(name in item or item in (name.partition(".")[0], *re.split(r"[\W_]", path)) for item in items)
