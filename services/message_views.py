"""Says what each message did, or why it has matched nothing."""

import difflib
from collections import defaultdict
from collections.abc import Callable

from batonflow.engine.timestamps import iso
from batonflow.schemas.correlation import MatchView, MessageView
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import StoredMessage
from batonflow.storage.tables.senders import Sender
from batonflow.storage.tables.subscriptions import Subscription, list_subscriptions

_KEYS_COMPARED = 50
_LONGEST_COMPARED_KEY = 64


async def view_all(
    app: App, messages: list[StoredMessage], may_see: Callable[[str], bool] = lambda job: True
) -> list[MessageView]:
    """The messages are of one tenant. No job is named that fails `may_see`."""
    matches: defaultdict[str, list[MatchView]] = defaultdict(list)
    for match in await store.read_matches(app.database, [each.id for each in messages]):
        if may_see(match.job):
            matches[match.message].append(MatchView(match.kind, match.job, match.element, match.run, not match.pending))
    senders, unmatched = Senders(app), [each for each in messages if each.state in ("kept", "expired")]
    reasons = _Reasons(app, may_see, await senders.superseded(unmatched), await senders.discarded_causes(unmatched))
    return [
        MessageView(
            *(each.id, each.name, each.key, each.sender_id, each.business_date or None, each.sender),
            *(iso(each.received_at), iso(each.expires_at)),
            state=each.state,
            matches=matches[each.id],
            reason=await reasons.why_unmatched(each),
        )
        for each in messages
    ]


class _Reasons:
    def __init__(
        self, app: App, may_see: Callable[[str], bool], superseded: dict[str, Sender], discarded: dict[str, str]
    ) -> None:
        self._app = app
        self._superseded = superseded
        self._discarded = discarded
        self._may_see = may_see
        self._by_name: dict[str, list[Subscription]] = {}

    async def _waiting(self, equal: dict[str, str | bytes]) -> list[Subscription]:
        found = await list_subscriptions(self._app.database, equal, None, _KEYS_COMPARED)
        return [each for each in found if self._may_see(each.job)]

    async def why_unmatched(self, message: StoredMessage) -> str | None:
        if rerun := self._superseded.get(message.id):
            if not self._may_see(rerun.job):
                return say("it is superseded, as a later run repeats the step that sent it or led to it")
            return say("it is superseded, as run {run} repeats the step that sent it or led to it", run=rerun.id)
        if cause := self._discarded.get(message.id):
            return say("it is void, as message {message}, which led to it, is discarded", message=cause)
        if message.state == "expired":
            return say("nothing waited for it before it expired")
        if message.state != "kept":
            return None
        for job, root in message.askers().items():
            if self._may_see(job):
                return say("it answers a request of run {run}, and is kept from the job's other runs", run=root)
        tenant, name, uses = message.tenant, message.name, self._app.message_uses
        if name not in self._by_name:
            self._by_name[name] = await self._waiting({"tenant": tenant, "name": name})
        others = self._by_name[name]
        same_key = [each for each in others if each.key == message.key]
        if len(others) == _KEYS_COMPARED and not same_key:
            same_key = await self._waiting({"address": message.address})
        if same_key:
            return _why_passed_over(message, same_key[0])
        for job, trigger in uses.triggers(tenant, name):
            if self._may_see(job) and not message.may_reach(job):
                return say("job {job} has a trigger for it, but the sender may not operate that job", job=job)
            if self._may_see(job):
                return say(
                    "trigger {trigger} of job {job} could not start a run when it came", trigger=trigger, job=job
                )
        if others:
            return _other_keys(message, others)
        for job, condition in uses.conditions(tenant, name):
            if self._may_see(job):
                return say("no run of job {job} has passed its condition {name} with it yet", job=job, name=condition)
        return say("no trigger, condition or run waits for a message of this name")


def _why_passed_over(message: StoredMessage, waiting: Subscription) -> str:
    if not message.may_reach(waiting.job):
        return say("run {run} waits for this key, but the sender may not operate its job", run=waiting.run)
    if message.business_date not in ("", waiting.business_date):
        return say(
            "run {run} waits for this key, but on the business date {day}", run=waiting.run, day=waiting.business_date
        )
    return say("an earlier message is still on its way")


def _other_keys(message: StoredMessage, others: list[Subscription]) -> str:
    keys = [each.key[:_LONGEST_COMPARED_KEY] for each in others]
    closest = difflib.get_close_matches(message.key[:_LONGEST_COMPARED_KEY], keys, 1) or keys
    return say("runs wait for this name, but with other keys, such as {key}", key=repr(closest[0]))
