"""Which files a path names, by the same rules on a disk and on a server.

A path is a file, a folder (everything under it) or a pattern. Only * and ? are wildcards, and as in a shell they match
neither a slash nor a leading dot. Brackets are common in real names, so they are plain, except that [*] and [?] stand
for the character itself.
"""

import fnmatch
import os
import posixpath
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Literal, Protocol

from batonflow.connectors.base import PathCheck, Task, TaskFailed

MAX_FILES = 1_000_000  # in one folder, and in one selection
MAX_FOLDER_DEPTH = 32
TEMPORARY_PREFIX = ".batonflow-"

_ESCAPED_WILDCARD = re.compile(r"\[([*?])]")
_PLAIN_BRACKET = re.compile(r"\[(?![*?]])")
_UNDECODED = re.compile("[\udc80-\udcff]")

Kind = Literal["file", "folder", "link", "other", "unknown"]  # "unknown": a listing gave only the name


class FileError(Exception):
    """A cause in the user's words, still without the connection's name."""

    def __init__(self, message: str, code: str = "transfer_failed") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, slots=True)
class Entry:
    """One item of a folder's listing."""

    name: str
    kind: Kind
    size: int = 0
    modified: datetime | None = None


@dataclass(frozen=True, slots=True)
class FileInfo:
    """A file that a path names."""

    name: str  # below the folder that was named, or below a pattern's last fixed folder
    size: int
    modified: datetime | None  # in UTC; None if the server does not tell
    path: str


@dataclass(frozen=True, slots=True)
class Selection:
    """All the files that a path names."""

    files: list[FileInfo]
    single: bool = False  # the path named one file outright


class Tree(Protocol):
    """The folders of a disk or a server."""

    async def stat(self, path: str) -> Entry | None:
        """What is there, following links. None if nothing is."""

    async def entries(self, folder: str) -> list[Entry]: ...

    async def resolve(self, folder: str) -> str:
        """Its path with no links in it."""


def has_wildcard(path: str) -> bool:
    unescaped = _ESCAPED_WILDCARD.sub("", path)
    return "*" in unescaped or "?" in unescaped


def literal(path: str) -> str:
    return _ESCAPED_WILDCARD.sub(r"\1", path)


def with_slashes(local_path: str) -> str:
    return local_path.replace(os.sep, "/")


async def select(tree: Tree, base: str, pattern: str) -> Selection:
    """The files that `pattern` names, in order of name. A relative one starts from `base`."""
    if not pattern.strip():
        raise FileError("the path of the files is empty", "bad_path")
    parts = pattern.split("/")
    fixed = next((index for index, part in enumerate(parts) if has_wildcard(part)), len(parts))
    start = literal("/".join(parts[:fixed])) or ("/" if pattern.startswith("/") else "")
    root = posixpath.join(base, start).rstrip("/") or "/"
    wildcards = [part for part in parts[fixed:] if part not in ("", ".")]
    entry = await tree.stat(root)
    if entry and entry.kind == "file" and not wildcards:
        return Selection([FileInfo(posixpath.basename(root), entry.size, entry.modified, root)], single=True)
    files: list[FileInfo] = []
    if entry and entry.kind == "folder":
        await _collect(tree, root, root, "", wildcards, files)
    return Selection(sorted(files, key=lambda file: file.name))


async def _collect(
    tree: Tree, root: str, folder: str, prefix: str, wildcards: list[str], files: list[FileInfo]
) -> None:
    """Add the files under `folder` that match, or all of them if there are no `wildcards`."""
    if prefix.count("/") > MAX_FOLDER_DEPTH:
        raise FileError(f"{folder} is more than {MAX_FOLDER_DEPTH} folders deep")
    for listed in _matching(await tree.entries(folder), wildcards[0] if wildcards else None):
        _check_name(listed.name, folder)
        path = posixpath.join(folder, listed.name)
        entry = await tree.stat(path) if listed.kind in ("link", "unknown") else listed
        if entry is None:
            continue
        if entry.kind == "file" and len(wildcards) <= 1:
            files.append(FileInfo(prefix + listed.name, entry.size, entry.modified, path))
            if len(files) > MAX_FILES:
                raise FileError(f"more than {MAX_FILES:,} files match")
        elif entry.kind == "folder" and not wildcards and listed.kind == "link":
            await _check_link(tree, root, path)
        elif entry.kind == "folder" and len(wildcards) != 1:
            await _collect(tree, root, path, f"{prefix}{listed.name}/", wildcards[1:], files)


async def _check_link(tree: Tree, root: str, link: str) -> None:
    """A link within `root` would only repeat files. One that leads out may be wanted, or may be someone else's."""
    target = PurePosixPath(await tree.resolve(link))
    # A server that hides its links gives the link's own path.
    hidden = target == PurePosixPath(await tree.resolve(posixpath.dirname(link)), posixpath.basename(link))
    if hidden or not target.is_relative_to(await tree.resolve(root)):
        raise FileError(
            f"{link} is a link to a folder that may lie outside {root}. Choose the files with a pattern: "
            f"{posixpath.join(root, '*')} leaves subfolders out, and {posixpath.join(root, '*/*')} follows links",
            "bad_path",
        )


def _matching(entries: list[Entry], wildcard: str | None) -> list[Entry]:
    entries = [each for each in entries if each.name not in (".", "..") and not each.name.startswith(TEMPORARY_PREFIX)]
    if wildcard is None:
        return entries
    matches = name_matcher(wildcard)
    return [each for each in entries if matches(each.name)]


def name_matcher(wildcard: str) -> Callable[[str], bool]:
    matches = re.compile(fnmatch.translate(_PLAIN_BRACKET.sub("[[]", wildcard))).match
    return lambda name: bool(matches(name)) and (wildcard[0] == "." or not name.startswith("."))


def _check_name(name: str, folder: str) -> None:
    if _UNDECODED.search(name):
        shown = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise FileError(
            f"the name {shown} in {folder} is in another encoding. "
            "For a server's names, set the connection's `encoding`, such as gbk",
            "bad_path",
        )
    if not name or PurePath(name).name != name or "\0" in name or (os.name == "nt" and ":" in name):
        raise FileError(f"the listing of {folder} holds {name!r}, which is not a plain file name", "bad_path")


class _Disk:
    """A Tree that blocks and never suspends."""

    def __init__(self, check: PathCheck) -> None:
        self._check = check

    async def stat(self, path: str) -> Entry | None:
        if "\0" in path:
            raise FileError(f"the path {path!r} holds a NUL character", "bad_path")
        self._check(path)
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        kind: Kind = "file" if stat.S_ISREG(found.st_mode) else "folder" if stat.S_ISDIR(found.st_mode) else "other"
        return Entry(os.path.basename(path), kind, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC))

    async def entries(self, folder: str) -> list[Entry]:
        self._check(folder)
        # Calling a file a link puts off its stat until its name has matched.
        with os.scandir(folder) as listing:
            return [Entry(each.name, "folder" if each.is_dir(follow_symlinks=False) else "link") for each in listing]

    async def resolve(self, folder: str) -> str:
        return with_slashes(os.path.realpath(folder))


def select_local(pattern: str, folder: Path, check: PathCheck) -> Selection:
    """`select` on this host's disks. It blocks, and raises TaskFailed."""
    pattern = with_slashes(pattern)
    base = "" if PurePath(pattern).is_absolute() else folder.as_posix()
    try:
        select(_Disk(check), base, pattern).send(None)
    except StopIteration as finished:
        selection: Selection = finished.value
        return selection
    except FileError as error:
        raise TaskFailed(str(error), error.code) from None
    except OSError as error:
        raise TaskFailed(f"cannot read {error.filename}: {error.strerror}", "transfer_failed") from None
    raise AssertionError("reading a disk never suspends")


def find_local(pattern: str, folder: Path = Path(), check: PathCheck = lambda path: None) -> list[FileInfo]:
    """The local files that `pattern` names; a relative one starts from `folder`. It blocks, so call it in a thread."""
    return select_local(pattern, folder, check).files


def select_own(task: Task[Any], pattern: str, missing_ok: bool = False) -> Selection:
    """`select_local`, without what other passes of a loop wrote. It blocks, and raises TaskFailed."""
    selection = select_local(pattern, task.folder(), task.check_path)
    own = [file for file in selection.files if task.may_send(file.path, selection.single)]
    if selection.files and not own and not missing_ok:
        raise TaskFailed(
            f"this pass wrote nothing that matches {pattern}, and {selection.files[0].name} is another pass's "
            "or branch's. Put the item in the name, or name a branch's file in full",
            "file_not_found",
        )
    return Selection(own, selection.single and bool(own))
