"""The lines of a folder's history."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal

import msgspec

from batonflow.connectors.base import TaskFailed
from batonflow.schemas.files import FILES_LOST, Place

Kind = Literal["file", "append", "large", "folder", "link", "gone", "contested"]
WITH_CONTENT = ("file", "append", "large")
_CONTENT = re.compile(r"[0-9a-f]{64}|large-\d+-\d+--?\d+")


class Change(msgspec.Struct, frozen=True, array_like=True):
    """What became of one path."""

    path: str  # from the top of the folder, with slashes
    kind: Kind
    content: str = ""  # the name of a blob, or a link's target. An append's blob holds only what was added
    size: int = 0
    modified: int = 0  # in nanoseconds
    mode: int = 0
    shared: bool = False  # made in turn with the tasks beside it, which all see it
    afresh: bool = False  # by a script that took no notice of any file of that name


class Record(msgspec.Struct, omit_defaults=True):
    """What one attempt changed, or what was found changed from outside."""

    place: Place  # with no path, every rerun keeps it
    changes: list[Change]
    at: int = 0  # 0 if it comes from the run that this one repeats
    attempt: tuple[str, int] | None = None  # its run and number
    outside: bool = False
    of_earlier_pass: bool = False  # of a loop that a child, now rerun alone, was called in
    claims: str = ""  # a file outside the run's folder, which the attempt is about to write
    began: bool = False  # only notes that a task began here, and so saw no later record
    paced_by: str = ""  # the innermost sequential loop that a rerun goes through again to reach it
    number: int | None = None  # its place among the records that a rerun holds back
    transfer: bool = False  # an export or a download


class FilesLost(TaskFailed):
    """Files that a run needs are gone or damaged."""

    def __init__(self, message: str) -> None:
        super().__init__(message, FILES_LOST)


def check_foreign(record: Record) -> None:
    """What another host wrote must name nothing outside the folder and its history."""
    for number, change in enumerate(record.changes):
        if change.kind in WITH_CONTENT and change.mode & ~0o777:  # no one here has agreed to a set-user-id file
            record.changes[number] = msgspec.structs.replace(change, mode=change.mode & 0o777)
        path = PurePath(change.path)
        is_inside = path.parts and not path.anchor and ".." not in path.parts and path.as_posix() == change.path
        if not is_inside or change.size < 0 or (change.kind in WITH_CONTENT and not _CONTENT.fullmatch(change.content)):
            raise FilesLost(f"another host has a file {change.path!r}, which cannot lie in the run's folder here")


def outer_paths(path: str) -> Iterator[str]:
    """The path of a visit or a file, and then those around it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
