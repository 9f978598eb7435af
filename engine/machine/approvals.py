"""Steps that name their approvers: the notice that asks them, and every action that would get round them."""

from collections.abc import Mapping

from batonflow.engine.approvals import need_approver, starters_of
from batonflow.engine.graphs import reachable
from batonflow.engine.machine.names import look_up
from batonflow.engine.machine.reach import nodes_ahead
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.plan import Kind, Node, Plan
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.events import ApprovalsNoted
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import DeliverMessage
from batonflow.schemas.messages.runs import CALLERS, Act
from batonflow.schemas.runs import Approval
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables

Guarded = dict[Node, list[Approval]]
"""Each step that names approvers, and each call that leads to such steps."""

_LEAVING = ("approve", "reject", "complete", "skip")
_NOT_GIVEN = ("ready", "held", "parked", "listening", "failed", "cancelled")  # it is still to be asked, or was rejected


def ask_approvers(step: Step, visit: Visit) -> None:
    """Passes of a loop that begin to wait together share one notice."""
    run, node = step.run, visit.node
    text = say(
        "For {date}: {step} waits for approval by {approvers}",
        date=run.spec.business_date,
        step=node.name or node.id,
        approvers=", ".join(node.approvers),
    )
    key = f"{run.id}:{node.id}:{len(run.actions)}:{visit.started_at}"
    step.outbox.append(
        RaiseAlert(run.spec.tenant, run.spec.job, "approval", key, text, run.id, node.id, approvers=node.approvers)
    )


def guarded_nodes(plan: Plan, elsewhere: Mapping[str, list[Approval]]) -> Guarded:
    own = {node: [Approval(node.id, node.approvers)] for node in plan.approval_steps}
    return own | {plan.nodes[id]: approvals for id, approvals in elsewhere.items() if id in plan.nodes}


def approvals_within(guarded: Guarded, node: Node) -> list[Approval]:
    nodes = {node, *_with_insides([node.start] if node.start else [])}
    return [approval for each, approvals in guarded.items() if each in nodes for approval in approvals]


def _with_insides(starts: list[Node]) -> set[Node]:
    return reachable(starts, lambda node: [*node.successors(), node.start] if node.start else node.successors())


def check_approvals(run: Run, act: Act) -> None:
    """Refuse what only an approver may do."""
    guarded, starters = guarded_nodes(run.plan, act.approvals), (*starters_of(run.spec), *act.also_started_by)
    node = run.plan.nodes.get(act.node or "")
    if node and node.approvers and act.action == "signal":
        raise Conflict(say("cannot signal {node}: it names approvers, who approve or reject it", node=node.id))
    decided = _decided_by(run, act, node, guarded) if node else []
    need_approver(act.person, decided, starters, say(act.action))
    if act.user and _changes_values(run, act):
        need_approver(act.person, _settled(run, act.approvals), starters, say("changing the run's variables"))


def _decided_by(run: Run, act: Act, node: Node, guarded: Guarded) -> list[Approval]:
    """The approvals that this action gives, or makes needless."""
    if act.action == "fire" or (act.action in _LEAVING and node.kind is Kind.TIMER):  # it may cut a waiting one short
        return [approval for visit in run.open.values() for approval in guarded.get(visit.node, ())]
    if act.action not in _LEAVING:
        return []
    decided = approvals_within(guarded, node)
    inside = _with_insides([node.start] if node.start else [])
    # Where the flow stops after a rejection, or a subprocess around such a place.
    if node.kind in (Kind.PARALLEL, Kind.INCLUSIVE) or any(each.kind is Kind.THROW for each in (node, *inside)):
        holders = {each: found for each in run.plan.nodes.values() if (found := approvals_within(guarded, each))}
        for each, found in holders.items():
            if node in _with_insides(list(each.successors())):
                decided += found
    return decided


def _changes_values(run: Run, act: Act) -> bool:
    """The answer that a node waits for may add variables."""
    awaiting = [visit for visit in run.open.values() if visit.node.id == act.node and visit.state == "waiting"]
    if act.action == "signal" or (awaiting and act.action in _LEAVING):
        visits = [visit for visit in awaiting if act.visit in (None, visit.id)] or [run.root]
        return bool(_replaced(run, visits[0], act.variables, act.replaced_above))
    return bool(act.variables)


def _replaced(run: Run, visit: Visit, values: Variables, above: tuple[str, ...]) -> list[str]:
    """A variable that is new to a called run can still go back to its caller, and replace one there."""
    present = {name: look_up(run, visit, name) for name in values}
    return [name for name, old in present.items() if (name in above if old is ABSENT else old != values[name])]


def note_approvals(step: Step, news: Act | DeliverMessage) -> None:
    if news.approvals:
        steps = {node: approvals[0].step for node, approvals in news.approvals.items()}
        step.record(ApprovalsNoted(steps, news.replaced_above))


def check_arrival(run: Run, visit: Visit, values: Variables, *, is_signal: bool = False) -> None:
    """Raises BadInput if a message, or a signal that came early, would replace a value that an approval rests on."""
    if not (run.plan.approval_steps or run.approvals_elsewhere):
        return
    elsewhere = {node: [Approval(step, ())] for node, step in run.approvals_elsewhere.items()}
    if (names := _replaced(run, visit, values, run.replaced_above)) and (settled := _settled(run, elsewhere)):
        raise BadInput(
            say(
                "an early signal would change {name}, which the approval {step} rests on. Retry to wait for another",
                name=names[0],
                step=settled[0].step,
            )
            if is_signal
            else say(
                "the message would change {name}, which the approval {step} rests on. Give this node outputs that "
                "take what it needs",
                name=names[0],
                step=settled[0].step,
            )
        )


def _asked(run: Run) -> set[str]:
    states = [(visit.node.id, visit.state) for visit in run.visits[1:]] + list(run.forgotten or ())
    return {id for id, state in states if state not in _NOT_GIVEN}


def _settled(run: Run, elsewhere: Mapping[str, list[Approval]]) -> list[Approval]:
    """The approvals that rest on the run's present values: those asked or given or, with none, those passed by."""
    guarded, asked = guarded_nodes(run.plan, elsewhere), _asked(run)
    nodes = [node for node in guarded if node.id in asked]
    if not nodes:
        ahead = nodes_ahead(run, lambda visit: False)
        nodes = [node for node in guarded if node not in ahead]
    return [*elsewhere.get(CALLERS, ()), *(approval for node in nodes for approval in guarded[node])]


def resting_on_call(caller: Run, guarded: Guarded, child: str) -> list[Approval]:
    """The caller's approvals that rest on the child's values: all but those that are asked only once it has ended."""
    call = next((visit for visit in caller.open.values() if visit.child == child), None)
    hosts = list(call.outwards()) if call else []
    exits = [node for host in hosts for node in (*host.node.successors(), *(host.scope.handlers if host.scope else ()))]
    later, asked = _with_insides([node for node in exits if node.interrupting]), _asked(caller)
    nodes = [node for node in guarded if node.id in asked or node not in later]
    return [approval for node in nodes if not (call and node is call.node) for approval in guarded[node]]


def kept_by_rerun(run: Run, guarded: Guarded, repeated: set[int], from_node: str, has_changes: bool) -> list[Approval]:
    """The approvals that a rerun from a node would not ask for again."""
    kept = {visit.node for visit in run.visits[1:] if visit.id not in repeated}
    found = [approval for node in kept for approval in approvals_within(guarded, node)]
    if has_changes:  # a step that the earlier values did not need may be needed for these
        again = _with_insides([run.plan.nodes[from_node]]) | {run.visits[id].node for id in repeated}
        found += (approval for node, approvals in guarded.items() if node not in again for approval in approvals)
    return found
