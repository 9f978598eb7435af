"""Delays: starts of a job that a service orders for later. They have names of their own, apart from triggers."""

import msgspec

from batonflow.schemas.triggers import Misfire
from batonflow.schemas.values import Variables

SHORTEST_DELAY_MS = 5000


class Delay(msgspec.Struct, frozen=True):
    job: str
    nonce: str  # tells it from an earlier delay with the same id
    variables: Variables
    started_by: str
    last_at: int  # no start is due after this
    every_ms: int
    misfire: Misfire
    calendars: list[str]
