"""The run folders that an executor has in use, and the turns that its tasks take at each."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, TypeVar

from batonflow.actors.background import Background, stop_if_cancelled
from batonflow.connectors.base import ConnectorSettings, TaskFailed
from batonflow.connectors.file_lock import FileLock
from batonflow.schemas.errors import Refusal
from batonflow.schemas.files import HISTORY_SUFFIX, FileRewind
from batonflow.schemas.messages.files import NoteFiles
from batonflow.services.messaging import logins
from batonflow.services.messaging.router import Router, ignore
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.copies import Copy
from batonflow.storage.run_files.folder import Folder
from batonflow.storage.run_files.history import History
from batonflow.storage.run_files.records import FilesLost

_IDLE_SECONDS = 5
PATIENCE_SECONDS = 60
Result = TypeVar("Result")


class OpenFolder:
    """A folder that tasks have used lately."""

    def __init__(self, tenant: str, name: str) -> None:
        self.tenant = tenant
        self.name = name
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
            await in_thread(stale.close)

    @contextlib.asynccontextmanager
    async def preparing(self) -> AsyncIterator[None]:
        try:
            yield
        except (FilesLost, OSError) as error:
            await self.forget()
            if isinstance(error, FilesLost):
                raise
            raise TaskFailed(f"cannot prepare the run's files: {error}", "not_started") from None

    @contextlib.asynccontextmanager
    async def keeping(self) -> AsyncIterator[None]:
        try:
            yield
        except OSError as error:
            await self.forget()
            raise TaskFailed(f"the work was done, but its files cannot be kept: {error}", "bad_output") from None


class OpenFolders:
    """Opens folders, closes those that lie idle, and tells each one's run how long its history is."""

    def __init__(self, settings: ConnectorSettings, router: Router, background: Background) -> None:
        self._settings = settings
        self._router = router
        self._background = background
        self._open: dict[str, OpenFolder] = {}

    def runs_folder(self, tenant: str, name: str | None, rewind: FileRewind | None) -> Path:
        """Earlier versions kept every tenant's folders together. Those that are needed move to the tenant's own."""
        runs, names = self._settings.make_runs_folder(tenant), [name] if name else []
        while rewind:
            names, rewind = [*names, rewind.folder], rewind.earlier
        for each in names if runs != self._settings.work_folder else ():
            for entry in (each, each + HISTORY_SUFFIX):
                with contextlib.suppress(FileNotFoundError):
                    (self._settings.work_folder / entry).rename(runs / entry)
        return runs

    def paths_of(self, folder: Folder) -> list[PurePath]:
        """The paths by which variables may know a folder: its own first, then earlier runs' and those before a move."""
        root, rewind = folder.main.root, folder.facts.rewind
        names = [root.name, *(rewind.aliases if rewind else ())]
        return [runs / name for runs in dict.fromkeys((root.parent, self._settings.work_folder)) for name in names]

    @contextlib.contextmanager
    def using(self, tenant: str, name: str) -> Iterator[OpenFolder]:
        opened = self._open.get(name) or self._open.setdefault(name, OpenFolder(tenant, name))
        opened.users += 1
        opened.uses += 1
        try:
            yield opened
        finally:
            opened.users -= 1
            if not opened.users:
                self._background.spawn(self._close_if_idle(opened, opened.uses))

    async def load(self, opened: OpenFolder, patience: float = PATIENCE_SECONDS) -> Folder:
        """For a folder whose home this is. The caller has its turn."""
        if opened.folder is None:
            facts = await self._note(opened.name, 0, patience)
            opened.folder = Folder(self.runs_folder(opened.tenant, opened.name, facts.rewind), opened.name, facts)
        return opened.folder

    @contextlib.asynccontextmanager
    async def script_turn(self, opened: OpenFolder) -> AsyncIterator[None]:
        """A script's own lock would hold only its own copy of the file."""
        history = History(self.runs_folder(opened.tenant, opened.name, None), opened.name).path
        async with opened.script_turn, holding(history / "script-turn"):
            yield

    async def record(self, opened: OpenFolder, folder: Folder, add: Callable[[], None]) -> None:
        """Call `add` in turn, and make what it adds to the history last."""

        async def in_turn() -> int:
            async with opened.turn:
                await asyncio.to_thread(add)
                records = 0 if isinstance(folder, Copy) else folder.versions.needed_records
            if records > folder.facts.records:
                await asyncio.to_thread(folder.history.sync)
            return records

        async with opened.keeping():
            facts, records = folder.facts, await to_the_end(in_turn())
        if records > facts.records:
            self._router.send(self._note_of(opened.name, records), ignore)
            # The run must know of its first file. A later note that goes astray is made good by the next.
            if not facts.records:
                with contextlib.suppress(TaskFailed, asyncio.CancelledError):
                    stop_if_cancelled()
                    await self._note(opened.name, records)
            facts.records = max(facts.records, records)

    def _note_of(self, name: str, records: int) -> NoteFiles:
        host = self._router.me.host
        return NoteFiles(name, records, host if logins.scope_of(host) else "")

    async def _note(self, name: str, records: int, patience: float = PATIENCE_SECONDS) -> Any:
        try:
            return await self._router.ask(self._note_of(name, records), patience)
        except Refusal as refusal:
            raise TaskFailed(f"cannot ask run {name} about its files: {refusal}", "not_started") from None

    async def _close_if_idle(self, opened: OpenFolder, uses: int) -> None:
        try:
            await asyncio.sleep(_IDLE_SECONDS)
        finally:
            if opened.uses == uses:
                del self._open[opened.name]
                await opened.forget()


@contextlib.asynccontextmanager
async def holding(file: Path) -> AsyncIterator[None]:
    """A lock in a folder's history, which the other executors on this disk heed too."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    lock = FileLock(file, disk.opener)
    while not lock.take():
        await asyncio.sleep(0.02)
    try:
        yield
    finally:
        lock.release()


async def in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    return await to_the_end(asyncio.to_thread(work, *arguments))


async def to_the_end(work: Awaitable[Result]) -> Result:
    """A stop or a timeout must not leave a folder half recorded, so it waits."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
