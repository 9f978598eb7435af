"""Jobs whose runs stay open until a test lets them go, and ways to watch a run at a gate."""

from tests.support.diagrams import chain, element, script
from tests.support.stacks import eventually

DAY = "2027-10-31"


async def define(stack, job="job", *nodes, **settings):
    await stack.publish(chain(*nodes, job=job), job)
    await stack.put(f"jobs/{job}", settings)


async def define_held(stack, job="job", **settings):
    """Each run waits at `work`, and then fails if its variable `code` is not 0."""
    await define(stack, job, element("userTask", "work"), script("last", 'exit "${code:-0}"'), **settings)


async def becomes(stack, run, status):
    return await stack.until(run, lambda seen: seen["status"] == status)


async def finish(stack, run, status="succeeded"):
    await stack.reaches(run, "work", "waiting")
    await stack.act(run, "complete", "work", variables={"code": int(status == "failed")})
    return await becomes(stack, run, status)


async def awaits(stack, run, text, state="waiting"):
    """The item of the run's `awaited` that shows this, or one of these."""
    texts = [text] if isinstance(text, str) else text

    async def look():
        items = (await stack.run(run))["awaited"] or ()
        return next(
            (item for item in items if item["state"] == state and any(it in item["seen"] for it in texts)), None
        )

    return await eventually(look)


async def queues(stack, run):
    return await awaits(stack, run, "has the place")


async def checks_again(stack, run, seconds):
    """Move the clock, and return the run's live conditions once each has been checked since."""
    before = (await stack.get(f"runs/{run['id']}/conditions"))["items"]
    stack.advance(seconds)

    async def look():
        items = (await stack.get(f"runs/{run['id']}/conditions"))["items"]
        pairs = list(zip(items, before, strict=False))
        return pairs and all((new["checked_at"] or "") > (old["checked_at"] or "") for new, old in pairs) and items

    return await eventually(look)
