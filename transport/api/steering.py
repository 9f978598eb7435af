"""Keeps a failed run and its rerun from both doing the same work, whichever servers are asked.

A rerun first puts a bid into the journal of every run whose work it would do, and only then starts. A run that has
a bid cannot be revived. Whoever meets a bid settles it with the actor that creates runs, which either has created
the rerun or from then on never will. So no lock is held, and a server may die at any point.
"""

import msgspec

from engine.machine.state import Run
from schemas.errors import CheckFirst, Conflict, NotFound
from schemas.events import Bid
from schemas.messages.reruns import ChangeBids, Rivals
from schemas.messages.runs import WITHDRAWN, Act, StartRun
from schemas.runs import FINAL
from schemas.values import decode_json
from transport.services import Services
from transport.store.reruns import failed_descendants
from transport.store.runs import read_summary


async def steer(services: Services, act: Act) -> msgspec.Raw:
    """Take an action, unless a rerun has taken over the work that it would revive."""
    if act.action in ("resume", "retry"):
        await _clear_bids_for_revival(services, act)
    while True:
        try:
            view: msgspec.Raw = await services.router.ask(act)
        except CheckFirst:
            await _clear_bids_for_revival(services, act)
        else:
            return view


async def _clear_bids_for_revival(services: Services, act: Act) -> None:
    rivals: Rivals = await services.router.ask(ChangeBids(act.run_id, act.tenant))
    for bid in rivals.bids:
        if rerun := await _settle(services, act.tenant, act.run_id, bid):
            raise Conflict(
                f"cannot {act.action}: the rerun {rerun} has taken over, so the work would be done twice."
                " Go on with that run, and terminate this one"
            )
    if act.action in ("resume", "retry"):
        await _clear_children(services, act, act.run_id, rivals, act.node)


async def _clear_children(services: Services, act: Act, run_id: str, parent: Rivals, node: str | None) -> None:
    """Retrying a call resumes its child, and so on down."""
    for child in parent.children:
        if not child.retried_with_node or node not in (None, child.node):
            continue
        if rivals := await _ask_if_there(services, ChangeBids(child.run_id, act.tenant)):
            for bid in rivals.bids:
                if rerun := await _settle(services, act.tenant, child.run_id, bid):
                    raise Conflict(
                        f"cannot {act.action}: child run {child.run_id} was rerun as {rerun}, so its work would be"
                        f" done twice. Complete or skip {child.node} in run {run_id}"
                    )
            await _clear_children(services, act, child.run_id, rivals, None)


async def take_over(services: Services, earlier: Run, bid: Bid) -> None:
    """Bid for the run's work, its children's and their earlier reruns'. Refuse if any of them is live."""
    tenant, reached = earlier.spec.tenant, set[str]()
    wanted: list[tuple[str, int | None]] = [
        (id, None) for id in await failed_descendants(services.database, earlier.id)
    ]
    wanted.append((earlier.id, earlier.turn))
    while wanted:
        run_id, turn = wanted.pop()
        if run_id in reached and turn is None:
            continue
        reached.add(run_id)
        if rivals := await _ask_if_there(services, ChangeBids(run_id, tenant, add=bid, turn=turn)):
            wanted += [(child.run_id, child.failed_turn) for child in rivals.children]
            for other in rivals.bids:
                if other != bid and (rerun := await _settle(services, tenant, run_id, other)):
                    wanted.append((rerun, None))


async def _ask_if_there(services: Services, change: ChangeBids) -> Rivals | None:
    """A child that could not be started never existed, and retention may have deleted a rerun."""
    try:
        rivals: Rivals = await services.router.ask(change)
    except NotFound:
        return None
    return rivals


async def _settle(services: Services, tenant: str, run_id: str, bid: Bid) -> str | None:
    """Return the bid's rerun if that has done work or still may. Otherwise drop the bid."""
    withdrawal = StartRun(tenant, bid.job, bid.cause, brief=True, withdraw=True)
    rerun: str = decode_json(bytes(await services.router.ask(withdrawal)))["id"]
    if not rerun.endswith(WITHDRAWN):
        summary = await read_summary(services.database, tenant, rerun)
        if summary is None or summary.started_at or summary.status not in FINAL:
            return rerun
    await services.router.ask(ChangeBids(run_id, tenant, drop=bid))
    return None
