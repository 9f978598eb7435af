"""A rerun from a node keeps what its message conditions gave. This finds those that a later message has corrected."""

from batonflow.engine.machine.state import ABSENT, Run
from batonflow.schemas.errors import Conflict
from batonflow.schemas.requests import CorrectedCondition
from batonflow.schemas.sentences import joined, say
from batonflow.services.app import App
from batonflow.services.superseded import Senders
from batonflow.storage.tables.messages import address_of, read_variables


async def corrected_conditions(app: App, earlier: Run) -> list[CorrectedCondition]:
    """It judges as the correlator does, which flags the rerun for each of them."""
    spec, found = earlier.spec, []
    inputs = earlier.message_inputs or spec.message_inputs
    for used in inputs.messages if inputs else ():
        address = address_of(spec.tenant, used.name, used.key)
        newest = await Senders(app).newest_for_condition(address, used.dates, spec.job)
        if newest and newest.id > used.message:
            variables = await read_variables(app.database, [used.message, newest.id])
            old, new = variables.get(used.message, {}), variables.get(newest.id, {})
            if names := sorted(name for name in old | new if old.get(name, ABSENT) != new.get(name, ABSENT)):
                found.append(CorrectedCondition(used.condition, used.message, newest.id, names))
    return found


def refuse_old_values(corrected: list[CorrectedCondition]) -> None:
    cases = [
        say(
            "message {later} has corrected {names} for the condition {condition}",
            later=each.later,
            names=", ".join(each.variables),
            condition=each.condition,
        )
        for each in corrected
    ]
    if cases:
        raise Conflict(
            say(
                "a rerun from a node would keep the old values, although {cases}. To use the new ones, rerun all of "
                "it. To keep the old ones, give `--same-messages` (`same_messages` in the API)",
                cases=joined("; ", cases),
            )
        )
