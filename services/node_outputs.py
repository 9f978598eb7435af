"""What to give when a node is completed by hand."""

import asyncio

from batonflow.engine.bpmn.later_reads import needed_from
from batonflow.engine.machine.shares import SHARE, lacking_shares
from batonflow.schemas.errors import NotFound
from batonflow.schemas.requests import NodeOutput, Page
from batonflow.schemas.sentences import say
from batonflow.services.called_totals import called_totals
from batonflow.services.context import Context
from batonflow.services.stored_runs import replay_run
from batonflow.storage.catalog.flows import read_xml


async def list_node_outputs(ctx: Context, id: str, node: str) -> Page[NodeOutput]:
    """The node's outputs and shares, and the variables that later nodes read and the run lacks."""
    run = await replay_run(ctx, id)
    spec, found = run.spec, run.plan.nodes.get(node)
    if found is None:
        raise NotFound(say("the flow has no node {node}", node=node))
    xml = await read_xml(ctx.app.database, spec.tenant, spec.job, spec.version)
    known = {*run.variables, *spec.secrets}
    needed = await asyncio.to_thread(needed_from, xml, run.plan, found, known, run.set_by.get(found, set()))
    called = await called_totals(ctx.app, run, found)
    for visit in run.open.values():
        for name, was in lacking_shares(run, visit, called).items() if visit.node is found else ():
            needed[name if was is None else name + SHARE] = needed.pop(name, [])
    return Page([NodeOutput(name, readers) for name, readers in needed.items()])
