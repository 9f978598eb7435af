"""Traces a flow's message to the sends that led to it, and keeps a reply for the run that asked."""

import hashlib
from collections.abc import Callable, Iterable
from urllib.parse import quote, unquote

from batonflow.actors.correlation.work import Item
from batonflow.engine.awaited_replies import nodes_still_open, only_call_of
from batonflow.engine.machine.reach import called_job
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import Cause, Origin, StoredMessage, causes_in
from batonflow.storage.tables.replies import all_waiting, waiting_in_run
from batonflow.storage.tables.senders import jobs_called_by
from batonflow.storage.tables.subscriptions import Subscription

_MOST_CAUSES = 100


def _work_of(item: Item, prompts: list[StoredMessage]) -> str:
    """Runs that were told different things do different work, unless that was in reply to their own requests."""
    it: PublishMessage = item.what
    if not it.key:
        return ""
    told = sorted({each.id for each in prompts if all(send.root != it.sender_root for send in each.led_to_by())})
    return hashlib.blake2b(item.address + " ".join([it.sender_date or "", *told]).encode(), digest_size=12).hexdigest()


def _causes_of(it: PublishMessage, prompts: list[StoredMessage]) -> list[Cause]:
    """The last of each name and key. A run that serves many keys answers the request that has this one."""
    served = {each.name for each in prompts if each.key == it.key}
    last: dict[bytes, StoredMessage] = {}
    for prompt in prompts:
        if prompt.key == it.key or prompt.name not in served:
            last.setdefault(prompt.address, prompt)
    found = {address.hex(): Cause(each.id, address.hex()) for address, each in last.items()}
    for prompt in last.values():
        for cause in causes_in(prompt.causes):
            found.setdefault(cause.address, cause)
    return list(found.values())[:_MOST_CAUSES]


class Replies:
    """One round's."""

    def __init__(self, app: App, senders: Senders) -> None:
        self._app = app
        self._database = app.database
        self._senders = senders
        self._awaiting: dict[tuple[str, str, str], set[str]] = {}
        self._waiting: dict[tuple[bytes, str, str], list[Subscription]] = {}
        self.origins: dict[Item, list[Origin]] = {}  # of each new message from a flow, the nearest first
        self.causes: dict[Item, list[Cause]] = {}  # likewise
        self.addressees: dict[Item, dict[str, str]] = {}  # the root that asked, by each job that may wait for it

    async def read(self, published: list[Item]) -> None:
        from_flows = [item for item in published if item.what.sender_root]
        ids = list({id for item in from_flows for id in item.what.prompts})
        known = {each.id: each for each in await store.read_messages(self._database, ids)}
        prompts = {id: each for id, each in known.items() if each.origins}
        had = {item: [known[id] for id in item.what.prompts if id in known] for item in from_flows}
        self.causes = {item: _causes_of(item.what, each) for item, each in had.items()}
        await self._senders.read_causes(it for each in self.causes.values() for it in each)
        superseded = await self._senders.superseded(prompts.values())
        await self._senders.read(item.what.id.split(":")[0] for item in from_flows if prompts)
        for item in from_flows:
            it: PublishMessage = item.what
            last: dict[bytes, StoredMessage] = {}  # a run that serves many requests answers the last
            for id in filter(prompts.__contains__, it.prompts):
                last.setdefault(prompts[id].address, prompts[id])
            answered = list(last.values())
            if any(each.id in superseded for each in answered) and await self._senders.chose_same_messages(
                it.sender_root
            ):
                answered = [each for each in answered if each.id not in superseded]  # so its own messages stand
            causes = self.causes[item]
            if await self._senders.discarded_of(causes) and await self._senders.chose_same_messages(it.sender_root):
                self.causes[item] = [each for each in causes if not await self._senders.discarded_of([each])]
            run, visit = it.id.split(":")
            own = Origin(it.sender_root, run, visit, quote(it.sender_node, safe=""), _work_of(item, had[item]))
            earlier = (each for prompt in answered for each in prompt.led_to_by())
            # One for each job, so that a long exchange neither makes them grow nor pushes out the first.
            nearest = self._senders.nearest([own, *earlier]).values()
            self.origins[item] = list(dict.fromkeys([own, *nearest]))
            for send in nearest:
                if send != own:
                    for job in await self._jobs_awaiting(send, it.name):
                        self.addressees.setdefault(item, {}).setdefault(job, send.root)

    async def _jobs_awaiting(self, send: Origin, name: str) -> set[str]:
        """The jobs in the sender's tree that may wait for that name. With none, the send was no request for it."""
        if (key := (send.run, send.node, name)) not in self._awaiting:
            self._awaiting[key] = await self._search_flows(send, name)
        return self._awaiting[key]

    async def _search_flows(self, send: Origin, name: str) -> set[str]:
        app, found, root = self._app, set(), self._senders.runs[send.root]
        sender = self._senders.runs.get(send.run, root)
        versions = {root.job: root.version, sender.job: sender.version}
        called: dict[str, int] | None = None  # stands in for calls that name their job by an expression
        searched: set[str] = set()
        while job := min(versions.keys() - searched, default=None):
            searched.add(job)
            plan = await app.plans.get(root.tenant, job, versions[job])
            at = unquote(send.node) if job == sender.job else only_call_of(plan, sender.job)
            for node in nodes_still_open(plan, at):
                if node.message and node.message.name == name:
                    found.add(job)
                elif callee := called_job(node):
                    if flow := app.catalog.get_if_readable(FLOW, root.tenant, callee):
                        versions.setdefault(callee, flow.version)
                elif node.call and called is None:
                    called = await jobs_called_by(self._database, self._senders.lineage(root.id))
                    versions = called | versions
        return found

    async def waiter(
        self, address: bytes, job: str, root: str, new: Iterable[Subscription], is_open: Callable[[Subscription], bool]
    ) -> Subscription | None:
        """The first subscription of this root, or of a rerun that goes on for it. Those that are `new` are not stored.

        A rerun that repeats the request has superseded the reply, so it need not be told from one that keeps it.
        """
        await self._senders.read([root])
        if not (asker := self._senders.runs.get(root)):
            return None
        if (line := (address, job, asker.business_date)) not in self._waiting:
            if own := list(filter(is_open, await waiting_in_run(self._database, *line, root))):
                return min(own, key=lambda each: each.turn)  # the usual case, however many runs wait
            waiting = await all_waiting(self._database, *line)
            waiting += (each for each in new if (each.address, each.job) == (address, job))
            self._waiting[line] = sorted(filter(is_open, waiting), key=lambda each: each.turn)
            await self._senders.read(each.tree for each in waiting)
        return next((each for each in self._waiting[line] if root in self._senders.lineage(each.tree)), None)
