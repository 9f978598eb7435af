"""Finding the call that a refused callback or signal was meant for."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.messages.base import RunMessage


class WaitingCall(msgspec.Struct, array_like=True):
    visit: int
    attempt: int
    node: str


class FindWaitingCall(RunMessage, tag="find_waiting_call"):
    """By its callback token, or else by its tenant and node."""

    reply_type: ClassVar[Any] = WaitingCall | None

    token: str | None = None
    tenant: str | None = None
    node: str | None = None
