"""Jobs with triggers, on the movable clock."""

import math
from datetime import datetime

from batonflow.schemas.messages.base import JobMessage
from tests.support.diagrams import chain, task


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def fires_after(schedule, after):
    """Each fire strictly after that datetime, in the schedule's zone."""
    for fire in schedule.instants(math.floor(after.timestamp()) + 1):
        yield datetime.fromtimestamp(fire, schedule.timezone)


def cron(expression, **fields):
    return {"type": "cron", "expression": expression, **fields}


async def define(stack, triggers, job="job", node=None, **fields):
    await stack.publish(chain(node or task("work"), job=job), job)
    await stack.put(f"jobs/{job}", {"triggers": triggers, **fields})


def owner_of(job, servers):
    partition = JobMessage("default", job).partition(64)
    return next(
        (each for each in servers if each.engine.lease_session and partition in each.engine.lease_session.owned), None
    )


async def move(stack, *times):
    for time in times:
        stack.clock.move_to(ms(time))
        await stack.idle()


async def runs_of(stack, job="job"):
    items = (await stack.get("runs", job=job, limit=1000))["items"]
    return sorted(items, key=lambda run: run["scheduled_at"])


async def fired(stack, job="job"):
    """Scheduled times, in UTC and to the minute."""
    return [run["scheduled_at"][:16] for run in await runs_of(stack, job)]


async def trigger_view(stack, name="t", job="job"):
    return next(view for view in (await stack.get(f"jobs/{job}/triggers"))["items"] if view["name"] == name)
