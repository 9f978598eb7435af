"""One tenant's resources: who holds each, who waits, and whose turn it is."""

import heapq
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from batonflow.actors.fair_queue import FairQueue, Rank, note_given_back, note_taken
from batonflow.schemas.messages.resources import ClaimResources
from batonflow.schemas.tasks import Holdings

Names = tuple[str, ...]


@dataclass(slots=True, eq=False)
class ResourceClaim:
    """One task's claim on all its resources."""

    request: ClaimResources
    since: int
    held: bool = False


@dataclass(slots=True)
class _Group:
    """The claims that wait for the same resources."""

    queue: FairQueue[ResourceClaim] = field(default_factory=FairQueue)
    passed_over: set[str] = field(default_factory=set)  # those that went to a later claim since its last turn


class Ledger:
    """A claim gets all its resources at once or none, so no two can wait for each other."""

    def __init__(self, capacity_of: Callable[[str], int]) -> None:
        self._capacity_of = capacity_of
        self._groups: dict[Names, _Group] = {}
        self._by_tree = Holdings(sys.maxsize)
        self._turn = itertools.count().__next__  # stands for the time, of which only the order matters
        self.claims: dict[tuple[str, int], ResourceClaim] = {}  # by run and number
        self.holders: defaultdict[str, dict[ResourceClaim, None]] = defaultdict(dict)
        self.waiting: Counter[str] = Counter()

    def add(self, claim: ResourceClaim) -> None:
        request = claim.request
        self.claims[request.run_id, request.number] = claim
        if claim.held:
            self._hold(claim)
        else:
            self._groups.setdefault(request.names, _Group()).queue.add(request.share, claim, self._turn())
            self.waiting.update(request.names)

    def _hold(self, claim: ResourceClaim) -> None:
        claim.held = True
        note_taken(self._by_tree, claim.request.tenant, claim.request.share.tree)
        for name in claim.request.names:
            self.holders[name][claim] = None

    def remove(self, claim: ResourceClaim) -> None:
        request = claim.request
        del self.claims[request.run_id, request.number]
        if claim.held:
            note_given_back(self._by_tree, request.tenant, request.share.tree)
            for name in request.names:
                del self.holders[name][claim]
        else:
            self._groups[request.names].queue.remove(request.share, claim)
            self._stop_waiting(request.names)

    def _stop_waiting(self, names: Names) -> None:
        self.waiting.subtract(names)
        if not self._groups[names].queue:
            del self._groups[names]

    def grant(self) -> Iterator[ResourceClaim]:
        """Grant, in turn, each claim whose resources all have room.

        A later claim may pass one that waits for something else. But once that one has been passed over for each
        resource that it lacks, a place is kept for it in the others, or it might never find all free at once.
        """
        turns = [self._turn_of(names) for names in self._groups]
        heapq.heapify(turns)
        kept: Counter[str] = Counter()
        passed: list[Names] = []
        while turns:
            _, names = heapq.heappop(turns)
            group = self._groups[names]
            if full := {name for name in names if len(self.holders[name]) + kept[name] >= self._capacity_of(name)}:
                passed.append(names)
                if full <= group.passed_over and all(map(self._capacity_of, full)):
                    kept.update(names)
                continue
            turn = group.queue.next_turn(self._by_tree)
            assert turn
            claim = group.queue.take(turn.line, self._turn())
            group.passed_over.clear()
            for earlier in passed:
                self._groups[earlier].passed_over.update(names)
            self._stop_waiting(names)
            self._hold(claim)
            if group.queue:
                heapq.heappush(turns, self._turn_of(names))
            yield claim

    def _turn_of(self, names: Names) -> tuple[Rank, Names]:
        turn = self._groups[names].queue.next_turn(self._by_tree)
        assert turn
        return (0, 0, *turn.rank[2:]), names  # the tenant is the same for all

    def waiting_for(self, name: str) -> Iterator[ResourceClaim]:
        return (claim for claim in self.claims.values() if not claim.held and name in claim.request.names)
