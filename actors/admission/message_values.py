"""The variables that a run takes from the messages that meet its conditions, as it starts."""

from typing import NamedTuple

from batonflow.engine.timestamps import id_prefix
from batonflow.schemas.admission import Ticket
from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.runs import MessageInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.conditions.base import WaitingRun
from batonflow.services.conditions.messages import AwaitedMessage, MessageKind
from batonflow.services.superseded import Senders
from batonflow.storage.catalog.parameters import convert_given, parameters_of
from batonflow.storage.tables.messages import StoredMessage, address_of, newest_for_condition, read_variables
from batonflow.storage.tables.promises import is_on_its_way


class MessageValues(NamedTuple):
    values: Variables
    messages: list[MessageInput]


async def read_message_values(app: App, ticket: Ticket, run: WaitingRun) -> MessageValues | None:
    """None if a condition is met no longer. Raises BadInput for a value that the run cannot take."""
    found = MessageValues({}, [])
    for name, condition in ticket.conditions.items():
        if not isinstance(condition, MessageCondition):
            continue
        awaited = MessageKind(condition).target(run)
        address = address_of(ticket.run["tenant"], awaited.name, awaited.key)
        if awaited.key_names_date and await is_on_its_way(app.database, address, awaited.business_date):
            return None
        message = await Senders(app).newest_for_condition(address, awaited.dates, awaited.job)
        if message is None:
            return None
        variables = (await read_variables(app.database, [message.id])).get(message.id, {})
        given = set(ticket.given) - await _changed_since_given(app, ticket, awaited, message, variables)
        try:
            values = _accepted(app, ticket, run, variables, given)
        except BadInput as error:
            raise BadInput(
                say(
                    "condition {name}, message {message}: {error}. Send a corrected message, and resume the run",
                    name=name,
                    message=message.id,
                    error=error,
                )
            ) from None
        found.values.update(values)
        sender = message.sender if values else None
        found.messages.append(MessageInput(name, awaited.name, awaited.key, message.id, awaited.dates, sender))
    return found


async def _changed_since_given(
    app: App, ticket: Ticket, awaited: AwaitedMessage, newest: StoredMessage, variables: Variables
) -> set[str]:
    """A person overrules the value that had been sent by then, and not one that its sender has changed since."""
    changed = set()
    for name, at in ticket.given_at.items():
        if name in variables and (since := id_prefix(at + 1)) < newest.id:
            known = await newest_for_condition(app.database, newest.address, awaited.dates, awaited.job, before=since)
            sent = (await read_variables(app.database, [known.id])).get(known.id, {}) if known else {}
            if name not in sent or sent[name] != variables[name]:
                changed.add(name)
    return changed


def _accepted(app: App, ticket: Ticket, run: WaitingRun, variables: Variables, given: set[str]) -> Variables:
    tenant, job, day, zone = (ticket.run[fact] for fact in ("tenant", "job", "business_date", "timezone"))
    parameters = parameters_of(app.catalog, tenant, job)
    for name in variables:
        if name in run.secrets or (name in parameters and parameters[name].type == "secret"):
            raise BadInput(
                say("a message cannot give the secret {name}, since its variables are stored in clear", name=name)
            )
    wanted = {name: value for name, value in variables.items() if name not in given}
    values = convert_given(app.catalog, tenant, job, day, wanted, zone)
    for name in ticket.checked_with:
        if name in values and values[name] != run.names.get(name):
            raise BadInput(say("it would change {name}, with which the run's conditions were checked", name=name))
    return values
