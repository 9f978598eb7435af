"""Raises alerts from runs' events, stores each once, and sends it down its channels until they have taken it."""

import asyncio
import hashlib
import itertools
import logging
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.machine.names import describe_item
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.timestamps import iso
from batonflow.schemas.alerts import Alert
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.events import Failed, StatusChanged
from batonflow.schemas.messages.alerts import AlertKind, RaiseAlert
from batonflow.schemas.runs import Failure
from batonflow.schemas.sentences import say, shortened
from batonflow.schemas.values import encode_json
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.catalog import Unreadable
from batonflow.storage.catalog.channels import channels_for
from batonflow.storage.catalog.kinds import CHANNEL
from batonflow.storage.tables import alerts as store

log = logging.getLogger(__name__)

# A channel may send a few messages at once, and then one a minute, which holds all that has gathered.
_BURST = 5
_MESSAGE_EVERY_MS = 60_000
_MOST_IN_A_MESSAGE = 1000
_FIRST_RETRY_MS = 1000
_LONGEST_RETRY_MS = 300_000
_LONGEST_TEXT = 4000
_OF_A_CHANNEL = "channel:"  # starts the key of an alert about an alert mail
_MOST_ITEMS = 10


@dataclass
class _Line:
    partition: int
    more: asyncio.Event = field(default_factory=asyncio.Event)
    sender: asyncio.Task[None] | None = None


def _digest(tenant: str, job: str, kind: str, key: str) -> bytes:
    return hashlib.sha256(f"{tenant}/{job}/{kind}/{key}".encode()).digest()


def _row(tenant: str, alert: Alert) -> tuple[Any, ...]:
    raised_at = round(datetime.fromisoformat(alert.raised_at).timestamp() * 1000)
    digest = _digest(tenant, alert.job, alert.kind, alert.key)
    return tenant, alert.id, digest, alert.job, raised_at, alert.kind, encode_json(alert)


class Notifier(PartitionService):
    handles = (RaiseAlert,)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        context.observers.append(raise_alerts)
        self._app = context.app
        self._raised: Batcher[tuple[RaiseAlert, ReplyTo]] = Batcher(self._store_all)
        self._unanswered: dict[ReplyTo, int] = {}
        self._lines: dict[tuple[str, str], _Line] = {}
        self._backlog_when_assigned: list[Any] = []
        self._ids = Ids()

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self._unanswered[reply] = message.partition(self._app.partitions)
        self._raised.add((message, reply))

    async def _store_all(self, raised: list[tuple[RaiseAlert, ReplyTo]]) -> None:
        digests = [_digest(each.tenant, each.job, each.alert, each.key) for each, _ in raised]
        known = await store.already_raised(self._app.database, digests)
        lines = []
        for digest, (message, reply) in zip(digests, raised, strict=True):
            partition = self._unanswered.pop(reply, None)
            if partition is None:
                continue
            if digest not in known:
                known.add(digest)
                lines += [(message.tenant, channel, partition) for channel in self._store(message, partition)]
            self.context.committer.reply_after(reply)
        await self.context.committer.flushed()
        for line in lines:
            self._nudge(*line)

    def _store(self, message: RaiseAlert, partition: int) -> list[str]:
        now, tenant, text = self._app.clock.now(), message.tenant, shortened(message.text, _LONGEST_TEXT)
        id = self._ids.new(now)
        alert = Alert(id, message.job, message.alert, message.key, text, message.run_id, message.node, iso(now))
        level = logging.INFO if alert.kind in ("approval", "change") else logging.WARNING
        about = f" for job {alert.job}" if alert.job else ""
        log.log(level, "alert%s: %s: %s", about, alert.kind, text, extra={"run": alert.run})
        channels = list(channels_for(self._app.catalog, tenant, alert.job, alert.kind, message.approvers))
        alert.channels = channels = [message.channel] if message.channel else channels
        self.context.committer.batch.insert(store.ALERT, _row(tenant, alert))
        for channel in channels:
            self.context.committer.batch.insert(store.DELIVERY, (tenant, channel, id, partition, None))
        return channels

    def _nudge(self, tenant: str, channel: str, partition: int) -> None:
        if partition in self.context.owned:
            line = self._lines.setdefault((tenant, channel), _Line(partition))
            line.sender = line.sender or self.context.background.spawn(self._send(tenant, channel, line))
            line.more.set()

    async def _send(self, tenant: str, name: str, line: _Line) -> None:
        from batonflow.services.alerting import send_alerts

        clock, committer = self._app.clock, self.context.committer
        paid_until, retry_ms = 0, _FIRST_RETRY_MS
        while True:
            line.more.clear()
            await clock.reach(paid_until - (_BURST - 1) * _MESSAGE_EVERY_MS)
            alerts = await store.unsent(self._app.database, tenant, name, _MOST_IN_A_MESSAGE)
            if not alerts:
                await line.more.wait()
                continue
            try:
                channel = self._app.catalog.get(CHANNEL, tenant, name)
                error, undelivered = await send_alerts(self._app, tenant, channel, alerts) if channel else (None, None)
            except Unreadable as unreadable:
                channel, error, undelivered = None, str(unreadable), None
            if error:
                log.warning("channel %s did not take an alert: %s", name, error)
                committer.batch.put(store.DELIVERY, (tenant, name, alerts[0].id, line.partition, error))
                await clock.reach(clock.now() + retry_ms)
                retry_ms = min(retry_ms * 2, _LONGEST_RETRY_MS)
                continue
            if undelivered:
                await self._report_undelivered(tenant, name, alerts, undelivered)
            paid_until, retry_ms = max(paid_until, clock.now()) + _MESSAGE_EVERY_MS, _FIRST_RETRY_MS
            for alert in alerts:
                committer.batch.delete(store.DELIVERY, tenant, name, alert.id)
                if channel is None and alert.channels:  # it was deleted, and must not seem to have had the alert
                    alert.channels.remove(name)
                    committer.batch.put(store.ALERT, _row(tenant, alert))
            await committer.flushed()

    async def _report_undelivered(self, tenant: str, channel: str, alerts: list[Alert], whom: str) -> None:
        """Raise an alert about an alert mail. Its own mail will miss the same people, and raises no further one."""
        cause = next((alert for alert in alerts if not alert.key.startswith(_OF_A_CHANNEL)), None)
        if cause:
            more = say(" and {more} more", more=len(alerts) - 1) if len(alerts) > 1 else ""
            text = say(
                "In channel {channel}, {whom}. It carried this {kind} alert{more}: {text}",
                channel=channel,
                whom=whom,
                kind=cause.kind,
                more=more,
                text=cause.text,
            )
            key = f"{_OF_A_CHANNEL}{channel}:{cause.id}"
            stored = asyncio.Event()
            message = RaiseAlert(tenant, cause.job, "undelivered", key, text, cause.run, cause.node)
            self.receive(message, lambda answer: stored.set())
            await stored.wait()

    async def on_assigned(self, partitions: list[int]) -> None:
        self._backlog_when_assigned = list(await store.channels_with_backlog(self._app.database, partitions))

    def on_ready(self, partitions: list[int]) -> None:
        for line in self._backlog_when_assigned:
            self._nudge(*line)

    def on_revoked(self, partitions: set[int]) -> None:
        for reply in [reply for reply, partition in self._unanswered.items() if partition in partitions]:
            del self._unanswered[reply]
            reply(Unavailable(say("the partition has moved to another server")))
        for key, line in list(self._lines.items()):
            if line.partition in partitions and line.sender:
                line.sender.cancel()
                del self._lines[key]

    async def run(self) -> None:
        await self._raised.run()


def raise_alerts(step: Step) -> None:
    """One alert for a node, however many passes of its loop fail, until someone has acted on the run."""
    run = step.run
    if not run.incident_count and run.status != "failed":
        return
    found: dict[str, tuple[AlertKind, Failure]] = {}
    for event in step.events:
        if type(event) is Failed and event.visit in run.open:
            visit = run.open[event.visit]
            raised_by_child = visit.child and visit.child_status == "failed"
            if visit.state == event.state and not raised_by_child:
                kind: AlertKind = "failure" if event.state == "failed" else "unknown_outcome"
                key = f"{visit.node.id}:{kind}:{len(run.actions)}"
                if key not in found:
                    found[key] = kind, _with_other_passes(run, visit, event.error)
        elif type(event) is StatusChanged and event.status == "failed" and event.error and not run.incident_count:
            gave_up = event.error.code == "conditions_gave_up"
            if not (run.spec.caller and (run.ending or run.spec.failure)):  # then its caller catches it, or alerts
                found[str(run.turn)] = "conditions_gave_up" if gave_up else "failure", event.error
    spec = run.spec
    for key, (kind, error) in found.items():
        item = f", {spec.caller.item}" if spec.caller and spec.caller.item else ""
        text = say("For {date}{item}: {cause}", date=spec.business_date, item=item, cause=error.message)
        step.outbox.append(RaiseAlert(spec.tenant, spec.job, kind, f"{run.id}:{key}", text, run.id, error.node))


def _with_other_passes(run: Run, visit: Visit, error: Failure) -> Failure:
    if describe_item(visit) is None:
        return error
    alike = (other for other in run.open.values() if other.node is visit.node and other.state == visit.state)
    items = [describe_item(other) or "" for other in itertools.islice(alike, _MOST_ITEMS) if other is not visit]
    also = f"The same goes for {'; '.join(items)}. " if items else ""
    return replace(error, message=f"{error.message}\n{also}The run lists every pass that needs a decision")
