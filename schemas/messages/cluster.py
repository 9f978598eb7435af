"""Asks one engine server about its work."""

from typing import Any, ClassVar

from batonflow.schemas.cluster import Load
from batonflow.schemas.messages.base import Message


class MeasureLoad(Message, tag="measure_load"):
    reply_type: ClassVar[Any] = Load
