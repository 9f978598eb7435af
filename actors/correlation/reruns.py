"""Finds the message that a rerun receives again."""

import logging
from collections import defaultdict

from batonflow.engine.machine.message_places import Outlook, parts_of, passes_of
from batonflow.engine.machine.state import Run, Visit
from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.storage.databases.database import Database, StoreDown
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import Match, StoredMessage
from batonflow.storage.tables.run_families import families_of, roots_of
from batonflow.storage.tables.subscriptions import Subscription

log = logging.getLogger(__name__)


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


class Repeats:
    """One round's. A place gets its own old messages, or else those whose place the rerun will not come to."""

    def __init__(self, app: App, senders: Senders) -> None:
        self._app = app
        self._senders = senders
        self._runs: dict[str, Run | None] = {}
        self._unended: dict[Visit, set[str]] = {}

    async def message_for(self, subscription: Subscription, earlier: list[str]) -> StoredMessage | None:
        """The first that the earlier runs received, and that this one's tree has not had yet."""
        database, tree = self._app.database, subscription.tree
        taken = await store.taken_at(database, subscription, [tree, *earlier])
        if not subscription.repeats and any(each.receiver == receiver_of(subscription) for each in taken):
            return None  # the request to subscribe has come twice
        own = [each.message for each in taken if tree not in (each.run, each.root)]
        had, is_corrected = {each.message for each in taken if tree in (each.run, each.root)}, False
        for id in dict.fromkeys(id for id in own if id not in had):
            matches = await store.read_matches(database, [id])
            if not any(_is_had(each, subscription) for each in matches):
                for message in await store.read_messages(database, [id]):
                    if await self._is_still_for(subscription, message):
                        return message
                    is_corrected = True
        return None if is_corrected else await self._left_over(subscription, earlier, has_own=bool(own))

    async def _is_still_for(self, subscription: Subscription, message: StoredMessage) -> bool:
        if message.state == "discarded":
            return False
        stands = bool(await self._senders.standing([message]))
        return stands or await self._senders.chose_same_messages(subscription.tree)

    async def _left_over(self, subscription: Subscription, earlier: list[str], has_own: bool) -> StoredMessage | None:
        database, tree, own_passes = self._app.database, subscription.tree, passes_of(subscription.place)
        taken = await store.taken_by_runs(database, subscription.address, [tree, *earlier])
        had = {(each.message, each.job) for each in taken if tree in (each.run, each.root)}
        places: defaultdict[str, set[str]] = defaultdict(set)
        is_moved = not any(each.job == subscription.job and tree not in (each.run, each.root) for each in taken)
        for each in taken:
            is_free = had.isdisjoint([(each.message, each.job), (each.message, subscription.job)])
            if is_free and (is_moved or each.job == subscription.job):
                places[each.message].add(each.place or "")
        passes = {id: set(map(passes_of, of_message)) for id, of_message in places.items()}
        if has_own:
            places = defaultdict(set, {id: each for id, each in places.items() if own_passes in passes[id]})
        if not places or not (path := await self._path_to(subscription)):
            return None
        kept = {id for entries in (path[0][0].spec.kept or {}).values() for each in entries for id in each.messages}
        outlooks = [Outlook(run, visit, self._unended) for run, visit in path]
        # If only one item has had this key, the key is that item's, in whichever outer pass it now is.
        old_passes = {passes_of(each.place or "") for each in taken if tree not in (each.run, each.root)}
        is_one_item = all(each == old_passes for each in passes.values())
        follows_item = is_one_item and all(each[-1:] == own_passes[-1:] for each in old_passes)

        def unclaimed() -> list[str]:
            ids = sorted(places.keys() - kept, key=lambda id: (own_passes not in passes[id], id))
            return [
                id for id in ids if not any(_is_ahead(outlooks, subscription, it, follows_item) for it in places[id])
            ]

        for id in await self._app.journals.in_slices(unclaimed):
            for message in await store.read_messages(database, [id]):
                if message.may_reach(subscription.job) and await self._is_still_for(subscription, message):
                    matches = await store.read_matches(database, [id]) if is_moved else []
                    if not any(each.job == subscription.job and each.kind != "condition" for each in matches):
                        return message
        return None

    async def _path_to(self, subscription: Subscription) -> list[tuple[Run, Visit]]:
        """The calls that lead to it, and then its own visit. There are none if it has closed."""
        run = await self._load(subscription.run)
        if run is None or subscription.number not in run.subscriptions:
            return []
        path = [(run, run.find(run.subscriptions[subscription.number].visit))]
        while caller := run.spec.caller:
            if (run := await self._load(caller.run_id)) is None:
                return []
            path.insert(0, (run, run.find(caller.visit)))
        return path

    async def _load(self, id: str) -> Run | None:
        if id not in self._runs:
            try:
                loaded = await self._app.journals.load(id)
            except StoreDown:
                raise
            except Exception as error:  # its engine sets it aside, and other runs' messages must go on
                log.warning("its journal cannot be read: %r", error, extra={"run": id})
                loaded = None
            self._runs[id] = loaded[0] if loaded else None
        return self._runs[id]


def _is_had(match: Match, by: Subscription) -> bool:
    return match.kind == "node" and match.job == by.job and by.tree in (match.run, match.root)


def _is_ahead(outlooks: list[Outlook], subscription: Subscription, place: str, follows_item: bool) -> bool:
    """Whether the rerun may still come to that other place."""
    own, other = parts_of(subscription.place), parts_of(place)
    above = len(own) - len(outlooks)  # a child that is rerun alone has no run for the first parts
    for depth, (outlook, mine, theirs) in enumerate(zip(outlooks, own[above:], other[above:], strict=False), above + 1):
        if not follows_item and outlook.has_pass(mine, theirs):
            return True
        if mine.node != theirs.node:
            return outlook.has_node(theirs.node, subscription.name if depth == len(other) else None)
    return False
