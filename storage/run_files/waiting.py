"""A rerun's kept changes that are held back, so that no task sees one before it did in the earlier run."""

import math
from collections import deque
from collections.abc import Iterable, Iterator

from batonflow.schemas.files import Lane, Place
from batonflow.storage.run_files.records import Record


class Waiting:
    """Releases held-back records as the rerun's tasks reach their places."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._top = _Member()
        self._began: dict[str, float] = {}
        for record in records:
            if record.began:
                self._began[record.place.path] = record.number or 0
                continue
            member = self._top
            for split in record.place.lane:
                member = member.groups.setdefault(split.group, {}).setdefault(split.member, _Member())
                if split.kind in ("branch", "called") and len(record.paced_by) < len(split.group):
                    member.for_other_branches.append(record)
            member.records.append(record)

    def take(self, place: Place) -> list[Record]:
        """Those that a task at this place comes after, in order. One may be given more than once."""
        due = {each.number or 0: each for each in self._top.take(place.lane, self._began.get(place.path, math.inf))}
        return [due[number] for number in sorted(due)]


class _Member:
    """The records of one pass or branch."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.for_other_branches: deque[Record] = deque()
        self.groups: dict[str, dict[int, _Member]] = {}
        self._passed: dict[str, int] = {}

    def take(self, lane: Lane, began: float = math.inf) -> Iterator[Record]:
        yield from self.records
        self.records = []
        for group, members in list(self.groups.items()):
            split = next((split for split in lane if split.group == group), None)
            if split is None:  # the task lies after the whole loop or fork
                for member in self.groups.pop(group).values():
                    yield from member.take(())
                continue
            if split.kind == "sequential":
                for earlier in range(self._passed.get(group, 0), split.member):
                    yield from members.pop(earlier, _Member()).take(())
                self._passed[group] = split.member
            elif split.kind != "parallel":
                for queue in (member.for_other_branches for member in members.values()):
                    while queue and (queue[0].number or 0) < began:
                        yield queue.popleft()
            if split.member in members:
                yield from members[split.member].take(lane, began)
