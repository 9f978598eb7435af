"""Shares the event loop between runs, by time.

A run handles a message at once while it is quick. One that has used a slice of time goes to the back of a line, even
in the middle of an expression, and its further messages wait in its inbox. The loop gets a breath after each slice.
"""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from batonflow.schemas.errors import Refusal, Unavailable
from batonflow.schemas.pausing import REST_SECONDS, SLICE_SECONDS, Worker, may_pause
from batonflow.schemas.sentences import say
from batonflow.services.messaging.router import ReplyTo

log = logging.getLogger(__name__)

TURN_SECONDS = 0.25  # then a run takes no further step before it has committed, and heard its messages
_BURST_SECONDS = 0.05  # for all runs together, in one round of the event loop

Work = Callable[[Any, Any, ReplyTo], None]
"""It gets the inbox's owner, a message, and where the answer goes."""


class Interrupted(Exception):
    """Raised in work that is paused when its run is dropped."""


class Inbox:
    """The work that one run has yet to do. Only one piece is under way at a time."""

    __slots__ = ("piece_s", "spent_s", "waiting", "waits_for_commit", "worker")

    def __init__(self) -> None:
        self.waiting: deque[tuple[Work, Any, Any, ReplyTo]] | None = None
        self.worker: Worker | None = None  # while a piece is paused, and the run's state is half changed
        self.waits_for_commit = False  # no new piece begins meanwhile
        self.spent_s = 0.0  # since its last commit
        self.piece_s = 0.0  # on the piece that is paused


class Turns:
    """Does the work of all runs' inboxes."""

    def __init__(self, stopwatch: Callable[[], float]) -> None:
        self._stopwatch = stopwatch
        self._loop = asyncio.get_running_loop()
        self._line: dict[Inbox, None] = {}
        self._wanted = asyncio.Event()
        self._worker = Worker(stopwatch)
        self._turn_ends_s: float | None = None  # while a piece is running
        self._burst_s = 0.0

    def submit(self, inbox: Inbox, work: Work, owner: Any, message: Any, reply: ReplyTo) -> None:
        is_behind = inbox.waiting or inbox.worker is not None or inbox.waits_for_commit or inbox.spent_s > SLICE_SECONDS
        if is_behind or self._turn_ends_s is not None or self._burst_s > _BURST_SECONDS:
            self.queue(inbox, work, owner, message, reply)
        else:
            self._switch(inbox, self._worker, work, owner, message, reply)

    def queue(self, inbox: Inbox, work: Work, owner: Any, message: Any, reply: ReplyTo, first: bool = False) -> None:
        waiting = inbox.waiting = inbox.waiting or deque()
        (waiting.appendleft if first else waiting.append)((work, owner, message, reply))
        self.line_up(inbox)

    def line_up(self, inbox: Inbox) -> None:
        self._line[inbox] = None
        self._wanted.set()

    def is_over(self) -> bool:
        """Whether the work that is running has had its turn."""
        may_pause()
        return self._turn_ends_s is not None and self._stopwatch() > self._turn_ends_s

    def abandon(self, inbox: Inbox) -> None:
        if inbox.worker is not None:
            worker, inbox.worker = inbox.worker, None
            self._turn_ends_s = math.inf  # whatever it submits as it unwinds is to wait, as in any piece
            try:
                worker.interrupt(Interrupted())
            finally:
                self._turn_ends_s = None
        while inbox.waiting:
            inbox.waiting.popleft()[-1](Unavailable(say("the run is being loaded again")))

    def _switch(self, inbox: Inbox, worker: Worker, *piece: Any) -> None:
        began_s = self._stopwatch()
        worker.pause_at_s, self._turn_ends_s = began_s + SLICE_SECONDS, began_s + TURN_SECONDS - inbox.piece_s
        try:
            worker.switch(*piece)
        except BaseException:
            self._worker = Worker(self._stopwatch)  # an error ends its greenlet
            raise
        finally:
            self._turn_ends_s = None
        took_s = self._stopwatch() - began_s
        inbox.spent_s += took_s
        if self._burst_s <= _BURST_SECONDS / 2 < self._burst_s + took_s:
            self._loop.call_soon(self._end_burst)
        self._burst_s += took_s
        if worker.paused:
            if worker is self._worker:
                self._worker = Worker(self._stopwatch)
            inbox.worker, inbox.piece_s = worker, inbox.piece_s + took_s
            self.line_up(inbox)
        else:
            inbox.piece_s = 0.0

    def _end_burst(self) -> None:
        self._burst_s = 0.0

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            while self._line:
                if self._serve_slice():
                    await asyncio.sleep(REST_SECONDS)

    def _serve_slice(self) -> bool:
        """Return whether the slice was used up."""
        ends_s = self._stopwatch() + SLICE_SECONDS
        while self._line and self._stopwatch() < ends_s:
            inbox = next(iter(self._line))
            del self._line[inbox]
            if inbox.worker is not None:
                worker, inbox.worker = inbox.worker, None
                self._switch(inbox, worker)
            elif inbox.waiting and not inbox.waits_for_commit:
                self._begin_next(inbox, inbox.waiting.popleft())
            if inbox.waiting and not inbox.waits_for_commit:
                self._line[inbox] = None
        return self._stopwatch() >= ends_s

    def _begin_next(self, inbox: Inbox, piece: tuple[Work, Any, Any, ReplyTo]) -> None:
        try:
            self._switch(inbox, self._worker, *piece)
        except Exception as error:  # its sender is no longer there to catch it, and the other runs are not to blame
            log.exception("cannot handle %s", type(piece[2]).__name__)
            piece[3](Refusal(say("the message cannot be handled: {error}", error=repr(error))))
