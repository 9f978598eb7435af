"""What a run's journal says about its visits: where each token went, and what each visit set."""

from dataclasses import dataclass, field
from typing import Any

from batonflow.engine.machine.journal import APPLY
from batonflow.engine.machine.names import look_up
from batonflow.engine.machine.older_journals import BETWEEN, is_correcting, with_pass_values
from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas import events
from batonflow.schemas.events import Assigned, Event, Layer
from batonflow.schemas.pausing import may_pause


@dataclass(slots=True)
class Write:
    order: int  # its position in the journal
    name: str
    value: Any
    before: Any
    holder: Visit
    layer: Layer
    change: str | None
    returned: bool
    is_short: bool  # a `VariablesSet`, which writes a running value once even in a parallel pass
    node: str | None  # the node in a loop that set it
    writer: Visit | None = None  # none for a correction, or a value that came before the start


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    went_to: dict[int, list[str]] = field(default_factory=dict)  # the nodes that each visit's token went on to
    set_off: dict[int, list[str]] = field(default_factory=dict)  # its non-interrupting boundaries that fired
    entered: dict[int, int] = field(default_factory=dict)  # positions in the journal
    began: dict[int, int] = field(default_factory=dict)  # where it last read its inputs
    received: dict[int, list[str]] = field(default_factory=dict)  # ids of messages, a child's included
    corrected_loops: set[int] = field(default_factory=set)


def read_history(run: Run, journal: list[Event]) -> History:
    history, then = History(), Run(run.id, run.plan, run.spec, run.created_at)
    unowned: list[Write] = []
    starts = {visit.scope.id: visit for visit in reversed(run.visits) if visit.scope and visit.node.handlers}
    previous, leaving = journal[0], None
    for order, event in enumerate(with_pass_values(then, journal[1:]), 1):
        may_pause()
        if isinstance(event, events.VariablesSet | Assigned):
            writes = _writes(run, then, order, event, previous)
            history.writes += writes
            unowned += [write for write in writes if write.change not in ("corrected", "inherited")]
        elif not isinstance(event, BETWEEN):
            for write in unowned if isinstance(event, events.Left | events.Failed) else ():
                write.writer = run.visits[event.visit]  # type: ignore[attr-defined]
                write.change = write.change or write.writer.node.running_values.get(write.name, "set")
            unowned = []
        if isinstance(event, events.Entered):
            history.entered[len(then.visits)] = history.began[len(then.visits)] = order
            if run.plan.nodes[event.node].is_handler:
                pass  # no token goes on to an event subprocess
            elif leaving is not None and event.index is None:
                history.went_to.setdefault(leaving, []).append(event.node)
            elif isinstance(previous, events.TimerSet | events.MessageTaken) and previous.node == event.node:
                history.set_off.setdefault(previous.visit, []).append(event.node)
        else:
            leaving = event.visit if isinstance(event, events.Left) and run.visits[event.visit].index is None else None
        if isinstance(event, events.Claimed | events.Called):
            history.began[event.visit] = order
        elif isinstance(event, events.ItemsCorrected):
            history.corrected_loops.add(event.visit)
        elif isinstance(event, events.ChildHeard) and event.messages:
            history.received.setdefault(event.visit, []).extend(event.messages)
        elif isinstance(event, events.MessageTaken) and event.message and not event.is_kept:
            holder = then.visits[event.visit]
            if run.plan.nodes[event.node].handler:  # a rerun begins event subprocesses from their scope's start
                holder = starts[holder.id]
            history.received.setdefault(holder.id, []).append(event.message)
        APPLY[type(event)](then, event)
        previous = event
    return history


def _writes(run: Run, then: Run, order: int, event: events.VariablesSet | Assigned, previous: Event) -> list[Write]:
    holder, layer, change, returned = 0, "variable", None, False
    if isinstance(event, Assigned):
        holder, layer, change, returned = event.holder, event.layer, event.change, event.source is not None
    elif is_correcting(previous):
        change = "corrected"
    node = event.node if isinstance(event, Assigned) else None
    if isinstance(event, Assigned) and event.writer is not None and run.visits[event.writer].node.loop_depth:
        node = node or run.visits[event.writer].node.id
    seen, held, is_short = then.visits[holder], run.visits[holder], not isinstance(event, Assigned)
    return [
        Write(order, name, value, look_up(then, seen, name), held, layer, change, returned, is_short, node)  # type: ignore[arg-type]
        for name, value in event.values.items()
    ]
