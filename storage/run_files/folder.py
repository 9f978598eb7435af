"""One run's folder, as one executor serves it. Every method blocks, and only one may run at a time.

A task that runs alone works in the folder itself. One in a parallel pass or on a parallel branch gets a workspace of
its own, and what it changed is merged into the folder afterwards. Executors that share a disk take turns by a lock.
"""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.file_lock import FileLock
from batonflow.schemas.files import FileAccess, FolderFacts, Lane, Place
from batonflow.schemas.limits import MAX_HISTORY_BYTES
from batonflow.storage.run_files import disk, rewinding, script_hints
from batonflow.storage.run_files.history import History, lineage
from batonflow.storage.run_files.pool import SMALL_FILE_BYTES, WorkspacePool
from batonflow.storage.run_files.records import WITH_CONTENT, Change, FilesLost, Record
from batonflow.storage.run_files.resuming import Loan, is_unread, mark_unread, recall
from batonflow.storage.run_files.scanning import Changed, Stamp
from batonflow.storage.run_files.tripwire import Tripwire
from batonflow.storage.run_files.versions import Version, Versions, apart, are_rivals, is_contested, is_named_for
from batonflow.storage.run_files.waiting import Waiting
from batonflow.storage.run_files.workspace import Workspace, is_database

_RIVALS_NAMED = 4


@dataclass
class Use:
    """One attempt's use of the folder."""

    access: FileAccess
    attempt: tuple[str, int]
    is_script: bool  # it may read any file, and change one in place
    source: str
    in_turn: bool  # no other such script runs meanwhile
    forbidden: dict[str, TaskFailed] = field(default_factory=dict)  # the files that it must not read
    tripwire: Tripwire | None = None
    resumed: Loan | None = None  # if an earlier executor lent the workspace
    unwatched: list[str] = field(default_factory=list)  # forbidden files that such a script may have read


def contested(path: str, versions: Versions) -> TaskFailed:
    rivals = [each for each in versions.rivals(path) if each.change.kind in WITH_CONTENT]
    kept = "; ".join(
        f"{each.record.place.path} left {' + '.join(piece.change.content for piece in lineage(each))}"
        for each in rivals[:_RIVALS_NAMED]
    )
    return TaskFailed(
        f"parallel passes, branches or children wrote different files called {path}, and this node would get one of "
        "them. Put the item in the name, or write the file afresh before reading it"
        + (f". The history beside the run's folder keeps them: {kept}" if kept else ""),
        "file_conflict",
    )


def _left_over(path: str) -> TaskFailed:
    return TaskFailed(
        f"the script read {path}, which an earlier pass wrote and this one did not. Delete it at the start of each "
        "pass, or make it before the loop if the passes are to share it",
        "file_conflict",
    )


def _changed_in_place(before: Stamp | None, after: os.stat_result | None) -> bool:
    return bool(before and after and before.inode == after.st_ino and before.modified != after.st_mtime_ns)


def _as_shared(change: Change, use: Use, workspace: Workspace) -> Change:
    """The tasks beside it must see a change to a database or locked file that is not this pass's own."""
    if change.kind not in ("file", "large") or is_named_for(change.path, use.access.place.lane):
        return change
    if is_database(workspace.root / change.path):
        shared = change.path in workspace.shown or script_hints.builds_on_any_database(use.source)
        shared &= not script_hints.empties(use.source, change.path)
    else:
        shared = change.path in workspace.shown and script_hints.takes_locks(use.source)
    return msgspec.structs.replace(change, shared=shared)


class Folder:
    """Lends each task a workspace, and records in the history what the task changed."""

    def __init__(self, work_folder: Path, name: str, facts: FolderFacts) -> None:
        self.facts = facts
        self.history = History(work_folder, name)
        self.versions = Versions()
        self.main = Workspace(self.history.folder, self.history)
        self._lock = FileLock(self.history.path / "lock", disk.opener)
        self._main_lock = FileLock(self.history.path / "in-use", disk.opener)
        self._waiting: Waiting | None = None
        self._released: set[int | None] = set()  # the numbers of held-back records that are in the history
        self._pool = WorkspacePool(self.history, self.versions, self.main)
        self._missing: set[str] = set()
        self._unchecked: set[str] = set()  # paths that other executors have changed in the folder itself

    def enter(self, use: Use) -> Workspace:
        """Give the task a folder with the files that it should see."""
        self.history.refuse_links()
        self.history.path.mkdir(0o700, parents=True, exist_ok=True)
        with self._lock:
            self._catch_up()
            lane, has_main = apart(use.access.place.lane), self._take_main()
            try:
                self._settle(use, has_main)
                stale = self.versions.stale(use.access.place, transfers=True) if use.is_script else set()
                if has_main:
                    self._update_main(None if lane or stale else use.access.place)
                if has_main and not lane and not stale:
                    if use.is_script:
                        self._set_tripwire(use, self.main)
                        self._unlink_large_files()
                    has_main = False  # it stays taken until the task leaves
                    return self.main
                workspace = self._pool.take(use.access.place.lane, use.is_script, use.in_turn, stale)
                if use.is_script:
                    self._set_tripwire(use, workspace)
                return workspace
            finally:
                if has_main:
                    self._main_lock.release()

    def _settle(self, use: Use, has_main: bool) -> None:
        """Add to the history whatever comes before this task."""
        self._undo_attempts_lost_in_restore(use)
        if has_main:
            self._record_changes_from_outside(use)
        self._prepare(use)

    def lend(self, use: Use) -> None:
        """In place of `enter`, for a task that works in a copy on another host."""
        self.history.path.mkdir(0o700, parents=True, exist_ok=True)
        with self._updating() as has_main:
            if not self._has_returned(use):  # or else this is a late repeat, which must undo nothing
                self._settle(use, has_main)

    def take_back(self, use: Use, changes: list[Change], seen: int) -> None:
        """In place of `leave`, for a task that saw so many records in a copy. The contents are here already."""
        with self._updating():
            if not self._has_returned(use):
                lane, unseen = apart(use.access.place.lane), set(map(id, self.versions.records[seen:]))
                before = {change.path: self.versions.read(change.path, lane) for change in changes}
                replaced = {path: each for path, each in before.items() if each and id(each.record) not in unseen}
                changes = [self._unless_overtaken(each, lane, replaced) for each in changes]
                self._record(Record(use.access.place, changes, use.access.at, use.attempt, transfer=not use.is_script))
                self._free_space(list(replaced.values()), changes, lane)

    def _has_returned(self, use: Use) -> bool:
        done = self.versions.by_place.get(use.access.place.path, ())
        return any((each.attempt, each.at) == (use.attempt, use.access.at) for each in done)

    @contextlib.contextmanager
    def _updating(self) -> Iterator[bool]:
        """Yields whether the folder itself is free. If so, it then shows what was added to the history."""
        with self._lock:
            self._catch_up()
            has_main = self._take_main()
            try:
                yield has_main
                if has_main:
                    self._update_main(None)
            finally:
                if has_main:
                    self._main_lock.release()

    def loan(self, use: Use, workspace: Workspace) -> Loan:
        name = "" if workspace is self.main else workspace.root.name
        return Loan(name, workspace.records, sorted(workspace.hidden), sorted(use.forbidden))

    def abandon(self, use: Use, workspace: Workspace) -> None:
        """Leave the workspace as it is, for the next executor."""
        if use.tripwire:
            use.tripwire.close()
        if workspace is self.main:
            self._main_lock.release()
        else:
            workspace.scanner.close()

    def resume(self, use: Use, loan: Loan) -> Workspace:
        """In place of `enter`, for a script that is at work already."""
        self.history.refuse_links()
        with self._lock:
            self._catch_up()
        if not loan.workspace:
            if not self._take_main():
                raise FilesLost(f"another task is working in {self.main.root}")
            self.main.records = self._read_state()[0]
            return self.main
        workspace = Workspace(self.history.path / loan.workspace, self.history)
        workspace.lane, workspace.records = apart(use.access.place.lane), loan.records
        workspace.hidden = set(loan.hidden)
        return workspace

    def _changes_since_loan(self, use: Use, workspace: Workspace, loan: Loan) -> Changed:
        if not workspace.root.is_dir():  # the earlier executor had recorded them, and cleared up
            if self._is_recorded(use):
                return {}
            raise self._lost(str(workspace.root))
        with self._lock:
            self._catch_up()
        unread = {path for path in loan.forbidden if is_unread(workspace.root / path)}
        recall(workspace, self.versions, self.history)
        changed = workspace.scanner.changes()
        for path in loan.forbidden:
            if not (script_hints.only_writes(use.source, path) if path in changed else path in unread):
                use.unwatched.append(path)
        return {} if self._is_recorded(use) else changed

    def _is_recorded(self, use: Use) -> bool:
        return any(each.attempt == use.attempt for each in self.versions.by_place.get(use.access.place.path, ()))

    def give_to(self, user: str, workspace: Workspace) -> None:
        """Let a script that runs as another user work there."""
        import pwd

        owner = pwd.getpwnam(user)
        with disk.itself(self.history.path) as history:
            history.chmod(0o711)
        with disk.itself(workspace.root) as root:
            os.chown(root, owner.pw_uid, owner.pw_gid)
            for parent, folders, files, opened in os.fwalk(f"{root}/"):
                for name in folders + files:
                    if os.lstat(name, dir_fd=opened).st_uid != owner.pw_uid:
                        os.chown(name, owner.pw_uid, owner.pw_gid, dir_fd=opened, follow_symlinks=False)
                        workspace.scanner.accept(Path(parent, name).relative_to(root).as_posix())

    def _set_tripwire(self, use: Use, workspace: Workspace) -> None:
        versions = self.versions
        paths = {path for path in versions.contested if is_contested(versions.read(path, workspace.lane))}
        use.forbidden = {path: contested(path, versions) for path in paths}
        for path in versions.stale(use.access.place, transfers=False):
            use.forbidden[path] = _left_over(path)
        for path in use.forbidden:
            mark_unread(workspace, path, path in paths)
        if use.forbidden:
            try:
                use.tripwire = Tripwire(workspace.root, use.forbidden)
            except OSError:
                if paths:
                    raise contested(min(paths), versions) from None

    def leave(self, use: Use, workspace: Workspace) -> None:
        """Record what the task changed, whether or not it succeeded. Raises TaskFailed if it misused a file."""
        is_main, place = workspace is self.main, use.access.place
        has_main = is_main
        try:
            misused = use.tripwire.close() if use.tripwire else []
            self.history.refuse_links(workspace.root)
            found = (
                self._changes_since_loan(use, workspace, use.resumed) if use.resumed else workspace.scanner.changes()
            )
            changed = dict(sorted(found.items()))
            if misused:
                self._discard(workspace, list(changed))
                raise use.forbidden[misused[0]]
            altered = [
                path for path, states in changed.items() if path in workspace.borrowed and _changed_in_place(*states)
            ]
            with self._lock:
                self._catch_up()
                if changed:
                    self._record_changes(use, workspace, changed)
                if is_main and use.is_script:
                    self._link_large_files()
                if has_main := is_main or (bool(changed) and self._take_main()):
                    self._update_main(None)
        finally:
            if has_main:
                self._main_lock.release()
        if not is_main:
            self._pool.discard(workspace) if use.resumed else self._pool.give_back(workspace)
            if altered and any(split.kind == "parallel" for split in place.lane):
                raise TaskFailed(
                    f"{altered[0]} was changed in place, and is too large for each parallel pass to have a copy. "
                    "Write a new file, and put the item in its name",
                    "bad_output",
                )

    def _describe(self, use: Use, workspace: Workspace, changed: Changed) -> Record:
        place, changes = use.access.place, []
        appends = functools.partial(script_hints.only_appends, use.source)
        for path, states in changed.items():
            change = workspace.describe(path, *states, appends)
            if any(split.kind == "sequential" for split in place.lane):
                change = msgspec.structs.replace(change, afresh=script_hints.only_writes(use.source, path))
            if use.in_turn:
                change = _as_shared(change, use, workspace)
            changes.append(change)
        return Record(place, changes, use.access.at, use.attempt, transfer=not use.is_script)

    def _record_changes(self, use: Use, workspace: Workspace, changed: Changed) -> None:
        record = self._describe(use, workspace, changed)
        record.changes = [self._unless_overtaken(each, workspace.lane, workspace.shown) for each in record.changes]
        replaced = [workspace.shown[path] for path in changed if path in workspace.shown]
        self._record(record, workspace)
        self._free_space(replaced, record.changes, workspace.lane)

    def _unless_overtaken(self, change: Change, lane: Lane, shown: dict[str, Version]) -> Change:
        """A task that did not wait its turn must not write over what another shared meanwhile."""
        latest = self.versions.read(change.path, lane)
        overtaken = latest and latest.change.shared and latest is not shown.get(change.path)
        return Change(change.path, "contested") if overtaken else change

    def _discard(self, workspace: Workspace, changed: list[str]) -> None:
        """What a script made from a contested file is worthless, and its retry must not build on it."""
        with self._lock:
            self._catch_up()
            for path in changed:
                workspace.shown.pop(path, None)
            workspace.show(self.versions, changed, self._lender_for_main)
            if workspace is self.main:
                self._link_large_files()
                self._update_main(None)
            else:
                self._pool.give_back(workspace)

    def claim(self, use: Use, path: str) -> None:
        """Reserve a file outside the folder, so that no parallel pass writes over it."""
        place = use.access.place
        with self._lock:
            self._catch_up()
            if (other := self.versions.claims.get(path)) and are_rivals(other.place.lane, place.lane):
                raise TaskFailed(
                    f"a parallel pass or child writes {path} too. Put the item in the name", "file_conflict"
                )
            self._record(Record(place, [], use.access.at, claims=path))

    def close(self) -> None:
        self._pool.clear()
        self.main.scanner.close()

    def _catch_up(self) -> None:
        history, facts = self.history, self.facts
        if facts.rewind and not facts.records and not history.exists():
            rewinding.fill(history, facts.rewind)
        for record in history.read_new():
            self._add(record)
            for change in record.changes:
                self._unchecked.add(change.path)
                if not self._main_lock.is_held:
                    self.main.shown.pop(change.path, None)
        is_gone = not history.folder.is_dir()
        if is_gone and not self.versions.records and facts.predates_history:
            raise self._lost(f"{history.folder} (an empty folder will do, if the run had made no files)")
        if history.has_shrunk() or len(self.versions.records) < facts.records:
            raise self._lost(f"both {history.folder} and {history.path}")
        if is_gone:
            if self._read_state()[0] and any(map(self.versions.read, self.versions.paths())):
                raise self._lost(str(history.folder))
            history.folder.mkdir(0o700)

    def _lost(self, what: str) -> FilesLost:
        return FilesLost(
            f"the run has lost its files, as after a restore on another host. Put back {what} and retry this node, "
            "or rerun the run from its start"
        )

    def _add(self, record: Record) -> None:
        self.versions.add(record)
        self._released.add(record.number)
        if self.versions.copied_bytes > MAX_HISTORY_BYTES:
            self.history.largest_copy = min(self.history.largest_copy, SMALL_FILE_BYTES)

    def _append(self, records: list[Record]) -> None:
        self.history.append(records)
        for record in records:
            self._add(record)

    def _record(self, record: Record, workspace: Workspace | None = None) -> None:
        """`workspace` has the changes already."""
        self._append([record])
        if workspace is None:
            return
        for change in record.changes:
            workspace.borrowed.discard(change.path)
            version = self.versions.read(change.path, workspace.lane)
            found = workspace.scanner.stamps.get(change.path)
            if (
                version
                and found
                and version.change is change
                and not is_contested(version)
                and (not version.is_copied or version.size == found.size)
            ):
                workspace.shown[change.path] = version
            else:
                workspace.shown.pop(change.path, None)

    def _free_space(self, replaced: list[Version], changes: list[Change], lane: Lane) -> None:
        """A loop that makes and deletes a large file in each pass must not fill the disk with them."""
        if self.versions.linked_bytes > MAX_HISTORY_BYTES:
            renamed = {change.content for change in changes}
            for version in replaced:
                change = version.change
                if (
                    change.kind == "large"
                    and change.content not in renamed
                    and apart(version.record.place.lane) == lane
                ):
                    disk.unlink(self.history.path / change.content)

    def _take_main(self) -> bool:
        return not self._main_lock.is_held and self._main_lock.take()

    def _read_state(self) -> tuple[int, Place | None]:
        """How many records the folder itself reflects, and the task that last began in it, unless that ended."""
        try:
            line = disk.read(self.history.path / "state").partition(b"\n")[0]
            return msgspec.convert(json.loads(line), tuple[int, Place | None])
        except (FileNotFoundError, ValueError):
            return 0, None

    def _write_state(self, shown: int, busy: Place | None) -> None:
        file = self.history.path / "state"
        # Truncating would make ext4 wait for the disk.
        with disk.open_file(file, "r+b" if file.exists() else "wb") as state:
            state.write(msgspec.json.encode((shown, busy)) + b"\n")

    def _update_main(self, busy: Place | None) -> None:
        self.main.show(self.versions, self.versions.changed_since(self._read_state()[0]), self._lender_for_main)
        self._write_state(len(self.versions.records), busy)

    def _lender_for_main(self, path: str, version: Version) -> Path | None:
        return self.history.find(version.change) if version.change.kind == "large" else None

    def _record_changes_from_outside(self, use: Use) -> None:
        """A person or a called service may change the folder, and a task that was cut short has recorded nothing."""
        main, versions = self.main, self.versions
        shown, crashed = self._read_state()
        behind = versions.changed_since(shown)
        unchecked, self._unchecked = (self._unchecked | self._missing) - behind, set()
        main.scanner.suspect(unchecked)
        for path in unchecked:
            main.scanner.stamps.pop(path, None)
            main.shown.pop(path, None)
        found = dict.fromkeys(unchecked) | {path: present for path, (_, present) in main.scanner.changes().items()}
        changes, self._missing = [], set()
        for path, present in sorted(found.items()):
            version = versions.read(path)
            if path in behind:
                main.shown.pop(path, None)
            elif version and present and main.holds(path, present, version):
                main.shown[path] = version
            elif version or present:
                changes.append(main.describe(path, None, present, None))
                if version and not present and not crashed and not is_contested(version):
                    self._missing.add(path)
        if self._missing and (not use.access.retried or not main.scanner.stamps):
            self._unchecked.update(found)
            raise self._some_lost()
        self._missing = set()
        if changes:
            # A correction of one pass's file belongs to the pass that is under way.
            earlier = filter(None, (versions.read(change.path) for change in changes))
            in_pass = any(version.record.place.lane for version in earlier)
            lane = tuple(split for split in use.access.place.lane if in_pass and split.kind == "sequential")
            place = crashed or Place(self._last_writer(use), lane)
            self._record(Record(place, changes, use.access.at, outside=not crashed), main)

    def _some_lost(self) -> FilesLost:
        if not self.main.scanner.stamps:
            return self._lost(f"the files in {self.main.root}")
        names = ", ".join(sorted(self._missing)[:5]) + (" and more" if len(self._missing) > 5 else "")
        return FilesLost(
            f"the run has lost {names} from {self.main.root}. Put back what is missing, if it is needed, "
            "and retry this node"
        )

    def _last_writer(self, use: Use) -> str:
        """A change from outside stays in a rerun for as long as the work that came before it does."""
        paths = (record.place.path for record in reversed(self.versions.records) if not record.began)
        return next((path for path in paths if path != use.access.place.path), "")

    def _undo_attempts_lost_in_restore(self, use: Use) -> None:
        """After a restore, the folder may be newer than the run, and hold what this very attempt is about to do."""
        run, number = use.attempt
        done = self.versions.by_place.get(use.access.place.path, ())
        if any(each.attempt and each.attempt[0] == run and each.attempt[1] >= number for each in done):
            self._undo(use, [record for record in done if record.attempt and record.attempt >= use.attempt])

    def _prepare(self, use: Use) -> None:
        if self._waiting is None:
            self._waiting = Waiting(self.history.waiting())
        if due := [each for each in self._waiting.take(use.access.place) if each.number not in self._released]:
            self._append(due)
        kinds = {split.kind for split in use.access.place.lane}
        if kinds & {"branch", "called"} or (use.is_script and "sequential" in kinds):
            self._record(Record(use.access.place, [], use.access.at, began=True))
        # A script's retry finds what it left, which may be its note of how far it got. A transfer starts afresh.
        if not use.is_script and (earlier := self.versions.by_place.get(use.access.place.path)):
            self._undo(use, [record for record in earlier if record.attempt])

    def _undo(self, use: Use, records: list[Record]) -> None:
        if not records:
            return
        undone, lane = set(map(id, records)), apart(use.access.place.lane)
        paths = {change.path for record in records for change in record.changes}
        without = Versions(record for record in self.versions.records if id(record) not in undone)
        changes: list[Change] = []
        for path in sorted(paths):
            version = without.read(path, lane)
            changes += [Change(path, "gone"), *(each.change for each in (lineage(version) if version else ()))]
        if changes:
            self._record(Record(use.access.place, changes, use.access.at, (use.attempt[0], 0)))

    def _unlink_large_files(self) -> None:
        """gzip and its like refuse a file that has a second link."""
        self._pool.clear()
        for path, version in self._large_files():
            with contextlib.suppress(FileNotFoundError):
                if (blob := self.history.path / version.change.content).samefile(self.main.root / path):
                    disk.unlink(blob)

    def _link_large_files(self) -> None:
        for path, version in self._large_files():
            with contextlib.suppress(FileNotFoundError):
                disk.link_or_copy(self.main.root / path, self.history.path / version.change.content)

    def _large_files(self) -> list[tuple[str, Version]]:
        shown = self.main.shown
        return [
            (path, shown[path]) for path in self.versions.large if path in shown and shown[path].change.kind == "large"
        ]
