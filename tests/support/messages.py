"""Jobs that wait for messages, and ways to send and watch them."""

from tests.support.diagrams import chain, element
from tests.support.stacks import eventually


def with_message(xml, name="paid", key="${order}"):
    """Declares the message `m`, which the diagram's nodes refer to."""
    return xml.replace(b"<process", f'<message id="m" name="{name}" baton:key="{key}"/><process'.encode(), 1)


def receive(id="wait"):
    return element("receiveTask", id, messageRef="m")


async def define_waiting(stack, job="job", *nodes, **options):
    await stack.publish(with_message(chain(*nodes or [receive()], job=job)), job, **options)


async def send(stack, key="", name="paid", status=200, headers=None, **fields):
    """Returns once the message has reached whatever waits for it."""
    return await stack.post(f"messages/{name}", {"key": key, **fields}, status=status, headers=headers, wait=20)


async def start_waiting(stack, order, job="job", **fields):
    run = await stack.start(job, {"order": order}, **fields)
    await subscribed(stack, run)
    return run


async def subscribed(stack, run):
    async def is_listed():
        return run["id"] in [each["run"] for each in (await stack.get("subscriptions", limit=1000))["items"]]

    await eventually(is_listed)


async def shown(stack, receipt):
    [message] = (await stack.get("messages", message=receipt["message"]))["items"]
    return message


async def becomes(stack, receipt, state):
    async def look():
        message = await shown(stack, receipt)
        return message["state"] == state and all(each["delivered"] for each in message["matches"]) and message

    return await eventually(look)
