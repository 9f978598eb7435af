"""Who gets the next slot or resource.

The tenant that holds the least goes first. Within a tenant the highest priority does, then the tree of runs that holds
the least, and then the one that has waited longest. A tree is a run with all the runs that it has called.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from batonflow.schemas.tasks import Holdings, Share

Item = TypeVar("Item", bound=Hashable)
Rank = tuple[int, int, int, int, float]

# Running tasks are never interrupted, so a newcomer is served at once only if some slots are kept back for it.
SLOTS_FOR_EACH_SPARE = 16


def may_take(held: Holdings, tenant: str, tree: str) -> bool:
    """Whether a free slot may go to this tree.

    Trees that hold several leave a sixteenth of the slots to the other trees. Tenants that hold more than half of that
    leave such a half to the other tenants.
    """
    spare = held.slots // SLOTS_FOR_EACH_SPARE
    if sum(held.tenants.values()) < held.slots - spare:
        return True
    if held.among_tenants and not _has_room(held.tenants, tenant, spare // 2, held.slots - spare // 2):
        return False
    return _has_room(held.trees, tree, 1, held.slots - spare)


def _has_room(counts: dict[str, int], name: str, few: int, limit: int) -> bool:
    """All that hold more than a few must keep within the limit together."""
    own = counts.get(name, 0)
    return own < few or sum(count for other, count in counts.items() if count > few or other == name) < limit


def note_taken(held: Holdings, tenant: str, tree: str) -> None:
    held.tenants[tenant] = held.tenants.pop(tenant, 0) + 1
    held.trees[tree] = held.trees.get(tree, 0) + 1


def note_given_back(held: Holdings, tenant: str, tree: str) -> None:
    held.tenants[tenant] -= 1
    if count := held.trees.pop(tree) - 1:
        held.trees[tree] = count


@dataclass(slots=True, eq=False)
class Line(Generic[Item]):
    """What one tree has waiting at one priority, oldest first."""

    share: Share
    since_s: float  # when it was last served, or began to wait
    items: OrderedDict[Item, None] = field(default_factory=OrderedDict)


class Turn(NamedTuple, Generic[Item]):
    """The line that is next in one queue. Of several queues' turns, the lowest rank goes first."""

    rank: Rank
    line: Line[Item]


class FairQueue(Generic[Item]):
    """Items that wait for the same thing. Their order depends on who holds how much of it at the time."""

    def __init__(self) -> None:
        self._lines: dict[str, dict[int, OrderedDict[str, Line[Item]]]] = {}  # by tenant, priority and tree
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, share: Share, item: Item, since_s: float) -> Line[Item]:
        lines = self._lines.setdefault(share.tenant, {}).setdefault(share.priority, OrderedDict())
        line = lines.get(share.tree)
        if line is None:
            line = lines[share.tree] = Line(share, since_s)
        line.items[item] = None
        self._size += 1
        return line

    def put_back(self, share: Share, item: Item, since_s: float) -> None:
        """Undo a `take`, so that the item loses neither its place nor its turn."""
        line = self.add(share, item, since_s)
        line.since_s = since_s
        line.items.move_to_end(item, last=False)
        self._lines[share.tenant][share.priority].move_to_end(share.tree, last=False)

    def remove(self, share: Share, item: Item) -> None:
        levels = self._lines[share.tenant]
        lines = levels[share.priority]
        items = lines[share.tree].items
        del items[item]
        self._size -= 1
        if not items:
            del lines[share.tree]
            if not lines:
                del levels[share.priority]
                if not levels:
                    del self._lines[share.tenant]

    def take(self, line: Line[Item], now_s: float) -> Item:
        """The line's first item. The line then goes to the back."""
        share, item = line.share, next(iter(line.items))
        line.since_s = now_s
        self._lines[share.tenant][share.priority].move_to_end(share.tree)
        self.remove(share, item)
        return item

    def next_turn(self, held: Holdings) -> Turn[Item] | None:
        """None if all that waits already holds as much as it may."""
        best = None
        served = {tenant: order for order, tenant in enumerate(held.tenants)}
        for tenant, levels in self._lines.items():
            for priority in sorted(levels, reverse=True):
                count, line = _holding_least(levels[priority], held.trees)
                if may_take(held, tenant, line.share.tree):
                    rank = held.tenants.get(tenant, 0), served.get(tenant, -1), -priority, count, line.since_s
                    if best is None or rank < best.rank:
                        best = Turn(rank, line)
                    break
        return best


def _holding_least(lines: OrderedDict[str, Line[Item]], counts: dict[str, int]) -> tuple[int, Line[Item]]:
    """It stops at the first that holds nothing, so it looks at no more lines than there are slots."""
    least = None
    for tree, line in lines.items():
        count = counts.get(tree)
        if not count:
            return 0, line
        if least is None or count < least[0]:
            least = count, line
    assert least
    return least
