"""Keeps a failed run and its rerun from both doing the same work."""

import asyncio
import contextlib
from weakref import WeakValueDictionary

import msgspec

from schemas.errors import CheckFirst, Conflict
from schemas.messages.runs import Act, ReadRun
from schemas.values import decode_json
from transport.services import Services
from transport.store.reruns import reruns_of_failed_children, successors

_REVIVING = ("resume", "retry", "complete", "skip")
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def turn_at(run_id: str) -> asyncio.Lock:
    """Held from the look at a run's reruns until what follows from it is committed."""
    return _turns.setdefault(run_id, asyncio.Lock())


async def steer(services: Services, act: Act) -> msgspec.Raw:
    if act.action not in _REVIVING:
        return await _view_after(services, act)
    if act.action in ("complete", "skip"):  # most are of live runs, which no rerun can have taken over from
        with contextlib.suppress(CheckFirst):
            return await _view_after(services, msgspec.structs.replace(act, unless_failed=True))
    async with turn_at(act.run_id):
        if reruns := await successors(services.database, act.tenant, act.run_id):
            id, status, original = reruns[-1]
            raise Conflict(
                f"cannot {act.action}: run {original} was rerun as {id} ({status}), so its work would be done twice."
                " Go on with that run, and terminate this one"
            )
        if act.action in ("resume", "retry"):
            await _refuse_to_resume_rerun_children(services, act)
        view = await _view_after(services, msgspec.structs.replace(act, wait=0))
    return await _view_after(services, ReadRun(act.run_id, act.tenant, act.wait)) if act.wait else view


async def _view_after(services: Services, message: Act | ReadRun) -> msgspec.Raw:
    view: msgspec.Raw = await services.router.ask(message)
    return view


async def _refuse_to_resume_rerun_children(services: Services, act: Act) -> None:
    """Retrying a call resumes its child, and so on down."""
    reruns = await reruns_of_failed_children(services.database, act.tenant, act.run_id)
    to_read = [(act.run_id, act.node)] if reruns else []
    while to_read:
        run_id, node = to_read.pop()
        for visit in decode_json(bytes(await _view_after(services, ReadRun(run_id, act.tenant))))["nodes"]:
            if (child := visit.get("child")) and visit["state"] == "failed" and node in (None, visit["id"]):
                if child in reruns:
                    raise Conflict(
                        f"cannot {act.action}: child run {child} was rerun as {reruns[child]}, so its work would be"
                        f" done twice. Complete or skip {visit['id']} in run {run_id}"
                    )
                to_read.append((child, None))
