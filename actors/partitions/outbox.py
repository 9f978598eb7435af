"""Delivers messages between actors: each is stored with its cause, and repeated until it is committed."""

import asyncio
import functools
import logging
from collections import deque
from typing import Any, NamedTuple

import msgspec

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.committer import Committer
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Refusal
from batonflow.schemas.events import FORMAT
from batonflow.schemas.messages import decode_message
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.correlation import NoteBacklogDelivered, PublishMessage, Subscribe
from batonflow.schemas.messages.runs import Act, ChildChanged, StartRun
from batonflow.schemas.runs import Failure
from batonflow.schemas.values import encode_json
from batonflow.services.app import App
from batonflow.services.promises import promise_message, release_message
from batonflow.storage.tables.outbox import OUTBOX, undelivered

log = logging.getLogger(__name__)

_MOST_IN_FLIGHT = 2000
_LONGEST_PAUSE_SECONDS = 2


class _Entry(NamedTuple):
    id: str
    partition: int
    message: Message
    pause_seconds: float = 0.02


class Outbox:
    """Sends a message at least once if, and only if, the commit that holds it succeeds."""

    def __init__(self, app: App, committer: Committer, owned: set[int]) -> None:
        self._app = app
        self._committer = committer
        self._owned = owned
        self._ids = Ids()
        self._loaded: list[_Entry] = []
        self._due: deque[_Entry] = deque()
        self._unstarted: set[str] = set()  # children whose start is not yet delivered
        self._in_flight = 0
        self._sending = False
        self.refused: dict[str, tuple[Message, Refusal]] = {}  # those that are being tried again, by id

    def enqueue(self, partition: int, message: Message) -> int:
        """Store the message in the next commit, and deliver it after that. Return its size."""
        entry = _Entry(self._ids.new(self._app.clock.now()), partition, message)
        if type(message) is PublishMessage:
            promise_message(self._app, self._committer.batch, message)
        body = encode_json(message)
        self._committer.batch.put(OUTBOX, (entry.id, partition, FORMAT, body))
        self._committer.after(functools.partial(self._deliver, entry))
        return len(body)

    async def resume(self, partitions: list[int]) -> None:
        """Load these partitions' undelivered messages, before they are owned. deliver_resumed() then delivers them."""
        for id, partition, body in await undelivered(self._app.database, partitions):
            try:
                self._loaded.append(_Entry(id, partition, decode_message(body)))
            except msgspec.DecodeError as error:
                log.error("outbox message %s cannot be read, and stays where it is: %s", id, error)

    def deliver_resumed(self) -> None:
        loaded, self._loaded = self._loaded, []
        self._deliver(*loaded)

    def _deliver(self, *due: _Entry) -> None:
        for entry in due:
            if type(entry.message) is StartRun and entry.message.child_id:
                self._unstarted.add(entry.message.child_id)
        self._due.extend(due)
        self._send_due()

    def _send_due(self) -> None:
        if self._sending:  # a refusal can come back before send() returns
            return
        self._sending = True
        while self._due and self._in_flight < _MOST_IN_FLIGHT:
            entry = self._due.popleft()
            message = entry.message
            if entry.partition in self._owned:
                self._in_flight += 1
                early = type(message) is Act and message.run_id in self._unstarted
                self._app.router.send(message, functools.partial(self._answered, entry, early))
            else:
                self.refused.pop(entry.id, None)
        self._sending = False

    def _answered(self, entry: _Entry, early: bool, answer: Any) -> None:
        self._in_flight -= 1
        # A parent's cancellation can overtake the start of its child.
        final = (Conflict, BadInput) if early else (Conflict, BadInput, NotFound)
        if isinstance(answer, Refusal) and not (isinstance(answer, final) and answer.status < 500):
            self.refused[entry.id] = entry.message, answer
            again = entry._replace(pause_seconds=min(entry.pause_seconds * 2, _LONGEST_PAUSE_SECONDS))
            asyncio.get_running_loop().call_later(entry.pause_seconds, self._deliver, again)
        else:
            self.refused.pop(entry.id, None)
            if isinstance(answer, BadInput):
                log.warning("%s was refused: %s", type(entry.message).__name__, answer)
            if entry.partition in self._owned:  # or else its next owner asks again
                self._committer.batch.delete(OUTBOX, entry.id)
                if type(entry.message) is StartRun:
                    self._start_answered(entry.partition, entry.message, answer)
                elif type(entry.message) is Subscribe and entry.message.has_backlog:
                    self.enqueue(entry.partition, NoteBacklogDelivered(entry.message.run_id, entry.message.number))
                elif type(entry.message) is PublishMessage:
                    for wake in release_message(self._app, self._committer.batch, entry.message):
                        self.enqueue(entry.partition, wake)
        self._send_due()

    def _start_answered(self, partition: int, start: StartRun, answer: Any) -> None:
        if start.caller and start.child_id:
            self._unstarted.discard(start.child_id)
            if isinstance(answer, Refusal):  # its caller would otherwise wait for ever
                error = Failure("bad_call", f"job {start.job} cannot be started: {answer}")
                caller = start.caller
                self.enqueue(partition, ChildChanged(caller.run_id, caller.visit, start.child_id, 1, "skipped", error))
