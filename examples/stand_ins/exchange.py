"""The exchange's FTP server: clearing files come from /out, and results go to /in."""

import asyncio
import contextlib
import secrets
from decimal import Decimal

import aioftp

TRADES = [
    ("A1001", "600519", 100, "1443.99"),
    ("A1001", "000001", 2_300, "11.34"),
    ("A1002", "601318", 507, "55.11"),
    ("A1002", "300750", 1_201, "402.07"),
    ("A1003", "600036", 98_765, "40.41"),
]


def clearing_file(day):
    lines, total = ["id,account,symbol,quantity,price,amount"], 0
    for number, (account, symbol, quantity, price) in enumerate(TRADES, 1):
        amount = quantity * Decimal(price)
        total += amount
        lines.append(f"T{day}{number:03},{account},{symbol},{quantity},{price},{amount}")
    return "\n".join([*lines, f"TOTAL,,,,,{total}", ""]).encode()


class _Server(aioftp.Server):
    async def parse_command(self, *arguments):
        try:
            return await super().parse_command(*arguments)
        except ConnectionError:
            return False  # ends the session; aioftp would print a traceback for a client that hangs up


class Exchange:
    def __init__(self, folder):
        self.outbox, self.inbox = folder / "out", folder / "in"
        self.password = secrets.token_hex(12)
        self.uploads = 0  # that were begun
        self.stalls_uploads = False  # an upload then hangs with half of its first block written

    @contextlib.asynccontextmanager
    async def serving(self):
        exchange = self

        class Disk(aioftp.PathIO):
            async def _open(self, path, mode="rb"):
                exchange.uploads += "r" not in mode
                return await super()._open(path, mode)

            async def write(self, file, data):
                if exchange.stalls_uploads:
                    file.write(data[: len(data) // 2])
                    file.flush()
                    await asyncio.Future()
                return await super().write(file, data)

        self.outbox.mkdir(parents=True)
        self.inbox.mkdir()
        user = aioftp.User("broker", self.password, base_path=self.outbox.parent)
        server = _Server([user], path_io_factory=Disk)
        await server.start("127.0.0.1", 0)
        self.port = server.server_port
        try:
            yield
        finally:
            await server.close()
