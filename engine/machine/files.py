"""What a run knows of its files: where each task stands, how much its folder holds, and what a rerun keeps."""

import bisect
import weakref

from msgspec.structs import replace

from batonflow.engine.forks import Branches, find_branches, may_touch_files
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.errors import Forbidden
from batonflow.schemas.events import FilesNoted
from batonflow.schemas.files import FileAccess, FileRewind, FolderFacts, Place, Split
from batonflow.schemas.messages.files import NoteFiles
from batonflow.schemas.values import as_text

_LONGEST_ITEM = 1000
_branches: weakref.WeakKeyDictionary[Plan, Branches] = weakref.WeakKeyDictionary()


class _Arrivals:
    """Counts the tokens that come to each node, since a flow may go round."""

    def __init__(self) -> None:
        self._counted = 1
        self._visits: dict[tuple[int, Node], list[int]] = {}

    def before(self, run: Run, visit: Visit, node: Node) -> int:
        """How many visits to `node` in this visit's scope came before it."""
        for each in run.visits[self._counted :]:
            if each.scope and each.index is None:
                self._visits.setdefault((each.scope.id, each.node), []).append(each.id)
        self._counted = len(run.visits)
        assert visit.scope
        remembered = bisect.bisect_left(self._visits.get((visit.scope.id, node), ()), visit.id)
        return remembered + run.arrivals.get((-visit.id, node.id), run.arrivals.get((visit.scope.id, node.id), 0))


_arrivals: weakref.WeakKeyDictionary[Run, _Arrivals] = weakref.WeakKeyDictionary()


def forget_arrivals(run: Run, forgotten: list[Visit]) -> None:
    """Count them by open scope and node. An open visit, keyed by minus its number, counts only those before it."""
    numbers: dict[tuple[int, str], list[int]] = {}
    for visit in forgotten:
        if visit.scope and visit.index is None:
            numbers.setdefault((visit.scope.id, visit.node.id), []).append(visit.id)
    counts = {key: count for key, count in run.arrivals.items() if key[0] == 0 or abs(key[0]) in run.open}
    for visit in run.open.values():
        assert visit.scope
        forks = [fork for fork, _ in _branches_of(run.plan).get(visit.node, ())]
        for node in (visit.node, *forks) if visit.index is None else ():
            in_scope = visit.scope.id, node.id
            earlier = run.arrivals.get((-visit.id, node.id), run.arrivals.get(in_scope, 0))
            counts[-visit.id, node.id] = earlier + bisect.bisect_left(numbers.get(in_scope, ()), visit.id)
    for key, each in numbers.items():
        if key[0] == 0 or key[0] in run.open:
            counts[key] = counts.get(key, 0) + len(each)
    run.arrivals = counts
    _arrivals.pop(run, None)


def _branches_of(plan: Plan) -> Branches:
    if plan not in _branches:
        _branches[plan] = find_branches(plan.nodes.values())
    return _branches[plan]


def access_for(step: Step, visit: Visit, attempt: int) -> FileAccess:
    retried = attempt > 1 and not visit.failures and not visit.losses  # a person's retry resets these counts
    retried = retried and visit.attempts[attempt - 2].outcome != "cancelled"
    return FileAccess(place_of(step.run, visit), step.now, retried, step.run.host)


def place_of_call(run: Run, visit: Visit) -> Place:
    place = place_of(run, visit)
    return Place(place.path, tuple(replace(at, kind="called") if at.kind == "branch" else at for at in place.lane))


def place_of(run: Run, visit: Visit) -> Place:
    scope = visit.scope
    if scope is None:
        return (run.spec.caller.place or Place(f"/{run.id}")) if run.spec.caller else Place()
    outer = place_of(run, scope)
    if visit.index is not None:
        assert visit.node.loop
        item = as_text(scope.loop.items[visit.index])[:_LONGEST_ITEM] if scope.loop and scope.loop.items else ""
        split = Split(outer.path, visit.index, "sequential" if visit.node.loop.sequential else "parallel", item)
        return Place(f"{outer.path}/{visit.index}", (*outer.lane, split))
    arrivals = _arrivals.get(run) or _arrivals.setdefault(run, _Arrivals())
    splits = [
        Split(f"{outer.path}/{fork.id}<{arrivals.before(run, visit, fork) + (fork is visit.node)}", branch, "branch")
        for fork, branch in _branches_of(run.plan).get(visit.node, ())
    ]
    return Place(f"{outer.path}/{visit.node.id}#{arrivals.before(run, visit, visit.node)}", (*outer.lane, *splits))


def on_note_files(step: Step, note: NoteFiles) -> FolderFacts | None:
    run = step.run
    if note.host and note.host != run.host:
        raise Forbidden(f"run {run.id} does not keep its files on {note.host}")
    if note.records > run.file_records:
        step.record(FilesNoted(note.records))
    if note.records:
        return None
    used = not run.spec.file_history and any(_wrote(visit) and visit.ended_at for visit in run.visits)
    return FolderFacts(run.file_records, used, run.spec.rewind)


def plan_rewind(run: Run, owner: Run, repeated: set[int]) -> FileRewind | None:
    """Where a rerun of `run` gets its files, unless it starts with none. `owner` has the folder that `run` used."""
    own = owner.spec.rewind
    around = set(repeated)
    for visit in reversed(run.visits):
        if visit.scope and visit.id in around:
            around.add(visit.scope.id)
    kept = [
        visit
        for visit in run.visits
        if visit.scope and visit.id not in around and (visit.scope is run.root or visit.scope.id in around)
    ]
    if not owner.spec.file_history:
        return _rewind_without_history(run, owner, repeated)
    paths = [place_of(run, visit).path for visit in kept if may_touch_files(visit.node)]
    inherits = own is not None and own.called_at > 0
    if not (owner.file_records or own) or not (kept or run.spec.caller or inherits):
        return None
    rewind = FileRewind(owner.id, owner.file_records, paths, aliases=[owner.id, *(own.aliases if own else ())])
    if not owner.file_records:
        rewind.earlier = own
    if run.spec.caller:
        rewind.child, rewind.called_at = place_of(run, run.root), run.created_at
    elif own:
        rewind.called_at = own.called_at
    return rewind


def _rewind_without_history(run: Run, owner: Run, repeated: set[int]) -> FileRewind | None:
    writers = [visit for visit in run.visits if _wrote(visit)]
    callers = [visit for visit in owner.visits if _wrote(visit) and visit.child != run.id] if run.spec.caller else []
    if not owner.host or not (callers or any(visit.id not in repeated for visit in writers)):
        return None
    starts = [visit.started_at for visit in writers if visit.id in repeated]
    return FileRewind(owner.id, 0, unchanged_since=min(starts, default=run.ended_at), aliases=[owner.id])


def _wrote(visit: Visit) -> bool:
    """It may have changed the folder, in this run or in one that this run repeats."""
    node = visit.node
    if visit.scope is None or (node.task and node.task.node_type == "mail") or not may_touch_files(node):
        return False
    return bool(visit.attempts or visit.child or visit.state == "skipped")
