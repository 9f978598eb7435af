"""Finds the messages that are no longer to act, being discarded or superseded, and the runs that they started."""

from collections.abc import Collection
from typing import NamedTuple

from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.storage.tables import void_messages as store
from batonflow.storage.tables.senders import Sender
from batonflow.storage.tables.void_messages import Sent


class Void(NamedTuple):
    message: str
    is_discarded: bool  # it, or one that led to it
    repeats: tuple[Sender, ...]  # the runs that supersede it

    @property
    def is_replaced(self) -> bool:
        """Until the sender has succeeded, its new messages may never come."""
        return any(each.status == "succeeded" for each in self.repeats)

    @property
    def is_final(self) -> bool:
        return self.is_discarded or self.is_replaced


async def void_among(app: App, message_ids: Collection[str]) -> dict[str, Void]:
    return await _void(Senders(app), await store.read_sent(app.database, message_ids)) if message_ids else {}


async def void_runs(app: App, run_ids: Collection[str]) -> dict[str, Void]:
    """Those that go back to a void message, through any calls and reruns."""
    if not run_ids:
        return {}
    senders = Senders(app)
    await senders.read(run_ids)
    tops = {id: senders.top_of(senders.runs[id]) for id in run_ids if id in senders.runs}
    sent = await store.messages_of_runs(app.database, {senders.first_of(top).id for top in tops.values()})
    messages, found = await _void(senders, list(sent.values())), {}
    for id, top in tops.items():
        if (its := sent.get(senders.first_of(top).id)) and (void := messages.get(its.message)):
            # Whoever reran it after it was superseded has chosen the old message.
            repeats = tuple(each for each in void.repeats if not top.rerun_of or each.id > top.id)
            if repeats or void.is_discarded:
                found[id] = void._replace(repeats=repeats)
    return found


async def _void(senders: Senders, messages: list[Sent]) -> dict[str, Void]:
    await senders.read_sends(it for each in messages for it in each.origins)
    await senders.read_causes(it for each in messages for it in each.causes)
    found = {}
    for each in messages:
        is_discarded = each.is_discarded or bool(await senders.discarded_of(each.causes))
        if (repeats := tuple(await senders.repeaters_of(each.origins))) or is_discarded:
            found[each.message] = Void(each.message, is_discarded, repeats)
    return found
