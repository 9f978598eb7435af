"""Keeps a flow's reply to a repeated request for the run that asked. Another run would take it for its own."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from batonflow.actors.correlation.work import Item
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.services.app import App
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import Origin
from batonflow.storage.tables.replies import Asker, all_waiting, read_askers
from batonflow.storage.tables.subscriptions import Subscription

_MOST_ORIGINS = 8  # taken over from each message, so that a long exchange does not make them grow


class Addressee(NamedTuple):
    root: str
    jobs: list[str]  # those whose nodes had the earlier reply


class Replies:
    """One round's."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._database = app.database
        self._askers: dict[str, Asker] = {}
        self.origins: dict[Item, list[Origin]] = {}  # of each new message from a flow, the nearest first
        self.addressees: dict[Item, Addressee] = {}

    async def read(self, published: list[Item]) -> None:
        database, from_flows = self._database, [item for item in published if item.what.sender_root]
        prompts = await store.read_messages(database, list({id for item in from_flows for id in item.what.prompts}))
        earlier = {each.id: each.led_to_by()[:_MOST_ORIGINS] for each in prompts}
        for item in from_flows:
            it: PublishMessage = item.what
            own = Origin(it.sender_root, *it.id.split(":"))
            self.origins[item] = list(
                dict.fromkeys([own, *(each for id in it.prompts for each in earlier.get(id, ()))])
            )
        in_use = await store.addresses_in_use(database, sorted({item.address for item in from_flows}))
        from_flows = [item for item in from_flows if item.address in in_use]
        await self.read_askers(each.root for item in from_flows for each in self.origins[item])
        for item in from_flows:
            if addressee := await self._addressee(item):
                self.addressees[item] = addressee

    async def read_askers(self, roots: Iterable[str]) -> None:
        self._askers |= await read_askers(self._database, set(roots) - self._askers.keys())

    def askers(self, origins: list[Origin]) -> dict[str, Asker]:
        """For each job, the nearest of its runs. A run that serves many requests answers the last."""
        found: dict[str, Asker] = {}
        for each in origins:
            if asker := self._askers.get(each.root):
                found.setdefault(asker.job, asker)
        return found

    async def _addressee(self, item: Item) -> Addressee | None:
        """The asker that has had a reply here already, if it or a run on the way from it is a rerun."""
        database, is_repeat = self._database, False
        for asker in self.askers(self.origins[item]).values():
            if is_repeat := is_repeat or bool(asker.rerun_of):
                line = {asker.id, *(await store.earlier_runs(database, [asker.id])).values()}
                taken = await store.taken_by_runs(database, item.address, list(line))
                had = await store.read_messages(database, list({each.message for each in taken}))
                replies = {each.id for each in had if any({it.root, it.run} & line for it in each.led_to_by())}
                if jobs := sorted({each.job for each in taken if each.message in replies}):
                    return Addressee(asker.id, jobs)
        return None

    async def waiter(
        self, address: bytes, job: str, root: str, new: Iterable[Subscription], is_open: Callable[[Subscription], bool]
    ) -> Subscription | None:
        """The first subscription that a reply to this root is for. Those that are `new` are not yet stored."""
        await self.read_askers([root])
        if not (asker := self._askers.get(root)):
            return None
        waiting = await all_waiting(self._database, address, job, asker.business_date)
        waiting += (each for each in new if (each.address, each.job) == (address, job))
        for each in sorted(filter(is_open, waiting), key=lambda each: each.turn):
            if await self._goes_on_for(each.tree, root):
                return each
        return None

    async def _goes_on_for(self, tree: str, root: str) -> bool:
        """A rerun from a node may have kept the request. A whole one has made its own."""
        while tree != root:
            await self.read_askers([tree])
            if not ((run := self._askers.get(tree)) and run.rerun_of):
                return False
            spec = (await self._app.journals.read_specs([tree])).get(tree)
            if not (spec and spec.rerun_from):
                return False
            tree = run.rerun_of
        return True
