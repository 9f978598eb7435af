"""The files of a rerun: the changes of the visits that it keeps, made again in a new folder."""

import os
from pathlib import Path

from msgspec.structs import replace

from batonflow.schemas.files import FileRewind, Lane, Place
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.history import History, lineage
from batonflow.storage.run_files.records import WITH_CONTENT, Change, FilesLost, Record, outer_paths
from batonflow.storage.run_files.scanning import Scanner
from batonflow.storage.run_files.versions import Version, Versions, apart
from batonflow.storage.run_files.workspace import Workspace


def check(work_folder: Path, rewind: FileRewind) -> None:
    """Raise FilesLost if the files cannot be had."""
    _find_needed(*_kept(work_folder, rewind, None))


def fill(history: History, rewind: FileRewind) -> None:
    """Begin a rerun's history. The earlier folder is only read."""
    source, at_once, waiting = _kept(history.folder.parent, rewind, history)
    needed = _find_needed(source, at_once, waiting)
    changes = {change.content: change for record in (*at_once, *waiting) for change in record.changes}
    for name, change in changes.items() if source is not history else ():
        if change.kind == "large" and name in needed:  # a link would let the rerun's scripts change the earlier file
            disk.copy(source.find(change), history.path / name)
        elif change.kind in ("file", "append") and (source.path / name).exists():
            disk.link_or_copy(source.path / name, history.path / name)
    history.begin([Record(Place(), []), *at_once], [replace(each, number=n) for n, each in enumerate(waiting)])


def _kept(work_folder: Path, rewind: FileRewind, target: History | None) -> tuple[History, list[Record], list[Record]]:
    """The history that has their contents, the records that count from the start, and those that wait."""
    source = History(work_folder, rewind.folder)
    source.refuse_links()
    if rewind.earlier:
        source, records, waiting = _kept(work_folder, rewind.earlier, target)
        records += [record for record in waiting if not record.began]
    elif rewind.unchanged_since is not None:
        return target or source, [Record(Place(), _copy_unchanged(source, rewind.unchanged_since, target))], []
    else:
        records = source.read_new()
        if len(records) < rewind.records or not source.folder.is_dir():
            raise FilesLost(
                f"the files of run {rewind.folder} are gone from {work_folder}. Put back both {source.folder.name} "
                f"and {source.path.name} there, or rerun the whole run from its start"
            )
        shown = {record.number for record in records}
        records += [record for record in source.waiting() if record.number not in shown and not record.began]
    kept, at_once, waiting = set(rewind.kept), [], []
    if rewind.child:
        at_once = _before_call(records, rewind.child, rewind.called_at)
    visits = [next((path for path in outer_paths(record.place.path) if path in kept), "") for record in records]
    again = [record for record, visit in zip(records, visits, strict=True) if record.began and not visit]
    forks = {split.group for record in again for split in _own(record, rewind) if split.kind in ("branch", "called")}
    _check_shared(records, visits)
    for record, visit in zip(records, visits, strict=True):
        lane = _own(record, rewind)
        moved = replace(record, place=_as_own(record, rewind), at=0, attempt=None, number=None, paced_by="")
        if record.began and not visit and lane:
            waiting.append(moved)
        elif visit or not (record.place.path or rewind.child):
            for split, own in zip(lane, moved.place.lane, strict=True):
                if split.kind == "sequential" and len(split.group) < len(visit):
                    moved.paced_by = own.group
            if not record.began:
                (waiting if moved.paced_by or any(split.group in forks for split in lane) else at_once).append(moved)
    return source, at_once, waiting


def _check_shared(records: list[Record], kept_visits: list[str]) -> None:
    dropped: set[str] = set()
    for record, visit in zip(records, kept_visits, strict=True):
        shared = {change.path for change in record.changes if change.shared}
        if not visit:
            dropped |= shared
        elif mixed := shared & dropped:
            raise FilesLost(
                f"parallel scripts took turns to change {min(mixed)}, so what the rerun repeats cannot be taken out of "
                "it. Rerun from before their loop or fork"
            )


def _check_claims(waiting: list[Record]) -> None:
    claimed: dict[str, Lane] = {}
    for record in waiting:
        lane = record.place.lane
        if record.claims and record.paced_by and claimed.setdefault(record.claims, lane) != lane:
            raise FilesLost(
                f"each pass wrote over {record.claims}, which lies outside the run's folder and cannot be put back. "
                "Rerun from the node that writes it"
            )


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
        and call.path not in outer_paths(record.place.path)
        and all(split.member <= passes.get(split.group, split.member) for split in record.place.lane)
    )
    given = []
    for version in filter(None, (versions.read(path, apart(call.lane)) for path in versions.paths())):
        # Another pass's file stays another's, though the loop is no longer there.
        other = any(split.member < passes.get(split.group, 0) for split in version.record.place.lane)
        given += [Record(Place(), [each.change], of_earlier_pass=other) for each in lineage(version)]
    return given


def _find_needed(source: History, at_once: list[Record], waiting: list[Record]) -> set[str]:
    """The contents that some task of the rerun will see. Raises FilesLost if one is gone."""
    _check_claims(waiting)
    versions = Versions(at_once)
    seen: list[Version | None] = [versions.read(path) for path in versions.paths()]
    last = {(change.path, record.place.lane): change for record in waiting for change in record.changes}
    for record in at_once:
        paths = versions.contested.intersection(change.path for change in record.changes)
        seen += [versions.read(path, apart(record.place.lane)) for path in paths]
    changes = [each.change for version in filter(None, seen) for each in lineage(version)]
    needed = (change for change in (*changes, *last.values()) if change.kind in WITH_CONTENT)
    return {change.content for change in needed if source.find(change)}


def _copy_unchanged(source: History, since_ms: int, target: History | None) -> list[Change]:
    if not source.folder.is_dir():
        raise FilesLost(f"{source.folder} is gone. Put it back, or rerun the whole run from its start")
    scanner = Scanner(source.folder)
    found = {path: present for path, (_, present) in scanner.changes().items() if present}
    times = [os.stat(source.folder), *found.values()]
    if any(each.st_mtime_ns > (since_ms + 1) * 1_000_000 for each in times):
        raise FilesLost(
            f"the files in {source.folder} have changed since that point, and the run is from a version of Batonflow "
            "that kept no record of how. Resume the run, or rerun it from its start"
        )
    if target is None:
        return []
    changes = [
        Workspace(source.folder, target).describe(path, None, present, None) for path, present in sorted(found.items())
    ]
    for change in changes:
        if change.kind == "large":
            disk.unlink(target.path / change.content)
            disk.copy(source.folder / change.path, target.path / change.content)
    return changes
