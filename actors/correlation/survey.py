"""Reads all that a round needs to know, so that it can then decide without a pause.

Between rounds, a line that has no delivery on its way has no message that any of its subscriptions could take. So a new
message need only meet the subscriptions, and stored messages are read only for a new subscription or after an answer.
"""

from collections import defaultdict
from collections.abc import Set

from batonflow.actors.correlation.deliveries import Delivery, Line
from batonflow.actors.correlation.replies import Replies
from batonflow.actors.correlation.reruns import Repeats, receiver_of, repeated_runs
from batonflow.actors.correlation.work import Expiry, Item, Work
from batonflow.schemas.messages.correlation import DiscardMessage, PublishMessage, StartForMessage, Subscribe
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import Match, StoredMessage
from batonflow.storage.tables.replies import addresses_with_replies, replies_not_taken
from batonflow.storage.tables.subscriptions import Subscription, first_in_each_line
from batonflow.storage.tables.triggers import paused_among
from batonflow.storage.tables.void_messages import dates_of

Offer = tuple[StoredMessage, Subscription]


def subscription_of(item: Item, now: int) -> Subscription:
    it: Subscribe = item.what
    where = item.address, it.job, it.business_date, it.run_id, it.number
    return Subscription(
        *where, it.tenant, it.name, it.key, it.node, it.place, int(it.repeats), it.root, it.rerun_of, now
    )


class Survey:
    """The database as the last round left it."""

    def __init__(self, app: App, work: Work, busy: Set[Line]) -> None:
        self._app = app
        self._database = app.database
        self._work = work
        self._busy = busy
        self.senders = Senders(app)
        self._repeats = Repeats(app, self.senders)
        self._answers = {each.line: each for each in work.answers() if each.match.kind == "node"}
        self.now = app.clock.now()
        self.digests = {
            item: store.digest_of(item.address, item.what.id_owner, item.what.id) for item in work.open(PublishMessage)
        }
        self.new = {item: subscription_of(item, self.now) for item in work.open(Subscribe)}
        self.known: dict[bytes, str] = {}  # messages' ids, by digest
        self.waiting: defaultdict[bytes, dict[str, dict[str, Subscription]]] = defaultdict(dict)  # by job and date
        self.offers: dict[Line, Offer] = {}  # of stored messages
        self.replies = Replies(app, self.senders)
        self.askers: dict[tuple[Item, str], Subscription] = {}  # that wait for new replies, by those and the job
        self.void: set[Item] = set()  # new messages, and those that expire
        self.too_early: list[Item] = []  # reruns' subscriptions, while it is not known who has the last message
        self.messages: dict[str, StoredMessage] = {}
        self.matches: list[Match] = []  # of the messages that were declined
        self.variables: dict[str, Variables] = {}
        self.paused: set[tuple[str, str, str]] = set()  # triggers, by tenant, job and name
        self.held_up: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)  # jobs and dates, by message

    async def read(self) -> None:
        database, work = self._database, self._work
        addresses = {item.address for item in self.digests} | {address for address, _ in self._answers}
        self.known = await store.ids_by_digest(database, list(self.digests.values()))
        self._line_up(await first_in_each_line(database, sorted(addresses)))
        in_use = await store.addresses_in_use(database, sorted({item.address for item in self.new}))
        await self._find_repeats(in_use)
        early = {(each.address, each.job) for each in self.new.values() if each.address in in_use} - self._busy
        self._line_up(list(self.new.values()))
        lines = [line for line in sorted(early | self._answers.keys()) if self.waiting[line[0]].get(line[1])]
        lines = [line for line in lines if line not in self.offers]
        with_replies = await addresses_with_replies(database, sorted({address for address, _ in lines}), self.now)
        for line in lines:
            if not (line[0] in with_replies and await self._find_reply(*line)):
                await self._find_next(*line)
        await self._trace_new_messages()
        self.messages = {each.id: each for each in await store.read_messages(database, work.named_messages())}
        for line, (message, subscription) in self.offers.items():
            self.offers[line] = self.messages.setdefault(message.id, message), subscription
        expiring = {item: it for item in work.open(Expiry) if (it := self.messages.get(item.what.message))}
        standing = {each.id for each in await self.senders.standing(list(expiring.values()))}
        self.void.update(item for item, each in expiring.items() if each.id not in standing)
        declined = [each.match.message for each in work.answers() if not each.was_taken]
        self.matches = await store.read_matches(database, declined)
        to_send = [message.id for message, _ in self.offers.values()]
        to_send += (item.what.message for item in work.open(StartForMessage))
        self.variables = await store.read_variables(database, to_send)
        await self._find_paused()
        for id, job, day in await dates_of(database, [item.what.message for item in work.open(DiscardMessage)]):
            self.held_up[id].append((job, day))

    async def _trace_new_messages(self) -> None:
        replies = self.replies
        await replies.read(list(self.digests))
        # One that answers nothing and that nothing waits for is looked at when a wait comes.
        traced = {
            item: each for item, each in replies.origins.items() if replies.causes[item] or self.waiting[item.address]
        }
        await self.senders.read_sends(it for each in traced.values() for it in each)
        for item, origins in traced.items():
            if await self.senders.is_void(origins, replies.causes[item]):
                self.void.add(item)
                continue
            for job, root in replies.addressees.get(item, {}).items():
                if job in self.waiting[item.address] and (
                    waiter := await replies.waiter(item.address, job, root, self.new.values(), self._is_open)
                ):
                    self.askers[item, job] = waiter

    def follows_rerun(self, item: Item) -> bool:
        """For a new message. The runs of those that it answers have been read to trace it."""
        senders, earlier = self.senders, self.replies.origins.get(item, [])[1:]
        lineage = (senders.runs.get(id) for each in earlier for id in senders.lineage(each.run))
        return any(run and run.rerun_of for run in lineage)

    def _is_open(self, subscription: Subscription) -> bool:
        answer = self._answers.get((subscription.address, subscription.job))
        return not (answer and closes(answer) and answer.match.receiver == receiver_of(subscription))

    def _declined(self, line: Line) -> Match | None:
        answer = self._answers.get(line)
        return answer.match if answer and not answer.was_taken else None

    def _line_up(self, subscriptions: list[Subscription]) -> None:
        """Keep the first for each address, job and date."""
        for each in filter(self._is_open, subscriptions):
            by_date = self.waiting[each.address].setdefault(each.job, {})
            first = by_date.get(each.business_date)
            if first is None or each.turn < first.turn:
                by_date[each.business_date] = each

    async def _find_repeats(self, in_use: set[bytes]) -> None:
        new = {item: each for item, each in self.new.items() if each.address in in_use}
        still_open = [
            each.receiver
            for each in self._answers.values()
            if isinstance(each.receiver, Subscription) and not closes(each)
        ]
        repeated = await repeated_runs(self._database, [*still_open, *new.values()])
        for subscription in still_open:
            await self._find_repeat(subscription, repeated.get(subscription.run))
        for item, subscription in new.items():
            line, earlier = (subscription.address, subscription.job), repeated.get(subscription.run)
            if earlier and (line in self._busy or line in self.offers):
                self.too_early.append(item)
                del self.new[item]
            else:
                await self._find_repeat(subscription, earlier)

    async def _find_repeat(self, subscription: Subscription, earlier: list[str] | None) -> None:
        if earlier and (message := await self._repeats.message_for(subscription, earlier)):
            self.offers[subscription.address, subscription.job] = message, subscription

    async def _find_reply(self, address: bytes, job: str) -> bool:
        replies = await replies_not_taken(self._database, address, job, self._declined((address, job)), self.now)
        for reply in await self.senders.standing(replies):
            if waiter := await self.replies.waiter(address, job, reply.askers()[job], self.new.values(), self._is_open):
                self.offers[address, job] = reply, waiter
                return True
        return False

    async def _find_next(self, address: bytes, job: str) -> None:
        by_date, declined = self.waiting[address][job], self._declined((address, job))
        found: list[StoredMessage] = []
        for day in ("", *by_date):
            page = await store.next_for_job(self._database, address, day, job, declined, self.now)
            while page and not (standing := await self.senders.standing(page)):
                page = await store.further_for_job(self._database, page[-1], job, self.now)
            found += standing if page else ()
        message = min(found, key=lambda each: each.id, default=None)
        if message and (subscription := first_for(message, by_date)):
            self.offers[address, job] = message, subscription

    async def _find_paused(self) -> None:
        jobs: defaultdict[str, set[str]] = defaultdict(set)
        for tenant, name in {(item.what.tenant, item.what.name) for item in self.digests}:
            for job, _ in self._app.message_uses.triggers(tenant, name):
                jobs[tenant].add(job)
        for tenant in sorted(jobs):
            self.paused.update(
                (tenant, *each) for each in await paused_among(self._database, tenant, sorted(jobs[tenant]))
            )


def closes(answer: Delivery) -> bool:
    """Whether its subscription takes no further message."""
    return not (answer.was_taken and isinstance(answer.receiver, Subscription) and answer.receiver.repeats)


def first_for(message: StoredMessage, by_date: dict[str, Subscription]) -> Subscription | None:
    if message.business_date:
        return by_date.get(message.business_date)
    return min(by_date.values(), key=lambda each: each.turn, default=None)
