"""Jobs with triggers, on the movable clock."""

from datetime import datetime

from batonflow.actors.triggers.scheduler import Scheduler
from batonflow.schemas.messages.base import JobMessage
from tests.support.diagrams import chain, task
from tests.support.stacks import eventually


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def cron(expression, **fields):
    return {"type": "cron", "expression": expression, **fields}


async def define(stack, triggers, job="job", node=None, **fields):
    await stack.publish(chain(node or task("work"), job=job), job)
    await stack.put(f"jobs/{job}", {"triggers": triggers, **fields})


def home_of(job, servers):
    partition = JobMessage("default", job).partition(64)
    return next(
        (each for each in servers if each.engine.lease_session and partition in each.engine.lease_session.owned), None
    )


async def settle(stack, servers=None):
    """Wait until every fire that is due has become a run or a miss."""
    servers = servers or [stack.server]

    async def is_quiet():
        homes = [server.engine.lease_session for server in servers]
        if None in homes or sum(len(home.owned) for home in homes) < 64:
            return False
        now = stack.clock.now() // 1000
        for home in homes:
            scheduler = next(each for each in home.services if isinstance(each, Scheduler))
            if any(timetable.is_due(now) for timetable in scheduler._timetables.values()):
                return False
            await home.context.committer.flushed()
        owed = await servers[0].app.database.fetch("SELECT message FROM outbox")
        return not any(b'"deliver_fires"' in row[0] for row in owed)

    await eventually(is_quiet)


async def move(stack, *times, servers=None):
    for time in times:
        stack.clock.move_to(ms(time))
        await settle(stack, servers)


async def runs_of(stack, job="job"):
    items = (await stack.get("runs", job=job, limit=1000))["items"]
    return sorted(items, key=lambda run: run["scheduled_at"])


async def fired(stack, job="job"):
    """Scheduled times, in UTC and to the minute."""
    return [run["scheduled_at"][:16] for run in await runs_of(stack, job)]


async def trigger_view(stack, name="t", job="job"):
    return next(view for view in (await stack.get(f"jobs/{job}/triggers"))["items"] if view["name"] == name)
