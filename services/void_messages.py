"""Finds the messages that are no longer to act, and the runs that they started.

A message is void if it is discarded or superseded. It is superseded once a rerun repeats the step that sent it, or if
the message that started its sender is superseded.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from batonflow.services.app import App
from batonflow.storage.tables import void_messages as store
from batonflow.storage.tables.void_messages import Link, Sent

_MOST_SENDERS = 8  # in a chain, as a job may start itself without end


class Void(NamedTuple):
    message: str
    is_discarded: bool
    repeats: tuple[Link, ...]  # the reruns that supersede it

    @property
    def is_replaced(self) -> bool:
        """Until the sender has succeeded, its new messages may never come."""
        return any(each.status == "succeeded" for each in self.repeats)

    @property
    def is_final(self) -> bool:
        return self.is_discarded or self.is_replaced


async def void_among(app: App, message_ids: Collection[str]) -> dict[str, Void]:
    return await _void(app, await store.read_sent(app.database, message_ids), _MOST_SENDERS) if message_ids else {}


async def void_runs(app: App, run_ids: Collection[str], depth: int = _MOST_SENDERS) -> dict[str, Void]:
    """Those that go back to a void message, through any calls and reruns."""
    if not run_ids or not depth:
        return {}
    links = await store.links_above(app.database, run_ids)
    tops = {id: list(_callers(links, id))[-1] for id in run_ids if id in links}
    sent = await store.messages_of_runs(app.database, {_first(links, top).id for top in tops.values()})
    messages, found = await _void(app, list(sent.values()), depth), {}
    for id, top in tops.items():
        if (its := sent.get(_first(links, top).id)) and (void := messages.get(its.message)):
            # Whoever reran it after it was superseded has chosen the old message.
            repeats = tuple(each for each in void.repeats if not top.rerun_of or each.id > top.id)
            if repeats or void.is_discarded:
                found[id] = void._replace(repeats=repeats)
    return found


async def _void(app: App, messages: list[Sent], depth: int) -> dict[str, Void]:
    senders = {each.step.partition(":")[0] for each in messages if each.step}
    reruns, inherited = await _Reruns.of(app, senders), await void_runs(app, senders, depth - 1)
    found = {}
    for each in messages:
        sender = (each.step or "").partition(":")[0]
        repeats = tuple(reruns.repeating(sender, each.step or ""))
        repeats += inherited[sender].repeats if sender in inherited else ()
        if repeats or each.is_discarded:
            found[each.message] = Void(each.message, each.is_discarded, repeats)
    return found


def _first(links: dict[str, Link], run: Link) -> Link:
    while earlier := links.get(run.rerun_of or ""):
        run = earlier
    return run


def _callers(links: dict[str, Link], run_id: str) -> Iterator[Link]:
    """The run, and all above it. The rerun of a child takes the child's place."""
    run = links.get(run_id)
    while run:
        yield run
        run = links.get(_first(links, run).parent or "")


class _Reruns:
    """Of some senders, and of the runs that called them."""

    def __init__(self, links: dict[str, Link], reruns: list[Link], steps: dict[str, set[str]]) -> None:
        self._links = links | {each.id: each for each in reruns}
        self._steps = steps  # those that each rerun from a node repeats
        self._by_first: defaultdict[str, list[Link]] = defaultdict(list)
        for each in reruns:
            self._by_first[_first(self._links, each).id].append(each)

    @classmethod
    async def of(cls, app: App, senders: set[str]) -> "_Reruns":
        links = await store.links_above(app.database, senders)
        reruns = await store.reruns_of(app.database, [id for id, each in links.items() if not each.rerun_of])
        specs = await app.journals.read_specs([each.id for each in reruns]) if reruns else {}
        return cls(links, reruns, {id: set(spec.repeated_steps) for id, spec in specs.items() if spec.rerun_from})

    def repeating(self, sender: str, step: str) -> Iterator[Link]:
        """A rerun of one that has repeated the step stands for that one."""
        for run in _callers(self._links, sender):
            first, found = _first(self._links, run).id, set[str]()
            for each in self._by_first.get(first, ()):
                is_whole = each.id not in self._steps
                if each.id > run.id and (is_whole or step in self._steps[each.id] or each.rerun_of in found):
                    found.add(each.id)
                    yield each
            step = first  # a call goes by its child
