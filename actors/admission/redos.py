"""Carries out the redos of every job whose partition this server owns.

A redo only creates its runs, each after those that it depends on. From then on their own conditions keep the order.
No condition waits for a message that is yet to be sent, so what comes after a job that messages start is created later.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from batonflow.actors.admission.dependants import accept_runs
from batonflow.actors.background import stop_if_cancelled
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.approvals import starters_of
from batonflow.engine.causes import follow_cause
from batonflow.engine.message_inputs import defaulted, variables_to_repeat
from batonflow.schemas.days import Redo, RedoStep
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.events import RerunReservation
from batonflow.schemas.messages.admission import DriveRedo
from batonflow.schemas.messages.base import JobMessage
from batonflow.schemas.messages.correlation import RemindOfCorrection
from batonflow.schemas.messages.runs import WITHDRAWN, ChangeReservations, StartRun
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.messaging.router import ReplyTo
from batonflow.services.overrides import withdraw_run
from batonflow.services.redos.views import causes_of, items_of
from batonflow.services.reruns import take_corrections
from batonflow.services.reservations import take_over
from batonflow.services.runs import run_caused_by
from batonflow.storage.tables.admission import is_key_live
from batonflow.storage.tables.redos import REDO, is_cancelled, unfinished_redos
from batonflow.storage.tables.runs import statuses_of

_RUNS_AT_A_TIME = 100
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2

_ForRun = Callable[[Redo, StartRun], Awaitable[str]]


class Redos(PartitionService):
    """After a restart it begins each redo again, and finds the runs that exist by their causes."""

    handles = (DriveRedo,)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._loaded: list[Redo] = []
        self._driven: dict[str, tuple[Redo, asyncio.Task[None]]] = {}
        self._arriving: dict[asyncio.Task[None], Redo] = {}
        self._one_at_a_time = asyncio.Lock()

    def receive(self, message: Any, reply: ReplyTo) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            del self._arriving[task]
            if task.cancelled() or task.exception():
                reply(Unavailable(say("the server is recovering its state")))

        task = self.context.background.spawn(self._take_unless_cancelled(message.redo, reply))
        self._arriving[task] = message.redo
        task.add_done_callback(ended)

    async def _take_unless_cancelled(self, redo: Redo, reply: ReplyTo) -> None:
        """A request that was sent before a cancel may be delivered after it, and must not undo it."""
        async with self._one_at_a_time:  # so that no cancel is taken between the read and the write
            await self.context.committer.flushed()
            was_cancelled = await is_cancelled(self._app.database, redo)
            stop_if_cancelled()
            if was_cancelled and not redo.cancelled_by:
                reply(None)
            else:
                self._take(redo, reply)

    def _take(self, redo: Redo, reply: ReplyTo) -> None:
        for other, task in self._driven.values():
            if other.id == redo.id:
                task.cancel()
            elif other.tenant == redo.tenant and other.steps[:1] == redo.steps[:1] and not redo.cancelled_by:
                reply(Conflict(say("redo {id} of this job and date is under way", id=other.id)))
                return
        self._save(redo, unfinished=True)
        self._spawn(redo)
        self.context.committer.reply_after(reply)

    def _partition_of(self, redo: Redo) -> int:
        return JobMessage(redo.tenant, redo.job).partition(self._app.partitions)

    def _save(self, redo: Redo, *, unfinished: bool) -> None:
        row = redo.id, redo.tenant, self._partition_of(redo), int(unfinished), encode_json(redo)
        self.context.committer.batch.put(REDO, row)

    def _spawn(self, redo: Redo) -> None:
        self._driven[redo.id] = redo, self.context.background.spawn(self._drive(redo))

    async def _drive(self, redo: Redo) -> None:
        await self.context.committer.flushed()
        if redo.cancelled_by:  # from the last, or a run could be let through on the old success of one before it
            await self._for_each_run(redo, redo.steps[::-1], self._withdraw)
            await self._for_each_run(redo, [step for step in redo.steps if not step.repeats], self._follow_again)
        else:
            await self._start_in_stages(redo)
        del self._driven[redo.id]
        self._save(redo, unfinished=False)
        if redo.cancelled_by or redo.error:
            self._remind_of_corrections(redo)

    async def _start_in_stages(self, redo: Redo) -> None:
        started: list[str] = []
        last = max(step.stage for step in redo.steps)
        for stage in range(last + 1):
            started += await self._for_each_run(redo, [step for step in redo.steps if step.stage == stage], self._start)
            if redo.error:
                return
            self._accept(redo, started)
            has_sends = any(step.senders and step.stage == stage for step in redo.steps)
            if has_sends and (stage < last or redo.accepted_runs):
                started += await self._await_sent_runs(redo, stage)
                self._accept(redo, started)

    def _accept(self, redo: Redo, started: list[str]) -> None:
        if redo.accepted_runs:
            accept_runs(self.context, self._partition_of(redo), redo.tenant, redo.accepted_runs, max(started))

    async def _await_sent_runs(self, redo: Redo, stage: int) -> list[str]:
        """Return them once they and their senders have succeeded. A failed one may yet be resumed."""
        redo.is_waiting, pause_seconds = True, _FIRST_PAUSE_SECONDS
        self._save(redo, unfinished=True)
        while True:
            steps = zip(redo.steps, await items_of(self._app, redo), strict=True)
            stop_if_cancelled()
            items = [item for step, item in steps if step.senders and step.stage == stage]
            if all(item.status == "succeeded" for item in items):
                return [id for item in items for id in item.runs]
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(pause_seconds * 1.5, _LONGEST_PAUSE_SECONDS)

    def _remind_of_corrections(self, redo: Redo) -> None:
        for step in redo.steps:
            if step.repeats:
                reminder = RemindOfCorrection(redo.tenant, step.job, step.business_date)
                self.context.outbox.enqueue(self._partition_of(redo), reminder)

    async def _for_each_run(self, redo: Redo, steps: list[RedoStep], act: _ForRun) -> list[str]:
        """A level at a time. It stops at a refusal, as the later levels would not wait for the missing run."""
        ids: list[str] = []
        for _, level in groupby(steps, lambda step: step.level):
            starts = [start for step in level for start in _starts_of(redo, step)]
            for begin in range(0, len(starts), _RUNS_AT_A_TIME):
                some = starts[begin : begin + _RUNS_AT_A_TIME]
                ids += await asyncio.gather(*(_patiently(act, redo, start) for start in some))
            if redo.error:
                break
        return ids

    async def _start(self, redo: Redo, start: StartRun) -> str:
        app = self._app
        if id := await run_caused_by(app, start):
            return id
        if start.rerun_of and (loaded := await app.journals.load(start.rerun_of)):
            earlier = loaded[0]
            start.variables = variables_to_repeat(earlier.spec, earlier.message_inputs)
            start.sealed, start.given_at = earlier.spec.sealed, earlier.spec.given_at
            start.defaulted, start.call_path = defaulted(earlier.spec), earlier.spec.call_path
            start.also_started_by, start.prompts = starters_of(earlier.spec), earlier.spec.prompts
            await take_corrections(app, start, earlier)
            if key := earlier.spec.message_key:
                start.message_key, day = key, earlier.spec.business_date
                start.date_named = earlier.spec.date_named
                start.message_work, start.message_digest = earlier.spec.message_work, earlier.spec.message_digest
                start.side_by_side = not await is_key_live(app.database, start.tenant, start.job, day, key)
            reservation = RerunReservation(start.job, start.cause)  # so that no one resumes it as well
            if earlier.status in LIVE:
                with contextlib.suppress(NotFound):  # it was terminated while set aside
                    await app.router.ask(ChangeReservations(earlier.id, start.tenant, reservation, even_if_live=True))
            elif earlier.status in ("failed", "terminated"):
                await take_over(app, earlier, reservation)
        elif not start.rerun_of:  # a follower that had no run
            led_to_it = await app.journals.read_specs(list(redo.steps[0].repeats))
            start.also_started_by = tuple({name: None for spec in led_to_it.values() for name in starters_of(spec)})
        return str(decode_json(bytes(await app.router.ask(start)))["id"])

    async def _withdraw(self, redo: Redo, start: StartRun) -> str:
        start.withdraw = True
        id: str = decode_json(bytes(await self._app.router.ask(start)))["id"]
        if not id.endswith(WITHDRAWN):
            with contextlib.suppress(Conflict, NotFound):  # it has started
                await withdraw_run(self._app, redo.tenant, id, redo.cancelled_by, f"redo {redo.id} was cancelled")
        return id

    async def _follow_again(self, redo: Redo, start: StartRun) -> str:
        """A follower's own run may have given way to the redo's, which is now withdrawn. If so, it gets another.

        If its own is pending and does go ahead, or the redo's had started, the further one gives way in turn.
        """
        app, day = self._app, start.business_date or ""
        own = await run_caused_by(app, replace(start, cause=follow_cause(day)))
        if own and (await statuses_of(app.database, [own])).get(own) in ("pending", "skipped"):
            with contextlib.suppress(BadInput, Conflict, NotFound):  # as for a follower that is disabled
                await app.router.ask(replace(start, cause=follow_cause(day, redo.id), started_by=None, reason=""))
        return ""

    async def on_assigned(self, partitions: list[int]) -> None:
        self._loaded = await unfinished_redos(self._app.database, partitions)

    def on_ready(self, partitions: list[int]) -> None:
        while self._loaded:
            self._spawn(self._loaded.pop())

    def on_revoked(self, partitions: set[int]) -> None:
        for task, redo in self._arriving.items():
            if self._partition_of(redo) in partitions:
                task.cancel()
        for id in [id for id, (redo, _) in self._driven.items() if self._partition_of(redo) in partitions]:
            self._driven.pop(id)[1].cancel()


def _starts_of(redo: Redo, step: RedoStep) -> list[StartRun]:
    return [
        StartRun(
            redo.tenant,
            step.job,
            cause,
            business_date=step.business_date,
            started_by=redo.user,
            rerun_of=repeats or None,
            brief=True,
            reason=redo.reason,
            followers=None,
            same_messages=redo.same_messages,
        )
        for cause, repeats in causes_of(redo, step).items()
    ]


async def _patiently(act: _ForRun, redo: Redo, start: StartRun) -> str:
    while True:
        try:
            id = await act(redo, start)
            if id.endswith(WITHDRAWN) and not redo.cancelled_by:
                raise Conflict(
                    say("the run that it repeats was resumed meanwhile. Cancel this redo, and ask for another")
                )
        except (Unavailable, Overloaded):
            await asyncio.sleep(1)
        except Refusal as refusal:
            redo.error = f"the run of {start.job} for {start.business_date} was refused: {refusal}"
            return ""
        else:
            return id
