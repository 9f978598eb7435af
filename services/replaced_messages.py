"""Finds the runs that go on a superseded message, when a flow's new one with other variables has taken its place."""

from collections import defaultdict
from typing import NamedTuple

from batonflow.engine.graphs import reachable
from batonflow.engine.timestamps import id_prefix, time_of_id
from batonflow.schemas.errors import Refusal
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.services.void_messages import void_runs
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.tables.messages import StoredMessage, read_variables
from batonflow.storage.tables.senders import Sender
from batonflow.storage.tables.taken_messages import sent_between, taken_between

_CLOCK_SKEW_MS = 3_600_000  # a run and its message may get their ids on different servers


class Replaced(NamedTuple):
    runs: list[Sender]  # the one that holds the old message, and then its callers
    old: str
    new: str


async def may_take_messages(app: App, tenant: str, job: str, version: int | None = None) -> bool:
    """Whether a node of the flow, or of one that it calls, may wait for a message."""
    if version is None:
        if not (flow := app.catalog.get_if_readable(FLOW, tenant, job)):
            return True
        version = flow.version
    try:
        return (await app.plans.get(tenant, job, version)).may_take_messages
    except Refusal:
        return True


class Replacements:
    """Serves the new messages of one address."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._senders = Senders(app)
        self._lineages: dict[str, set[str]] = {}  # of all that led to each message
        self._repeaters: dict[str, set[str]] = {}  # of each message that is superseded
        self._variables: dict[str, Variables] = {}
        self._reruns: defaultdict[str, list[str]] = defaultdict(list)

    async def find(self, messages: list[StoredMessage]) -> list[Replaced]:
        database, senders = self._app.database, self._senders
        await self._trace(messages)
        if not (first := min((id for each in self._lineages.values() for id in each), default=None)):
            return []
        after = id_prefix(max(0, time_of_id(first) - _CLOCK_SKEW_MS))
        span = messages[0].address, after, max(each.id for each in messages)
        takers: defaultdict[str, list[str]] = defaultdict(list)
        for taken in await taken_between(database, *span):
            takers[taken.message].append(taken.run)
        if not takers:
            return []
        sent = await sent_between(database, *span)
        await self._trace(sent)
        for each in sent:
            if repeaters := await senders.repeaters_of(each.led_to_by()):
                self._repeaters[each.id] = {run.id for run in repeaters}
        if takers.keys().isdisjoint(self._repeaters):
            return []
        self._variables = await read_variables(database, [each.id for each in sent])
        await senders.read(run for id in self._repeaters for run in takers.get(id, ()))
        for run in senders.runs.values():
            if run.rerun_of and run.started_at is not None:
                self._reruns[run.rerun_of].append(run.id)
        found: dict[tuple[str, str], Replaced] = {}
        for new in (each for each in messages if each.id not in self._repeaters):
            for old in self._replaced_by(new, sent):
                # The rerun that asked again has an old message only by choice, which is watched elsewhere.
                for taker in (
                    id for id in takers.get(old, ()) if self._repeaters[old].isdisjoint(self._asked(id, new))
                ):
                    if runs := await self._holders(taker, old):
                        found[runs[0].id, old] = Replaced(runs, old, new.id)
        voids = await void_runs(self._app, {id for id, _ in found})
        return [each for (id, _), each in found.items() if not (id in voids and voids[id].repeats)]

    async def _trace(self, messages: list[StoredMessage]) -> None:
        await self._senders.read(it.run for each in messages for it in each.led_to_by())
        for each in messages:
            self._lineages[each.id] = {id for it in each.led_to_by() for id in self._senders.lineage(it.run)}

    def _asked(self, taker: str, new: StoredMessage) -> set[str]:
        """The runs that have led both to the taker and to the new message."""
        return self._senders.lineage(taker) & self._lineages[new.id]

    def _replaced_by(self, new: StoredMessage, sent: list[StoredMessage]) -> list[str]:
        """A run may send many with one name and key, so each earlier try is compared by itself."""
        runs, lineage = self._senders.runs, self._lineages[new.id]
        sent = [each for each in sent if each.id <= new.id]
        olds = [each for each in sent if not lineage.isdisjoint(self._repeaters.get(each.id, ()))]
        reruns = {id for each in olds for id in self._repeaters[each.id]} & lineage
        jobs = {run.job for id in reruns for run in (runs[id], self._senders.top_of(runs[id]))}
        tries: defaultdict[tuple[str, ...], list[StoredMessage]] = defaultdict(list)
        for old in olds:
            roots = (runs[it.root] for it in old.led_to_by() if it.root in runs)
            tries[tuple(root.id for root in roots if root.job in jobs)].append(old)
        news = [it for it in sent if it.id not in self._repeaters and not reruns.isdisjoint(self._lineages[it.id])]
        return [id for each in tries.values() for id in self._changed(each, news)] if news else []

    def _changed(self, olds: list[StoredMessage], news: list[StoredMessage]) -> list[str]:
        """Those of `olds` that the last of `news` may correct. Only one run's messages come in a fixed order."""
        *earlier, last = (self._variables.get(each.id, {}) for each in news)
        left = {each.id: self._variables.get(each.id, {}) for each in olds}
        if all(len({each.sender for each in side}) == 1 for side in (olds, news)):
            return [each.id for each in olds[len(earlier) : len(news)] if left[each.id] != last]
        for variables in earlier:
            left.pop(next((id for id, each in left.items() if each == variables), ""), None)
        return [] if last in left.values() else list(left)

    async def _holders(self, taker: str, old: str) -> list[Sender]:
        """The taker and its callers. A rerun of one stands in for it if it keeps the message, or else none is left."""
        senders, found = self._senders, list[Sender]()
        run = senders.runs.get(taker)
        while run:
            if (last := max(reachable([run.id], lambda id: self._reruns.get(id, ())))) != run.id:
                spec = (await self._app.journals.read_specs([last])).get(last)
                if not (spec and any(old in it.messages for each in (spec.kept or {}).values() for it in each)):
                    return []
                run, found = senders.runs[last], []
            found.append(run)
            run = senders.runs.get(senders.first_of(run).parent or "")
        return found
