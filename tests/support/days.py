"""Graphs of jobs for one business date."""

import base64

from tests.support.diagrams import chain, element, script, task
from tests.support.gates import DAY
from tests.support.stacks import eventually

HELD = (element("userTask", "work"), script("last", 'exit "${code:-0}"'))  # as in define_held


async def define_graph(stack, held=(), **jobs):
    """Each keyword is a job, with its settings or the jobs that it comes after. Those in `held` wait for `finish`."""
    settings = {name: {"after": list(each)} if isinstance(each, str) else each for name, each in jobs.items()}
    flows = {name: chain(*(HELD if name in held else [task("work")]), job=name) for name in jobs}
    await stack.post("apply", {"jobs": settings, "flows": {k: base64.b64encode(v).decode() for k, v in flows.items()}})


async def day_of(stack, day=DAY):
    return {each["job"]: each for each in (await stack.get(f"days/{day}"))["jobs"]}


async def day_becomes(stack, day=DAY, **states):
    """Wait until these jobs have these states."""
    seen = {}

    async def look():
        seen.update(await day_of(stack, day))
        return all(name in seen and seen[name]["state"] == state for name, state in states.items())

    try:
        await eventually(look)
    except TimeoutError:
        raise AssertionError({name: each["state"] for name, each in seen.items()}) from None
    return seen


async def runs_of(stack, job, **filters):
    """Oldest first."""
    return (await stack.get("runs", job=job, **filters))["items"][::-1]


async def latest(stack, job, **filters):
    return (await eventually(lambda: runs_of(stack, job, **filters)))[-1]


async def counts(stack, jobs):
    """How many runs of each job have started, once nothing more is on its way."""
    await stack.idle()
    return [sum(bool(run["started_at"]) for run in await runs_of(stack, job)) for job in jobs]


async def mark_done(stack, job, day=DAY, status=200):
    return await stack.post(f"jobs/{job}/mark-done", {"business_date": day, "reason": "checked"}, status=status)
