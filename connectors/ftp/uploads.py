"""Stores files on a server so that none is seen half-written, and removes what a failed attempt leaves."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import AsyncIterator, Iterator
from typing import BinaryIO

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.file_patterns import FileError, FileInfo, Selection
from batonflow.connectors.ftp.base import SET_ASIDE, Refused, Session, TemporaryNames, pattern_of
from batonflow.connectors.ftp.sessions import open_session
from batonflow.connectors.ftp.transfers import BLOCK_BYTES, check_size, destination, may_name_a_file, naming
from batonflow.schemas.nodes.ftp import FtpInputs

_CLEAN_UP_SECONDS = 3
_IF_NAME_IS_FORBIDDEN = (
    "If the server forbids the temporary name {}, "
    'set the connection\'s `temporary_name` to another pattern, such as "{{name}}.part", or to none'
)
_IF_RENAMING_IS_FORBIDDEN = "If the account may not rename, set the connection's `temporary_name` to none"


async def upload(task: Task[FtpInputs], endpoint: Endpoint, selection: Selection) -> dict[str, int]:
    """Returns the size of each file written, by its path on the server."""
    if not selection.files:
        return {}
    uploader = _Uploader(task, endpoint)
    try:
        async with open_session(endpoint) as session:
            return await uploader.send(session, selection)
    except BaseException as error:
        await uploader.clean_up()
        if isinstance(error, TaskFailed) and (left := uploader.left_behind()):
            raise TaskFailed(f"{error}. {left}", error.code) from None
        raise


class _Uploader:
    def __init__(self, task: Task[FtpInputs], endpoint: Endpoint) -> None:
        self._task = task
        self._endpoint = endpoint
        pattern = pattern_of(endpoint.connection)
        self._names = TemporaryNames(pattern, task.assignment) if pattern else None
        self._folders: set[str] = set()  # known to exist
        self._swept: set[str] = set()
        self._unfinished: str | None = None
        self._set_aside: tuple[str, str] | None = None  # where the old file is, and where it belongs

    async def send(self, session: Session, selection: Selection) -> dict[str, int]:
        remote = destination(self._task.inputs.remote)
        target = posixpath.normpath(posixpath.join(session.home, remote))
        renamed = may_name_a_file(remote, selection) and not await session.is_folder(target)
        written: dict[str, int] = {}
        for file in selection.files:
            final = target if renamed else posixpath.join(target, file.name)
            with naming("upload", file, self._endpoint):
                await self._make_folder(session, posixpath.dirname(final))
                if self._names:
                    temporary = posixpath.join(posixpath.dirname(final), self._names.current(posixpath.basename(final)))
                    if temporary in written:
                        raise FileError(f"the connection's `temporary_name` would overwrite {temporary}", "bad_path")
                    await self._sweep(session, self._names, final)
                    await self._store_and_rename(session, file, temporary, final)
                else:
                    await self._store(session, file, final)
                self._unfinished = None
            written[final] = file.size
            await self._task.log(f"Uploaded {file.path} to {final} ({file.size} bytes)\n")
        return written

    async def _make_folder(self, session: Session, folder: str) -> None:
        if folder not in self._folders and not await session.is_folder(folder):
            if (parent := posixpath.dirname(folder)) != folder:
                await self._make_folder(session, parent)
            try:
                await session.make_folder(folder)
            except Refused:
                if not await session.is_folder(folder):  # else another task just made it
                    raise
        self._folders.add(folder)

    async def _sweep(self, session: Session, names: TemporaryNames, final: str) -> None:
        """Remove what earlier attempts may have left."""
        folder, name = posixpath.split(final)
        for earlier in names.earlier(name):
            if (path := posixpath.join(folder, earlier)) not in self._swept:
                self._swept.add(path)
                for suffix in ("", SET_ASIDE):
                    with contextlib.suppress(Refused):
                        await session.remove(path + suffix)

    async def _store(self, session: Session, file: FileInfo, path: str) -> None:
        with self._task.open_to_send(file.path) as source:
            await session.write(path, self._blocks(source, file.size, path))
            stored = await session.size(path)
            check_size(file, source.tell() if stored is None else stored, os.fstat(source.fileno()).st_size)

    async def _blocks(self, source: BinaryIO, size: int, path: str) -> AsyncIterator[bytes]:
        self._unfinished = path  # not sooner: until the server asks for data, this may be yesterday's whole file
        while size and (block := await asyncio.to_thread(source.read, min(size, BLOCK_BYTES))):
            size -= len(block)
            yield block

    async def _store_and_rename(self, session: Session, file: FileInfo, temporary: str, final: str) -> None:
        self._unfinished = temporary
        with _advising(_IF_NAME_IS_FORBIDDEN.format(posixpath.basename(temporary))):
            await self._store(session, file, temporary)
        with _advising(_IF_RENAMING_IS_FORBIDDEN):
            try:
                await session.rename(temporary, final)
            except Refused:
                existing = None
                with contextlib.suppress(FileError):  # the first refusal is the one to report
                    existing = await session.stat(final)
                if existing is None or existing.kind != "file":
                    raise
                await self._replace(session, temporary, final)

    async def _replace(self, session: Session, temporary: str, final: str) -> None:
        """For servers that will not rename onto an existing file. The old one is kept until the new one is in place."""
        old = temporary + SET_ASIDE
        await session.rename(final, old)
        self._set_aside = old, final
        await session.rename(temporary, final)
        self._set_aside = None
        try:
            await session.remove(old)
        except Refused as refusal:
            await self._task.log(f"The replaced file is left behind, as {refusal}\n")

    async def clean_up(self) -> None:
        """The session may have broken off in mid-command, so this takes a new one."""
        if not self._unfinished:
            return
        with contextlib.suppress(TaskFailed, TimeoutError):
            async with asyncio.timeout(min(_CLEAN_UP_SECONDS, self._endpoint.connection.timeout)):
                async with open_session(self._endpoint) as session:
                    if self._set_aside:
                        with contextlib.suppress(Refused):
                            await session.rename(*self._set_aside)
                            self._set_aside = None
                    try:
                        await session.remove(self._unfinished)
                    except Refused:
                        if await session.size(self._unfinished) is not None:
                            raise
                    self._unfinished = None

    def left_behind(self) -> str:
        sentences = [f"{self._unfinished} could not be removed"] if self._unfinished else []
        if self._set_aside:
            sentences.append("The former {1} is now {0}".format(*self._set_aside))
        return ". ".join(sentences)


@contextlib.contextmanager
def _advising(advice: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise FileError(f"{str(refusal).rstrip('.')}. {advice}") from None
