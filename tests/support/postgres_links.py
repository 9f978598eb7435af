"""What may stand between a client and PostgreSQL: a pooler, and a network that stops carrying packets."""

import asyncio
import contextlib
import os

from tests.support.programs import require
from tests.support.servers import HOST, Process, Server


def by_way_of(url, *ports):
    """The same database, at these ports of loopback in turn."""
    return f"postgresql://postgres@{','.join(f'{HOST}:{port}' for port in ports)}/{url.rpartition('/')[2]}"


class PgBouncer(Server):
    """In transaction mode. Each transaction gets the session that has been idle longest, so seldom the same one."""

    def __init__(self, postgres, sessions=4):
        self._program = require("pgbouncer")
        super().__init__()
        self.folder.chmod(0o755)
        (self.folder / "users").write_text('"postgres" ""\n')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host={HOST} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {self.folder / 'users'}\n"
            f"pool_mode = transaction\ndefault_pool_size = {sessions}\nserver_round_robin = 1\n"
        )

    def start(self):
        as_nobody = ["--user", "nobody"] if os.geteuid() == 0 else []
        self.process = Process([self._program, *as_nobody, self.folder / "ini"], self.folder / "log")
        self.process.wait_for_port(self.port)


class Relay:
    """Passes connections on to a port. While `carrying` is clear, they stay open and nothing gets through."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.carrying = asyncio.Event()
        self.carrying.set()
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, HOST, 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def move_to(self, target_port):
        """Break every connection, and pass new ones on to another port."""
        self.target_port = target_port
        for task in self._tasks:
            task.cancel()

    async def _relay(self, from_client, to_client):
        self._tasks.add(asyncio.current_task())
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(HOST, self.target_port)
            await asyncio.gather(self._copy(from_client, to_server), self._copy(from_server, to_client))

    async def _copy(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                await self.carrying.wait()
                writer.write(data)
            await self.carrying.wait()
