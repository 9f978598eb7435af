"""Goes on watching the files that a run waited for, and flags the run if their content is replaced."""

import asyncio
from datetime import date, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.runs.assignments import Assignments
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.observations import FilesSeen, Observation, judge_files
from batonflow.engine.schedules.business_days import business_days
from batonflow.schemas.errors import Refusal, Unavailable
from batonflow.schemas.messages.admission import WatchFiles
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.conditions import kind_of
from batonflow.services.conditions.checks import Check
from batonflow.services.conditions.files import Files, read_contents
from batonflow.services.conditions.probing import Prober
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.projects import home_of
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.tables.inputs import FILE_WATCH, note_replaced, watches_of
from batonflow.storage.tables.runs import read_summary

LONGEST_WATCH_DAYS = 7


class _Watch(msgspec.Struct):
    """As it is stored."""

    asked: WatchFiles
    until: int
    listing: FilesSeen
    contents: dict[str, str] | None = None  # a digest for each file. Empty if they could not be read

    @property
    def key(self) -> tuple[str, ...]:
        return self.asked.tenant, self.asked.job, self.asked.name, self.asked.path


class FileWatches(PartitionService):
    """Of a job's runs that waited for one path, only the last is watched."""

    handles = (WatchFiles,)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._prober = Prober(context.app)
        self._assignments = Assignments(context.app)
        self._loaded: list[_Watch] = []
        self._watches: dict[tuple[str, ...], tuple[_Watch, asyncio.Task[None]]] = {}

    def receive(self, message: Any, reply: ReplyTo) -> None:
        watch = _Watch(message, self._end_of(message), msgspec.convert(message.listing, FilesSeen))
        other, task = self._watches.get(watch.key, (None, None))
        if other is None or (other.asked.run_id <= message.run_id and other.asked != message):
            if other and task:
                task.cancel()
                self._drop(other)
            self._save(watch)
            self._spawn(watch)
        self.context.committer.reply_after(reply)

    def _end_of(self, asked: WatchFiles) -> int:
        """When the job's next business date begins. A run for an old date is watched like one for today."""
        graph, tenant = self._app.graph, asked.tenant
        job = graph.dated(tenant, asked.job)
        days = business_days(job_zone(job, self._app.settings.timezone), job.day_starts)
        today = days.date_of(self._app.clock.now() // 1000)

        def next_after(day: date) -> date:
            later = [day + timedelta(days=count) for count in range(1, LONGEST_WATCH_DAYS + 1)]
            return next((each for each in later if graph.due(tenant, asked.job, str(each)).is_awaited), later[-1])

        own = min(date.fromisoformat(asked.business_date), today)
        # A path with no date in it is about to hold the next date's files.
        if asked.path == asked.condition.path.strip() and next_after(own) == today:
            return 0
        return days.first_instant(next_after(today)) * 1000

    def _save(self, watch: _Watch) -> None:
        asked = watch.asked
        row = asked.run_id, asked.name, asked.partition(self._app.partitions), encode_json(watch)
        self.context.committer.batch.put(FILE_WATCH, row)

    def _drop(self, watch: _Watch) -> None:
        del self._watches[watch.key]
        self.context.committer.batch.delete(FILE_WATCH, watch.asked.run_id, watch.asked.name)

    def _spawn(self, watch: _Watch) -> None:
        self._watches[watch.key] = watch, self.context.background.spawn(self._follow(watch))

    async def _follow(self, watch: _Watch) -> None:
        asked, clock = watch.asked, self._app.clock
        files = Files(asked.path, asked.flag, getattr(asked.condition, "connection", None), asked.host)
        seen: dict[str, Observation] = {}
        while (began := clock.now()) < watch.until:
            pool = self._assignments.pool(asked.tenant, asked.job)
            project = home_of(self._app.catalog, asked.tenant, asked.job)
            check = Check(type(kind_of(asked.condition)), asked.tenant, pool, files, "", files.connection, project)
            seen = await check.look(self._prober, seen)
            (observation,) = seen.values()
            look_at = began + parse_duration_ms(asked.condition.every)
            if (listing := observation.files) and listing.count:
                # A sender may replace a file and leave the old flag, so files that have settled count without one.
                ways = asked.condition, replace(asked.condition, flag=None, min_age=None)
                judgements = [judge_files(each, observation, began) for each in ways]
                if listing.digest == watch.listing.digest or any(each.state == "met" for each in judgements):
                    await self._compare(watch, listing, check)
                else:
                    look_at = min(look_at, *(each.look_at or look_at for each in judgements))
            await clock.reach(look_at)
        self._drop(watch)

    async def _compare(self, watch: _Watch, listing: FilesSeen, check: Check) -> None:
        """Contents are read once at first, and then only when a name, size or time has changed."""
        before, is_same = watch.listing, listing.digest == watch.listing.digest
        if is_same and watch.contents is not None:
            return
        try:
            digest, contents = await read_contents(self._prober, check.tenant, check.pool, check.target)
        except Unavailable:
            return
        except Refusal:
            digest, contents = listing.digest, {}
        if digest != listing.digest:  # they changed again meanwhile
            return
        if is_same:
            note = None
        elif watch.contents and contents:
            changed = [name for name, content in contents.items() if watch.contents.get(name) != content]
            note = changed and say(
                "{file}{more} came with different content",
                file=changed[0],
                more=say(" and more") if changed[1:] else "",
            )
        elif listing.count < before.count and (listing.newest or 0) <= (before.newest or 0):
            note = None  # some were only moved away
        else:
            note = say("{file} came again, and its content could not be compared", file=listing.first)
        if note:
            await self._flag(watch.asked, note, listing.digest)
        watch.listing, watch.contents = listing, (watch.contents or {}) | contents if contents else {}
        self._save(watch)

    async def _flag(self, asked: WatchFiles, note: str, digest: str) -> None:
        run = await read_summary(self._app.database, asked.tenant, asked.run_id)
        if run and run.started_at:  # one that still queues will read the new files
            note = say("condition {name}: {error}", name=asked.name, error=note)
            note_replaced(self.context.committer.batch, run.id, note, self._app.clock.now())
            redo = f"batonflow redo {asked.job} --business-date {asked.business_date}"
            text = say(
                "For {business_date}, after the run had started, {note}. To use it: {redo}",
                business_date=asked.business_date,
                note=note,
                redo=redo,
            )
            alert = RaiseAlert(
                asked.tenant, asked.job, "input_replaced", f"{run.id}:{asked.name}:{digest}", text, run.id
            )
            self.context.outbox.enqueue(asked.partition(self._app.partitions), alert)

    async def on_assigned(self, partitions: list[int]) -> None:
        self._loaded = [
            msgspec.json.decode(body, type=_Watch) for body in await watches_of(self._app.database, partitions)
        ]

    def on_ready(self, partitions: list[int]) -> None:
        while self._loaded:
            self._spawn(self._loaded.pop())

    def on_revoked(self, partitions: set[int]) -> None:
        for key, (watch, task) in list(self._watches.items()):
            if watch.asked.partition(self._app.partitions) in partitions:
                task.cancel()
                del self._watches[key]
