"""A mail server that keeps what it is sent and passes nothing on."""

import asyncio
import contextlib
import email
import email.policy


class MailServer:
    def __init__(self):
        self.received = []

    @contextlib.asynccontextmanager
    async def serving(self):
        async with await asyncio.start_server(self._converse, "127.0.0.1", 0) as server:
            self.port = server.sockets[0].getsockname()[1]
            yield

    async def _converse(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            writer.write(b"220 stand-in\r\n")
            while (command := (await reader.readuntil())[:4].upper()) != b"QUIT":
                if command == b"DATA":
                    writer.write(b"354 go on\r\n")
                    self.received.append(await _read_mail(reader))
                writer.write(b"250 ok\r\n")
            writer.write(b"221 bye\r\n")


async def _read_mail(reader):
    lines = []
    while (line := await reader.readuntil()) != b".\r\n":
        lines.append(line.removeprefix(b"."))
    return email.message_from_bytes(b"".join(lines), policy=email.policy.default)
