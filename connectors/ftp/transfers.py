"""Copies files so that none is ever seen half-written: temporary name, size check, rename."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from batonflow.connectors import file_patterns
from batonflow.connectors.base import Task
from batonflow.connectors.durable_files import replace_durably
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.ftp.base import DEFAULT_PATTERN, UNKNOWN_SIZE, Session, TemporaryNames
from batonflow.connectors.ftp.sessions import open_session
from batonflow.connectors.held_paths import held_destination
from batonflow.schemas.nodes.ftp import FtpInputs

BLOCK_BYTES = 4 * 1024 * 1024


def destination(path: str) -> str:
    if file_patterns.has_wildcard(path) or "\0" in path:
        raise file_patterns.FileError(
            f"the destination {path!r} must be a file or a folder, without * or ?", "bad_path"
        )
    return file_patterns.literal(path)


def may_name_a_file(target: str, selection: file_patterns.Selection) -> bool:
    return selection.single and posixpath.basename(target) not in ("", ".", "..")


@contextlib.contextmanager
def naming(action: str, file: file_patterns.FileInfo, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except file_patterns.FileError as error:
        raise file_patterns.FileError(f"cannot {action} {file.path}: {error}", error.code) from None
    except OSError as error:
        raise file_patterns.FileError(f"cannot {action} {file.path}: {endpoint.explain(error)}") from None


def check_size(file: file_patterns.FileInfo, copied: int, source_now: int | None) -> None:
    if source_now not in (None, file.size):
        raise file_patterns.FileError(
            f"it is still being written: its size went from {file.size} to {source_now} bytes"
        )
    if copied != file.size:
        raise file_patterns.FileError(f"{copied} of its {file.size} bytes arrived")


async def download(task: Task[FtpInputs], endpoint: Endpoint) -> dict[str, int]:
    """Returns the size of each file written, by its path."""
    names = TemporaryNames(DEFAULT_PATTERN, task.assignment)
    written: dict[str, int] = {}
    prepared: set[Path] = set()
    async with open_session(endpoint) as session:
        local = destination(file_patterns.with_slashes(task.inputs.local))
        target = task.folder() / local
        selection = await session.select(task.inputs.remote)
        renamed = may_name_a_file(local, selection) and not await asyncio.to_thread(target.is_dir)
        for file in selection.files:
            final = target if renamed else target / file.name
            await task.will_write(final)
            with naming("download", file, endpoint), held_destination(final, task.check_path) as held:
                if final.parent not in prepared:
                    await asyncio.to_thread(_remove_litter, held.parent, names.earlier(final.name))
                    prepared.add(final.parent)
                size = await _download_file(session, file, held.parent / names.current(final.name), held)
            written[str(final)] = size
            await task.log(f"Downloaded {file.path} to {final} ({size} bytes)\n")
    return written


def _remove_litter(folder: Path, litter: set[str]) -> None:
    for name in litter:
        (folder / name).unlink(missing_ok=True)


async def _download_file(session: Session, file: file_patterns.FileInfo, temporary: Path, final: Path) -> int:
    checked = file.size != UNKNOWN_SIZE  # if not, there is only the server's word that it sent everything
    try:
        temporary.unlink(missing_ok=True)  # it could be a link to anything
        with temporary.open("xb") as output:
            copied = saved = 0
            unsaved: list[bytes] = []
            async with contextlib.aclosing(session.read(file.path, file.size)) as blocks:
                async for block in blocks:
                    unsaved.append(block)
                    copied += len(block)
                    if checked and copied > file.size:
                        raise file_patterns.FileError(f"it is still being written: it grew beyond {file.size} bytes")
                    if copied - saved >= BLOCK_BYTES:
                        await asyncio.to_thread(output.writelines, unsaved)
                        unsaved, saved = [], copied
            if checked:
                check_size(file, copied, await session.size(file.path))
            await asyncio.to_thread(_finish, output, unsaved)
        await asyncio.to_thread(replace_durably, temporary, final)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise
    return copied


def _finish(output: BinaryIO, blocks: list[bytes]) -> None:
    # The journal is about to record that the file is there, so it has to outlast a power cut too.
    output.writelines(blocks)
    output.flush()
    os.fsync(output.fileno())
