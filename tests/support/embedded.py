"""An embedded server as a process of its own, which a test may stop, kill and start again."""

import asyncio
import os
import sys

from tests.support.servers import HOST, Process, free_port
from tests.support.stacks import Api


class Embedded(Api):
    """It generates its own token and key. `prefix` is a command that starts it, as another user for example."""

    def __init__(self, folder, *options, prefix=()):
        port = free_port()
        super().__init__(f"http://{HOST}:{port}")
        self.folder, self.data, self.process = folder, folder / "data", None
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("BATONFLOW_")}
        self.environment["XDG_STATE_HOME"] = str(folder / "state")
        self._command = [*prefix, sys.executable, "-P", "-m", "batonflow", "serve", "--data", self.data]
        self._command += ["--listen", f"{HOST}:{port}", *options]

    async def __aenter__(self):
        await self.launch()
        return self

    async def __aexit__(self, failed, *_):
        await self.session.close()
        self.process.kill()
        # A supervisor stops its scripts when its folder has gone.
        for alive in self.data.glob("runs/.scripts/*/*/alive"):
            alive.unlink()
        if failed:
            print(self.process.output()[-3000:], file=sys.stderr)

    async def launch(self, **variables):
        log = self.folder / "server.log"
        starts = log.read_text().count("serving as") if log.exists() else 0
        self.process = Process(self._command, log, env=self.environment | variables)
        await asyncio.to_thread(self.process.wait_until, lambda: log.read_text().count("serving as") > starts)
        self.token = (self.data / "token").read_text().strip()

    async def stop(self):
        assert await asyncio.to_thread(self.process.stop, 60) == 0

    async def kill(self):
        self.process.kill(descendants=False)

    async def log_of(self, run, node):
        return await self.get(f"runs/{run['id']}/logs", node=node)
