"""The backup file: gzip, whose checksum shows damage, around length-prefixed MessagePack frames."""

import contextlib
import gzip
import os
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from batonflow.connectors.durable_files import replace_durably
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MIB
from batonflow.storage.backup.snapshots import Chunk, Snapshot

_MAGIC = b"Batonflow backup, format 1\n"
_LENGTH = struct.Struct("!I")
_LARGEST_FRAME_BYTES = 1024 * MIB

Frame = TypeVar("Frame")


class Header(msgspec.Struct):
    """The first frame of a backup file."""

    migrations: list[int]
    secret_key: str | None


async def write_archive(path: Path, snapshot: Snapshot, secret_key: str | None) -> Counter[str]:
    """Return the rows written, by table. The file has mode 0600, and appears only once it is whole."""
    rows: Counter[str] = Counter()
    descriptor, partial = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            with gzip.GzipFile("", "wb", 3, file) as packed:
                packed.write(_MAGIC + _frame(Header(snapshot.migrations, secret_key)))
                async for chunk in snapshot.chunks:
                    packed.write(_frame(chunk))
                    rows[chunk.table] += len(chunk.rows)
                packed.write(_frame(None))
            file.flush()
            os.fsync(descriptor)
        replace_durably(Path(partial), path)
    finally:
        Path(partial).unlink(missing_ok=True)
    return rows


def _frame(value: Header | Chunk | None) -> bytes:
    data = msgspec.msgpack.encode(value)
    return _LENGTH.pack(len(data)) + data


@contextlib.contextmanager
def read_archive(path: Path) -> Iterator[tuple[Snapshot, str | None]]:
    """Yield the snapshot and any secret key, after one pass that proves the whole file sound."""
    with gzip.open(path) as packed:
        with _as_damage(path):
            if packed.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not begin as one")
            while packed.read(MIB):
                pass
            packed.seek(len(_MAGIC))
            header = _read_frame(packed, msgspec.msgpack.Decoder(Header))

        async def chunks() -> AsyncIterator[Chunk]:
            decoder: msgspec.msgpack.Decoder[Chunk | None] = msgspec.msgpack.Decoder(Chunk | None)
            with _as_damage(path):
                while chunk := _read_frame(packed, decoder):
                    yield chunk

        yield Snapshot(header.migrations, chunks()), header.secret_key


def _read_frame(packed: gzip.GzipFile, decoder: "msgspec.msgpack.Decoder[Frame]") -> Frame:
    (length,) = _LENGTH.unpack(packed.read(_LENGTH.size))
    if length > _LARGEST_FRAME_BYTES:
        raise ValueError("a frame is too long")
    return decoder.decode(packed.read(length))


@contextlib.contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error, ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"{path} is damaged, or is not a Batonflow backup: {error}") from None
