"""What the jobs that a node calls would have added to the run's totals, read from their flows.

The run itself knows only what its children have told it, and a job that never started has told it nothing.
"""

from collections.abc import Iterator

from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.reach import called_job
from batonflow.engine.machine.shares import shares_variables, undone_nodes
from batonflow.engine.machine.siblings import value_over_default
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.parameters import has_default
from batonflow.engine.plan import Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.runs import Act, CalledTotals
from batonflow.schemas.values import as_text, normalise
from batonflow.services.app import App
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.runs import read_summary

_Call = tuple[str | None, frozenset[str]]
"""A job, if its name is known, and the variables that it does not share with the run."""


async def add_called_totals(app: App, act: Act) -> None:
    summary = await read_summary(app.database, act.tenant, act.run_id)
    if summary is None:
        return
    try:
        node = (await app.plans.get(act.tenant, summary.job, summary.version)).nodes.get(act.node or "")
        loaded = await app.journals.load(act.run_id) if node and (node.call or node.start) else None
    except StoreDown:
        raise
    except Exception:  # the run's engine says what is wrong with it or, if it can go on, asks for the shares
        act.called = CalledTotals(is_partial=True)
        return
    if node and loaded:
        act.called = await called_totals(app, loaded[0], node, act.visit)


async def called_totals(app: App, run: Run, node: Node, visit_id: int | None = None) -> CalledTotals:
    tenant, totals = run.spec.tenant, CalledTotals()
    visits = [each for each in run.open.values() if each.node is node and each.state in ("failed", "unknown")]
    pending = {call for visit in visits if visit_id in (None, visit.id) for call in _calls_of(app, run, visit)}
    hidden_in: dict[str, frozenset[str]] = {}
    while pending:
        job, hidden = pending.pop()
        published = app.catalog.get(FLOW, tenant, job) if job else None
        if not (job and published):
            totals.is_partial = True
            continue
        if job in hidden_in and hidden_in[job] <= hidden:
            continue
        hidden = hidden_in[job] = hidden & hidden_in.get(job, hidden)  # one way that shares a name is enough
        plan = await app.plans.get(tenant, job, published.version)
        for name, change in (plan.running_values | dict.fromkeys(plan.overwrites, "revised")).items():
            if name not in hidden and totals.changes.get(name) != "revised":
                totals.changes[name] = "added" if change == "added" else "revised"
        calls = filter(shares_variables, plan.nodes.values())
        pending.update((called_job(each), hidden | _given_by(each)) for each in calls)
    return totals


def _calls_of(app: App, run: Run, visit: Visit) -> Iterator[_Call]:
    for node in filter(shares_variables, undone_nodes(visit)):
        job = called_job(node) or (_job_of(run, visit) if node is visit.node else None)
        parameters = parameters_of(app.catalog, run.spec.tenant, job) if job else {}
        defaults = (name for name, each in parameters.items() if has_default(each))
        own = (name for name in defaults if job and value_over_default(run, visit, job, name) is ABSENT)
        yield job, _given_by(node).union(own)


def _job_of(run: Run, visit: Visit) -> str | None:
    assert visit.node.call
    try:
        return visit.child_job or as_text(normalise(visit.node.call.job(names_at(run, visit))))
    except BadInput:
        return None


def _given_by(node: Node) -> frozenset[str]:
    assert node.call
    return frozenset(name for name, _ in node.call.inputs)
