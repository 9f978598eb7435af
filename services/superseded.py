"""Works out which of flows' messages no longer stand.

One is superseded once a rerun, or a start by hand, repeats a send which led to it. It is also void once a message that
led to it is discarded.

It is read from the runs and messages and never stored, so it holds for a message that comes late, and a rerun that is
called off leaves nothing to undo. A message from outside has no origins, and costs no query.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from batonflow.engine.graphs import reachable
from batonflow.schemas.runs import RunSpec
from batonflow.services.app import App
from batonflow.storage.tables.messages import Cause, Origin, StoredMessage, causes_in, newest_for_condition
from batonflow.storage.tables.repeated_messages import not_had
from batonflow.storage.tables.senders import Sender, discarded_among, roots_sending, with_reruns

_PAGE = 100


class Senders:
    """It remembers what it has read, so it serves one round or request."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._asked: set[str] = set()
        self._reruns: defaultdict[str, set[str]] = defaultdict(set)
        self._resends: dict[str, frozenset[str] | None] = {}
        self._specs: dict[str, RunSpec | None] = {}
        self._sent_later_by: dict[tuple[str, str], list[str]] = {}  # by work and root
        self._is_discarded: dict[str, bool] = {}
        self.runs: dict[str, Sender] = {}

    async def read(self, run_ids: Iterable[str]) -> None:
        """With all that called them, that they repeat and that repeat them."""
        while wanted := set(run_ids) - self._asked:
            self._asked |= wanted
            found = await with_reruns(self._app.database, wanted)
            for run in found:
                self.runs[run.id] = run
                if run.rerun_of:
                    self._reruns[run.rerun_of].add(run.id)
            run_ids = [id for run in found for id in (run.id, run.parent, run.rerun_of) if id]

    async def read_sends(self, origins: Iterable[Origin]) -> None:
        """Their runs, and the later ones that have sent the same work."""
        sends = list(origins)
        await self.read([each.run for each in sends])
        if new := {(it.work, it.root) for it in sends if it.work and (it.work, it.root) not in self._sent_later_by}:
            roots: defaultdict[str, list[str]] = defaultdict(list)
            works, oldest = {work for work, _ in new}, min(root for _, root in new)
            for work, root in await roots_sending(self._app.database, works, oldest):
                roots[work].append(root)
            later = {(work, root): sorted(id for id in roots[work] if id > root) for work, root in new}
            await self.read({id for each in later.values() for id in each})
            self._sent_later_by |= later

    async def read_causes(self, causes: Iterable[Cause]) -> None:
        if new := {each.message for each in causes if each.message not in self._is_discarded}:
            discarded = await discarded_among(self._app.database, new)
            self._is_discarded |= {id: id in discarded for id in new}

    def nearest(self, origins: list[Origin]) -> dict[str, Origin]:
        """The last send of each job. A run that serves many requests answers the last. Their runs must be read."""
        found: dict[str, Origin] = {}
        for each in origins:
            if root := self.runs.get(each.root):
                found.setdefault(root.job, each)
        return found

    def lineage(self, run_id: str) -> set[str]:
        """It and the runs whose work it does: those that it repeats or was called by, and so on."""

        def above(id: str) -> Iterable[str]:
            return filter(None, (run.parent, run.rerun_of)) if (run := self.runs.get(id)) else ()

        return reachable([run_id], above)

    def first_of(self, run: Sender) -> Sender:
        """The first of its line of reruns."""
        while earlier := self.runs.get(run.rerun_of or ""):
            run = earlier
        return run

    def top_of(self, run: Sender) -> Sender:
        """The run above all its callers. The rerun of a child takes the child's place."""
        while caller := self.runs.get(self.first_of(run).parent or ""):
            run = caller
        return run

    async def superseded(self, messages: Iterable[StoredMessage]) -> dict[str, Sender]:
        """The run that has superseded each, by the message's id."""
        origins = {each.id: each.led_to_by() for each in messages}
        await self.read_sends(it for each in origins.values() for it in each)
        return {id: rerun for id, each in origins.items() if (rerun := await self.repeater_of(each))}

    async def discarded_causes(self, messages: Iterable[StoredMessage]) -> dict[str, str]:
        """The discarded message that led to each, by the message's id."""
        causes = {each.id: causes_in(each.causes) for each in messages}
        await self.read_causes(it for each in causes.values() for it in each)
        return {id: cause for id, each in causes.items() if (cause := await self.discarded_of(each))}

    async def discarded_of(self, causes: list[Cause]) -> str | None:
        await self.read_causes(causes)
        return next((each.message for each in causes if self._is_discarded[each.message]), None)

    async def is_void(self, origins: list[Origin], causes: list[Cause]) -> bool:
        return bool(await self.repeater_of(origins) or await self.discarded_of(causes))

    async def standing(self, messages: list[StoredMessage]) -> list[StoredMessage]:
        void = {*await self.superseded(messages), *await self.discarded_causes(messages)}
        return [each for each in messages if each.id not in void]

    async def missed(
        self, address: bytes, job: str, day: str, after: str, limit: int, roots: Container[str]
    ) -> list[StoredMessage]:
        """As `not_had`, without those that are void or that answer other roots than these."""
        found: list[StoredMessage] = []
        while len(found) < limit and (page := await not_had(self._app.database, address, job, day, after, _PAGE)):
            theirs = [each for each in page if not each.is_reply_for(job) or each.askers()[job] in roots]
            found += await self.standing(theirs)
            if len(page) < _PAGE:
                break
            after = page[-1].id
        return found[:limit]

    async def newest_for_condition(self, address: bytes, dates: Sequence[str], job: str) -> StoredMessage | None:
        """The answer to an old send may come after the answer to the new one."""
        message = await newest_for_condition(self._app.database, address, dates, job)
        while message and not await self.standing([message]):
            message = await newest_for_condition(self._app.database, address, dates, job, before=message.id)
        return message

    async def repeater_of(self, origins: list[Origin]) -> Sender | None:
        return next(iter(await self.repeaters_of(origins)), None)

    async def repeaters_of(self, origins: list[Origin]) -> list[Sender]:
        """A rerun of one that has repeated a send goes on for it, so it counts too."""
        await self.read_sends(origins)
        found: dict[str, Sender] = {}
        for send in self.nearest(origins).values() if self._reruns else ():
            lineage = self.lineage(send.run)
            for rerun in self._reruns_after(send.run, lineage):
                resends = await self._resends_of(rerun.id)
                repeats = resends is None or f"{send.run}:{send.visit}" in resends or not resends.isdisjoint(lineage)
                if repeats or rerun.rerun_of in found:
                    found[rerun.id] = rerun
        for send in self.nearest(origins).values():
            for later in self._sent_later_by.get((send.work, send.root), ()):
                if later in self.runs and await self._starts_afresh(self.runs[later], self.runs[send.root]):
                    line = sorted(reachable([later], lambda id: self._reruns.get(id, ())))
                    found |= {id: self.runs[id] for id in line if self.runs[id].started_at is not None}
        return list(found.values())

    async def _starts_afresh(self, later: Sender, earlier: Sender) -> bool:
        """Whether a person has started the same job again, for the same date and with the same variables."""
        start = self.first_of(later)
        if (later.job, later.business_date) != (earlier.job, earlier.business_date) or start.id <= earlier.id:
            return False
        first, new, old = [await self._spec_of(each.id) for each in (start, later, earlier)]
        if not (first and new and old):
            return False
        # The followers of a backfill name its user too.
        is_by_hand = bool(first.started_by) and not (first.trigger or first.caller or first.followers)
        return is_by_hand and (new.variables, new.sealed) == (old.variables, old.sealed)

    async def _spec_of(self, run_id: str) -> RunSpec | None:
        if run_id not in self._specs:
            self._specs[run_id] = (await self._app.journals.read_specs([run_id])).get(run_id)
        return self._specs[run_id]

    def _reruns_after(self, run_id: str, lineage: set[str]) -> Iterator[Sender]:
        """Those of the run and its callers, and later ones of the runs that those repeat."""

        def reruns_of(id: str) -> Iterable[str]:
            return self._reruns.get(id, ())

        callers = reachable([run_id], lambda id: filter(None, [run.parent if (run := self.runs.get(id)) else None]))
        direct = reachable(callers, reruns_of)
        for id in sorted(reachable(lineage, reruns_of) - lineage):
            if self.runs[id].started_at is not None and (id in direct or id > run_id):
                yield self.runs[id]

    async def _resends_of(self, rerun_id: str) -> frozenset[str] | None:
        """None for a whole rerun, which repeats every send."""
        if rerun_id not in self._resends:
            spec = (await self._app.journals.read_specs([rerun_id])).get(rerun_id)
            self._resends[rerun_id] = frozenset(spec.resends) if spec and spec.rerun_from else None
        return self._resends[rerun_id]

    async def chose_same_messages(self, run_id: str) -> bool:
        """For the run as a rerun, or in an action on it."""
        run = (await self._app.journals.load_all([run_id])).get(run_id)
        return bool(run and (run.spec.same_messages or any(each.same_messages for each in run.actions.values())))
