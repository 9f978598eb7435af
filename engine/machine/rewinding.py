"""The values that a rerun starts with and that its kept visits set, which repeated visits see as they were."""

from collections import defaultdict

from batonflow.engine.machine.history import History, Write
from batonflow.engine.machine.precedence import Precedence
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.machine.variables import difference, holder_of, plus
from batonflow.engine.plan import Kind
from batonflow.schemas.errors import Conflict
from batonflow.schemas.runs import Change, KeptWrite
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables


def _loops_around(visit: Visit) -> list[Visit]:
    return [at.scope for at in visit.outwards() if at.index is not None and at.scope]


class Rewind:
    """`units` gives, for each visit that is kept, the outermost kept visit around it, which is passed as a whole."""

    def __init__(self, run: Run, history: History, units: dict[Visit, Visit], given: Variables) -> None:
        self.variables = dict(run.spec.variables)
        self.locals: dict[Visit, Variables] = defaultdict(dict)  # for visits that are done again
        self.corrected: dict[str, int] = {}  # the last correction of each of the run's variables
        self.lapsed: list[Write] = []  # corrections of values that are worked out again
        self._run, self._history, self._units, self._given = run, history, units, given
        self._writes: dict[Visit, list[KeptWrite]] = defaultdict(list)
        self._latest: dict[tuple[Visit, str], KeptWrite | None] = {}  # none if that write is not kept
        self._revised: list[tuple[Visit, Write]] = []
        self._repeated_writers: dict[str, list[Visit]] = defaultdict(list)
        self._precedence = Precedence()
        self._setters = self._overtaken_setters()  # the last visit that set each value outright
        self._repeated_since: dict[tuple[Visit, str], Visit] = {}  # a repeated one that has changed it since
        for write in history.writes:
            if write.writer is None:
                self._correct(write)
            elif unit := units.get(write.writer):
                self._keep(unit, write)
            else:
                self._latest[write.holder, write.name] = None
                self._repeated_writers[write.name].append(write.writer)
                self._repeated_since[write.holder, write.name] = write.writer
                if write.change == "set":
                    self._setters[write.holder, write.name] = write.writer
        self.variables |= given

    def _overtaken_setters(self) -> dict[tuple[Visit, str], Visit]:
        """If the earlier run was a rerun, it left out each kept value that a later one had already replaced."""
        if not self._run.spec.kept:
            return {}
        written = {(write.writer, write.name) for write in self._history.writes}
        return {
            (holder_of(visit, write.name)[0], write.name): visit
            for visit in self._run.visits[1:]
            if visit.kept and visit not in self._units
            for write in visit.kept.writes
            if write.change == "set" and (visit, write.name) not in written
        }

    def writes_of(self, unit: Visit) -> list[KeptWrite]:
        """The visit's writes, with each stretch of like changes to a name made one."""
        merged: list[KeptWrite] = []
        last: dict[str, KeptWrite] = {}
        for write in self._writes.get(unit, ()):
            earlier = last.get(write.name)
            if earlier and earlier.change == write.change:
                added = write.change == "added"
                earlier.values = [plus(earlier.values[0], write.values[0])] if added else write.values
                earlier.order, earlier.returned, earlier.node = write.order, write.returned, write.node
            else:
                merged.append(write)
                last[write.name] = write
        return merged

    def _keep(self, unit: Visit, write: Write) -> None:
        scopes = [*unit.outwards(), self._run.root]
        if write.holder not in scopes or (write.holder is unit and write.layer != "variable"):
            return  # it ended with the visit, or goes on with its token
        if write.name in self._given:
            if _loops_around(unit):
                raise Conflict(
                    say(
                        "cannot rerun with {name} given: each pass of the loop has a value of its own, from {id}. "
                        "Rerun from that node, or leave {name} out",
                        name=write.name,
                        id=unit.node.id,
                    )
                )
            self._latest[write.holder, write.name] = None
            return
        writes = self._writes[unit]
        is_outer = not write.is_short and any(at.is_parallel_pass for at in scopes[: scopes.index(write.holder)])
        stands_alone = self._stands_alone(unit, write, is_outer)
        if is_outer and write.change != "set":  # the same running value again, for a scope further out
            kept = next(each for each in reversed(writes) if each.name == write.name)
            kept.values += [write.value] if kept.change == "revised" else []
        else:
            amount = difference(write.value, write.before) if write.change == "added" and not stands_alone else None
            change: Change = "set" if stands_alone else "revised" if amount is None else "added"
            value = write.value if amount is None else amount
            node = write.node if change == "set" and write.node != unit.node.id else None
            writes.append(kept := KeptWrite(write.name, change, [value], write.order, write.returned, node))
        self._latest[write.holder, write.name] = kept
        if kept.change == "revised":
            self._revised.append((unit, write))
        elif kept.change == "set":
            self._setters[write.holder, write.name] = unit
            self._repeated_since.pop((write.holder, write.name), None)

    def _stands_alone(self, unit: Visit, write: Write, is_outer: bool) -> bool:
        """Whether to keep the value itself, rather than how it changed the one before.

        A rerun may come to this visit before the one on another branch that set the value which it changed.
        """
        key, is_set = (write.holder, write.name), write.change == "set"
        setter = self._setters.get(key)
        if setter is None or (is_set and setter in self._units):
            return is_set
        if is_set and not any(at.node.is_handler for at in unit.outwards()):
            return True  # of two parallel branches, the one that is repeated ends last
        if self._precedence.holds(setter, unit):
            return is_set
        if is_outer or setter not in self._units or key in self._repeated_since:
            raise Conflict(
                say(
                    "cannot rerun from there: {id}, which would be kept, changed {name} after {id2} had, on another "
                    "branch, and the rerun cannot keep that order. Rerun from a later node, or start a new run",
                    id=unit.node.id,
                    name=write.name,
                    id2=self._repeated_since.get(key, setter).node.id,
                )
            )
        return True

    def _correct(self, write: Write) -> None:
        """A correction takes the place of the value that it corrected. If that is worked out again, it lapses."""
        key = (write.holder, write.name)
        if write.holder is self._run.root:
            self.corrected[write.name] = write.order
        if key not in self._latest:
            if write.holder is self._run.root:
                self.variables[write.name] = write.value
            elif write.change == "corrected" and write.holder not in self._units:
                self.locals[write.holder][write.name] = write.value
        elif kept := self._latest[key]:
            amount = difference(write.value, write.before) if kept.change == "added" else None
            if amount is None:
                kept.values[-1], kept.change = write.value, "revised" if kept.change == "added" else kept.change
            else:
                kept.values[0] = plus(kept.values[0], amount)
        else:
            self.lapsed.append(write)

    def check_running_values(self, repeated: list[Visit]) -> None:
        """A kept sum can be added again to anything. Any other kept running value holds the shares before it."""
        for visit in repeated if self._revised else ():
            for name, _ in () if visit.is_loop else visit.node.outputs:
                self._repeated_writers[name].append(visit)
        # A loop's passes all mingle, so the first writer in a scope speaks for the others there.
        firsts: dict[tuple[Visit, str], dict[Visit | None, Visit]] = defaultdict(dict)
        for name in {write.name for _, write in self._revised}:
            for visit in sorted(self._repeated_writers[name], key=lambda visit: visit.id):
                outermost = next(reversed(_loops_around(visit)), None)
                for holder in () if visit.is_loop else (*visit.outwards(), self._run.root):
                    firsts[holder, name].setdefault(outermost, visit)
        for unit, write in self._revised:
            loops = _loops_around(unit)
            for loop, visit in firsts[write.holder, write.name].items():
                if self._history.entered[visit.id] < write.order or loop in loops:
                    raise Conflict(
                        say(
                            "cannot rerun from there: {id}, which would be kept, built {name} on what {id2} set, which "
                            "would be repeated. Rerun from an earlier node",
                            id=unit.node.id,
                            name=write.name,
                            id2=visit.node.id,
                        )
                    )

    def hide_later_writes(self, chosen: Visit) -> None:
        """The chosen node does not see what a parallel branch set only after it had begun."""
        if chosen.node.kind is Kind.SUBPROCESS or chosen.is_loop or _loops_around(chosen):
            return
        began, own = self._history.began[chosen.id], {name for name, _ in chosen.node.outputs}
        for write in self._history.writes:
            is_later = write.order > began and write.holder is self._run.root and write.writer in self._units
            if is_later and write.name not in own:
                own.add(write.name)
                is_corrected = write.name in self._given or self.corrected.get(write.name, 0) > began
                if write.before is not ABSENT and not is_corrected:
                    self.locals[chosen].setdefault(write.name, write.before)
