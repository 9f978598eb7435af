"""A folder's history on disk: its records, and the contents that they name. It lies beside the folder."""

import contextlib
import hashlib
import json
import os
import shutil
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from batonflow.schemas.files import HISTORY_SUFFIX
from batonflow.schemas.limits import MAX_KEPT_FILE_BYTES
from batonflow.storage.run_files.records import Change, FilesLost, Record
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


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:  # some network disks have no hard links
        shutil.copy2(source, target)


class History:
    """Appends and reads records, and keeps the contents of files."""

    def __init__(self, work_folder: Path, name: str) -> None:
        self.folder = work_folder / name
        self.path = work_folder / (name + HISTORY_SUFFIX)
        self._journal = self.path / "journal"
        self.largest_copy = MAX_KEPT_FILE_BYTES
        self._read_to = 0

    def refuse_links(self, *others: Path) -> None:
        """A script can write here, and must not lead the executor to files that it cannot reach itself."""
        for path in (self.folder, self.path, *(self.path / name for name in _OWN_FILES), *others):
            _refuse_link(path)

    def exists(self) -> bool:
        return self._journal.exists()

    def has_shrunk(self) -> bool:
        return self._read_to > 0 and (not self.exists() or self._journal.stat().st_size < self._read_to)

    def read_new(self) -> list[Record]:
        """The records that this object has not yet seen."""
        try:
            with self._journal.open("rb") as journal:
                journal.seek(self._read_to)
                data = journal.read()
        except FileNotFoundError:
            return []
        whole = data[: data.rfind(b"\n") + 1]  # a crash may have left half a line
        self._read_to += len(whole)
        return self._decode(whole)

    def _decode(self, lines: bytes) -> list[Record]:
        with contextlib.suppress(ValueError):
            records = msgspec.convert([json.loads(line) for line in lines.splitlines()], list[Record])
            if all(_stays_inside(change) for record in records for change in record.changes):
                return records
        raise FilesLost(f"{self.path} is damaged. Put back a good copy, or rerun the run from its start")

    def append(self, records: list[Record]) -> None:
        data = _encode(records)
        with self._journal.open("ab") as journal:
            if journal.tell() > self._read_to:
                journal.truncate(self._read_to)
            journal.write(data)
        self._read_to += len(data)

    def sync(self) -> None:
        """Make the records outlast a power cut. It needs no lock, so parallel passes wait for the disk together."""
        with self._journal.open("r+b") as journal:
            os.fsync(journal.fileno())

    def begin(self, records: list[Record], waiting: list[Record]) -> None:
        """Write the whole history, all or nothing. It is then read from its start."""
        for name, lines in (("waiting", waiting), ("journal", records)):
            with (self.path / "new").open("wb") as file:
                file.write(_encode(lines))
                file.flush()
                os.fsync(file.fileno())
            (self.path / "new").replace(self.path / name)
        self._read_to = 0

    def waiting(self) -> list[Record]:
        """A rerun's kept records that must not show before their time."""
        file = self.path / "waiting"
        return self._decode(file.read_bytes()) if file.exists() else []

    def keep(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()
        blob = _refuse_link(self.path / name)
        if not blob.exists() or blob.stat().st_size != len(content):
            blob.write_bytes(content)
        return name

    def keep_large(self, file: Path, found: os.stat_result) -> str:
        """A second link costs nothing, and outlasts the file's being renamed, replaced or deleted."""
        name = f"large-{found.st_ino}-{found.st_size}-{found.st_mtime_ns}"
        link_or_copy(file, _refuse_link(self.path / name))
        return name

    def _find_large(self, change: Change) -> Path:
        for file in (self.path / change.content, self.folder / change.path):
            with contextlib.suppress(OSError):
                found = file.lstat()
                if stat.S_ISREG(found.st_mode) and (found.st_size, found.st_mtime_ns) == (change.size, change.modified):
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

    def pieces(self, version: Version, since: Version | None = None) -> Iterator[tuple[Version, bytes]]:
        """The bytes of a version, or those that were appended to `since`."""
        for each in lineage(version, since):
            yield each, self.find(each.change).read_bytes()

    def checksum(self, version: Version) -> int:
        known: Version | None = version
        while known and known.checksum is None:
            known = known.base
        checksum = (known and known.checksum) or 0
        for each, piece in self.pieces(version, known):
            checksum = each.checksum = zlib.crc32(piece, checksum)
        return checksum


def lineage(version: Version, since: Version | None = None) -> list[Version]:
    """The versions that led to this one by appends, oldest first, from after `since` if that is one of them."""
    chain = []
    at: Version | None = version
    while at and at is not since:
        chain.append(at)
        at = at.base
    return chain[::-1]


def _encode(records: list[Record]) -> bytes:
    # The standard library, unlike msgspec, carries file names that are not valid Unicode.
    return "".join(json.dumps(msgspec.to_builtins(record)) + "\n" for record in records).encode()
