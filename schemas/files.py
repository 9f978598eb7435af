"""Where a task stands among those that share a run's folder, and which files a rerun starts with."""

from typing import Literal

import msgspec

FILES_LOST = "files_lost"
HISTORY_SUFFIX = ".history"  # a folder's history lies beside it, under its name and this
COPY_SUFFIX = ".copy"  # of a folder whose home is another host


class Split(msgspec.Struct, frozen=True, array_like=True):
    """One pass of a loop, or one branch of a fork, that a task lies in."""

    group: str  # the path of the loop or fork
    member: int
    kind: Literal["sequential", "parallel", "branch", "called"]  # the last is a branch, with a call on it
    item: str = ""


Lane = tuple[Split, ...]
"""From the outside in, through calls too."""


class Place(msgspec.Struct, frozen=True, array_like=True):
    """A visit, named alike in a run and in its reruns."""

    path: str = ""  # such as /clients#0/2/export#0: the first visit to `clients`, its third pass, and so on
    lane: Lane = ()


class FileAccess(msgspec.Struct, frozen=True, array_like=True):
    """What a task that touches files is told."""

    place: Place
    at: int
    retried: bool  # by a person, who may have changed the folder on purpose
    home: str | None = None  # the host that keeps the folder, once there is one


class FileRewind(msgspec.Struct, omit_defaults=True):
    """Where a rerun's files come from."""

    folder: str
    records: int  # the least that the folder's history must hold
    kept: list[str] = []  # the paths of the visits whose changes stay
    child: Place | None = None  # the call, if a child is rerun alone
    called_at: int = 0
    earlier: "FileRewind | None" = None  # the folder's own, if it is a rerun's and was never filled
    unchanged_since: int | None = None  # a folder with no history serves only if it has not changed since then
    aliases: list[str] = []  # earlier folders, to which kept variables may point


class FolderFacts(msgspec.Struct):
    """What the run that owns a folder knows of it."""

    records: int
    predates_history: bool  # it was used before folders had histories
    rewind: FileRewind | None
