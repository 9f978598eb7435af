"""Runs a task in the folder that it should see, and has its changes recorded."""

import asyncio
import contextlib
import functools
import io
import math
import re
from collections.abc import Awaitable, Callable
from pathlib import Path, PurePath
from typing import Any

import msgspec

from batonflow.actors.background import Background, stop_if_cancelled
from batonflow.actors.executor.borrowing import Borrower
from batonflow.actors.executor.lending import Lender
from batonflow.actors.executor.open_folders import PATIENCE_SECONDS, OpenFolder, OpenFolders, in_thread
from batonflow.actors.executor.transfers import Transfers
from batonflow.actors.executor.work import FileGuard, Work
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.protection import runs_folder
from batonflow.schemas.files import COPY_SUFFIX
from batonflow.schemas.messages.files import CheckRewind
from batonflow.schemas.nodes.script import ScriptInputs
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.messaging.router import Router
from batonflow.storage.run_files import rewinding, script_hints
from batonflow.storage.run_files.folder import Folder, Use
from batonflow.storage.run_files.records import FilesLost
from batonflow.storage.run_files.versions import apart
from batonflow.storage.run_files.workspace import Workspace

_SCRIPT_FILE = re.compile(r"(?<![\w./-])[\w./-]+\.(?:py|sh|pl|rb)\b")


class RunFiles:
    """Gives each file task a workspace, in its run's folder or in a copy of it."""

    def __init__(self, settings: ConnectorSettings, router: Router, background: Background) -> None:
        self._settings = settings
        self._router = router
        self._folders = OpenFolders(settings, router, background)
        self._transfers = Transfers(router)
        Lender(self._folders, self._transfers, router, background)

    async def check(self, message: CheckRewind) -> str:
        try:
            runs = await asyncio.to_thread(self._folders.runs_folder, message.tenant, None, message.rewind)
            await asyncio.to_thread(rewinding.check, runs, message.rewind)
        except FilesLost as error:
            return str(error)
        return ""

    async def run(self, work: Work, connector: Callable[[Work], Awaitable[Any]]) -> Any:
        assignment, access = work.assignment, work.assignment.files
        assert access
        in_copy = work.loan.in_copy if work.loan else access.home not in (None, self._router.me.host)
        name = str(assignment.run["folder"]) + COPY_SUFFIX * in_copy
        use = Use(access, (assignment.run_id, assignment.attempt), isinstance(work.inputs, ScriptInputs), "", False)
        context, borrower = runs_folder(self._settings.work_folder, work.tenant) / name, None
        with self._folders.using(work.tenant, name) as opened:
            if in_copy:
                borrower = Borrower(
                    work, use, self._settings.make_runs_folder(work.tenant), self._transfers, self._router
                )
            if borrower and _script_files(work):
                async with opened.door, opened.preparing():
                    copy = await borrower.open(opened)
                    async with opened.turn:
                        use.source = _source(work, await in_thread(copy.preview, use))
            else:
                use.source = _source(work, context)
            work.source = use.source
            use.in_turn = bool(apart(access.place.lane)) and script_hints.takes_turns(use.source)
            if not use.in_turn:
                return await self._run(opened, borrower, use, work, connector)
            async with borrower.script_turn() if borrower else self._folders.script_turn(opened):
                return await self._run(opened, borrower, use, work, connector)

    async def _run(
        self,
        opened: OpenFolder,
        borrower: Borrower | None,
        use: Use,
        work: Work,
        connector: Callable[[Work], Awaitable[Any]],
    ) -> Any:
        async with opened.door, opened.preparing():
            copy = await borrower.open(opened) if borrower else None
            async with opened.turn:
                folder = copy or await self._folders.load(opened, math.inf if work.loan else PATIENCE_SECONDS)
                known_as = copy.home_folders() if copy else self._folders.paths_of(folder)
                use.resumed = work.loan
                workspace = await in_thread(self._enter, folder, use)
        context, seen = known_as[0], workspace.records
        work.loan = folder.loan(use, workspace) if use.is_script else None

        async def claim(path: str) -> None:
            if borrower:
                await borrower.claim(path)
            else:
                async with opened.turn:
                    await in_thread(folder.claim, use, path)
            stop_if_cancelled()

        async def leave() -> None:
            try:
                await self._folders.record(opened, folder, functools.partial(folder.leave, use, workspace))
            finally:
                if borrower and copy:
                    work.stop_timing()
                    await borrower.give_back(copy, seen)

        try:
            stop_if_cancelled()
            work.workspace = workspace.root
            guard = work.files = FileGuard(folder.versions, workspace.root, use.access.place.lane, claim)
            work.is_timed, work.started_at_s = True, asyncio.get_running_loop().time()
            work.set_timer()
            if others := [each for each in known_as if each != workspace.root]:
                _point_inputs(work, others, workspace.root)
            if not use.resumed and (hidden := excerpt(", ".join(sorted(workspace.hidden)), None)):
                await work.log(f"Hidden, as an earlier pass exported or downloaded them: {hidden}\n")
            result = await connector(work)
            if workspace.root != context:
                result, work.outputs = _repointed([result, work.outputs], [workspace.root], context)
            if left_out := excerpt(", ".join(sorted(guard.left_out)), None):
                await work.log(f"Left out, as other passes or branches wrote them: {left_out}\n")
        except BaseException as error:
            if work.left_running and isinstance(error, asyncio.CancelledError):
                folder.abandon(use, workspace)
                raise
            try:
                await leave()
            except TaskFailed as cause:  # its own error says more, unless it choked on a contested file
                if cause.code == "file_conflict" and isinstance(error, TaskFailed):
                    raise
            raise
        await leave()
        if use.unwatched:
            raise OutcomeLost(
                f"the script ended well, but its executor restarted meanwhile and cannot tell whether it read "
                f"{use.unwatched[0]}, which another pass or branch wrote"
            )
        return result

    def _enter(self, folder: Folder, use: Use) -> Workspace:
        if use.resumed:
            return folder.resume(use, use.resumed)
        workspace = folder.enter(use)
        if use.is_script and (user := self._settings.protection.run_as):
            try:
                folder.give_to(user, workspace)
            except OSError:
                folder.abandon(use, workspace)
                raise
        return workspace


def _own_source(work: Work) -> str:
    return (work.assignment.snippet or work.inputs.source or "") if isinstance(work.inputs, ScriptInputs) else ""


def _script_files(work: Work) -> set[str]:
    """In a loop or on a branch, the script files that a script names."""
    inputs, access = work.inputs, work.assignment.files
    if not isinstance(inputs, ScriptInputs) or not (access and access.place.lane) or work.loan:
        return set()
    return {inputs.file} if inputs.file else set(_SCRIPT_FILE.findall(_own_source(work)))


def _source(work: Work, context: Path) -> str:
    """A script's text, with that of its script files."""
    source = _own_source(work)
    for file in _script_files(work):
        with contextlib.suppress(OSError, ValueError, TaskFailed):  # the script itself will say what is wrong
            if (path := context / (work.inputs.cwd or "") / file).is_file():
                work.check_path(path)
                with io.TextIOWrapper(work.open_to_send(str(path)), "utf-8", "replace") as text:
                    source += "\n" + text.read()
    return source


def _point_inputs(work: Work, others: list[PurePath], root: Path) -> None:
    """A variable may hold the full path of one of the run's files, which for this task lies elsewhere."""
    work.assignment.variables = _repointed(work.assignment.variables, others, root)
    given = msgspec.structs.asdict(work.inputs)
    texts = {name: value for name, value in given.items() if isinstance(value, str | list | dict)}
    if (moved := _repointed(texts, others, root)) is not texts:
        work.inputs = msgspec.structs.replace(work.inputs, **moved)


def _repointed(value: Any, folders: list[PurePath], root: PurePath) -> Any:
    try:
        text = moved = encode_json(value)
    except (TypeError, ValueError):  # the result is refused later, with the cause
        return value
    for folder in folders:
        for spell in (str, PurePath.as_posix):
            old, new = (encode_json(spell(path))[1:-1] for path in (folder, root))
            if old in moved:
                moved = re.sub(re.escape(old) + rb"(?![\w.])", lambda _, new=new: new, moved)  # type: ignore[misc]
    return value if moved == text else decode_json(moved)
