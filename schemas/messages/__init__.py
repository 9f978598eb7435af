"""Messages between actors. Tags never change and fields are only ever appended, as the outbox stores them."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator
from decimal import Decimal

import msgspec

from batonflow.schemas.events import any_of
from batonflow.schemas.messages.base import Message


def _leaves(kind: type[Message]) -> Iterator[type[Message]]:
    subclasses = kind.__subclasses__()
    if not subclasses:
        yield kind
    for subclass in subclasses:
        yield from _leaves(subclass)


@functools.cache
def _decoder() -> Callable[[bytes | msgspec.Raw], Message]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return msgspec.json.Decoder(any_of(list(_leaves(Message))), float_hook=Decimal).decode


def decode_message(data: bytes | msgspec.Raw) -> Message:
    return _decoder()(data)
