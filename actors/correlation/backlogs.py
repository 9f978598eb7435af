"""Holds back the answer to a subscription until the messages that were stored before it have been delivered."""

import asyncio

from batonflow.actors.correlation.deliveries import Deliveries
from batonflow.actors.correlation.work import Item
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.sentences import say

_LONGEST_HOLD_SECONDS = 1  # it takes a place in its sender's outbox meanwhile, which then asks again


class Backlogs:
    """A line delivers in order, so its backlog is gone once it is idle or has moved on to a later message."""

    def __init__(self, deliveries: Deliveries) -> None:
        self._deliveries = deliveries
        self._held: dict[Item, tuple[str, asyncio.TimerHandle]] = {}

    def add(self, item: Item, later_id: str) -> None:
        """Its subscription is committed. `later_id` is above the ids of all messages that are stored so far."""
        if self._is_delivered(item, later_id):
            item.close()(None)
        else:
            timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD_SECONDS, self._put_off, item)
            self._held[item] = later_id, timer

    def answer_delivered(self) -> None:
        for item in [item for item, (later_id, _) in self._held.items() if self._is_delivered(item, later_id)]:
            self._answer(item, None)

    def on_revoked(self, partitions: set[int]) -> None:
        for item in [item for item in self._held if item.partition in partitions]:
            self._put_off(item)

    def _is_delivered(self, item: Item, later_id: str) -> bool:
        delivery = self._deliveries.busy.get((item.address, item.what.job))
        return delivery is None or delivery.match.message > later_id

    def _put_off(self, item: Item) -> None:
        self._answer(item, Unavailable(say("an earlier message is still on its way")))

    def _answer(self, item: Item, answer: Unavailable | None) -> None:
        self._held.pop(item)[1].cancel()
        item.close()(answer)
