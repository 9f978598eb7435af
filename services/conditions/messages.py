"""Waiting for a message."""

import functools
import re
from typing import NamedTuple

from batonflow.engine.expressions import names_in
from batonflow.engine.expressions.patterns import check_date_patterns
from batonflow.engine.expressions.text import compile_text, is_constant
from batonflow.engine.message_fields import message_key, message_name
from batonflow.engine.observations import Observation
from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun, naming
from batonflow.services.superseded import Senders
from batonflow.storage.tables.messages import address_of, newest_for_condition
from batonflow.storage.tables.promises import is_on_its_way

_compiled_key = functools.lru_cache(1024)(compile_text)


class AwaitedMessage(NamedTuple):
    name: str
    key: str
    job: str
    business_date: str
    key_names_date: bool  # so a message with no business date counts too

    @property
    def dates(self) -> tuple[str, ...]:
        return (self.business_date, "") if self.key_names_date else (self.business_date,)


class MessageKind(ConditionKind[MessageCondition, AwaitedMessage]):
    """Reads our own database, with no executor. The message's arrival wakes the run that waits."""

    def validate(self) -> None:
        with naming("message"):
            message_name(self.condition.message)
        with naming("key"):
            _compiled_key(self.condition.key)
            check_date_patterns(self.condition.key)

    def variables(self) -> set[str]:
        return names_in(self.condition.key)

    def describe(self, names: Variables) -> str:
        try:
            key = self._key(names)
        except BadInput:  # the first look says why
            key = self.condition.key
        return say(
            "message {name} with key {key} for {day}",
            name=self.condition.message,
            key=repr(key),
            day=names["run"]["business_date"],
        )

    def _key(self, names: Variables) -> str:
        return message_key(_compiled_key(self.condition.key)(names))

    def target(self, run: WaitingRun) -> AwaitedMessage:
        key, facts = self._key(run.names), run.names["run"]
        names_date = not is_constant(self.condition.key) and _holds_date(key, facts["business_date"])
        return AwaitedMessage(
            message_name(self.condition.message), key, facts["job"], facts["business_date"], names_date
        )

    @staticmethod
    async def observe(target: AwaitedMessage, look: Look) -> Observation:
        database, address = look.prober.app.database, address_of(look.tenant, target.name, target.key)
        if target.key_names_date and await is_on_its_way(database, address, target.business_date):
            return Observation("waiting", say("a flow has sent one, which is on its way"))
        if message := await Senders(look.prober.app).newest_for_condition(address, target.dates, target.job):
            return Observation("met", say("message {message} has come", message=message.id), message=message.id)
        if await newest_for_condition(database, address, target.dates, target.job):
            return Observation("waiting", say("one has come, but it is superseded, or a discarded message led to it"))
        if await newest_for_condition(database, address, [""], target.job):
            return Observation(
                "waiting", say("one has come, but neither its key nor its `business_date` names the date")
            )
        return Observation("waiting", say("it has not come"))


def _holds_date(key: str, business_date: str) -> bool:
    """As 2027-01-04, 20270104, 4.1.2027, 1/4/2027 or 2027年1月4日."""
    year, month, day = (f"0?{int(part)}" for part in business_date.split("-"))
    orders = (year, month, day), (day, month, year), (month, day, year)
    spellings = [business_date.replace("-", ""), *(r"\D".join(order) for order in orders)]
    return re.search(rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)", key) is not None
