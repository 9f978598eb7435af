"""Finds the message that a rerun receives again."""

from batonflow.storage.databases.database import Database
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import StoredMessage
from batonflow.storage.tables.run_families import families_of, roots_of
from batonflow.storage.tables.subscriptions import Subscription


def receiver_of(subscription: Subscription) -> str:
    return f"{subscription.run} {subscription.number}"


async def repeated_runs(database: Database, subscriptions: list[Subscription]) -> dict[str, list[str]]:
    """For each of their runs, those that it repeats. A called run repeats what its root does."""
    firsts = {each.run: each.rerun_of or each.root for each in subscriptions if each.rerun_of or each.root}
    earlier = await store.earlier_runs(database, sorted(filter(None, set(firsts.values()))))
    originals = {*earlier.values(), *(it.rerun_of for it in subscriptions if it.rerun_of)}
    families = await families_of(database, originals, await roots_of(database, originals))
    repeated: dict[str, list[str]] = {}
    for each in subscriptions:
        chain, run = [], each.rerun_of or earlier.get(each.root or "")
        while run:
            chain += families[run]
            run = earlier.get(run)
        if chain:
            repeated[each.run] = chain
    return repeated


async def message_to_repeat(database: Database, subscription: Subscription, earlier: list[str]) -> StoredMessage | None:
    """The first that the earlier runs received at this place, and that this one's tree has not had yet."""
    tree = subscription.root or subscription.run
    taken = await store.taken_by_runs(database, subscription, [tree, *earlier])
    if not subscription.repeats and any(each.receiver == receiver_of(subscription) for each in taken):
        return None  # the request to subscribe has come twice
    # A match that does not name its call may have gone to a child at another place already.
    unplaced = await store.read_matches(database, [each.message for each in taken if each.place != subscription.place])
    of_job = (each for each in (*taken, *unplaced) if each.kind == "node" and each.job == subscription.job)
    had = {each.message for each in of_job if tree in (each.run, each.root)}
    taken.sort(key=lambda each: each.place != subscription.place)
    for id in dict.fromkeys(each.message for each in taken if each.message not in had):
        for message in await store.read_messages(database, [id]):
            if message.state != "discarded":
                return message
    return None
