"""Reading a run back from its journal."""

import itertools

from batonflow.engine.machine.journal import replay
from batonflow.engine.machine.state import Run
from batonflow.schemas.events import FORMAT, Created, decode_events
from batonflow.storage.catalog.flows import Plans
from batonflow.storage.databases.database import Row


async def load_run(run_id: str, journal: list[Row], plans: Plans) -> Run:
    if any(row[1] > FORMAT for row in journal):
        raise ValueError("it was written by a newer Batonflow")
    events = itertools.chain.from_iterable(decode_events(row[2]) for row in journal)
    created = next(events)
    assert isinstance(created, Created)
    plan = await plans.get(created.spec.tenant, created.spec.job, created.spec.version)
    return replay(run_id, plan, created, events)
