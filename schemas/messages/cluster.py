"""Asks one engine server about its work."""

from typing import Any, ClassVar

from schemas.cluster import Load
from schemas.messages.base import Message


class MeasureLoad(Message, tag="measure_load"):
    reply_type: ClassVar[Any] = Load
