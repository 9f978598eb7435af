"""A folder's history on disk: its records, and the contents that they name. It lies beside the folder."""

import contextlib
import hashlib
import json
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from batonflow.schemas.files import HISTORY_SUFFIX
from batonflow.schemas.limits import MAX_KEPT_FILE_BYTES, MIB
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.records import WITH_CONTENT, Change, FilesLost, Record
from batonflow.storage.run_files.versions import Version

_OWN_FILES = ("journal", "state", "waiting", "new", "lock", "in-use", "script-turn")


def _refuse_link(path: Path) -> Path:
    if os.path.islink(path):
        raise FilesLost(f"{path} has been replaced with a link. Put it back, or rerun the run from its start")
    return path


def _stays_inside(change: Change) -> bool:
    names = [change.path] if change.kind == "link" else [change.path, change.content]
    return not any(os.path.isabs(name) or ".." in name.split("/") for name in names) and (
        change.kind == "link" or "/" not in change.content
    )


def blocks_of(file: Path) -> Iterator[bytes]:
    with disk.open_file(file, "rb", buffering=0) as opened:
        while block := opened.read(MIB // 4):
            yield block


def checksum_of(file: Path, checksum: int = 0) -> int:
    for block in blocks_of(file):
        checksum = zlib.crc32(block, checksum)
    return checksum


def large_name(inode: int, size: int, modified: int) -> str:
    return f"large-{inode}-{size}-{modified}"


class History:
    """Appends and reads records, and keeps the contents of files."""

    def __init__(self, work_folder: Path, name: str) -> None:
        self.folder = work_folder / name
        self.path = work_folder / (name + HISTORY_SUFFIX)
        self.journal = self.path / "journal"
        self.largest_copy = MAX_KEPT_FILE_BYTES
        self._read_to = 0

    def refuse_links(self, *others: Path) -> None:
        """Say so early and plainly. `disk` refuses a link that comes later."""
        for path in (self.folder, self.path, *(self.path / name for name in _OWN_FILES), *others):
            _refuse_link(path)

    def exists(self) -> bool:
        return self.journal.exists()

    def has_shrunk(self) -> bool:
        return self._read_to > 0 and (not self.exists() or self.journal.stat().st_size < self._read_to)

    def read_new(self) -> list[Record]:
        """The records that this object has not yet seen."""
        try:
            with disk.open_file(self.journal, "rb") as journal:
                journal.seek(self._read_to)
                data = journal.read()
        except FileNotFoundError:
            return []
        whole = data[: data.rfind(b"\n") + 1]  # a crash may have left half a line
        self._read_to += len(whole)
        return self.decode(whole)

    def decode(self, lines: bytes) -> list[Record]:
        with contextlib.suppress(ValueError):
            records = msgspec.convert([json.loads(line) for line in lines.splitlines()], list[Record])
            if all(_stays_inside(change) for record in records for change in record.changes):
                return records
        raise FilesLost(f"{self.path} is damaged. Put back a good copy, or rerun the run from its start")

    def append(self, records: list[Record]) -> None:
        data = encode(records)
        with disk.open_file(self.journal, "ab") as journal:
            if journal.tell() > self._read_to:
                journal.truncate(self._read_to)
            journal.write(data)
        self._read_to += len(data)

    def mirror(self, offset: int, lines: bytes) -> None:
        """Repeat another host's journal, of which these are the bytes from `offset`."""
        with disk.open_file(self.journal, "ab") as journal:
            journal.write(lines[journal.tell() - offset :])

    def mark(self, length: int | None = None) -> tuple[int, int]:
        """The length of the records that were read, and a checksum of their end, to compare two journals by."""
        length = self._read_to if length is None else min(length, self._read_to)
        if not length:
            return 0, 0
        with disk.open_file(self.journal, "rb") as journal:
            journal.seek(start := max(length - 4096, 0))
            return length, zlib.crc32(journal.read(length - start))

    def sync(self) -> None:
        """Make the records outlast a power cut. It needs no lock, so parallel passes wait for the disk together."""
        with disk.open_file(self.journal, "r+b") as journal:
            os.fsync(journal.fileno())

    def begin(self, records: list[Record], waiting: list[Record]) -> None:
        """Write the whole history, all or nothing. It is then read from its start."""
        for name, lines in (("waiting", waiting), ("journal", records)):
            with disk.open_file(self.path / "new", "wb") as file:
                file.write(encode(lines))
                file.flush()
                os.fsync(file.fileno())
            disk.replace(self.path / "new", self.path / name)
        self._read_to = 0

    def waiting(self) -> list[Record]:
        """A rerun's kept records that must not show before their time."""
        file = self.path / "waiting"
        return self.decode(disk.read(file)) if file.exists() else []

    def keep(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()
        blob = _refuse_link(self.path / name)
        if not blob.exists() or blob.stat().st_size != len(content):
            disk.write(blob, content)
        return name

    def keep_large(self, file: Path, found: os.stat_result) -> str:
        """A second link costs nothing, and outlasts the file's being renamed, replaced or deleted."""
        name = large_name(found.st_ino, found.st_size, found.st_mtime_ns)
        disk.link_or_copy(file, _refuse_link(self.path / name))
        return name

    def _find_large(self, change: Change) -> Path:
        for file in (self.path / change.content, self.folder / change.path):
            with contextlib.suppress(OSError):
                found = file.lstat()
                is_as_old = found.st_mtime_ns // 100 == change.modified // 100  # Windows keeps no finer times
                if stat.S_ISREG(found.st_mode) and found.st_size == change.size and is_as_old:
                    return file
        raise FilesLost(
            f"{change.path} was later changed or deleted, and it was too large to keep a copy of. "
            "Rerun from the node that made it"
        )

    def find(self, change: Change) -> Path:
        if change.kind == "large":
            return self._find_large(change)
        blob = _refuse_link(self.path / change.content)
        if not blob.exists() or blob.stat().st_size != change.size:
            raise FilesLost(f"the copy of {change.path} in {self.path} is gone. Rerun from the node that made it")
        return blob

    def lacking(self, changes: Iterable[Change]) -> list[Change]:
        """One of these for each content that is not here."""
        lacking = []
        for change in {each.content: each for each in changes if each.kind in WITH_CONTENT}.values():
            try:
                self.find(change)
            except FilesLost:
                lacking.append(change)
        return lacking

    def checksum(self, version: Version) -> int:
        known: Version | None = version
        while known and known.checksum is None:
            known = known.base
        checksum = (known and known.checksum) or 0
        for each in lineage(version, known):
            checksum = each.checksum = checksum_of(self.find(each.change), checksum)
        return checksum


def lineage(version: Version, since: Version | None = None) -> list[Version]:
    """The versions that led to this one by appends, oldest first, from after `since` if that is one of them."""
    chain = []
    at: Version | None = version
    while at and at is not since:
        chain.append(at)
        at = at.base
    return chain[::-1]


def encode(records: list[Record]) -> bytes:
    # The standard library, unlike msgspec, carries file names that are not valid Unicode.
    return "".join(json.dumps(msgspec.to_builtins(record)) + "\n" for record in records).encode()
