"""Pins a new run's gates. A job with none stays unwatched, and its runs cost admission nothing."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from batonflow.engine.causes import FOLLOW, REDO, is_backfill
from batonflow.schemas.admission import Ticket
from batonflow.schemas.conditions import Condition, MessageCondition
from batonflow.schemas.events import ConditionsUpdated
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.runs import FIRE, StartRun
from batonflow.schemas.nodes.sql import bound_names
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.runs import RunSpec
from batonflow.schemas.values import Variables, as_text
from batonflow.services.app import App
from batonflow.services.conditions import kind_of
from batonflow.storage.catalog.parameters import parameters_of


def queries_of(app: App, tenant: str, job: Job, given: Variables) -> dict[str, Parameter]:
    parameters = parameters_of(app.catalog, tenant, job)
    return {name: each for name, each in parameters.items() if each.type == "sql" and name not in given}


def _names_used(conditions: Iterable[Condition], queries: dict[str, Parameter]) -> set[str]:
    used = {name for condition in conditions for name in kind_of(condition).variables()}
    for name in reversed(queries):
        if name in used:
            used.update(bound for bound, _ in bound_names(as_text(queries[name].value)))
    return used


def queries_used(conditions: Iterable[Condition], queries: dict[str, Parameter]) -> dict[str, Parameter]:
    """The sql parameters that the conditions may read, with those that these bind in turn."""
    used = _names_used(conditions, queries)
    return {name: query for name, query in queries.items() if name in used}


def _has_message(conditions: dict[str, Condition]) -> bool:
    return any(isinstance(each, MessageCondition) for each in conditions.values())


def left_to_messages(app: App, tenant: str, job: Job, given: Variables) -> tuple[str, ...]:
    """The required parameters that have no value yet, and may get one from a message condition."""
    if not (job.conditions and _has_message(job.conditions)):
        return ()
    needed_first = _names_used(job.conditions.values(), queries_of(app, tenant, job, given))
    return tuple(
        name
        for name, each in parameters_of(app.catalog, tenant, job).items()
        if each.required and each.value is None and each.type not in ("secret", "sql")
        if name not in given and name not in needed_first
    )


def pin_admission(spec: RunSpec, start: StartRun, job: Job, app: App) -> None:
    queries = queries_of(app, spec.tenant, job, spec.variables)
    overlap = job.overlap or ("queue" if (job.timed_triggers if job.triggers else job.after) else "allow")
    is_redo = start.cause.startswith(REDO)
    # A run that began on the old inputs must not have the last word.
    if is_redo and overlap == "allow" and not start.side_by_side:
        overlap = "queue"
    if not queries and (spec.caller or not (job.conditions or job.after or job.once or overlap != "allow")):
        return
    if spec.caller:
        ticket = Ticket(child=True, queries=queries)
    else:
        ticket = Ticket(overlap, job.once, bool(spec.rerun_of), queries=queries, conditions=job.conditions)
        ticket.after = tuple(dict.fromkeys(job.after))
        ticket.required = left_to_messages(app, spec.tenant, job, spec.variables)
        ticket.backfill = is_backfill(start.cause, start.started_by) or is_redo
        if start.cause.startswith((FOLLOW, REDO)):  # a follower gives way to a run that was started by hand
            ticket.once = start.started_by is None
        ticket.fired = start.cause.startswith(FIRE) and not ticket.backfill
    _pin_gates(spec, ticket)


def with_conditions(spec: RunSpec, job: Job) -> ConditionsUpdated:
    """The gates that the run would have had with this job's conditions. All else stays as it was pinned."""
    ticket = replace(
        msgspec.convert(spec.admission or {}, Ticket), conditions=job.conditions, after=tuple(job.after), late=()
    )
    updated = replace(spec, gates=("start_time",) if "start_time" in spec.gates else ())
    _pin_gates(updated, ticket)
    return ConditionsUpdated(updated.gates, updated.admission or {})


def _pin_gates(spec: RunSpec, ticket: Ticket) -> None:
    queries = ticket.queries
    if queries or ticket.conditions:
        ticket.secrets = {name: (spec.sealed or {}).get(name) for name in spec.secrets}
    # Whatever the run waits for may change what its queries find, so they are read once it has its place.
    needs_place = ticket.once or ticket.overlap != "allow" or bool(queries and (ticket.conditions or ticket.after))
    if ticket.required or _has_message(ticket.conditions):  # its messages are read there too
        needs_place, ticket.checked_with = True, tuple(sorted(_names_used(ticket.conditions.values(), queries)))
    if needs_place:
        early = queries_used(ticket.conditions.values(), queries)
        ticket.late = tuple(name for name in queries if name not in early)
    if len(ticket.late) < len(queries):
        spec.gates += ("parameters",)
    if ticket.conditions or ticket.after:
        spec.gates += ("conditions",)
    if needs_place:
        spec.gates += ("place",)
    spec.admission, spec.watched = msgspec.to_builtins(ticket), True
