"""A task on another host than its folder's home gets the files that it needs, and gives back what it changed."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from batonflow.actors.background import stop_if_cancelled
from batonflow.actors.executor.open_folders import OpenFolder, Result, in_thread
from batonflow.actors.executor.transfers import Transfers
from batonflow.actors.executor.work import Work
from batonflow.connectors.base import TaskFailed
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.files import BorrowFiles, ClaimFile, Failed, ForHome, HoldTurn, Lent, ReturnFiles
from batonflow.services.messaging.router import Router, ignore
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.copies import LINES, Copy, finder
from batonflow.storage.run_files.folder import Use

_PAUSE_SECONDS = 0.1
_RENEW_TURN_SECONDS = 2


class Borrower:
    """One attempt's dealings with the home. While that has no executor, the attempt waits for one."""

    def __init__(self, work: Work, use: Use, runs: Path, transfers: Transfers, router: Router) -> None:
        self._work = work
        self._use = use
        self._runs = runs
        self._transfers = transfers
        self._router = router

    async def open(self, opened: OpenFolder) -> Copy:
        """Bring the copy up to date for this task. The caller holds the door."""
        if self._work.loan:  # its script is at work already
            return await self._load(opened)
        return await self._patiently(functools.partial(self._borrow, opened))

    async def _load(self, opened: OpenFolder) -> Copy:
        if not isinstance(opened.folder, Copy):
            opened.folder = copy = await in_thread(Copy, self._runs, opened.name)
            await in_thread(copy.follow)
        assert isinstance(opened.folder, Copy)
        return opened.folder

    async def _borrow(self, opened: OpenFolder, server: str) -> Copy:
        if opened.folder and opened.folder.history.has_shrunk():  # someone has deleted the copy
            await opened.forget()
        copy = await self._load(opened)
        mark = copy.history.mark()
        lent: Lent = await self._ask(self._request(BorrowFiles, mark), server)
        if lent.has_diverged:
            if opened.users > 1:
                raise TaskFailed("the run's folder was put back while other tasks here use a copy", "not_started")
            await opened.forget()
            await in_thread(copy.delete)
            raise Unavailable("the copy is begun again")
        lines = await self._transfers.read(server, lent.ticket, LINES, mark[0], lent.journal_bytes)
        async with opened.turn:
            await in_thread(copy.follow, mark[0], lines, lent.folders)
            needed = await in_thread(copy.needed, self._use)
        stop_if_cancelled()
        await self._transfers.fetch(server, lent.ticket, copy.history, needed)
        return copy

    async def give_back(self, copy: Copy, seen: int) -> None:
        """Return when the home has the task's changes for good."""
        file = copy.record_file(self._use)
        if not file.exists():
            return
        lines = await in_thread(disk.read, file)
        find = finder(copy.history, file, await in_thread(copy.history.decode, lines))
        ticket = self._transfers.offer(find)

        async def offer(server: str) -> None:
            self._transfers.offer(find, ticket)
            await self._ask(self._request(ReturnFiles, self._router.me.server, ticket, len(lines), seen), server)

        await self._patiently(offer)

    async def claim(self, path: str) -> None:
        await self._patiently(functools.partial(self._ask, self._request(ClaimFile, path)))

    @contextlib.asynccontextmanager
    async def script_turn(self) -> AsyncIterator[None]:
        async def keep() -> None:
            while True:
                await asyncio.sleep(_RENEW_TURN_SECONDS)
                self._tell(self._request(HoldTurn))

        keeping = asyncio.create_task(keep())
        try:
            if not self._work.loan:
                await self._patiently(functools.partial(self._ask, self._request(HoldTurn)))
            yield
        finally:
            keeping.cancel()
            self._tell(self._request(HoldTurn, True))

    def _request(self, kind: Callable[..., ForHome], *fields: Any) -> ForHome:
        task, use = self._work.assignment, self._use
        whose = task.run_id, task.visit, self._work.executor_id, task.claim
        return kind(*whose, use.access, task.attempt, use.is_script, *fields)

    def _server(self) -> str | None:
        """The oldest executor there, so that one task's requests all reach the same."""
        others = self._router.peers.others.values()
        there = [each for each in others if each.host == self._use.access.home and "executor" in each.roles]
        return min(there, key=lambda each: (each.started_at, each.server)).server if there else None

    def _tell(self, request: ForHome) -> None:
        if server := self._server():
            self._router.send(request, ignore, server)

    async def _ask(self, request: ForHome, server: str) -> Any:
        answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._router.send(request, lambda reply: None if answer.done() else answer.set_result(reply), server)
        reply = await answer
        if isinstance(reply, Failed):
            raise TaskFailed(reply.message, reply.code)
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def _patiently(self, attempt: Callable[[str], Awaitable[Result]]) -> Result:
        has_said, task = False, asyncio.current_task()
        while True:
            if task and task.cancelling() > bool(self._work.stopping):  # the server itself is going
                raise asyncio.CancelledError
            if server := self._server():
                with contextlib.suppress(Unavailable):
                    return await attempt(server)
            else:
                if self._work.stopping:
                    raise asyncio.CancelledError
                if not has_said and not self._work.spool_file and not self._work.loan:
                    await self._work.log(f"Waiting for an executor on {self._use.access.home}, which has the files\n")
                    has_said = True
            await asyncio.sleep(_PAUSE_SECONDS)
