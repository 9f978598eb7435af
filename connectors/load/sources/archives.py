"""Read gzip and zip as streams. Nothing is unpacked to disk."""

import contextlib
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_ARCHIVE_FILES, MAX_UNPACKING_RATIO, UNPACKED_FREELY_BYTES
from batonflow.schemas.sentences import joined, say

_CLIMBS = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.|Thumbs\.db$)")


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the file's name before whatever is wrong with it."""
    try:
        yield
    except BadInput as error:
        if not str(error).startswith((name, "`")):
            between = ", " if str(error).startswith(("line ", "row ", "record ")) else ": "
            error.args = (joined(between, [name, str(error)]),)
        raise
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, NotImplementedError) as error:
        raise BadInput(
            say("{name}: it is cut short or damaged, or is not what its name says ({error})", name=name, error=error)
        ) from None
    except OSError as error:
        raise BadInput(say("{name}: it cannot be read: {error}", name=name, error=error.strerror or error)) from None


def unpacked(name: str, file: BinaryIO) -> Iterator[tuple[str, io.BufferedReader]]:
    with naming(name):
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if name.lower().endswith(".gz"):
            if not size:
                raise EOFError("it is empty")
            yield name, io.BufferedReader(_Bounded(gzip.GzipFile(fileobj=file), file))
        elif name.lower().endswith(".zip"):
            archive = open_zip(file, size)
            members = [each for each in archive.infolist() if not (each.is_dir() or _LITTER.search(each.filename))]
            if not members:
                raise BadInput(say("it holds no file"))
            for member in sorted(members, key=lambda each: each.filename):
                with archive.open(member) as stream:
                    yield f"{name}/{member.filename}", io.BufferedReader(_Bounded(stream))
        else:
            yield name, io.BufferedReader(_Bounded(file))


def open_zip(file: BinaryIO, size: int) -> zipfile.ZipFile:
    """Python reads no more of a member than the size that it declares."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if len(members) > MAX_ARCHIVE_FILES:
        raise BadInput(say("it holds more than {limit} files", limit=f"{MAX_ARCHIVE_FILES:,}"))
    for member in members:
        if _CLIMBS.search(member.filename):
            raise BadInput(say("it holds {filename}, a path that climbs out of the archive", filename=member.filename))
        if member.flag_bits & 1:
            raise BadInput(say("it has a password. Unpack it with a script first"))
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack with no bound
            raise BadInput(say("it is compressed by a method other than deflate. Unpack it with a script first"))
    _check_growth(sum(member.file_size for member in members), size)
    return archive


def _check_growth(unpacked: int, packed: int) -> None:
    if unpacked > max(UNPACKED_FREELY_BYTES, packed * MAX_UNPACKING_RATIO):
        raise BadInput(
            say("it unpacks to more than {limit} times its size, as a zip bomb does", limit=MAX_UNPACKING_RATIO)
        )


class _Bounded(io.RawIOBase):
    """Reads a stream without closing it, and watches how it grows from `packed`."""

    def __init__(self, stream: Any, packed: BinaryIO | None = None) -> None:
        self._stream = stream
        self._packed = packed
        self._read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = int(self._stream.readinto(buffer))
        self._read += count
        if self._packed:
            _check_growth(self._read, self._packed.tell())
        return count
