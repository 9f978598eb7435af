"""One live run: it feeds messages to the state machine, and holds effects and replies back until their commit."""

import asyncio
import functools
import logging
from collections.abc import Callable
from typing import Any

import msgspec

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.runs.journal_writer import JournalWriter, snapshot_is_due
from batonflow.actors.runs.placement import Placement
from batonflow.actors.runs.turns import Inbox, Interrupted, Turns, Work
from batonflow.engine.machine.drive import advance
from batonflow.engine.machine.messages import review_subscriptions
from batonflow.engine.machine.resources import release_unneeded
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Effect, OfferTask, Step, StopTask
from batonflow.engine.machine.tasks import on_result
from batonflow.engine.machine.view import encode_view
from batonflow.schemas.errors import Refusal, Unavailable
from batonflow.schemas.limits import COMMIT_BYTES
from batonflow.schemas.messages.servers import StopWork
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import TaskAssignment
from batonflow.services.messaging.router import ReplyTo, ignore
from batonflow.storage.databases.database import Batch, Table
from batonflow.storage.replaying import Stored
from batonflow.storage.tables.runs import RUN, run_row

log = logging.getLogger(__name__)

Summary = tuple[int, int, int, int | None]
"""The run's row is written again only when one of these changes. The last is when to wake it."""

Viewer = tuple[ReplyTo, bool]
"""Where a view of the run is to go, and whether it lists the run's visits."""


class RunActor:
    """Owns one run's state while it is in memory, and is its writer in the group commit."""

    def __init__(
        self,
        context: PartitionContext,
        step: Step,
        stored: Stored,
        writer: JournalWriter,
        placement: Placement,
        turns: Turns,
        offer: Callable[["RunActor", Visit], None],
        after_commit: Callable[["RunActor"], None],
    ) -> None:
        self._context = context
        self._now = context.app.clock.now
        self._placement = placement
        self._turns = turns
        self._inbox = Inbox()
        self._offer = offer
        self._after_commit = after_commit
        self._stored = stored
        self._writer = writer
        self._enlisted = False  # it has something for the next commit
        self._replies: list[tuple[ReplyTo, Any]] = []
        self._rows: list[tuple[Callable[[Batch, Table, Any], None], Table, Any]] = []
        self._passed_over_s: float | None = None  # since when it has had something that a commit had to leave out
        self._goes_on = False  # its inbox holds the cue to take its next steps
        self._viewers: list[Viewer] = []  # they get the run as the next commit leaves it
        self._is_followed = False  # a watcher may be waiting for any change, and not just for the run's end
        self._in_flight: tuple[list[Effect], list[tuple[ReplyTo, Any]]] | None = None
        self._summary: Summary | None = None
        self.step = step
        self.run = step.run
        self.dropped = False  # it takes no more messages
        self.silences: dict[tuple[int, int], float] = {}  # seconds without a heartbeat, by visit and attempt
        self.watchers: dict[Viewer, tuple[asyncio.TimerHandle, bool]] = {}
        self.idle_since_s = 0.0
        self.weight = 0  # bytes of the variables that it was started with
        self._damaged = False  # a handler failed halfway, so its state in memory cannot be trusted

    @property
    def uncommitted(self) -> bool:
        return self._enlisted or self._in_flight is not None or self.is_behind

    @property
    def is_paused(self) -> bool:
        """It is in the middle of a step, so its state may be looked at but not relied on."""
        return self._inbox.worker is not None

    @property
    def is_behind(self) -> bool:
        return self._inbox.worker is not None or bool(self._inbox.waiting)

    def submit(self, work: Work, message: Any, reply: ReplyTo = ignore) -> None:
        """Call `work(actor, message, reply)` now or in the run's next turn. If the run is dropped first, refuse it."""
        self._turns.submit(self._inbox, work, self, message, reply)

    def go_on(self) -> None:
        """It has steps left to take."""
        if not self._goes_on:
            self._goes_on = True
            self._turns.queue(self._inbox, RunActor._take_steps, self, None, ignore)

    def _take_steps(self, message: None, reply: ReplyTo) -> None:
        self._goes_on = False
        self.feed(do_nothing, None)

    def feed(self, handle: Callable[[Step, Any], Any], message: Any) -> Any:
        """Return the handler's answer or refusal. It must not be passed on before the commit. Call it from `submit`."""
        step = self.step
        step.now = self._now()
        self._enlist()
        events, effects, outbox = len(step.events), len(step.effects), len(step.outbox)
        try:
            answer = handle(step, message)
            if step.run.subscription_count:  # a run that is resumed listens again before it works
                review_subscriptions(step, events)
            handled = len(step.events)
            advance(step)
            if step.run.resource_claims:
                release_unneeded(step, events)
            if step.run.subscription_count:
                review_subscriptions(step, handled)
        except Exception as error:
            if isinstance(error, Refusal) and len(step.events) == events:
                return error
            self._undo(error, events, effects, outbox)
            if isinstance(error, Interrupted):
                return Unavailable(say("the run is being loaded again"))
            return Refusal(say("run {id} hit an internal error, and is unchanged", id=self.run.id))
        finally:
            if not self._enlisted:  # a commit has passed it over while it was paused
                self._enlist()
        if step.value_bytes >= COMMIT_BYTES:
            self._inbox.waits_for_commit = True
        return answer

    def take_result(self, result: TaskResult, reply: ReplyTo) -> None:
        """This server's executor sends a result straight to the actor that assigned the task, while it is loaded."""
        if self.dropped:
            self._context.app.router.send(result, reply)
        else:
            self._turns.submit(self._inbox, RunActor._feed_result, self, result, reply)

    def _feed_result(self, result: TaskResult, reply: ReplyTo) -> None:
        answer = self.feed(on_result, result)
        self._replies.append((reply, answer))

    def _undo(self, error: Exception, events: int, effects: int, outbox: int) -> None:
        """The state in memory is half changed. Commit what came before, and load the run afresh."""
        # If the commit is fenced out, the cause was only that this server's state is out of date.
        complain = functools.partial(log.error, exc_info=error, extra={"run": self.run.id})
        if not isinstance(error, Interrupted):
            self._context.committer.after(functools.partial(complain, "the run could not handle a message"))
        step = self.step
        for effect in step.effects[effects:]:
            if type(effect) is TaskAssignment:
                step.world.give_back_slot(effect.claim)
        del step.events[events:], step.effects[effects:], step.outbox[outbox:]
        self._damaged = True
        self.drop()

    def _enlist(self) -> None:
        if not self._enlisted:
            self._enlisted = True
            self._context.committer.enlist(self)

    def answer(self, reply: ReplyTo, answer: Any) -> None:
        self._replies.append((reply, answer))
        self._enlist()

    def answer_unchanged(self, reply: ReplyTo, answer: Any) -> None:
        """For an answer that needs only the lease to be good, and none of the run's new events."""
        self._context.committer.reply_after(reply, answer)

    def also_write(self, write: Callable[[Batch, Table, Any], None], table: Table, row: Any) -> None:
        """The row goes in the same commit as the run's events, which need not be the next one."""
        self._rows.append((write, table, row))
        self._enlist()

    def show(self, reply: ReplyTo, wait: float, seen: int | None = None, nodes: bool = True) -> None:
        """Answer with the run within `wait` seconds: once it has come to rest or, given `seen`, once it has changed."""
        viewer = reply, nodes
        if (
            wait > 0
            and not self.dropped
            and (not self.run.is_at_rest if seen is None else seen == self._stored.sequence)
        ):
            timer = asyncio.get_running_loop().call_later(wait, self._stop_watching, viewer)
            self.watchers[viewer] = timer, seen is not None
            self._is_followed |= seen is not None
        else:
            self._answer_with_view(viewer)

    def _answer_with_view(self, viewer: Viewer) -> None:
        if self.run.resource_claims and not self.dropped:
            self._placement.resources.look_up_holders(self.run, functools.partial(self._add_viewer_late, viewer))
        else:
            self._viewers.append(viewer)
            self._enlist()

    def _add_viewer_late(self, viewer: Viewer) -> None:
        if self.dropped:
            viewer[0](Unavailable(say("the run is being loaded again")))
            return
        self._viewers.append(viewer)
        self._enlist()

    def _stop_watching(self, viewer: Viewer) -> None:
        self.watchers.pop(viewer)[0].cancel()
        self._answer_with_view(viewer)

    def write_to(self, batch: Batch) -> int:
        step, inbox = self.step, self._inbox
        if inbox.worker is not None:
            inbox.waits_for_commit, self._enlisted = True, False
            return 0
        if inbox.waits_for_commit:
            self._turns.line_up(inbox)
        inbox.waits_for_commit, inbox.spent_s, step.value_bytes = False, 0.0, 0
        size = self._write_events(batch) if step.events else 0
        if self._rows:
            for write, table, row in self._rows:
                write(batch, table, row)
                size += len(row[-1])
            self._rows = []
        if step.outbox:
            for message in step.outbox:
                size += self._writer.write_message(self.run, message)
            step.outbox = []
        if self._viewers:
            size += self._write_views()
        self._in_flight = step.effects, self._replies
        step.effects, self._replies, self._enlisted = [], [], False
        if snapshot_is_due(self._stored) and not self.dropped:  # first, while its state is just what is written
            self._turns.queue(inbox, RunActor._take_snapshot, self, None, ignore, first=True)
        return size

    def _take_snapshot(self, message: None, reply: ReplyTo) -> None:
        if self.step.events or not snapshot_is_due(self._stored):
            return
        try:
            for table, row in self._writer.take_snapshot(self.run, self._stored):
                self.also_write(Batch.put, table, row)
        except Exception as error:
            if not isinstance(error, Interrupted):
                log.exception("the run's snapshot cannot be taken", extra={"run": self.run.id})
            self._stored.events = self._stored.value_bytes = 0
        finally:
            self._enlist()

    def _write_events(self, batch: Batch) -> int:
        step, run = self.step, self.run
        try:
            size = self._writer.write_events(batch, run, self._stored, step.events)
        except Exception as error:
            self._undo(error, 0, 0, 0)
            refusal = Refusal(say("run {id} hit an internal error, and is unchanged", id=run.id))
            self._replies = [(reply, refusal) for reply in self._unanswered()]
            self._viewers = []
            return 0
        wake_at = 0 if self._damaged or run.has_work() else run.due_at()
        summary = (run.turn, run.incident_count, run.awaiting_person, wake_at)
        if summary != self._summary or run.incident_count:
            self._write_summary(batch, summary)
        if self._is_followed or (self.watchers and run.status not in LIVE):
            self._tell_watchers()
        step.events.clear()
        return size

    def _tell_watchers(self) -> None:
        self._is_followed = False
        for viewer, (_, any_change) in list(self.watchers.items()):
            if any_change or self.run.is_at_rest:
                self._stop_watching(viewer)

    def _write_summary(self, batch: Batch, summary: Summary) -> None:
        """Most steps change neither the run's status nor its incidents, and concern only its journal."""
        run = self.run
        if summary != self._summary:
            (batch.put if self._stored.sequence > 1 else batch.insert)(RUN, run_row(run, summary[-1], self._damaged))
            self._summary = summary
        for observe in self._context.observers:
            try:
                observe(self.step)
            except Exception:  # it must not fail the commit that other runs share
                log.exception("an observer could not handle the run's events", extra={"run": run.id})

    def _unanswered(self) -> list[ReplyTo]:
        return [reply for reply, _ in (*self._replies, *self._viewers)]

    def _write_views(self) -> int:
        views: dict[bool, msgspec.Raw | Refusal] = {}
        size = 0
        for reply, nodes in self._viewers:
            if nodes not in views:
                view = views[nodes] = self._view(nodes)
                size += len(view) if isinstance(view, msgspec.Raw) else 0
            self._replies.append((reply, views[nodes]))
        self._viewers = []
        return size

    def _view(self, nodes: bool) -> msgspec.Raw | Refusal:
        if self.dropped:
            return Unavailable(say("the run is being loaded again"))
        try:
            return msgspec.Raw(encode_view(self.run, self._stored.sequence, self._placement.why_queued, nodes=nodes))
        except Exception as error:
            log.exception("the run cannot be shown", extra={"run": self.run.id})
            return Refusal(say("run {id} cannot be shown: {error}", id=self.run.id, error=repr(error)))

    def committed(self, since_s: float) -> None:
        if self._passed_over_s is not None:
            since_s, self._passed_over_s = self._passed_over_s, None
        if self._in_flight is None:
            self._passed_over_s = since_s
            return
        (effects, replies), context = self._in_flight, self._context
        self._in_flight = None
        for effect in effects:
            if type(effect) is TaskAssignment:
                assert context.executor
                context.executor.start(effect, since_s, self.take_result)
            elif type(effect) is OfferTask:
                if (visit := self.run.open.get(effect.visit)) and visit.state == "queued":
                    self._offer(self, visit)
            else:
                assert type(effect) is StopTask
                server = effect.executor.rpartition("/")[2]
                context.app.router.send(StopWork(effect.claim), ignore, server)  # heartbeats repeat it
        for reply, answer in replies:
            reply(answer)
        self._after_commit(self)

    def drop(self) -> None:
        self.dropped = True
        self._turns.abandon(self._inbox)
        for viewer in list(self.watchers):
            self._stop_watching(viewer)

    def on_lease_lost(self) -> None:
        """Its last commit may or may not have happened."""
        effects, replies = self._in_flight or ([], [])
        for effect in effects + self.step.effects:
            if type(effect) is TaskAssignment and self._context.executor:
                self._context.executor.confirm(effect)
        for reply in [reply for reply, _ in replies] + self._unanswered():
            reply(Unavailable(say("the server is recovering its state")))


def feed_and_answer(handle: Callable[[Step, Any], Any], actor: RunActor, message: Any, reply: ReplyTo) -> None:
    actor.answer(reply, actor.feed(handle, message))


def do_nothing(step: Step, message: object) -> None:
    """Feeding a run with this handler just advances it."""
