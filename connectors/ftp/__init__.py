import asyncio
import contextlib
import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import msgspec

from batonflow.connectors.base import Connector, ConnectorSettings, Task
from batonflow.connectors.endpoints import Endpoint, Turns
from batonflow.connectors.file_patterns import FileError, FileInfo, select_own
from batonflow.connectors.ftp.base import UNKNOWN_SIZE
from batonflow.connectors.ftp.sessions import open_session
from batonflow.connectors.ftp.transfers import download
from batonflow.connectors.ftp.uploads import upload
from batonflow.schemas.connections import FILE_SCHEMES, Connection
from batonflow.schemas.nodes.ftp import FtpInputs


class FtpConnector(Connector):
    """The ftp node: uploads and downloads over FTP, FTPS and SFTP."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self._turns = Turns()

    async def run(self, task: Task[FtpInputs]) -> dict[str, Any]:
        inputs = task.inputs = _mirrored(task.inputs) if task.inputs.mirror else task.inputs
        endpoint = Endpoint.of(task.assignment.connection, FILE_SCHEMES, inputs.connection)
        async with self._turns.at(endpoint.connection):
            if inputs.action == "download":
                written = await download(task, endpoint)
            else:
                selection = await asyncio.to_thread(select_own, task, inputs.local, inputs.missing_ok)
                written = await upload(task, endpoint, selection)
        if not written:
            source = f"{inputs.remote} on the server"
            if inputs.action == "upload":
                source = f"{task.folder() / inputs.local} on the executor"
            elif not source.isascii():
                source += f", with names read as {endpoint.connection.encoding} (the connection's `encoding`)"
            if not inputs.missing_ok:
                remedy = "If that is acceptable, set `missing_ok`"
                raise endpoint.failure(f"no file matches {source}. {remedy}", "file_not_found")
            await task.log(f"No file matches {source}\n")
        return {"files": list(written), "bytes": sum(written.values())}

    async def test(self, connection: Connection) -> str:
        async with open_session(Endpoint.of(connection, FILE_SCHEMES)) as session:
            # A listing also proves the data connection, which firewalls often block.
            names = {entry.name for entry in await session.entries(session.home)} - {".", ".."}
            return f"Logged in. Entries in {session.home}: {len(names)}"


def _mirrored(inputs: FtpInputs) -> FtpInputs:
    local = Path(inputs.local).expanduser().absolute() / inputs.remote.lstrip("/\\")
    return msgspec.structs.replace(inputs, local=local.as_posix(), mirror=False)


async def find_remote(connection: Connection, pattern: str, name: str | None = None) -> list[FileInfo]:
    """The server's files that `pattern` names. Raises TaskFailed, calling the connection `name`, if it cannot look."""
    async with open_session(Endpoint.of(connection, FILE_SCHEMES, name)) as session:
        files = [
            file if file.modified else dataclasses.replace(file, modified=await session.modified(file.path))
            for file in (await session.select(pattern)).files
        ]
        for file in files:
            if file.size == UNKNOWN_SIZE and not file.modified:
                raise FileError(
                    f"the server tells neither the size nor the time of {file.path}, so it may be unfinished"
                )
        return files


async def digest_remote(connection: Connection, files: list[FileInfo], name: str) -> dict[str, str]:
    """The SHA-256 of each file, by its name. Nothing is stored."""
    digests = {file.name: hashlib.sha256() for file in files}
    async with open_session(Endpoint.of(connection, FILE_SCHEMES, name)) as session:
        for file in files:
            async with contextlib.aclosing(session.read(file.path, file.size)) as blocks:
                async for block in blocks:
                    digests[file.name].update(block)
    return {name: digest.hexdigest() for name, digest in digests.items()}
