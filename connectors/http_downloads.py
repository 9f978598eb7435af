"""A reply that is streamed to a file, which appears under its name only when it is whole and accepted."""

import asyncio
import contextlib
import gzip
import os
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import aiohttp

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.durable_files import replace_durably
from batonflow.connectors.held_paths import held_destination
from batonflow.connectors.scratch_folders import scratch_folder
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_RESULT_BYTES, MIB
from batonflow.schemas.nodes.http import HttpInputs

_GZIP_START = b"\x1f\x8b"


class Download:
    """A context manager, which removes whatever was not published."""

    def __init__(self, task: Task[HttpInputs], path: Path) -> None:
        self._task = task
        self._path = path
        self._cleaning = contextlib.ExitStack()
        self._code = "cannot_write"
        self.size = 0

    def __enter__(self) -> "Download":
        """The file is made first, so that a path which cannot be written fails before anything is sent."""
        with self._explained():
            if self._path.is_dir() or (self._task.inputs.save_to or "").endswith("/"):
                raise TaskFailed("it is a folder. Give the file's name too")
            try:
                # Links may change during a long download.
                self._destination = self._cleaning.enter_context(held_destination(self._path, self._task.check_path))
                self._scratch = self._cleaning.enter_context(scratch_folder(self._destination.parent))
                self._file = self._temporary()
            except BaseException:
                self.__exit__()
                raise
        if self._task.inputs.method != "GET":  # from here on the service has done its work, which must not repeat
            self._code = "bad_output"
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._cleaning.close()

    async def receive(self, response: aiohttp.ClientResponse) -> None:
        coding = response.headers.get("Content-Encoding", "").lower()
        if coding not in ("", "identity", "gzip", "x-gzip"):
            raise ValueError(f"its body is compressed with {coding}, and `save_to` unpacks only gzip")
        while chunk := await response.content.readany():
            await self._write(chunk)
        if "gzip" in coding:
            await self._unpack()
        with self._explained():
            await asyncio.to_thread(self._sync)

    async def content(self) -> bytes:
        """Raises BadInput if it is too large to hold."""
        if self.size > MAX_RESULT_BYTES:
            raise BadInput(f"its body is larger than {MAX_RESULT_BYTES // MIB} MiB, so it can only be saved")
        with self._explained():
            self._file.seek(0)
            return await asyncio.to_thread(self._file.read)

    def publish(self) -> None:
        with self._explained():
            self._file.close()
            replace_durably(Path(self._file.name), self._destination)

    async def _write(self, chunk: bytes) -> None:
        with self._explained():
            self.size += await asyncio.to_thread(self._file.write, chunk)

    async def _unpack(self) -> None:
        """Some servers call a .gz file's own compression an encoding. That file is only checked, and kept as it is."""
        with self._explained():
            self._file.seek(0)
        try:
            with gzip.GzipFile(fileobj=self._file, mode="rb") as source:
                chunk = await asyncio.to_thread(source.read, MIB)
                if unpacks := self._path.suffix.lower() not in (".gz", ".tgz") or chunk.startswith(_GZIP_START):
                    with self._explained():
                        self._file, self.size = self._temporary(), 0
                while chunk:
                    if unpacks:
                        await self._write(chunk)
                    chunk = await asyncio.to_thread(source.read, MIB)
        except (EOFError, OSError, zlib.error):
            raise aiohttp.ClientPayloadError from None

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def _temporary(self) -> BinaryIO:
        return self._cleaning.enter_context((self._scratch / uuid.uuid4().hex).open("x+b"))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, TaskFailed) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise TaskFailed(f"cannot write {self._path}: {cause}", self._code) from None
