"""Two server processes on PostgreSQL and NATS, with shared run folders and one clock that the test sets."""

import asyncio
import sys
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import psutil
from click.testing import CliRunner

from batonflow.cli import cli as batonflow
from batonflow.cli.endpoint import find_endpoint
from tests.faults.deployment import EVERY_ROLE, Deployment, Node
from tests.support.servers import Process
from tests.support.stacks import SECRET_KEY, TOKEN

SHANGHAI = ZoneInfo("Asia/Shanghai")


class ClockedNode(Node):
    def __init__(self, folder, options, clock_file, environment):
        super().__init__(folder, EVERY_ROLE, options)
        self._command = [sys.executable, Path(__file__).with_name("clocked.py"), clock_file, "serve", *self._options]
        self._environment = environment | {"BATONFLOW_TOKEN": TOKEN, "BATONFLOW_SECRET_KEY": SECRET_KEY}

    async def start(self):
        starts = self._starts()
        self.process = Process(self._command, self.log, env=self._environment)
        await asyncio.to_thread(self.process.wait_until, lambda: self._starts() > starts)

    def talks_to(self, port):
        return any(
            link.raddr and link.raddr.port == port for link in psutil.Process(self.process.pid).net_connections()
        )


class Cluster(Deployment):
    def __init__(self, cli, starts_at):
        super().__init__(EVERY_ROLE, EVERY_ROLE, claim_timeout=6)
        self._environment, self._clock_file = dict(cli.environment), cli.folder / "clock"
        self.set_clock(starts_at)

    def set_clock(self, time_in_shanghai):
        """It runs on from there."""
        seconds = datetime.fromisoformat(time_in_shanghai).replace(tzinfo=SHANGHAI).timestamp() - time.time()
        new = self._clock_file.with_suffix(".new")
        new.write_text(str(round(seconds * 1000)))
        new.replace(self._clock_file)

    async def add(self, roles):
        shared = ["--database", self.postgres.url, "--work-folder", self.folder / "runs", "--shared-storage", "nas"]
        node = ClockedNode(self.folder, [*self._options, *shared], self._clock_file, self._environment)
        self.nodes.append(node)
        await node.start()

    async def command(self, *arguments, env):
        server = next(node for node in self.nodes if node.process.running)
        env = {"BATONFLOW_URL": server.url, "BATONFLOW_TOKEN": TOKEN, **env}
        find_endpoint.cache_clear()
        # In this process, since a new one for each command would take longer than the night itself.
        result = await asyncio.to_thread(CliRunner().invoke, batonflow, list(map(str, arguments)), env=env)
        assert result.exit_code == 0, (result.output, result.exception)
        return result.stdout

    async def kill_and_restart_everything(self):
        await asyncio.gather(*(node.kill() for node in self.nodes))
        stores = [self.postgres, *self.nats]
        for store in stores:
            await asyncio.to_thread(store.kill)
        await asyncio.gather(*(asyncio.to_thread(store.start) for store in stores))
        await asyncio.gather(*(node.start() for node in self.nodes))
