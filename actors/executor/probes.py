"""Read-only checks for admission. They take no slot, so waiting runs never keep others from their work."""

import asyncio
import hashlib
from datetime import datetime
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from batonflow.actors.executor.executor import Executor
from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.file_patterns import FileInfo, find_local
from batonflow.engine.masking import DataMask, Mask
from batonflow.schemas.connections import FILE_SCHEMES, MAIL_SCHEMES, SECRET_FIELDS
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.admission import ConnectionProbe, FileProbe, FilesSeen, Probe, SqlProbe
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import normalise

MOST_AT_ONCE = 64
_LONGEST_ERROR = 1000


def serve_probes(executor: Executor) -> None:
    prober = _Prober(executor)
    for kind in (ConnectionProbe, SqlProbe, FileProbe):
        executor.router.serve(kind, prober.answer)


class _Prober:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._room = asyncio.Semaphore(MOST_AT_ONCE)

    async def answer(self, probe: Probe) -> Any:
        bound = list(probe.secrets.values()) if isinstance(probe, SqlProbe) else []
        mask = Mask([*bound, *(getattr(probe.connection, field, None) or "" for field in SECRET_FIELDS)], bound)
        try:
            async with asyncio.timeout(probe.wait), self._room:
                if isinstance(probe, FileProbe):
                    return await _look_for_files(probe)
                if isinstance(probe, SqlProbe):
                    rows = normalise(await self._query(probe))
                    return DataMask(bound).value(rows) if bound else rows
                return mask.text(await self._connect(probe))
        except TimeoutError:
            cause = f"the check did not finish within {probe.wait:g} s"
        except (TaskFailed, BadInput) as error:
            cause = str(error)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        raise BadInput(normalise(mask.text(cause)[:_LONGEST_ERROR]))

    async def _connect(self, probe: Probe) -> str:
        assert probe.connection
        scheme = urlsplit(probe.connection.url).scheme
        node_type = "ftp" if scheme in FILE_SCHEMES else "mail" if scheme in MAIL_SCHEMES else "sql"
        return await self._executor.connectors[node_type].test(probe.connection)

    async def _query(self, probe: SqlProbe) -> Any:
        inputs = SqlInputs(connection=probe.name, sql=probe.sql, limit=probe.limit)
        if not inputs.safe_to_repeat():
            raise BadInput("it only reads, so it must be a select")
        assignment = TaskAssignment("", 0, 0, "", "", "sql", inputs, "", probe.run)
        assignment.variables, assignment.secrets, assignment.connection = (
            probe.variables,
            probe.secrets,
            probe.connection,
        )
        return await self._executor.connectors["sql"].run(Task(assignment, inputs, self._executor.connectors.settings))


async def _look_for_files(probe: FileProbe) -> FilesSeen:
    # The flag comes first: files that were listed before it was seen could be incomplete.
    flags = {file.path: file.modified for file in await _find(probe, probe.flag)} if probe.flag else {}
    files = [file for file in await _find(probe, probe.path) if file.path not in flags]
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


async def _find(probe: FileProbe, pattern: str) -> list[FileInfo]:
    if probe.connection:
        from batonflow.connectors.ftp import find_remote

        return await find_remote(probe.connection, pattern, probe.name)
    if not PurePath(pattern).is_absolute():
        raise BadInput(f"the path {pattern} is relative, and a run has no folder before it starts")
    return await asyncio.to_thread(find_local, pattern)
