"""The files of a rerun: the changes of the visits that it keeps, made again in a new folder."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from schemas.files import FileRewind, Lane, Place
from transport.run_files.history import History, lineage, link_or_copy
from transport.run_files.records import Change, FilesLost, Record
from transport.run_files.scanning import Scanner
from transport.run_files.versions import Version, Versions, apart
from transport.run_files.workspace import Workspace


class Waiting:
    """Kept records, each held back until the rerun has come to the pass of a sequential loop that made it."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._records: list[Record] = []
        self._groups: dict[str, dict[int, Waiting]] = {}
        self._passed: dict[str, int] = {}
        for record in records:
            at = self
            for split in record.place.lane:
                at = at._groups.setdefault(split.group, {}).setdefault(split.member, Waiting())
            at._records.append(record)

    def take(self, lane: Lane) -> list[Record]:
        """Those that a task in this lane comes after."""
        return sorted(self._take(lane), key=lambda record: record.number or 0)

    def _take(self, lane: Lane) -> Iterator[Record]:
        yield from self._records
        self._records = []
        for group, members in list(self._groups.items()):
            split = next((split for split in lane if split.group == group), None)
            if split is None:  # the task lies after the whole loop or fork
                for member in self._groups.pop(group).values():
                    yield from member._take(())
                continue
            if split.kind == "sequential":
                for earlier in range(self._passed.get(group, 0), split.member):
                    yield from members.pop(earlier, Waiting())._take(())
                self._passed[group] = split.member
            if split.member in members:
                yield from members[split.member]._take(lane)


def check(work_folder: Path, rewind: FileRewind) -> None:
    """Raise FilesLost if the files cannot be had."""
    source, at_once, waiting = _kept(work_folder, rewind, None)
    _check_claims(waiting)
    for change in _needed(at_once, waiting):
        source.find(change)


def fill(history: History, rewind: FileRewind) -> None:
    """Begin a rerun's history. The earlier folder is only read."""
    source, at_once, waiting = _kept(history.folder.parent, rewind, history)
    _check_claims(waiting)
    needed = {change.content for change in _needed(at_once, waiting) if source.find(change)}
    changes = {change.content: change for record in (*at_once, *waiting) for change in record.changes}
    for name, change in changes.items() if source is not history else ():
        if change.kind == "large" and name in needed:  # a link would let the rerun's scripts change the earlier file
            shutil.copy2(source.find(change), history.path / name)
        elif change.kind in ("file", "append") and (source.path / name).exists():
            link_or_copy(source.path / name, history.path / name)
    history.begin([Record(Place(), []), *at_once], [replace(each, number=n) for n, each in enumerate(waiting)])


def _kept(work_folder: Path, rewind: FileRewind, target: History | None) -> tuple[History, list[Record], list[Record]]:
    """The history that has their contents, the records that count from the start, and those that wait."""
    source = History(work_folder, rewind.folder)
    if rewind.earlier:
        source, records, waiting = _kept(work_folder, rewind.earlier, target)
        records += waiting
    elif rewind.unchanged_since is not None:
        return target or source, [Record(Place(), _copy_unchanged(source, rewind.unchanged_since, target))], []
    else:
        records = source.read_on()
        if len(records) < rewind.records or not source.folder.is_dir():
            raise FilesLost(
                f"the files of run {rewind.folder} are gone from {work_folder}. Put back both {source.folder.name} "
                f"and {source.path.name} there, or rerun the whole run from its start"
            )
        shown = {record.number for record in records}
        records += [record for record in source.waiting() if record.number not in shown]
    kept, at_once, waiting = set(rewind.kept), [], []
    if rewind.child:
        at_once = _before_call(records, rewind.child, rewind.called_at)
    for record in records:
        visit = next((path for path in _outer_paths(record.place.path) if path in kept), None)
        if visit is None and (record.place.path or rewind.child):
            continue
        waits = any(
            split.kind == "sequential" and len(split.group) < len(visit or "") for split in _own(record, rewind)
        )
        moved = replace(record, place=_as_own(record, rewind), at=0, attempt=None, number=None)
        (waiting if waits else at_once).append(moved)
    return source, at_once, waiting


def _check_claims(waiting: list[Record]) -> None:
    claimed: dict[str, Lane] = {}
    for record in waiting:
        if record.claims and claimed.setdefault(record.claims, record.place.lane) != record.place.lane:
            raise FilesLost(
                f"each pass wrote over {record.claims}, which lies outside the run's folder and cannot be put back. "
                "Rerun from the node that writes it"
            )


def _outer_paths(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _own(record: Record, rewind: FileRewind) -> Lane:
    call = rewind.child.path if rewind.child else ""
    return tuple(split for split in record.place.lane if split.group.startswith(f"{call}/"))


def _as_own(record: Record, rewind: FileRewind) -> Place:
    """A child that is rerun alone has no caller."""
    call = rewind.child.path if rewind.child else ""
    lane = tuple(replace(split, group=split.group.removeprefix(call)) for split in _own(record, rewind))
    return Place(record.place.path.removeprefix(call), lane)


def _before_call(records: list[Record], call: Place, called_at: int) -> list[Record]:
    """The files that a child was given, as records that every later rerun keeps."""
    passes = {split.group: split.member for split in call.lane if split.kind == "sequential"}
    versions = Versions(
        record
        for record in records
        if record.at <= called_at
        and call.path not in _outer_paths(record.place.path)
        and all(split.member <= passes.get(split.group, split.member) for split in record.place.lane)
    )
    given = []
    for version in filter(None, (versions.read(path, apart(call.lane)) for path in versions.paths())):
        # Another pass's file stays another's, though the loop is no longer there.
        other = any(split.member < passes.get(split.group, 0) for split in version.record.place.lane)
        given += [Record(Place(), [each.change], of_earlier_pass=other) for each in lineage(version)]
    return given


def _needed(at_once: list[Record], waiting: list[Record]) -> Iterator[Change]:
    """The contents that some task of the rerun will see."""
    versions = Versions(at_once)
    seen: list[Version | None] = [versions.read(path) for path in versions.paths()]
    last = {(change.path, record.place.lane): change for record in waiting for change in record.changes}
    for record in at_once:
        paths = versions.contested.intersection(change.path for change in record.changes)
        seen += [versions.read(path, apart(record.place.lane)) for path in paths]
    changes = [each.change for version in filter(None, seen) for each in lineage(version)]
    return (change for change in (*changes, *last.values()) if change.kind in ("file", "append", "large"))


def _copy_unchanged(source: History, since_ms: int, target: History | None) -> list[Change]:
    if not source.folder.is_dir():
        raise FilesLost(f"{source.folder} is gone. Put it back, or rerun the whole run from its start")
    scanner = Scanner(source.folder)
    found = {path: now for path, (_, now) in scanner.changes().items() if now}
    times = [os.stat(source.folder), *found.values()]
    if any(each.st_mtime_ns > (since_ms + 1) * 1_000_000 for each in times):
        raise FilesLost(
            f"the files in {source.folder} have changed since that point, and the run is from a version of Batonflow "
            "that kept no record of how. Resume the run, or rerun it from its start"
        )
    if target is None:
        return []
    changes = [Workspace(source.folder, target).describe(path, None, now, None) for path, now in sorted(found.items())]
    for change in changes:
        if change.kind == "large":
            (target.path / change.content).unlink()
            shutil.copy2(source.folder / change.path, target.path / change.content)
    return changes
