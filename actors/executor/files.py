"""Runs a task in the folder that it should see, and has its changes recorded."""

import asyncio
import contextlib
import functools
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from batonflow.actors.background import Background, stop_if_cancelled
from batonflow.actors.executor.work import FileGuard, Work
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.file_lock import FileLock
from batonflow.connectors.protection import runs_folder
from batonflow.schemas.errors import Refusal
from batonflow.schemas.files import HISTORY_SUFFIX, FileRewind
from batonflow.schemas.messages.files import CheckRewind, NoteFiles
from batonflow.schemas.nodes.script import ScriptInputs
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.messaging.router import Router, ignore
from batonflow.storage.run_files import rewinding, script_hints
from batonflow.storage.run_files.folder import Folder, Use
from batonflow.storage.run_files.history import History
from batonflow.storage.run_files.records import FilesLost
from batonflow.storage.run_files.versions import apart
from batonflow.storage.run_files.workspace import Workspace

_IDLE_SECONDS = 5
_PATIENCE_SECONDS = 60
_SCRIPT_FILE = re.compile(r"(?<![\w./-])[\w./-]+\.(?:py|sh|pl|rb)\b")
Result = TypeVar("Result")


class _Open:
    """A folder that tasks have used lately."""

    def __init__(self) -> None:
        self.folder: Folder | None = None
        self.turn = asyncio.Lock()
        # Tasks that begin queue here first, so those that end get their turn soon, and free their workspaces.
        self.door = asyncio.Lock()
        self.script_turn = asyncio.Lock()
        self.users = 0
        self.uses = 0

    async def forget(self) -> None:
        """The next task then looks at everything afresh."""
        if (stale := self.folder) and self.users <= 1:
            self.folder = None
            await _in_thread(stale.close)


class RunFiles:
    """The run folders that this executor's tasks are using."""

    def __init__(self, settings: ConnectorSettings, router: Router, background: Background) -> None:
        self._settings = settings
        self._router = router
        self._background = background
        self._open: dict[str, _Open] = {}

    async def check(self, message: CheckRewind) -> str:
        try:
            runs = await asyncio.to_thread(self._runs_folder, message.tenant, None, message.rewind)
            await asyncio.to_thread(rewinding.check, runs, message.rewind)
        except FilesLost as error:
            return str(error)
        return ""

    def _runs_folder(self, tenant: str, name: str | None, rewind: FileRewind | None) -> Path:
        """Earlier versions kept every tenant's folders together. Those that are needed move to the tenant's own."""
        runs, names = self._settings.make_runs_folder(tenant), [name] if name else []
        while rewind:
            names, rewind = [*names, rewind.folder], rewind.earlier
        for each in names if runs != self._settings.work_folder else ():
            for entry in (each, each + HISTORY_SUFFIX):
                with contextlib.suppress(FileNotFoundError):
                    (self._settings.work_folder / entry).rename(runs / entry)
        return runs

    async def run(self, work: Work, connector: Callable[[Work], Awaitable[Any]]) -> Any:
        name = str(work.assignment.run["folder"])
        opened = self._open.setdefault(name, _Open())
        opened.users += 1
        opened.uses += 1
        try:
            assignment = work.assignment
            assert assignment.files
            runs = runs_folder(self._settings.work_folder, work.tenant)
            source = work.source = _source(work, runs / name)
            in_turn = bool(apart(assignment.files.place.lane)) and script_hints.takes_turns(source)
            is_script = isinstance(work.inputs, ScriptInputs)
            use = Use(assignment.files, (assignment.run_id, assignment.attempt), is_script, source, in_turn)
            async with self._script_turn(work.tenant, name, opened) if in_turn else contextlib.nullcontext():
                return await self._run(name, opened, use, work, connector)
        finally:
            opened.users -= 1
            if not opened.users:
                self._background.spawn(self._close_if_idle(name, opened, opened.uses))

    @contextlib.asynccontextmanager
    async def _script_turn(self, tenant: str, name: str, opened: _Open) -> AsyncIterator[None]:
        """A script's own lock would hold only its own copy of the file."""
        history = History(self._runs_folder(tenant, name, None), name).path
        history.mkdir(0o700, parents=True, exist_ok=True)
        lock = FileLock(history / "script-turn")
        async with opened.script_turn:
            while not lock.take():  # another executor has it
                await asyncio.sleep(0.05)
            try:
                yield
            finally:
                lock.release()

    async def _run(
        self, name: str, opened: _Open, use: Use, work: Work, connector: Callable[[Work], Awaitable[Any]]
    ) -> Any:
        async with opened.door, opened.turn:
            try:
                if opened.folder is None:
                    facts = await self._note(name, 0, math.inf if work.loan else _PATIENCE_SECONDS)
                    opened.folder = Folder(self._runs_folder(work.tenant, name, facts.rewind), name, facts)
                folder, use.resumed = opened.folder, work.loan
                workspace = await _in_thread(self._enter, folder, use)
            except (FilesLost, OSError) as error:
                await opened.forget()
                if isinstance(error, FilesLost):
                    raise
                raise TaskFailed(f"cannot prepare the run's files: {error}", "not_started") from None
        context, rewind = folder.main.root, folder.facts.rewind
        leave = functools.partial(folder.leave, use, workspace)
        work.loan = folder.loan(use, workspace) if use.is_script else None

        async def claim(path: str) -> None:
            async with opened.turn:
                await _in_thread(folder.claim, use, path)
            stop_if_cancelled()

        try:
            stop_if_cancelled()
            work.workspace = workspace.root
            guard = work.files = FileGuard(folder.versions, workspace.root, use.access.place.lane, claim)
            work.is_timed, work.started_at_s = True, asyncio.get_running_loop().time()
            work.set_timer()
            names = [name] * (workspace.root != context) + (rewind.aliases if rewind else [])
            if names:
                _point_inputs(work, [context.with_name(each) for each in names], workspace.root)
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
                await self._leave(name, opened, folder, leave)
            except TaskFailed as cause:  # its own error says more, unless it choked on a contested file
                if cause.code == "file_conflict" and isinstance(error, TaskFailed):
                    raise
            raise
        await self._leave(name, opened, folder, leave)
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

    async def _leave(self, name: str, opened: _Open, folder: Folder, leave: Callable[[], None]) -> None:
        async def in_turn() -> int:
            async with opened.turn:
                await asyncio.to_thread(leave)
                records = folder.versions.needed_records
            if records > folder.facts.records:
                await asyncio.to_thread(folder.history.sync)
            return records

        try:
            facts, records = folder.facts, await _to_the_end(in_turn())
        except OSError as error:
            await opened.forget()
            raise TaskFailed(f"the work was done, but its files cannot be kept: {error}", "bad_output") from None
        if records > facts.records:
            self._router.send(NoteFiles(name, records), ignore)
            # The run must know of its first file. A later note that goes astray is made good by the next.
            if not facts.records:
                with contextlib.suppress(TaskFailed, asyncio.CancelledError):
                    stop_if_cancelled()
                    await self._note(name, records)
            facts.records = max(facts.records, records)

    async def _note(self, name: str, records: int, patience: float = _PATIENCE_SECONDS) -> Any:
        try:
            return await self._router.ask(NoteFiles(name, records), patience)
        except Refusal as refusal:
            raise TaskFailed(f"cannot ask run {name} about its files: {refusal}", "not_started") from None

    async def _close_if_idle(self, name: str, opened: _Open, uses: int) -> None:
        try:
            await asyncio.sleep(_IDLE_SECONDS)
        finally:
            if opened.uses == uses:
                del self._open[name]
                await opened.forget()


async def _in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    return await _to_the_end(asyncio.to_thread(work, *arguments))


async def _to_the_end(work: Awaitable[Result]) -> Result:
    """A stop or a timeout must not leave a folder half recorded, so it waits."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()


def _source(work: Work, context: Path) -> str:
    """A script's text. In a loop or on a branch, that of the script files that it names too."""
    inputs = work.inputs
    if not isinstance(inputs, ScriptInputs):
        return ""
    source = work.assignment.snippet or inputs.source or ""
    if work.assignment.files and work.assignment.files.place.lane and not work.loan:
        for file in {inputs.file} if inputs.file else set(_SCRIPT_FILE.findall(source)):
            with contextlib.suppress(OSError, ValueError, TaskFailed):  # the script itself will say what is wrong
                if (path := context / (inputs.cwd or "") / file).is_file():
                    work.check_path(path)
                    source += "\n" + path.read_text("utf-8", "replace")
    return source


def _point_inputs(work: Work, others: list[Path], root: Path) -> None:
    """A variable may hold the full path of one of the run's files, which for this task lies elsewhere."""
    work.assignment.variables = _repointed(work.assignment.variables, others, root)
    given = msgspec.structs.asdict(work.inputs)
    texts = {name: value for name, value in given.items() if isinstance(value, str | list | dict)}
    if (moved := _repointed(texts, others, root)) is not texts:
        work.inputs = msgspec.structs.replace(work.inputs, **moved)


def _repointed(value: Any, folders: list[Path], root: Path) -> Any:
    try:
        text = moved = encode_json(value)
    except (TypeError, ValueError):  # the result is refused later, with the cause
        return value
    for folder in folders:
        for spell in (str, Path.as_posix):
            old, new = (encode_json(spell(path))[1:-1] for path in (folder, root))
            if old in moved:
                moved = re.sub(re.escape(old) + rb"(?![\w.])", lambda _, new=new: new, moved)  # type: ignore[misc]
    return value if moved == text else decode_json(moved)
