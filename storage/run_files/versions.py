"""Which version of each file a task sees, worked out from a folder's records.

A parallel pass sees what was there before its loop, and its own changes. After the loop the passes' changes are merged:
appends add up, and a file that they left with different contents is contested. Branches of a fork merge likewise.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from batonflow.schemas.files import Lane, Place, Split
from batonflow.schemas.limits import MIB
from batonflow.storage.run_files.records import Change, Record

_CHEAP_TO_READ = 4 * MIB


@dataclass(slots=True, eq=False)
class Version:
    """A path's content after one change."""

    change: Change
    record: Record
    size: int
    base: "Version | None" = field(default=None, repr=False)  # what an append added to
    checksum: int | None = None  # worked out when it is first needed

    @property
    def is_copied(self) -> bool:
        """The history holds its bytes."""
        return self.change.kind in ("file", "append")


def is_contested(version: Version | None) -> bool:
    return version is not None and version.change.kind == "contested"


def apart(lane: Lane) -> Lane:
    """The splits that keep tasks apart. Sequential passes share their files."""
    return tuple(split for split in lane if split.kind != "sequential")


def are_rivals(one: Lane, other: Lane) -> bool:
    """They lie in different parallel passes, or in children on different branches."""
    members = {split.group: split.member for split in one if split.kind in ("parallel", "called")}
    return any(members.get(split.group, split.member) != split.member for split in other if split.kind != "branch")


def is_named_for(path: str, lane: Iterable[Split]) -> bool:
    """Whether a word of the path is a word of an item, as a field of a row or a date without its dashes may be."""
    items = " ".join(
        f"{split.item} {split.item.replace('-', '')}" if split.item else str(split.member) for split in lane
    )
    words = re.compile(r"[^\W\d_]+|\d+").findall
    return not set(words(posixpath.splitext(path)[0])).isdisjoint(words(items))


def _content(version: Version | None) -> object:
    if version is None or version.base:
        return version
    return version.change.content or version.change.kind


def _after(version: Version | None, change: Change, record: Record) -> Version | None:
    if change.kind == "gone":
        return None
    if change.kind == "append" and version:
        if is_contested(version):
            return version
        if version.is_copied:
            return Version(change, record, version.size + change.size, version)
    return Version(change, record, change.size)


class _Cell:
    """One path, as one lane sees it once the loops and forks inside that lane are over."""

    __slots__ = ("first", "groups", "only_appends", "version")

    def __init__(self, version: Version | None) -> None:
        self.first = self.version = version
        self.only_appends = True
        self.groups: dict[str, _Group] = {}

    def read(self, lane: Lane) -> Version | None:
        for depth, split in enumerate(lane):
            if group := self.groups.get(split.group):
                if member := group.members.get(split.member):
                    return member.read(lane[depth + 1 :])
                return self._on_entering(group, split)
        return self.version

    def rivals(self) -> Iterator[Version]:
        for group in self.groups.values():
            for member in group.members.values():
                if is_contested(member.version):
                    yield from member.rivals()
                elif member.version and member.version is not member.first:
                    yield member.version

    def _on_entering(self, group: "_Group", split: Split) -> Version | None:
        # A branch may wait, as for an approval, and then use what another one made.
        shares = split.kind == "branch" or (split.kind == "called" and not group.has_calls)
        return self.version if shares and not is_contested(self.version) else group.before

    def write(self, lane: Lane, change: Change, record: Record) -> None:
        self.only_appends &= change.kind == "append"
        if not lane or (change.shared and lane[0].group not in self.groups):
            self.version = _after(self.version, change, record)
            return
        split = lane[0]
        group = self.groups.get(split.group) or self.groups.setdefault(split.group, _Group(self.version))
        if split.member not in group.members:
            group.members[split.member] = _Cell(self._on_entering(group, split))
        member = group.members[split.member]
        group.count(member, -1)
        member.write(lane[1:], change, record)
        group.count(member, 1)
        group.has_calls |= split.kind == "called"
        if not group.rewriters and change.kind == "append":
            self.version = _after(self.version, change, record)
        elif len(group.votes) > 1:
            self.version = Version(Change(change.path, "contested"), record, 0)
        else:
            self.version = next((group.voted[content] for content in group.votes), group.before)


class _Group:
    """The passes of a loop, or the branches of a fork, that changed a path."""

    __slots__ = ("before", "has_calls", "members", "rewriters", "voted", "votes")

    def __init__(self, before: Version | None) -> None:
        self.before = before
        self.members: dict[int, _Cell] = {}
        self.votes: Counter[object] = Counter()  # how many members leave each content
        self.voted: dict[object, Version | None] = {}
        self.rewriters = 0
        self.has_calls = False

    def count(self, member: _Cell, sign: int) -> None:
        self.rewriters += sign * (not member.only_appends)
        if member.version is not member.first:
            content = _content(member.version)
            self.votes[content] += sign
            if sign > 0:
                self.voted[content] = member.version
            elif not self.votes[content]:
                del self.votes[content], self.voted[content]


class Versions:
    """An index of a folder's records, which answers what a lane sees at a path."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records: list[Record] = []
        self.by_place: dict[str, list[Record]] = {}
        self.claims: dict[str, Record] = {}
        self.needed_records = 0  # up to the last one that names a file
        self.copied_bytes = 0
        self.linked_bytes = 0
        self.contested: set[str] = set()
        self.large: set[str] = set()
        self.reusable: set[str] = set()  # what a sequential pass wrote under a name that the next may use too
        self._cells: dict[str, _Cell] = {}
        self._written: dict[str, dict[int, set[str]]] = {}  # the paths, by group and member
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self.records.append(record)
        self.by_place.setdefault(record.place.path, []).append(record)
        lane = apart(record.place.lane)
        if not record.began:
            self.needed_records = len(self.records)
        if record.claims:
            self.claims[record.claims] = record
        for change in record.changes:
            cell = self._cells.get(change.path)
            is_scratch = cell is None or cell.version is None or change.path in self.reusable
            # A person's correction is for every pass, unless each has its own file of that name.
            if cell is None or (record.outside and not is_contested(cell.version)):
                cell = self._cells[change.path] = _Cell(None)
            cell.write(lane, change, record)
            if change.kind == "large":
                self.linked_bytes += change.size
            elif version := cell.read(lane):  # to notice an append, the whole file is read
                self.copied_bytes += version.size if version.size > _CHEAP_TO_READ else change.size
            kind = cell.version and cell.version.change.kind
            (self.contested.add if kind == "contested" else self.contested.discard)(change.path)
            (self.large.add if kind == "large" else self.large.discard)(change.path)
            passes = [split for split in record.place.lane if split.kind == "sequential"]
            exported = (record.transfer and change.kind != "folder") or (change.afresh and is_scratch)
            reusable = exported and passes and not is_named_for(change.path, passes)
            (self.reusable.add if reusable else self.reusable.discard)(change.path)
            for split in lane:
                self._written.setdefault(split.group, {}).setdefault(split.member, set()).add(change.path)

    def paths(self) -> Iterable[str]:
        return self._cells

    def read(self, path: str, lane: Lane = ()) -> Version | None:
        """`lane` has only splits that keep tasks apart."""
        cell = self._cells.get(path)
        return cell.read(lane) if cell else None

    def rivals(self, path: str) -> list[Version]:
        """What each pass or branch left at a contested path."""
        return list(self._cells[path].rivals()) if path in self._cells else []

    def stale(self, place: Place, transfers: bool) -> set[str]:
        """An earlier pass's files, from transfers or else scripts, that this pass should have replaced and has not."""
        passes = {split.group: split.member for split in place.lane if split.kind == "sequential"}
        if not passes:
            return set()
        versions = filter(None, (self.read(path, apart(place.lane)) for path in self.reusable))
        return {
            version.change.path
            for version in versions
            for split in version.record.place.lane
            if version.record.transfer == transfers
            and split.member < passes.get(split.group, 0)
            and self._is_left_over(version.record, place, split, passes[split.group])
        }

    def _is_left_over(self, written: Record, reader: Place, split: Split, this_pass: int) -> bool:
        earlier, current = (f"{split.group}/{member}/" for member in (split.member, this_pass))
        again = self.by_place.get(written.place.path.replace(earlier, current, 1), ())
        if written.transfer and any(each.changes for each in again):
            return False
        # A script that comes before the export is there to look at the last pass's file.
        own = self.by_place.get(reader.path.replace(current, earlier, 1), ())
        return not any(0 < each.at <= written.at for each in own)

    def changed_since(self, count: int) -> set[str]:
        return {change.path for record in self.records[count:] for change in record.changes}

    def may_differ(self, one: Lane, other: Lane) -> set[str]:
        """The paths at which two lanes may see different versions."""
        paths: set[str] = set()
        for lane, rival in ((one, other), (other, one)):
            for split in lane:
                members = self._written.get(split.group, {})
                twin = next((each for each in rival if each.group == split.group), None)
                if twin is None or twin.kind != split.kind:
                    paths.update(*members.values())
                elif twin.member != split.member:
                    paths.update(members.get(split.member, ()))
        return paths
