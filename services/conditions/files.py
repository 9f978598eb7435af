"""Waiting for files, on a file server or on an executor's disks."""

import asyncio
import functools
import hashlib
import re
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec

from batonflow.connectors.base import PathCheck
from batonflow.connectors.file_patterns import FileInfo, find_local
from batonflow.connectors.held_paths import open_checked
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.expressions import names_in
from batonflow.engine.expressions.patterns import check_date_patterns
from batonflow.engine.inputs import compile_pattern
from batonflow.engine.observations import FilesSeen, Judgement, Observation, judge_files, observe_files
from batonflow.schemas.conditions import FileCondition
from batonflow.schemas.connections import FILE_SCHEMES, Connection
from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.sentences import at_field, joined, say
from batonflow.schemas.values import Variables
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun, naming
from batonflow.services.conditions.probing import Prober
from batonflow.storage.catalog.tenants import check_pool

MOST_COMPARED_FILES = 1000

_LOOKED_UP = re.compile(r"""Variable\(\s*['"](\w+)""")
_MAY_BE_ABSOLUTE = re.compile(r"[\\/]|[A-Za-z]:|[$#]\{")
_compiled_path = functools.lru_cache(1024)(compile_pattern)


class Files(NamedTuple):
    """The files that one run awaits."""

    path: str
    flag: str | None
    connection: str | None  # None for the executors' disks
    host: str | None  # None for any


class FileKind(ConditionKind[FileCondition, Files]):
    """What the two kinds of file condition share. An executor lists the files."""

    def validate(self) -> None:
        for field in ("path", "flag"):
            if (text := getattr(self.condition, field)) is not None:
                if not text.strip():
                    raise BadInput(say("`{name}` is empty", name=field))
                with naming(field):
                    if re.search(r"[\x00-\x1f]", text.strip()):
                        raise BadInput(say("it holds a control character, as when a backslash is read as an escape"))
                    _compiled_path(text.strip())
                    check_date_patterns(text, escapes=False)
        for field in ("stable_for", "min_age"):
            if (text := getattr(self.condition, field)) is not None:
                with naming(field):
                    parse_duration_ms(text)

    def variables(self) -> set[str]:
        return self.required_variables(None) | {*_LOOKED_UP.findall(f"{self.condition.path} {self.condition.flag}")}

    def required_variables(self, connection: Connection | None) -> set[str]:
        texts = self.condition.path, self.condition.flag or ""
        # In a path, a backslash parts folders and escapes nothing.
        return {name for text in texts for name in names_in(re.sub(r"\\(?=[$#]\{)", "/", text))}

    def describe(self, names: Variables) -> str:
        try:
            path, flag = resolve_paths(self.condition, names)
        except BadInput:  # it cannot be worked out yet, so it stays as written
            path, flag = self.condition.path, self.condition.flag
        place = say("connection {connection}", connection=self.connection) if self.connection else say("the executor")
        return joined(
            "",
            [
                say("file {path} on {place}", path=path, place=place),
                say(", with the flag {flag}", flag=flag) if flag else "",
            ],
        )

    def target(self, run: WaitingRun) -> Files:
        return Files(*resolve_paths(self.condition, run.names), self.connection, None if self.connection else run.host)

    @staticmethod
    async def observe(target: Files, look: Look) -> Observation:
        if not (target.connection or look.host):
            check_pool(look.prober.app.catalog, look.tenant, look.pool, True)
            raise Unavailable(say("there is no executor in pool {pool}", pool=look.pool))
        seen = await _probe(look.prober, look.tenant, look.pool, target._replace(host=look.host))
        return observe_files(msgspec.convert(seen, FilesSeen), look.before, look.prober.app.clock.now())

    @staticmethod
    async def probe(arguments: Any, connection: Connection | None, connection_name: str, check: PathCheck) -> Any:
        path, flag, *with_contents = arguments
        find = functools.partial(_find, connection, connection_name, check)
        # The flag comes first: files that were listed before it was seen could be incomplete.
        flags = {file.path: file.modified for file in await find(flag)} if flag else {}
        files = [file for file in await find(path) if file.path not in flags]
        if not with_contents:
            return msgspec.to_builtins(_summarise(files, flags))
        if len(files) > MOST_COMPARED_FILES:
            raise BadInput(say("there are too many files to compare"))
        contents = await _digests(connection, connection_name, check, files)
        # They are listed again, so that a change during the reading shows.
        return _summarise([file for file in await find(path) if file.path not in flags], flags).digest, contents

    def judge(self, observation: Observation, began: int) -> Judgement:
        return judge_files(self.condition, observation, began)


class FtpFileKind(FileKind):
    """Files on an FTP, FTPS or SFTP server."""

    connection_schemes = FILE_SCHEMES


class LocalFileKind(FileKind):
    """Files on any one host of the job's pool."""

    def validate(self) -> None:
        super().validate()
        if not _MAY_BE_ABSOLUTE.match(self.condition.path.strip()):
            raise BadInput(
                at_field("`path`", say("it must be absolute, as a run has no folder of its own before it starts"))
            )

    @staticmethod
    async def hosts(target: Files, prober: Prober, pool: str) -> list[str]:
        return [target.host] if target.host else await prober.hosts(pool)


def resolve_paths(condition: FileCondition, names: Variables) -> tuple[str, str | None]:
    """The awaited path and its flag, for a run's variables and `run`. Raises BadInput."""
    with naming("path"):
        path = _compiled_path(condition.path.strip())(names)
    if not condition.flag:
        return path, None
    with naming("flag"):
        flag = _compiled_path(condition.flag.strip())(names)
    if re.search(r"[\\/]", flag):
        return path, flag
    return path, path[: max(path.rfind("/"), path.rfind("\\")) + 1] + flag


async def _probe(prober: Prober, tenant: str, pool: str, files: Files, *options: str) -> Any:
    kind, arguments = "ftp_file" if files.connection else "local_file", [files.path, files.flag, *options]
    return await prober.probe(tenant, pool, kind, arguments, files.connection, FILE_SCHEMES, files.host or "")


async def read_contents(prober: Prober, tenant: str, pool: str, files: Files) -> tuple[str, dict[str, str]]:
    """The digest of the files' listing, and that of each one's content by its name."""
    listing, contents = await _probe(prober, tenant, pool, files, "contents")
    return listing, contents


async def _digests(
    connection: Connection | None, connection_name: str, check: PathCheck, files: list[FileInfo]
) -> dict[str, str]:
    if connection:
        from batonflow.connectors.ftp import digest_remote

        return await digest_remote(connection, files, connection_name)
    return {file.name: await asyncio.to_thread(_digest_local, file.path, check) for file in files}


def _digest_local(path: str, check: PathCheck) -> str:
    with open_checked(path, check) as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


async def _find(connection: Connection | None, connection_name: str, check: PathCheck, pattern: str) -> list[FileInfo]:
    if connection:
        from batonflow.connectors.ftp import find_remote  # its libraries are slow to import

        return await find_remote(connection, pattern, connection_name)
    if not PurePath(pattern).is_absolute():
        raise BadInput(say("the path {pattern} is relative, and a run has no folder before it starts", pattern=pattern))
    return await asyncio.to_thread(find_local, pattern, check=check)


def _summarise(files: list[FileInfo], flags: dict[str, datetime | None]) -> FilesSeen:
    digest = hashlib.blake2b(digest_size=12)
    for file in files:
        digest.update(repr((file.name, file.size, file.modified)).encode())
    times = [int(file.modified.timestamp() * 1000) for file in files if file.modified]
    newest = max(times) if times and len(times) == len(files) else None
    flagged_at = max(filter(None, flags.values()), default=None)
    outdated = flagged_at is not None and any(file.modified and _is_after(file.modified, flagged_at) for file in files)
    undated = flagged_at is None or newest is None
    first = files[0].name if files else ""
    return FilesSeen(len(files), first, digest.hexdigest(), newest, bool(flags), outdated, undated)


def _is_after(modified: datetime, flagged_at: datetime) -> bool:
    """A server may give fractions of a second in its listings, and none for a single file."""
    return (modified if flagged_at.microsecond else modified.replace(microsecond=0)) > flagged_at
