"""What must hold once the faults have stopped."""

from collections import Counter

from batonflow.schemas.runs import FINAL
from tests.simulation.definitions import JOBS
from tests.simulation.servers import PARTITIONS


def unfinished(world):
    """Everything that has yet to come to rest."""
    yield from (
        f"run {id} is {status}" for id, status in world.rows("SELECT id, status FROM run") if status not in FINAL
    )
    yield from (f"{message} is owed" for (message,) in world.rows("SELECT message FROM outbox"))
    for server in world.servers:
        if server.executor and (server.router.me.busy or server.executor._held):
            yield f"{server.process.name} holds a slot or a result"
    shares = [len(server.router.me.partitions) for server in world.servers if server.engine]
    if sum(shares) != PARTITIONS or max(shares) - min(shares) > 1:
        yield f"the partitions are shared {shares}"
    for scenario in world.scenarios:
        yield from scenario.unfinished()


def wrong_times(world):
    """Whatever still goes by a clock that has been put right."""
    latest_ms = world.clocks.true_ms() + 60_000
    servers = [f"{each.process.name} is ahead" for each in world.servers if each.clock.now() > latest_ms]
    triggers = world.rows("SELECT part FROM trigger_cursor WHERE seen > $1", latest_ms // 1000)
    return servers + triggers + world.rows("SELECT job FROM deadline WHERE checked_until > $1", latest_ms)


def broken_promises(world):
    statuses = dict(world.rows("SELECT id, status FROM run ORDER BY id"))
    runs = {run_id: world.stored(run_id) for run_id in statuses}
    children = [run.id for run in runs.values() if run.spec.caller]
    by_callers = [run for run in runs.values() if not (run.spec.caller or run.spec.trigger or run.spec.rerun_of)]
    roots = [(run.spec.variables["key"], run.id) for run in by_callers if "key" in run.spec.variables]
    if sorted(roots) != sorted(world.users.started.items()):
        yield f"the runs {roots} are not one for each key: {world.users.started}"
    if Counter(child for run in runs.values() for child in run.children) != Counter(children):
        yield "the child runs are not one for each call"
    claimed = set()
    for run in runs.values():
        if run.status != statuses[run.id]:
            yield f"run {run.id} is listed as {statuses[run.id]}, and is {run.status}"
        steps = [visit for visit in run.visits if (visit.attempts or visit.child) and visit.state == "succeeded"]
        if run.status == "succeeded" and len(steps) != JOBS[run.spec.job].steps:
            yield f"run {run.id} of {run.spec.job} succeeded after {len(steps)} steps"
        for visit in run.visits:
            for number, attempt in enumerate(visit.attempts, 1):
                claimed.add((run.id, visit.id, number))
                if attempt.outcome == "succeeded" and (run.id, visit.id, number) not in world.service.attempts:
                    yield f"{visit.node.id} of run {run.id} succeeded without being started"
    for attempt in sorted(world.service.attempts - claimed):
        yield f"a task was started with no stored claim: {attempt}"
    if not world.odds and world.seen["complete"]:
        yield "an outcome was unknown, with no fault to explain it"
    for scenario in world.scenarios:
        yield from scenario.broken_promises()
