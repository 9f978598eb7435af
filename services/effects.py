"""The outside effects that repeating a run makes happen again, whichever run of its line of reruns had them."""

from collections import Counter
from collections.abc import Set

from batonflow.engine.machine.kept_effects import originals_of, possible_effects
from batonflow.engine.machine.reruns import visits_with_effects, was_kept
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.requests import Repeat
from batonflow.services.app import App


class _Tally:
    """What one run did, or took from those before it."""

    def __init__(self, visits: Set[int] | None) -> None:
        self.wanted = visits  # of the run that is read next. None stands for all
        self.kept: set[Visit] = set()
        self.times: Counter[str] = Counter()


class Effects:
    def __init__(self) -> None:
        self.origins: set[str] = set()  # the children, and the sends as a sent message's id names them
        self._nodes: dict[str, Node] = {}
        self._times: Counter[str] = Counter()

    @property
    def repeats(self) -> list[Repeat]:
        return [
            Repeat(node.id, node.name, node.task.node_type if node.task else node.tag, self._times[node.id])
            for node in self._nodes.values()
        ]

    async def read(self, app: App, run: Run, visits: Set[int] | None = None) -> "Effects":
        """Of these visits, or of the whole run. It must have forgotten none."""
        tallies, is_whole = [_Tally(visits)], visits is None
        while tallies:
            for tally in tallies:
                self._count(tally, run)
            # A rerun that did not get to its end may have stopped short of what the run before it did.
            is_whole = is_whole and run.status != "succeeded"
            is_needed = is_whole or any(tally.kept for tally in tallies)
            loaded = await app.journals.load_history(run.spec.rerun_of) if is_needed and run.spec.rerun_of else None
            for tally in tallies:
                if loaded and tally.kept:
                    tally.wanted = originals_of(tally.kept, run, loaded[0])
                else:
                    self._close(tally)
            if not loaded:
                break
            run, tallies = loaded[0], [tally for tally in tallies if tally.kept] + [_Tally(None)] * is_whole
        return self

    def _count(self, tally: _Tally, run: Run) -> None:
        tally.kept = set()
        for visit in visits_with_effects(run):
            if tally.wanted is not None and visit.id not in tally.wanted:
                continue
            if was_kept(run, visit):
                tally.kept.add(visit)
            else:
                self._add(tally, visit.node)
                if visit.child or visit.node.kind is Kind.SEND:
                    self.origins.add(visit.child or f"{run.id}:{visit.id}")

    def _add(self, tally: _Tally, node: Node) -> None:
        self._nodes.setdefault(node.id, node)
        tally.times[node.id] += 1

    def _close(self, tally: _Tally) -> None:
        for visit in sorted(tally.kept, key=lambda visit: visit.id):
            for node in possible_effects(visit.node):
                self._add(tally, node)
        self._times |= tally.times
