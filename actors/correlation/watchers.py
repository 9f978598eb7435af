"""Senders that wait to hear where their message went, and perhaps how those runs ended."""

import asyncio
import functools
from dataclasses import dataclass, field
from typing import Any

from batonflow.actors.correlation.deliveries import Delivery
from batonflow.actors.correlation.work import Item
from batonflow.schemas.errors import Refusal
from batonflow.schemas.messages.correlation import Receipt
from batonflow.schemas.messages.runs import ReadRun
from batonflow.services.messaging.router import Router

_VIEW_SECONDS = 1  # for a run to say how it stands once the wait is over


@dataclass(slots=True)
class _Watcher:
    item: Item
    until_s: float
    timer: asyncio.TimerHandle
    on_their_way: int = 0
    runs: list[str] = field(default_factory=list)
    views: dict[str, Any] = field(default_factory=dict)  # by run. None while it is being asked


class Watchers:
    """By the id of their message, which is committed. So each gets its receipt, whatever happens."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._loop = asyncio.get_running_loop()
        self._watchers: dict[str, _Watcher] = {}

    def add(self, item: Item, message: str) -> None:
        wait = item.what.wait
        timer = self._loop.call_later(wait + (_VIEW_SECONDS if item.what.until_ended else 0), self._answer, message)
        self._watchers[message] = _Watcher(item, self._loop.time() + wait, timer)

    def on_sent(self, delivery: Delivery) -> None:
        if watcher := self._watchers.get(delivery.match.message):
            watcher.on_their_way += 1
            self._read_run(delivery)  # asking now finds it still in memory when it ends

    def _read_run(self, delivery: Delivery) -> None:
        watcher, run = self._watchers.get(delivery.match.message), delivery.match.run
        if watcher and run and watcher.item.what.until_ended and run not in watcher.views:
            watcher.views[run] = None
            message = watcher.item.what
            read = ReadRun(run, message.tenant, max(0, watcher.until_s - self._loop.time()), nodes=message.nodes)
            self._router.send(read, functools.partial(self._on_view, delivery.match.message, run))

    def on_answered(self, answered: list[Delivery]) -> None:
        watched = [each for each in answered if each.match.message in self._watchers]
        for delivery in watched:
            self._watchers[delivery.match.message].on_their_way -= 1
            if delivery.was_taken and delivery.match.run:
                self._watchers[delivery.match.message].runs.append(delivery.match.run)
        for delivery in watched:
            if delivery.was_taken:
                self._read_run(delivery)  # a trigger's run is known only now
            self._answer_if_done(delivery.match.message)

    def _on_view(self, message: str, run: str, view: Any) -> None:
        if watcher := self._watchers.get(message):
            watcher.views[run] = view
            self._answer_if_done(message)

    def _answer_if_done(self, message: str) -> None:
        watcher = self._watchers.get(message)
        if watcher is None or watcher.on_their_way:
            return
        if not watcher.item.what.until_ended or all(watcher.views.get(run) is not None for run in watcher.runs):
            self._answer(message)

    def _answer(self, message: str) -> None:
        watcher = self._watchers.pop(message)
        watcher.timer.cancel()
        views = (watcher.views.get(run) for run in watcher.runs)
        results = [view for view in views if view is not None and not isinstance(view, Refusal)]
        watcher.item.close()(Receipt(message, runs=watcher.runs, results=results))

    def on_revoked(self, partitions: set[int]) -> None:
        for message in [id for id, watcher in self._watchers.items() if watcher.item.partition in partitions]:
            self._answer(message)
