"""Moving time on until the servers have asked the directory about its users again."""

from tests.support.stacks import eventually


async def next_round(stack, minutes=5):
    stack.advance(minutes * 60)
    await eventually(stack.clock.has_nothing_due, seconds=60)


async def user_named(stack, name):
    return next(user for user in (await stack.get("users"))["items"] if user["name"] == name)
