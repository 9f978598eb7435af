"""Real servers inside the test's process, on either stack, and a client for their API."""

import asyncio
import contextlib
import inspect

import aiohttp
import anyio
import pytest

from batonflow.schemas.settings import Settings
from batonflow.schemas.values import decode_json, encode_json
from batonflow.server import Server
from tests.support.clocks import WatchedClock
from tests.support.diagrams import chain, task
from tests.support.servers import free_port

TOKEN = "test-token"
SECRET_KEY = "a key that is long enough for the tests"
_WORK_LEFT = "SELECT id FROM outbox UNION ALL SELECT id FROM run WHERE wake_at <= $1"

embedded_only = pytest.mark.parametrize("stack", ["embedded"], indirect=True)
cluster_only = pytest.mark.parametrize("stack", ["cluster"], indirect=True)


async def eventually(check, seconds=20):
    """Return the check's first truthy result."""
    async with asyncio.timeout(seconds):
        while True:
            result = check()
            if result := (await result if inspect.isawaitable(result) else result):
                return result
            await asyncio.sleep(0.02)


def states(run, node):
    return [visit["state"] for visit in run["nodes"] if visit["id"] == node]


def visit_of(run, node):
    return next(visit for visit in reversed(run["nodes"]) if visit["id"] == node)


class Api:
    def __init__(self, url, token=TOKEN):
        self.url, self.token = url, token
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def call(self, method, path, body=None, status=200, headers=None, **query):
        """Paths without a leading slash are under /api/v1. `status=None` returns (status, reply)."""
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        data = body if body is None or isinstance(body, bytes) else encode_json(body)
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        async with self.session.request(method, url, data=data, headers=headers, params=query) as response:
            text = await response.text()
        assert status in (None, response.status), f"{method} {path}: {response.status} {text[:2000]}"
        reply = decode_json(text) if "json" in response.content_type else text
        return reply if status else (response.status, reply)

    async def get(self, path, **options):
        return await self.call("GET", path, **options)

    async def put(self, path, body=None, **options):
        return await self.call("PUT", path, body, **options)

    async def post(self, path, body=None, **options):
        return await self.call("POST", path, body, **options)

    async def publish(self, xml, job="job", **options):
        return await self.put(f"jobs/{job}/flow", xml, **options)

    async def start(self, job="job", variables=None, wait=0, **fields):
        return await self.post(f"jobs/{job}/runs", {"variables": variables or {}, **fields}, wait=wait)

    async def play(self, xml, variables=None, job="job"):
        """Publish a diagram and run it until it comes to rest."""
        await self.publish(xml, job)
        return await self.start(job, variables, wait=30)

    async def run(self, run, wait=0):
        return await self.get(f"runs/{run['id']}", wait=wait)

    async def act(self, run, action, node=None, wait=0, status=200, **fields):
        path = f"runs/{run['id']}/nodes/{node}/{action}" if node else f"runs/{run['id']}/{action}"
        return await self.post(path, fields, status=status, wait=wait)

    async def until(self, run, check, seconds=20):
        async def look():
            seen = await self.run(run)
            return check(seen) and seen

        return await eventually(look, seconds)

    async def reaches(self, run, node, state):
        return await self.until(run, lambda seen: state in states(seen, node))


class Stack(Api):
    """`server` has every role. On the cluster, add_server() starts more."""

    def __init__(self, folder, database=None, nats=None):
        super().__init__(None)
        self.folder, self.database, self.nats = folder, database, nats
        self.clock = WatchedClock()
        self.server = None
        self._tasks = {}

    async def add_server(self, **overrides):
        settings = {
            "data": self.folder / "data",
            "listen": "127.0.0.1:0",
            "database": self.database,
            "nats": self.nats,
            "token": TOKEN,
            "secret_key": SECRET_KEY,
            "grace": 0,
        }
        server, started = Server(Settings(**settings | overrides), self.clock), asyncio.Event()

        async def serve():
            async with anyio.create_task_group() as group:
                await group.start(server.run)
                started.set()

        task = asyncio.create_task(serve())
        await eventually(lambda: started.is_set() or task.done())
        if task.done():
            task.result()
        self._tasks[server] = task
        return server

    async def stop_server(self, server, crash=False):
        task = self._tasks.pop(server)
        task.cancel() if crash else server.stop()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def restart(self, crash=False, **overrides):
        """Start the main server, stopping it first if it runs. It keeps its address."""
        if self.server in self._tasks:
            await self.stop_server(self.server, crash)
        listen = self.url.removeprefix("http://") if self.url else f"127.0.0.1:{free_port()}"
        self.server = await self.add_server(**{"listen": listen, **overrides})
        self.url = self.server.url

    def advance(self, seconds):
        self.clock.move_to(self.clock.now() + int(seconds * 1000))

    async def idle(self):
        """Return when every due timer has fired, and all that followed is committed and delivered.

        A test calls it before it asserts that something has not happened. Tasks and checks may still be running.
        """

        async def has_nothing_left():
            sessions = [server.engine.lease_session for server in self._tasks if server.engine]
            if None in sessions or sum(len(each.owned) for each in sessions) < self.server.app.partitions:
                return False
            if not self.clock.has_nothing_due():
                return False
            for session in sessions:
                await session.context.committer.flushed()
            left = await sessions[0].context.app.database.fetch(_WORK_LEFT, self.clock.now())
            return not left and self.clock.has_nothing_due()

        await eventually(has_nothing_left)

    async def close(self):
        await self.session.close()
        await self.stop_servers()

    async def stop_servers(self):
        for server in reversed(list(self._tasks)):
            if server.executor:
                server.executor.leaves_scripts = False
            await self.stop_server(server)


@contextlib.asynccontextmanager
async def serving(folder, database, nats, **settings):
    """A cluster's stack on servers of the test's own, with a job of one task."""
    stack = Stack(folder, database, nats)
    try:
        await stack.restart(**settings)
        await stack.publish(chain(task("a")))
        yield stack
    finally:
        await stack.close()


async def add_host(stack, name, pool=None):
    """An executor with a work folder of its own."""
    server = await stack.add_server(
        roles=("executor",), database=None, listen=None, pools=(pool or name,), work_folder=stack.folder / name
    )
    await eventually(lambda: server.router.me.server in stack.server.router.peers.others)
    return server
