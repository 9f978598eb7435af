"""Takes matched messages to their runs. Each is stored first, and repeated until its receiver gives a final answer."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.actors.background import Background
from batonflow.schemas.errors import BadInput, Conflict, Forbidden, NotFound, Refusal
from batonflow.schemas.messages.correlation import DeliverMessage
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.approvals import may_meet_approvals, send_with_approvals
from batonflow.services.runs import seal_secrets
from batonflow.storage.tables.messages import Match
from batonflow.storage.tables.subscriptions import Subscription

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2
_FINAL = (BadInput, Conflict, Forbidden, NotFound)
_decode_start = msgspec.json.Decoder(StartRun, float_hook=Decimal).decode
_decode_subscription = msgspec.json.Decoder(Subscription).decode

Line = tuple[bytes, str]
"""An address and a job. One message at a time is on its way to its nodes, which keeps them in order."""


@dataclass(eq=False, slots=True)
class Delivery:
    """One message on its way to a subscription, or to the start of a run."""

    match: Match
    receiver: Subscription | StartRun
    variables: Variables
    answer: Any = None
    refusal: Refusal | None = None  # the last, while it is being tried again

    @classmethod
    def stored(cls, match: Match, variables: Variables) -> "Delivery":
        assert match.pending
        return cls(match, (_decode_subscription if match.kind == "node" else _decode_start)(match.pending), variables)

    @property
    def line(self) -> Line:
        return self.match.address, self.match.job

    @property
    def was_taken(self) -> bool:
        return self.answer is not False and not isinstance(self.answer, Refusal)


class Deliveries:
    """Those whose answer is not yet stored."""

    def __init__(self, app: App, background: Background, answered: Callable[[Delivery], None]) -> None:
        self._app = app
        self._background = background
        self._answered = answered
        self.open: dict[Delivery, None] = {}
        self.busy: dict[Line, Delivery] = {}

    def add(self, delivery: Delivery) -> None:
        self.open[delivery] = None
        if delivery.match.kind == "node":
            self.busy[delivery.line] = delivery

    def remove(self, delivery: Delivery) -> None:
        del self.open[delivery]
        if delivery.match.kind == "node":
            del self.busy[delivery.line]

    def send(self, delivery: Delivery, pause_seconds: float = _FIRST_PAUSE_SECONDS) -> None:
        """Its match is committed."""
        if delivery not in self.open:
            return
        receiver = delivery.receiver
        message: DeliverMessage | StartRun
        heard = functools.partial(self._heard, delivery, pause_seconds)
        if isinstance(receiver, Subscription):
            message = DeliverMessage(receiver.run, receiver.number, delivery.match.message, delivery.variables)
            if may_meet_approvals(self._app, receiver.tenant, message):
                self._background.spawn(send_with_approvals(self._app, receiver.tenant, message, heard))
                return
        else:
            message = msgspec.structs.replace(receiver, variables=delivery.variables | receiver.variables)
            try:
                seal_secrets(self._app, message)
            except Refusal as refusal:
                heard(refusal)
                return
        self._app.router.send(message, heard)

    def _heard(self, delivery: Delivery, pause_seconds: float, answer: Any) -> None:
        if isinstance(answer, Refusal) and not isinstance(answer, _FINAL):
            delivery.refusal = answer
            longer_seconds = min(pause_seconds * 2, _LONGEST_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(pause_seconds, self.send, delivery, longer_seconds)
        elif delivery in self.open:
            delivery.answer = answer
            self._answered(delivery)
