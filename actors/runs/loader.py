"""Loads runs from their journals, and holds their messages meanwhile."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from batonflow.actors.runs import set_aside
from batonflow.actors.runs.actor import RunActor
from batonflow.actors.runs.registry import RunRegistry
from batonflow.engine.machine.state import Run
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.base import partition_of_run
from batonflow.schemas.sentences import say
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import Row, StoreDown
from batonflow.storage.replaying import Journals, Stored
from batonflow.storage.tables.journals import is_listed_as_terminated, is_whole, read_beginnings
from batonflow.storage.tables.runs import tenant_and_job

log = logging.getLogger(__name__)

_MOST_LOADING_RUNS = 20_000
_BUSY_LOADING_RUNS = 1000
_LONG_LOADS_AT_ONCE = 4

Mailbox = list[tuple[Any, ReplyTo]]


class RunLoader:
    """Brings runs into the registry, and then passes what waited for them to `receive`."""

    def __init__(self, registry: RunRegistry, receive: Callable[[Any, ReplyTo], None]) -> None:
        self._registry = registry
        self._context = registry.context
        self._receive = receive
        self._mailboxes: dict[str, Mailbox] = {}
        self._set_aside: set[str] = set()  # unreadable runs for which an alert was raised
        self._batcher = Batcher(self._load_all)
        self._long_loads = asyncio.Semaphore(_LONG_LOADS_AT_ONCE)
        self.run = self._batcher.run

    def is_busy(self) -> bool:
        return len(self._mailboxes) > _BUSY_LOADING_RUNS

    def activate(self, step: Step, stored: Stored, weight: int) -> RunActor:
        actor = self._registry.add(step, stored, weight)
        for message, reply in self._mailboxes.pop(step.run.id, ()):
            self._receive(message, reply)
        return actor

    def load(self, message: Any, reply: ReplyTo) -> None:
        if message.run_id not in self._mailboxes:
            if len(self._mailboxes) > _MOST_LOADING_RUNS:
                reply(Overloaded(say("too many runs are being loaded. Try again shortly")))
                return
            self._mailboxes[message.run_id] = []
            self._batcher.add((message.run_id, self._mailboxes[message.run_id]))
        self._mailboxes[message.run_id].append((message, reply))

    async def _load_all(self, wanted: list[tuple[str, Mailbox]]) -> None:
        beginnings = await read_beginnings(self._context.app.database, [run_id for run_id, _ in wanted])
        journals = self._context.app.journals
        for run_id, mailbox in wanted:
            if (beginning := beginnings.get(run_id)) and not is_whole(beginning):  # no short run is to wait for it
                self._context.background.spawn(self._load_long(run_id, mailbox, beginning))
            else:
                await self._load(journals, run_id, mailbox, beginning)

    async def _load_long(self, run_id: str, mailbox: Mailbox, beginning: list[Row]) -> None:
        async with self._long_loads:
            await self._load(self._context.app.journals, run_id, mailbox, beginning)

    async def _load(self, journals: Journals, run_id: str, mailbox: Mailbox, beginning: list[Row] | None) -> None:
        loaded: tuple[Run, Stored] | Refusal
        reason = self._context.refusals.reason_against(run_id)
        try:
            if beginning and not reason:
                loaded = await journals.load_from(beginning, self._registry.writer.values_of)
            else:
                loaded = NotFound(say("there is no run {run_id}", run_id=run_id))
        except StoreDown:
            raise
        except Exception as error:
            loaded = Refusal(say("run {run_id} cannot be read, and is set aside: {error}", run_id=run_id, error=error))
            if not (beginning and is_listed_as_terminated(beginning)):
                await self._alert_unreadable(run_id, str(loaded))
        if self._mailboxes.get(run_id) is not mailbox:
            return  # its partition has gone, and perhaps come back, or it has just been created
        # Its row alone says so if it was terminated while set aside. It must not come back to life once repaired.
        is_over = beginning is not None and is_listed_as_terminated(beginning)
        if reason:
            text = say(
                "run {run_id} cannot be stored, and is set aside for a while. {reason}", run_id=run_id, reason=reason
            )
            loaded = Refusal(text)
        if isinstance(loaded, Refusal) and beginning is None:  # at once, as the run may be about to be created
            for _, reply in self._mailboxes.pop(run_id):
                reply(loaded)
        elif isinstance(loaded, Refusal) or (is_over and loaded[0].status != "terminated"):
            refusal = loaded if isinstance(loaded, Refusal) and not is_over else None
            self._context.background.spawn(self._answer_without_actor(run_id, mailbox, refusal))
        else:
            run, stored = loaded
            size, shared = self._registry.writer.measure(run, run.spec.variables)
            weight = size - shared if run.spec.caller else size  # or each restart would make room for more
            self.activate(Step(run, self._registry.world, self._context.app.clock.now()), stored, weight)

    async def _answer_without_actor(self, run_id: str, mailbox: Mailbox, refusal: Refusal | None) -> None:
        """With no refusal, the run is terminated. Its mailbox stays open meanwhile, so nothing else loads it."""
        while mailbox and self._mailboxes.get(run_id) is mailbox:
            message, reply = mailbox[0]
            answer: Any = refusal
            if refusal and set_aside.is_termination(message):
                answer = await set_aside.terminate(self._context, message)
                refusal = answer and refusal
            if refusal is None:
                answer = await set_aside.answer_for_terminated(self._context, message)
            if self._mailboxes.get(run_id) is mailbox:
                del mailbox[0]
                reply(answer)
        if self._mailboxes.get(run_id) is mailbox:
            del self._mailboxes[run_id]

    async def _alert_unreadable(self, run_id: str, text: str) -> None:
        if run_id in self._set_aside:
            return
        log.error("%s", text, extra={"run": run_id})
        rows = await tenant_and_job(self._context.app.database, run_id)
        if (partition := partition_of_run(run_id)) in self._context.owned:
            self._set_aside.add(run_id)
            for tenant, job in rows:
                alert = RaiseAlert(tenant, job, "unreadable_run", f"unreadable_run:{run_id}", text, run_id)
                self._context.outbox.enqueue(partition, alert)

    def on_revoked(self, partitions: set[int]) -> None:
        count = self._context.app.partitions
        for run_id in [run_id for run_id in self._mailboxes if partition_of_run(run_id) % count in partitions]:
            for _, reply in self._mailboxes.pop(run_id):
                reply(Unavailable(say("the partition has moved to another server")))
