"""Decides one round: which messages go where, and the rows that say so."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import astuple

from batonflow.actors.correlation.corrections import Corrections
from batonflow.actors.correlation.deliveries import Deliveries, Delivery
from batonflow.actors.correlation.kept import KeptMessages
from batonflow.actors.correlation.late_replies import LateReplies
from batonflow.actors.correlation.misses import Misses
from batonflow.actors.correlation.reruns import receiver_of
from batonflow.actors.correlation.survey import Survey, closes, first_for
from batonflow.actors.correlation.work import Expiry, Item, Work
from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.message_work import digest_of, work_of
from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.correlation import MessageState
from batonflow.schemas.errors import NotFound, Unavailable
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import (
    CheckReplacing,
    DiscardMessage,
    NoteConditionMet,
    PublishMessage,
    Receipt,
    StartForMessage,
    Subscribe,
    Unsubscribe,
    WatchForReply,
    WatchMessage,
)
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.sentences import say
from batonflow.schemas.triggers import MessageTrigger
from batonflow.schemas.values import Variables, encode_json, normalise
from batonflow.services.promises import is_started_by_flow, promise_run, wakes_for_dependants
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import switched_off
from batonflow.storage.tables.messages import (
    MESSAGE,
    MESSAGE_MATCH,
    MESSAGE_VARIABLES,
    Match,
    StoredMessage,
    trigger_receiver,
)
from batonflow.storage.tables.promises import PROMISE
from batonflow.storage.tables.subscriptions import SUBSCRIPTION, Subscription

DEFAULT_KEEP_MS = 7 * DAY_MS
_KEYS_NAMED = 5
_OUT_OF_TURN = "-"  # as a match's date, so that the job's older messages do not count as used up


class Round:
    """Writes to the next commit. What follows from that commit is left in its public lists."""

    def __init__(
        self,
        context: PartitionContext,
        work: Work,
        survey: Survey,
        corrections: Corrections,
        late_replies: LateReplies,
        deliveries: Deliveries,
        kept: KeptMessages,
        new_id: Callable[[], str],
    ) -> None:
        self._context = context
        self._app = context.app
        self._batch = context.committer.batch
        self._work = work
        self._survey = survey
        self._corrections = corrections
        self._late_replies = late_replies
        self._deliveries = deliveries
        self._kept = kept
        self._new_id = new_id
        self._misses = Misses(context)
        self.started: list[Delivery] = []
        self.stored: list[tuple[Item, StoredMessage]] = []
        self.with_backlog: list[Item] = []  # subscriptions that are stored, and not yet answered
        self.answered = work.answers()

    def decide(self) -> None:
        """Whatever takes a message or a subscription away comes last, as the survey has counted on them."""
        work, survey, reply_after = self._work, self._survey, self._context.committer.reply_after
        open_addresses = {item.address for item in work.open(Subscribe, Delivery)}  # a partition may have gone
        for item in survey.too_early:
            if item.is_open:
                item.close()(Unavailable(say("an earlier message is still on its way")))
        for item, subscription in survey.new.items():
            if item.is_open:
                self._batch.put(SUBSCRIPTION, astuple(subscription))
                if item.what.has_backlog:
                    self.with_backlog.append(item)
                else:
                    reply_after(item.close())
        self._take_answers()
        self._release_promises()
        for message, subscription in survey.offers.values():
            if message.address in open_addresses:
                self._offer(message, subscription, survey.variables.get(message.id, {}))
                self._set_state(message, "matched")
        for item in work.open(WatchMessage):
            for note in self._corrections.watch(item):
                self._note_condition(note, survey.messages.get(note.message))
            reply_after(item.close())
        for item in work.open(WatchForReply):
            self._late_replies.watch(item)
            reply_after(item.close())
        for item in work.open(PublishMessage):
            self._publish(item)
        for item in work.open(StartForMessage):
            self._catch_up(item.what)
            reply_after(item.close())
        for item in work.open(Unsubscribe):
            it: Unsubscribe = item.what
            self._batch.delete(SUBSCRIPTION, item.address, it.job, it.business_date, it.run_id, it.number)
            reply_after(item.close())
        for item in work.open(NoteConditionMet):
            self._note_condition(item.what, survey.messages.get(item.what.message))
            reply_after(item.close())
        for item in work.open(DiscardMessage):
            reply_after(item.close(), self._discard(item))
        self._expire()

    def _set_state(self, message: StoredMessage, state: MessageState) -> None:
        if state != message.state:
            self._kept.note(message, (state == "kept") - (message.state == "kept"))
            message.state = state
            self._batch.put(MESSAGE, astuple(message))

    def _take_answers(self) -> None:
        declined = set()
        for delivery in self.answered:
            match, receiver = delivery.match, delivery.receiver
            self._deliveries.remove(delivery)
            if isinstance(receiver, Subscription) and closes(delivery):
                self._batch.delete(SUBSCRIPTION, *receiver.row_key)
            if delivery.was_taken:
                match.pending, match.run = None, match.run or msgspec.json.decode(delivery.answer)["id"]
                self._batch.put(MESSAGE_MATCH, astuple(match))
                self._late_replies.on_taken(delivery)
                if isinstance(receiver, StartRun) and receiver.was_missed:
                    self._misses.caught_up(match.message, receiver, match.partition)
                continue
            self._batch.delete(MESSAGE_MATCH, match.message, match.receiver)
            declined.add((match.message, match.receiver))
            if isinstance(receiver, StartRun):
                self._alert_unstarted(delivery, receiver)
                self._misses.note(match.message, receiver, match.partition)
        still_matched = {each.message for each in self._survey.matches if (each.message, each.receiver) not in declined}
        for id in sorted({id for id, _ in declined} - still_matched):
            if (message := self._survey.messages.get(id)) and message.state == "matched":
                self._set_state(message, "kept")

    def _release_promises(self) -> None:
        partitions = {}
        for delivery in self.answered:
            if isinstance(start := delivery.receiver, StartRun) and is_started_by_flow(start):
                self._batch.delete(PROMISE, start.cause, start.job)
                partitions[start.tenant, start.job, start.business_date or ""] = delivery.match.partition
        for dated_job, partition in partitions.items():
            for wake in wakes_for_dependants(self._app, *dated_job):
                self._context.outbox.enqueue(partition, wake)

    def _alert_unstarted(self, delivery: Delivery, start: StartRun) -> None:
        text = say(
            "trigger {trigger} could not start a run for message {message}: {error}",
            trigger=start.trigger,
            message=delivery.match.message,
            error=delivery.answer,
        )
        alert = RaiseAlert(start.tenant, start.job, "missed_fire", start.cause, text)
        self._context.outbox.enqueue(delivery.match.partition, alert)

    def _publish(self, item: Item) -> None:
        it: PublishMessage = item.what
        survey, digest = self._survey, self._survey.digests[item]
        if first := survey.known.get(digest):
            self._context.committer.reply_after(item.close(), Receipt(first, repeated=True))
            return
        jobs = None if it.jobs is None else f" {' '.join(it.jobs)} "
        message = StoredMessage(
            *(self._new_id(), it.tenant, it.name, it.key, item.address, it.business_date or "", it.sender, it.id),
            *(digest, jobs, item.partition, survey.now, survey.now + (it.keep_ms or DEFAULT_KEEP_MS)),
            size=len(item.body) + len(jobs or ""),
            state="matched",
            sender_date=it.sender_date,
        )
        if origins := survey.replies.origins.get(item):
            message.origins = " ".join(map(":".join, origins))
            message.causes = " ".join(map(":".join, survey.replies.causes[item])) or None
            message.sender_work, message.sender_root = origins[0].work or None, origins[0].root
        if askers := survey.replies.addressees.get(item):
            message.reply_to, message.reply_jobs = " ".join(askers.values()), f" {' '.join(askers)} "
        stands = item not in survey.void
        started_before, reached = len(self.started), set()
        for job, by_date in survey.waiting[item.address].items() if stands else ():
            subscription = survey.askers.get((item, job)) if message.is_reply_for(job) else first_for(message, by_date)
            if subscription and message.may_reach(job):
                reached.add(job)
                if (item.address, job) not in self._deliveries.busy:
                    self._offer(message, subscription, it.variables)
        missed = []
        for start in self._starts_for(message, it.variables) if stands else ():
            if self._is_switched_off(start):
                missed.append(start)
            else:
                reached.add(start.job)
                self._start(message, start, it.variables)
        met = self._corrections.on_message(message, it.variables) if stands else []
        for note in met:
            self._note_condition(note, message)
        if len(self.started) == started_before and not met:
            conditions = self._app.message_uses.conditions(message.tenant, message.name)
            if refusal := self._kept.refusal(message, any(message.may_reach(job) for job, _ in conditions)):
                item.close()(refusal)
                return
            message.state = "kept"
            self._kept.note(message, 1)
        for start in missed:
            self._misses.note(message.id, start, message.partition)
        if stands:
            self._late_replies.on_message(message, it.variables, reached)
            if it.in_rerun or survey.follows_rerun(item):
                self._context.outbox.enqueue(item.partition, CheckReplacing(it.tenant, it.name, it.key, message.id))
        survey.known[digest] = message.id
        self._batch.insert(MESSAGE, astuple(message))
        if item.body:
            self._batch.insert(MESSAGE_VARIABLES, (message.id, item.body))
        self.stored.append((item, message))

    def _starts_for(self, message: StoredMessage, given: Variables) -> Iterator[StartRun]:
        """Each has just the variables that go on top of those that the message has `given`."""
        catalog, tenant = self._app.catalog, message.tenant
        for job_name, name in self._app.message_uses.triggers(tenant, message.name):
            job = catalog.need(JOB, tenant, job_name)
            trigger = job.triggers[name]
            assert isinstance(trigger, MessageTrigger)
            if message.may_reach(job_name):
                variables = normalise({key: value for key, value in trigger.variables.items() if key not in given})
                if trigger.key_variable:
                    variables[trigger.key_variable.strip()] = message.key
                start = StartRun(
                    tenant,
                    job_name,
                    f"message:{message.id}:{name}",
                    variables,
                    message.business_date or message.sender_date,
                    message.received_at,
                    name,
                    brief=True,
                    at_once=True,
                    also_started_by=(message.sender,),
                    date_named=bool(message.business_date),
                    prompts=(message.id,),
                )
                if message.key:
                    start.message_key, start.message_digest = message.key, digest_of(given)
                    start.message_work = work_of(job, name, message.name)
                yield start

    def _is_switched_off(self, start: StartRun) -> bool:
        assert start.trigger
        job = self._app.catalog.need(JOB, start.tenant, start.job)
        paused = job.triggers[start.trigger].paused or (start.tenant, start.job, start.trigger) in self._survey.paused
        return switched_off(self._app.catalog, start.tenant, start.job, job, paused) is not None

    def _start(self, message: StoredMessage, start: StartRun, variables: Variables) -> None:
        assert start.trigger
        if is_started_by_flow(start):
            promise_run(self._batch, start.cause, start.tenant, start.job, start.business_date or "")
        where = message.address, start.job, message.business_date, start.trigger, None, None, None, message.partition
        match = Match(message.id, trigger_receiver(start.job, start.trigger), "trigger", *where, encode_json(start))
        self._deliver(Delivery(match, start, variables))

    def _catch_up(self, missed: StartForMessage) -> None:
        message = self._survey.messages.get(missed.message)
        if message and message.state in ("kept", "matched"):
            variables = self._survey.variables.get(message.id, {})
            for start in self._starts_for(message, variables):
                if (start.job, start.trigger) == (missed.job, missed.trigger) and not self._is_switched_off(start):
                    start.was_missed = True
                    self._start(message, start, variables)
                    self._set_state(message, "matched")

    def _offer(self, message: StoredMessage, to: Subscription, variables: Variables) -> None:
        day = _OUT_OF_TURN if message.is_reply_for(to.job) else message.business_date
        where = message.address, to.job, day, to.node, to.run, to.root, to.place
        match = Match(message.id, receiver_of(to), "node", *where, message.partition, encode_json(to))
        self._deliver(Delivery(match, to, variables))

    def _deliver(self, delivery: Delivery) -> None:
        self._batch.put(MESSAGE_MATCH, astuple(delivery.match))
        self._deliveries.add(delivery)
        self.started.append(delivery)

    def _note_condition(self, note: NoteConditionMet, message: StoredMessage | None) -> None:
        if message:
            receiver = f"{note.run_id} condition {note.condition}"
            where = message.address, note.job, message.business_date, note.condition, note.run_id, None, None
            self._batch.put(MESSAGE_MATCH, (message.id, receiver, "condition", *where, message.partition, None))
            if message.state != "discarded":
                self._set_state(message, "matched")

    def _discard(self, item: Item) -> NotFound | None:
        message = self._survey.messages.get(item.what.message)
        if message is None or message.address != item.address:
            return NotFound(say("there is no message {message}", message=item.what.message))
        self._set_state(message, "discarded")
        for job, day in self._survey.held_up[message.id]:
            self._misses.wake(message.tenant, job, day, message.partition)
        return None

    def _expire(self) -> None:
        expired: defaultdict[tuple[str, str], list[StoredMessage]] = defaultdict(list)
        for item in self._work.open(Expiry):
            message = self._survey.messages.get(item.what.message)
            if message and message.state == "kept":
                self._set_state(message, "expired")
                if item not in self._survey.void:
                    expired[message.tenant, message.name].append(message)
            self._context.committer.reply_after(item.close())
        for messages in expired.values():
            self._context.outbox.enqueue(messages[0].partition, _expiry_alert(messages))


def _expiry_alert(messages: list[StoredMessage]) -> RaiseAlert:
    """Those of one name that expire together share an alert."""
    first, keys = messages[0], ", ".join(repr(each.key) for each in messages[:_KEYS_NAMED])
    if len(messages) == 1:
        text = say("message {name} with key {keys} expired, and nothing waited for it", name=first.name, keys=keys)
    else:
        text = say(
            "{count} messages named {name} expired, and nothing waited for them. Their keys include {keys}",
            count=len(messages),
            name=first.name,
            keys=keys,
        )
    return RaiseAlert(first.tenant, "", "message_expired", f"message_expired:{first.id}", text)
