"""Clients that say nothing, or stop halfway, hold neither files nor memory that others need."""

import asyncio
import contextlib

import pytest

from batonflow.actors.runs.service import Runs
from batonflow.schemas.limits import MIB
from batonflow.transport.http import bodies, connections
from tests.support.diagrams import chain, element, task
from tests.support.stacks import TOKEN, embedded_only, eventually

pytestmark = embedded_only
AUTHORISED = f"Authorization: Bearer {TOKEN}\r\n"


@pytest.fixture
async def connect(stack):
    """Opens a connection and sends the text. It returns what the server has said by the time it closes or answers."""
    writers = []

    async def open_one(text=""):
        reader, writer = await asyncio.open_connection(*stack.url.removeprefix("http://").split(":"))
        writers.append(writer)
        writer.write(text.encode())
        return asyncio.create_task(first_line(reader))

    yield open_one
    for writer in writers:
        writer.transport.abort()


async def first_line(reader):
    with contextlib.suppress(ConnectionError):
        return (await reader.readline()).decode()
    return ""


def upload(path, size, headers=""):
    return f"POST {path} HTTP/1.1\r\nHost: here\r\n{headers}Content-Length: {size}\r\n\r\n{{"


@pytest.mark.parametrize("text", ["", "GET /heal", upload("/api/v1/login", 100)], ids=["nothing", "headers", "body"])
async def test_silent_connections_make_room_for_new_ones(stack, connect, monkeypatch, text):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 10)
    await stack.restart()
    silent = [await connect(text) for _ in range(30)]

    await asyncio.gather(*silent[:15])

    assert (await stack.play(chain(task("a"))))["status"] == "succeeded"
    await eventually(lambda: sum(not each.done() for each in silent) < 10)


async def test_at_the_limit_a_waiting_read_gives_way_and_a_change_never_does(stack, connect, monkeypatch):
    await stack.publish(chain(element("receiveTask", "wait")))
    run = await stack.start()
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 2)
    await stack.restart()
    start = upload("/api/v1/jobs/job/runs?wait=60", 2, AUTHORISED) + "}"

    actors = stack.server.engine.lease_session.service(Runs).registry.actors

    async def reach_the_engine(count):
        await eventually(lambda: sum(len(each.watchers) for each in actors.values()) == count)

    read = await connect(f"GET /api/v1/runs/{run['id']}?wait=60 HTTP/1.1\r\nHost: here\r\n{AUTHORISED}\r\n")
    first = await connect(start)
    await reach_the_engine(2)
    second = await connect(start)
    await reach_the_engine(3)

    assert await read == ""
    assert " 503 " in await (await connect())
    assert not first.done() and not second.done()


async def test_a_connection_that_never_asks_is_closed(connect, monkeypatch):
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 0.05)
    assert await (await connect("GET /")) == ""


async def test_a_caller_with_no_token_may_send_little(stack, connect):
    assert " 413 " in await (await connect(upload("/api/v1/login", 16 * MIB)))
    await stack.post("login", {"name": "x" * bodies.SMALL_BODY_BYTES}, status=413)
    await stack.post("/callbacks/unknown", {"message": "x" * MIB}, status=404)


async def test_a_body_that_stops_is_refused(connect, monkeypatch):
    monkeypatch.setattr(bodies, "_GRACE_SECONDS", 0.02)
    monkeypatch.setattr(bodies, "SILENCE_SECONDS", 0.05)
    assert " 408 " in await (await connect(upload("/api/v1/login", 100)))


async def test_stalled_uploads_hold_up_no_other_tenant_and_give_way_to_their_own(stack, connect, monkeypatch):
    await stack.publish(chain(task("a")))
    large = {"text": "x" * (2 * MIB)}
    monkeypatch.setattr(bodies, "MOST_WAITING_UPLOADS", 3)
    anonymous = [await connect(upload("/callbacks/unknown", 16 * MIB)) for _ in range(6)]
    assert " 429 " in await anonymous[-1]
    assert (await stack.start(variables=large, wait=20))["status"] == "succeeded"

    monkeypatch.setattr(bodies, "_GRACE_SECONDS", 0.2)
    own = [await connect(upload("/api/v1/jobs/job/runs", 16 * MIB, AUTHORISED)) for _ in range(2)]
    assert (await stack.start(variables=large, wait=20))["status"] == "succeeded"
    assert any(each.done() and " 408 " in each.result() for each in own)
