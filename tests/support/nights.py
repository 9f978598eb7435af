"""A small night whose jobs take as long as a test says."""

from datetime import datetime

from tests.support.days import day_becomes, define_graph, latest
from tests.support.gates import finish

EVENING = {"triggers": {"night": {"type": "cron", "expression": "0 18 * * mon-fri", "paused": True}}, "timezone": "UTC"}


def move_to(stack, moment):
    stack.clock.move_to(int(datetime.fromisoformat(f"{moment}Z").timestamp() * 1000))


async def play_night(stack, day, **minutes):
    """The jobs run one after another from 18:00."""
    move_to(stack, f"{day}T18:00")
    await stack.post(f"days/{day}/start", {})
    await day_becomes(stack, day, fx="succeeded")  # before the clock moves, so that it takes no time
    for job, length in minutes.items():
        await day_becomes(stack, day, **{job: "running"})
        stack.advance(length * 60)
        await finish(stack, await latest(stack, job, business_date=day))


async def define_night(stack, **nav):
    move_to(stack, "2025-08-28T12:00")
    await stack.put("projects/fund", {})
    jobs = {"clearing": EVENING, "fx": EVENING, "books": {"after": ["clearing"]}}
    await define_graph(stack, ("clearing", "books", "nav"), **jobs, nav={"after": ["books", "fx"], **nav})
