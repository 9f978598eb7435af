"""A request's body that is read from files while it is sent."""

import asyncio
import mimetypes
import os
import posixpath
import uuid
from collections.abc import AsyncIterator, Iterable
from typing import BinaryIO, NamedTuple

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.file_patterns import select_own
from batonflow.schemas.limits import MIB
from batonflow.schemas.nodes.http import HttpInputs

_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"})


class _File(NamedTuple):
    """A file as it was when it was chosen."""

    path: str
    size: int
    modified_ns: int


class Upload:
    """Its size is known beforehand, as many servers refuse a chunked body."""

    def __init__(self, task: Task[HttpInputs], content_type: str, pieces: list[bytes | _File]) -> None:
        self._task = task
        self._pieces = pieces
        self.content_type = content_type
        self.size = self.unsent = sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in pieces)
        self.failure: TaskFailed | None = None

    async def chunks(self) -> AsyncIterator[bytes]:
        """A file that changes ends the body short of its length, so that no server takes it for whole."""
        for piece in self._pieces:
            if isinstance(piece, bytes):
                self.unsent -= len(piece)
                yield piece
                continue
            try:
                with await asyncio.to_thread(self._task.open_to_send, piece.path) as source:
                    for start in range(0, piece.size, MIB):
                        chunk = await asyncio.to_thread(_read, source, piece, min(MIB, piece.size - start))
                        self.unsent -= len(chunk)
                        yield chunk
            except (OSError, TaskFailed) as error:
                self.failure = error if isinstance(error, TaskFailed) else _unreadable(piece.path, error)
                raise self.failure from None


def whole_file(task: Task[HttpInputs]) -> Upload:
    """For `body_file`. It blocks."""
    pattern = task.inputs.body_file or ""
    files = _chosen(task, pattern)
    if len(files) > 1:
        raise TaskFailed(f"`body_file` takes one file, and {len(files)} match {pattern}", "bad_input")
    return Upload(task, _content_type(files[0].path), [*files])


def multipart(task: Task[HttpInputs], fields: Iterable[tuple[str, str]]) -> Upload:
    """For `files`, which follow the text fields. It blocks."""
    patterns, names = task.inputs.files or [], [name.strip() for name in task.inputs.file_fields.split(",")]
    if not patterns:
        raise TaskFailed("`files` came out empty", "file_not_found")
    if not all(names) or len(names) not in (1, len(patterns)):
        raise TaskFailed(f"`file_fields` needs one name, or one for each of the {len(patterns)} `files`", "bad_input")
    boundary = uuid.uuid4().hex

    def head(name: str, rest: str = "") -> bytes:
        disposition = f'Content-Disposition: form-data; name="{name.translate(_ESCAPES)}"'
        return f"--{boundary}\r\n{disposition}{rest}\r\n\r\n".encode(errors="surrogateescape")

    pieces: list[bytes | _File] = [head(name) + text.encode() + b"\r\n" for name, text in fields]
    for name, pattern in zip(names * len(patterns), patterns, strict=False):
        for file in _chosen(task, pattern):
            filename = posixpath.basename(file.path).translate(_ESCAPES)
            pieces += head(name, f'; filename="{filename}"\r\nContent-Type: {_content_type(file.path)}'), file, b"\r\n"
    return Upload(task, f"multipart/form-data; boundary={boundary}", [*pieces, f"--{boundary}--\r\n".encode()])


def _chosen(task: Task[HttpInputs], pattern: str) -> list[_File]:
    """Each is opened once now, so that one which cannot be read fails the node before anything is sent."""
    files = []
    for found in select_own(task, pattern).files:
        try:
            with task.open_to_send(found.path) as source:
                files.append(_as_now(found.path, source))
        except OSError as error:
            raise _unreadable(found.path, error) from None
    if not files:
        raise TaskFailed(f"no file matches {task.folder() / pattern}", "file_not_found")
    return files


def _as_now(path: str, source: BinaryIO) -> _File:
    status = os.fstat(source.fileno())
    return _File(path, status.st_size, status.st_mtime_ns)


def _read(source: BinaryIO, file: _File, size: int) -> bytes:
    chunk = source.read(size)
    if len(chunk) != size or _as_now(file.path, source) != file:
        raise TaskFailed(f"{file.path} changed while it was being sent", "bad_input")
    return chunk


def _unreadable(path: str, error: OSError) -> TaskFailed:
    return TaskFailed(f"cannot read {path}: {error.strerror}", "bad_input")


def _content_type(path: str) -> str:
    kind, compression = mimetypes.guess_type("/" + posixpath.basename(path))
    return kind if kind and not compression else "application/octet-stream"
