"""What one partition's triggers write: starts, misses, alerts and their own state, all for the same commit."""

from msgspec.structs import astuple

from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.schedules.timeline import Timeline
from batonflow.engine.timestamps import iso
from batonflow.schemas.firing import MOST_COUNTED, TriggerRecord
from batonflow.schemas.messages.alerts import AlertKind, RaiseAlert
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.messages.triggers import DeliverFires
from batonflow.schemas.sentences import say, shortened
from batonflow.schemas.values import encode_json
from batonflow.storage.tables.triggers import TRIGGER_CURSOR, TRIGGER_MISS, TRIGGER_STATE

Address = tuple[str, str, str]
"""Tenant, job and trigger."""

_STARTS_IN_A_ROW = 250


class Ledger:
    """Adds the rows and messages of one partition's triggers to the next commit."""

    def __init__(self, context: PartitionContext, partition: int) -> None:
        self._committer, self._clock = context.committer, context.app.clock
        self._outbox = context.outbox
        self._partition = partition
        self.starts: list[StartRun] = []
        self.owned_since_s = context.app.clock.now() // 1000

    def post_starts(self) -> None:
        """Call it before the next await, so that fires share a commit with the cursor that passes them."""
        starts, self.starts = self.starts, []
        for begin in range(0, len(starts), _STARTS_IN_A_ROW):
            some = starts[begin : begin + _STARTS_IN_A_ROW]
            self._outbox.enqueue(self._partition, DeliverFires(self._partition, self._clock.now(), some))

    def save(self, address: Address, record: TriggerRecord) -> None:
        self._committer.batch.put(TRIGGER_STATE, (*address, self._partition, record.status, encode_json(record)))

    def forget(self, address: Address) -> None:
        self._committer.batch.delete(TRIGGER_STATE, *address)

    def save_timeline(self, timeline: Timeline) -> None:
        self._committer.batch.put(TRIGGER_CURSOR, (self._partition, *astuple(timeline)))

    def alert(self, address: Address, kind: AlertKind, key: str, text: str) -> None:
        tenant, job, name = address
        self._outbox.enqueue(
            self._partition,
            RaiseAlert(tenant, job, kind, f"{name}:{key}", say("trigger {name} {text}", name=name, text=text)),
        )

    def miss(
        self, address: Address, first_s: int, last_s: int, count: int, caught_up: int, reason: str, *, alert: bool
    ) -> None:
        tenant, job, name = address
        reason = shortened(reason, 2000)
        stored = reason.replace("\0", "\ufffd")  # PostgreSQL refuses a NUL
        row = (tenant, job, first_s * 1000, name, last_s * 1000, count, caught_up, stored)
        self._committer.batch.put(TRIGGER_MISS, row)
        if alert:
            number = say("at least {count}", count=count) if count >= MOST_COUNTED else count
            fires = say("its fire at {first_s}", first_s=iso(first_s * 1000))
            if count > 1:
                fires = say(
                    "{number} fires from {first_s} to {last_s}",
                    number=number,
                    first_s=iso(first_s * 1000),
                    last_s=iso(last_s * 1000),
                )
            text = say(
                "missed {fires}: {reason}. Started late: {caught_up}",
                fires=fires,
                reason=say(reason),
                caught_up=caught_up,
            )
            self.alert(address, "missed_fire", f"missed:{first_s}", text)
