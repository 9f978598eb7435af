"""Flags the runs that have started on a message, when a later one meets their condition with other variables."""

from collections import defaultdict

from msgspec.structs import astuple

from batonflow.actors.correlation.reminders import correction_alert, correction_note, due_to_repeat
from batonflow.actors.correlation.work import Item, Work
from batonflow.actors.partitions.service import PartitionContext
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import NoteConditionMet, PublishMessage, WatchMessage
from batonflow.schemas.values import Variables
from batonflow.services.superseded import Senders
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.inputs import note_replaced
from batonflow.storage.tables.message_watches import MESSAGE_WATCH, Watch, watches_for
from batonflow.storage.tables.messages import StoredMessage


class Corrections:
    """One round's. Each decision returns the conditions that messages have met, so that those do not expire."""

    def __init__(self, context: PartitionContext) -> None:
        self._context = context
        self._watches: defaultdict[tuple[bytes, str], dict[tuple[str, str], Watch]] = defaultdict(dict)  # by date
        self._newest: dict[Item, StoredMessage] = {}
        self._kept: dict[Item, list[StoredMessage]] = {}
        self._variables: dict[str, Variables] = {}
        self._due_to_repeat: set[str] = set()

    async def read(self, work: Work, messages: dict[str, StoredMessage]) -> None:
        """Adds to `messages` those whose state may change."""
        app, stored = self._context.app, dict[tuple[str, str], Watch]()
        watched: defaultdict[str, list[Watch]] = defaultdict(list)  # by tenant
        for item in work.open(PublishMessage):
            where = item.address, item.what.business_date or ""
            if where not in self._watches and app.message_uses.conditions(item.what.tenant, item.what.name):
                found = {(each.run, each.condition): each for each in await watches_for(app.database, *where)}
                self._watches[where] = {key: stored.setdefault(key, each) for key, each in found.items()}
                watched[item.what.tenant] += found.values()
        compared = {id for each in stored.values() for id in (each.used, each.seen)}
        for item in work.open(WatchMessage):
            it: WatchMessage = item.what
            kept = await store.kept_for_condition(app.database, item.address, it.dates, it.job)
            self._kept[item] = [messages.setdefault(each.id, each) for each in kept]
            newest = await Senders(app).newest_for_condition(item.address, it.dates, it.job)
            if newest and newest.id > it.message:
                self._newest[item] = messages.setdefault(newest.id, newest)
                compared.add(newest.id)
                watched[it.tenant].append(_watch_of(item))
            compared.add(it.message)
        self._variables = await store.read_variables(app.database, sorted(compared))
        for tenant, watches in watched.items():
            if watches:
                self._due_to_repeat |= await due_to_repeat(app, tenant, watches)

    def watch(self, item: Item) -> list[NoteConditionMet]:
        """A correction may have come while the run was starting, or before a rerun that keeps its values."""
        it: WatchMessage = item.what
        batch, watch = self._context.committer.batch, _watch_of(item)
        batch.put(MESSAGE_WATCH, astuple(watch))
        if it.rerun_of:
            batch.delete(MESSAGE_WATCH, it.rerun_of, it.condition)
        for date in it.dates:
            self._watches[item.address, date].pop((it.rerun_of or "", it.condition), None)
            self._watches[item.address, date][watch.run, watch.condition] = watch
        if newest := self._newest.get(item):
            self._compare(newest, [watch])
        met = sorted({it.message, *(each.id for each in self._kept[item])})
        return [NoteConditionMet(it.tenant, it.name, it.key, id, it.run_id, it.job, it.condition) for id in met]

    def on_message(self, message: StoredMessage, variables: Variables) -> list[NoteConditionMet]:
        watches = self._watches.get((message.address, message.business_date))
        if not watches:
            return []
        self._variables[message.id] = variables
        reached = sorted((each for each in watches.values() if message.may_reach(each.job)), key=lambda it: it.run)
        self._compare(message, reached)
        return [
            NoteConditionMet(message.tenant, message.name, message.key, message.id, each.run, each.job, each.condition)
            for each in {each.job: each for each in reached}.values()
        ]

    def _compare(self, message: StoredMessage, watches: list[Watch]) -> None:
        """One command redoes all of a job's runs for a date, so only the last of them raises an alert."""
        batch, alerts = self._context.committer.batch, dict[tuple[str, str], RaiseAlert]()
        for watch in watches:
            if self._variables.get(message.id, {}) in (self._variables.get(id, {}) for id in (watch.used, watch.seen)):
                continue
            watch.seen = message.id
            note = correction_note(watch)
            batch.put(MESSAGE_WATCH, astuple(watch))
            alerts[watch.job, watch.business_date] = flag_corrected(
                self._context, message.tenant, watch.job, watch.business_date, watch.run, message.id, note
            )
        for alert in alerts.values():
            if alert.run_id not in self._due_to_repeat:
                self._context.outbox.enqueue(message.partition, alert)


def _watch_of(item: Item) -> Watch:
    it: WatchMessage = item.what
    day, takes_undated = it.dates[0], int("" in it.dates)
    return Watch(it.run_id, it.condition, item.address, day, it.job, takes_undated, it.message, it.message)


def flag_corrected(
    context: PartitionContext, tenant: str, job: str, day: str, run_id: str, message: str, note: str
) -> RaiseAlert:
    """Returns the alert, for the caller to raise."""
    note_replaced(context.committer.batch, run_id, note, context.app.clock.now())
    return correction_alert(tenant, job, day, run_id, message, note)
