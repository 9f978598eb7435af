"""Keeps a failed run and its rerun from both doing the same work."""

import asyncio
from weakref import WeakValueDictionary

import msgspec

from schemas.errors import Conflict
from schemas.messages.runs import Act, ReadRun
from transport.services import Services
from transport.store.reruns import successors

_REVIVING = ("resume", "retry", "complete", "skip")
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def turn_at(run_id: str) -> asyncio.Lock:
    """Held from the look at a run's reruns until what follows from it is committed."""
    return _turns.setdefault(run_id, asyncio.Lock())


async def steer(services: Services, act: Act) -> msgspec.Raw:
    if act.action not in _REVIVING:
        view: msgspec.Raw = await services.router.ask(act)
        return view
    async with turn_at(act.run_id):
        if reruns := await successors(services.database, act.tenant, act.run_id):
            id, status, original = reruns[-1]
            raise Conflict(
                f"cannot {act.action}: run {original} was rerun as {id} ({status}), so its work would be done twice."
                " Go on with that run, and terminate this one"
            )
        view = await services.router.ask(msgspec.structs.replace(act, wait=0))
    if act.wait:
        view = await services.router.ask(ReadRun(act.run_id, act.tenant, act.wait))
    return view
