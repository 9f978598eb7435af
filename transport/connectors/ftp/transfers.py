"""Copies files so that none is ever seen half-written: temporary name, size check, rename."""

import asyncio
import contextlib
import hashlib
import os
import posixpath
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import BinaryIO

from schemas.nodes.ftp import FtpInputs
from schemas.tasks import Grant
from transport.connectors.base import Task, TaskFailed
from transport.connectors.endpoints import Endpoint
from transport.connectors.file_patterns import (
    TEMPORARY_PREFIX,
    FileError,
    FileInfo,
    Selection,
    has_wildcard,
    literal,
    select,
    with_slashes,
)
from transport.connectors.ftp.base import Refused, Session
from transport.connectors.ftp.sessions import open_session
from transport.durable_files import replace_durably

_BLOCK_BYTES = 4 * 1024 * 1024
_CLEAN_UP_SECONDS = 3
_SET_ASIDE = ".old"


def _temporary_names(grant: Grant) -> tuple[str, list[str]]:
    """This attempt's name, and those that earlier ones may have left.

    Each attempt has its own, because one that was given up for lost may still be writing.
    """
    visit = hashlib.sha256(f"{grant.run_id}/{grant.node_id}/{grant.visit}".encode()).hexdigest()[:16]
    stem = f"{TEMPORARY_PREFIX}{visit}"
    return f"{stem}-{grant.attempt}.part", [f"{stem}-{attempt}.part" for attempt in range(1, grant.attempt)]


def _target(path: str) -> str:
    if has_wildcard(path) or "\0" in path:
        raise FileError(f"the destination {path!r} must be a file or a folder, without * or ?", "bad_path")
    return literal(path)


def _may_name_a_file(target: str, selection: Selection) -> bool:
    return selection.single and posixpath.basename(target) not in ("", ".", "..")


@contextlib.contextmanager
def _naming(action: str, file: FileInfo, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise FileError(f"cannot {action} {file.path}: {error}", error.code) from None
    except OSError as error:
        raise FileError(f"cannot {action} {file.path}: {endpoint.explain(error)}") from None


def _check_size(file: FileInfo, copied: int, source_now: int | None) -> None:
    if source_now not in (None, file.size):
        raise FileError(f"it is still being written: its size went from {file.size} to {source_now} bytes")
    if copied != file.size:
        raise FileError(f"{copied} of its {file.size} bytes arrived")


async def download(task: Task[FtpInputs], endpoint: Endpoint) -> dict[str, int]:
    """Returns the size of each file written, by its path."""
    temporary, litter = _temporary_names(task.grant)
    written: dict[str, int] = {}
    prepared: set[Path] = set()
    async with open_session(endpoint) as session:
        local = _target(with_slashes(task.inputs.local))
        target = task.folder() / local
        selection = await select(session, session.home, task.inputs.remote)
        renamed = _may_name_a_file(local, selection) and not await asyncio.to_thread(target.is_dir)
        for file in selection.files:
            final = target if renamed else target / file.name
            with _naming("download", file, endpoint):
                if final.parent not in prepared:
                    await asyncio.to_thread(_prepare_local_folder, final.parent, litter)
                    prepared.add(final.parent)
                await _download_file(session, file, final.parent / temporary, final)
            written[str(final)] = file.size
            await task.log(f"Downloaded {file.path} to {final} ({file.size} bytes)\n")
    return written


def _prepare_local_folder(folder: Path, litter: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in litter:
        (folder / name).unlink(missing_ok=True)


async def _download_file(session: Session, file: FileInfo, temporary: Path, final: Path) -> None:
    try:
        with temporary.open("wb") as output:
            copied = saved = 0
            unsaved: list[bytes] = []
            async with contextlib.aclosing(session.read(file.path, file.size)) as blocks:
                async for block in blocks:
                    unsaved.append(block)
                    copied += len(block)
                    if copied > file.size:
                        raise FileError(f"it is still being written: it grew beyond {file.size} bytes")
                    if copied - saved >= _BLOCK_BYTES:
                        await asyncio.to_thread(output.writelines, unsaved)
                        unsaved, saved = [], copied
            _check_size(file, copied, await session.size(file.path))
            await asyncio.to_thread(_finish, output, unsaved)
        await asyncio.to_thread(replace_durably, temporary, final)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def _finish(output: BinaryIO, blocks: list[bytes]) -> None:
    # The journal is about to record that the file is there, so it has to outlast a power cut too.
    output.writelines(blocks)
    output.flush()
    os.fsync(output.fileno())


async def upload(task: Task[FtpInputs], endpoint: Endpoint, selection: Selection) -> dict[str, int]:
    """Returns the size of each file written, by its path on the server."""
    if not selection.files:
        return {}
    temporary, litter = _temporary_names(task.grant)
    written: dict[str, int] = {}
    prepared: set[str] = set()
    unfinished = None
    try:
        async with open_session(endpoint) as session:
            remote = _target(task.inputs.remote)
            target = posixpath.normpath(posixpath.join(session.home, remote))
            renamed = _may_name_a_file(remote, selection) and not await session.is_folder(target)
            for file in selection.files:
                final = target if renamed else posixpath.join(target, file.name)
                folder = posixpath.dirname(final)
                with _naming("upload", file, endpoint):
                    if folder not in prepared:
                        await _prepare_remote_folder(session, folder, litter)
                        prepared.add(folder)
                    unfinished = posixpath.join(folder, temporary)
                    await _upload_file(session, file, unfinished, final)
                    unfinished = None
                written[final] = file.size
                await task.log(f"Uploaded {file.path} to {final} ({file.size} bytes)\n")
    finally:
        if unfinished:  # the session broke off in mid-command, so this takes a new one
            with contextlib.suppress(TaskFailed, TimeoutError):
                async with asyncio.timeout(min(_CLEAN_UP_SECONDS, endpoint.connection.timeout)):
                    async with open_session(endpoint) as session:
                        await session.remove(unfinished)
    return written


async def _prepare_remote_folder(session: Session, folder: str, litter: list[str]) -> None:
    if not await session.is_folder(folder):
        if (parent := posixpath.dirname(folder)) != folder:
            await _prepare_remote_folder(session, parent, [])
        try:
            await session.make_folder(folder)
        except Refused:
            if not await session.is_folder(folder):  # else another task just made it
                raise
    for name in litter:
        for suffix in ("", _SET_ASIDE):
            with contextlib.suppress(Refused):
                await session.remove(posixpath.join(folder, name + suffix))


async def _blocks_of(source: BinaryIO, size: int) -> AsyncIterator[bytes]:
    while size and (block := await asyncio.to_thread(source.read, min(size, _BLOCK_BYTES))):
        size -= len(block)
        yield block


async def _upload_file(session: Session, file: FileInfo, temporary: str, final: str) -> None:
    with open(file.path, "rb") as source:
        await session.write(temporary, _blocks_of(source, file.size))
        stored = await session.size(temporary)
        _check_size(file, source.tell() if stored is None else stored, os.fstat(source.fileno()).st_size)
    try:
        await session.rename(temporary, final)
    except Refused:
        existing = None
        with contextlib.suppress(Refused):  # the first refusal is the one to report
            existing = await session.stat(final)
        if existing is None or existing.kind != "file":
            raise
        await _replace_remote(session, temporary, final)


async def _replace_remote(session: Session, temporary: str, final: str) -> None:
    """For servers that will not rename onto an existing file. The old one is kept until the new one is in place."""
    old = temporary + _SET_ASIDE
    await session.rename(final, old)
    try:
        await session.rename(temporary, final)
    except Refused:
        await session.rename(old, final)
        raise
    with contextlib.suppress(Refused):
        await session.remove(old)
