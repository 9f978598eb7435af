"""Batonflow, PostgreSQL and NATS as processes of our own, and a client that acts as their load balancer."""

import asyncio
import contextlib
import os
import random
import sys
import tempfile
from pathlib import Path

import aiohttp
import asyncpg

from tests.support.servers import HOST, Nats, Postgres, Process, free_port
from tests.support.stacks import SECRET_KEY, TOKEN, Api, eventually

EVERY_ROLE = "api,engine,executor"
PATIENCE_SECONDS = 100


class Node:
    """One server, which keeps its address and folder across restarts."""

    def __init__(self, folder, roles, options):
        self.roles = roles
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.log = folder / f"{self.port}.log"
        self.process = None
        self._options = ["--data", folder / str(self.port), "--listen", f"{HOST}:{self.port}", "--roles", roles]
        self._options += options

    async def start(self):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BATONFLOW_")}
        environment |= {"BATONFLOW_TOKEN": TOKEN, "BATONFLOW_SECRET_KEY": SECRET_KEY}
        starts = self._starts()
        self.process = Process([sys.executable, "-m", "batonflow", "serve", *self._options], self.log, env=environment)
        await asyncio.to_thread(self.process.wait_until, lambda: self._starts() > starts)

    def _starts(self):
        return self.log.read_text().count("serving as") if self.log.exists() else 0

    async def stop(self):
        assert await asyncio.to_thread(self.process.stop, 60) == 0, self.process.output()[-4000:]

    async def kill(self, descendants=True):
        """Its descendants die too when the host does."""
        await asyncio.to_thread(self.process.kill, descendants=descendants)


class Balancer(Api):
    """Sends each request to any api server, and again to another until one answers."""

    def __init__(self, nodes):
        super().__init__(None)
        self._nodes = nodes

    def at(self, node):
        api = Api.__new__(Api)
        api.url, api.token, api.session = node.url, self.token, self.session
        return api

    async def call(self, method, path, body=None, status=200, **options):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                node = random.choice([node for node in self._nodes if "api" in node.roles])
                with contextlib.suppress(aiohttp.ClientError):
                    got, reply = await self.at(node).call(method, path, body, None, **options)
                    if got not in (429, 503):
                        assert status in (None, got), f"{method} {path}: {got} {reply}"
                        return reply if status else (got, reply)
                await asyncio.sleep(0.1)


def nats_cluster(size, **options):
    if size == 1:
        return [Nats(**options)]
    ports = [free_port() for _ in range(size)]
    routes = ", ".join(f'"nats://{HOST}:{port}"' for port in ports)
    config = 'server_name: "n{0}"\ncluster {{ name: "faults", listen: "{1}:{0}", routes: [{2}] }}'
    return [Nats(config.format(port, HOST, routes), **options) for port in ports]


class Deployment:
    """With no NATS nodes it is the embedded stack."""

    def __init__(self, *layout, nats_nodes=1, claim_timeout=60, **postgres_settings):
        self._layout = layout
        self._options = ["--claim-timeout", claim_timeout]
        self._postgres_settings = postgres_settings
        self._resources = contextlib.ExitStack()
        self.nats = nats_cluster(nats_nodes) if nats_nodes else []
        self.postgres = None
        self.nodes = []

    async def __aenter__(self):
        self.api = Balancer(self.nodes)
        try:
            self.folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="batonflow-faults-")))
            if self.nats:
                for nats in self.nats:
                    self._resources.enter_context(nats)
                self.postgres = self._resources.enter_context(Postgres(**self._postgres_settings))
                self._options += ["--nats", ",".join(nats.url for nats in self.nats)]
            await asyncio.gather(*(self.add(roles) for roles in self._layout))
            await self.balanced()
        except BaseException:
            await self.__aexit__(True)
            raise
        return self

    async def __aexit__(self, failed, *_):
        for node in self.nodes:
            if node.process:
                node.process.kill()
                if failed:
                    print(f"== {node.url} ({node.roles}) ==\n{node.process.output()[-3000:]}", file=sys.stderr)
        self._resources.close()
        await self.api.session.close()

    async def add(self, roles, *options):
        database = ["--database", self.postgres.url] if self.postgres and roles != "executor" else []
        node = Node(self.folder, roles, [*self._options, *database, *options])
        self.nodes.append(node)
        await node.start()
        return node

    async def sql(self, statement, *arguments):
        connection = await asyncpg.connect(self.postgres.url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    async def balanced(self):
        """Wait until the running engines, and only they, hold equal shares of the partitions."""
        engines = sum("engine" in node.roles and node.process.running for node in self.nodes)

        async def even():
            rows = await self.sql(
                "SELECT count(*), max(expires_at) > now_ms() FROM part LEFT JOIN lease USING (holder) GROUP BY holder"
            )
            shares = [count for count, _ in rows]
            return len(rows) == engines and all(live for _, live in rows) and max(shares) - min(shares) <= 1

        if self.postgres:
            await eventually(even, PATIENCE_SECONDS)
