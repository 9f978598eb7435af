"""What one round of the correlator has to do."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from batonflow.actors.correlation.deliveries import Delivery
from batonflow.schemas.messages import correlation
from batonflow.services.messaging.router import ReplyTo


class Expiry(NamedTuple):
    message: str


@dataclass(eq=False, slots=True)
class Item:
    """One request, answer or expiry."""

    what: Any
    partition: int
    address: bytes
    reply: ReplyTo
    body: bytes = b""  # a message's variables, as JSON
    is_open: bool = True  # false once it is answered, or its partition has gone

    def close(self) -> ReplyTo:
        self.is_open = False
        return self.reply


@dataclass
class Work:
    """A round's items, by kind."""

    by_kind: dict[type, list[Item]] = field(default_factory=dict)

    @classmethod
    def of(cls, items: list[Item]) -> "Work":
        work = cls()
        for item in items:
            work.by_kind.setdefault(type(item.what), []).append(item)
        return work

    def open(self, *kinds: type) -> list[Item]:
        return [item for kind in kinds for item in self.by_kind.get(kind, ()) if item.is_open]

    def answers(self) -> list[Delivery]:
        return [item.what for item in self.open(Delivery)]

    def named_messages(self) -> list[str]:
        """The stored ones whose state the items may change."""
        kinds = Expiry, correlation.DiscardMessage, correlation.NoteConditionMet, correlation.StartForMessage
        named = [item.what.message for item in self.open(*kinds, correlation.WatchMessage)]
        return named + [each.match.message for each in self.answers() if not each.was_taken]
