"""Keeps a failed run and its rerun from both doing the same work, whichever servers are asked.

A rerun first writes a reservation into the journal of every run whose work it would do, and only then starts. A run
with a reservation cannot be resumed or retried. Whoever finds a reservation resolves it with the actor that creates
runs: either that has created the rerun, or from then on it never will. So no lock is held, and a server may die at
any point.
"""

from batonflow.engine.machine.state import Run
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.events import RerunReservation
from batonflow.schemas.messages.runs import WITHDRAWN, Act, ChangeReservations, Reservations, StartRun
from batonflow.schemas.runs import FINAL
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json
from batonflow.services.app import App
from batonflow.storage.tables.runs import failed_descendants, read_summary


async def clear_reservations(app: App, act: Act) -> None:
    """Drop the reservations of reruns that never started. Refuse the action if a rerun has taken over."""
    found: Reservations = await app.router.ask(ChangeReservations(act.run_id, act.tenant))
    for reservation in found.reservations:
        if rerun := await _resolve(app, act.tenant, act.run_id, reservation):
            raise Conflict(
                say(
                    "cannot {action}: the rerun {rerun} has taken over, so the work would be done twice. Go on "
                    "with that run, and terminate this one",
                    action=say(act.action),
                    rerun=rerun,
                )
            )
    if act.action in ("resume", "retry"):
        await _clear_children(app, act, act.run_id, found, act.node)


async def _clear_children(app: App, act: Act, run_id: str, parent: Reservations, node: str | None) -> None:
    """Retrying a call resumes its child, and so on down."""
    for child in parent.children:
        if not child.retried_with_node or node not in (None, child.node):
            continue
        if found := await _ask_if_there(app, ChangeReservations(child.run_id, act.tenant)):
            for reservation in found.reservations:
                if rerun := await _resolve(app, act.tenant, child.run_id, reservation):
                    raise Conflict(
                        say(
                            "cannot {action}: child run {run_id} was rerun as {rerun}, so its work would be done twice."
                            " Complete or skip {node} in run {run_id2}",
                            action=say(act.action),
                            run_id=child.run_id,
                            rerun=rerun,
                            node=child.node,
                            run_id2=run_id,
                        )
                    )
            await _clear_children(app, act, child.run_id, found, None)


async def take_over(app: App, earlier: Run, reservation: RerunReservation) -> None:
    """Reserve the run's work, its children's and their earlier reruns'. Refuse if any of them is live."""
    tenant, reached = earlier.spec.tenant, set[str]()
    wanted: list[tuple[str, int | None]] = [(id, None) for id in await failed_descendants(app.database, earlier.id)]
    wanted.append((earlier.id, earlier.turn))
    while wanted:
        run_id, turn = wanted.pop()
        if run_id in reached and turn is None:
            continue
        reached.add(run_id)
        if found := await _ask_if_there(app, ChangeReservations(run_id, tenant, add=reservation, turn=turn)):
            wanted += [(child.run_id, child.failed_turn) for child in found.children]
            for other in found.reservations:
                if other != reservation and (rerun := await _resolve(app, tenant, run_id, other)):
                    wanted.append((rerun, None))


async def _ask_if_there(app: App, change: ChangeReservations) -> Reservations | None:
    """A child that could not be started never existed, and retention may have deleted a rerun."""
    try:
        found: Reservations = await app.router.ask(change)
    except NotFound:
        return None
    return found


async def _resolve(app: App, tenant: str, run_id: str, reservation: RerunReservation) -> str | None:
    """Return the reservation's rerun if that has done work or still may. Otherwise drop the reservation."""
    withdrawal = StartRun(tenant, reservation.job, reservation.cause, brief=True, withdraw=True)
    rerun: str = decode_json(bytes(await app.router.ask(withdrawal)))["id"]
    if not rerun.endswith(WITHDRAWN):
        summary = await read_summary(app.database, tenant, rerun)
        if summary is None or summary.started_at or summary.status not in FINAL:
            return rerun
    await app.router.ask(ChangeReservations(run_id, tenant, drop=reservation))
    return None
