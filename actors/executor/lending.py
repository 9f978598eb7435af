"""A folder's home serves the tasks that work in copies of it. `borrowing.py` is the other side.

It keeps nothing about a task but what is in the history, so either side may restart at any time.
"""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from batonflow.actors.background import Background
from batonflow.actors.executor.open_folders import OpenFolder, OpenFolders, in_thread
from batonflow.actors.executor.transfers import Transfers
from batonflow.connectors.base import TaskFailed
from batonflow.schemas.errors import NotFound, Refusal, Unavailable
from batonflow.schemas.messages.files import (
    BorrowFiles,
    CheckBorrower,
    ClaimFile,
    Failed,
    ForHome,
    HoldTurn,
    Lent,
    ReturnFiles,
)
from batonflow.schemas.values import encode_json
from batonflow.services.messaging.router import Router
from batonflow.storage.run_files.copies import LINES, finder
from batonflow.storage.run_files.folder import Use
from batonflow.storage.run_files.records import check_foreign

_TURN_SECONDS = 15  # after the borrower last asked for it
_ANSWER_KEPT_SECONDS = 10


@dataclass
class _Turn:
    until_s: float = 0
    taken: asyncio.Event = field(default_factory=asyncio.Event)
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Lender:
    """Answers each request only after the run has said that its sender has the task."""

    def __init__(self, folders: OpenFolders, transfers: Transfers, router: Router, background: Background) -> None:
        self._folders = folders
        self._transfers = transfers
        self._router = router
        self._background = background
        self._loop = asyncio.get_running_loop()
        self._answers: dict[bytes, asyncio.Future[Any]] = {}
        self._turns: dict[tuple[str, str], _Turn] = {}
        router.serve(BorrowFiles, functools.partial(self._answer, self._lend))
        router.serve(ReturnFiles, functools.partial(self._answer, self._take_back))
        router.serve(ClaimFile, functools.partial(self._answer, self._claim))
        router.serve(HoldTurn, functools.partial(self._answer, self._hold_turn))

    async def _answer(self, work: Callable[[Any, OpenFolder], Awaitable[Any]], request: ForHome) -> Any:
        """The work may outlast the request, whose repeats then wait for the same work."""
        key = encode_json(request)
        if (answer := self._answers.get(key)) is None:
            answer = self._answers[key] = self._loop.create_future()
            self._background.spawn(self._work_out(work, request, key, answer))
        await asyncio.wait([answer], timeout=request.wait)
        if not answer.done():
            raise Unavailable("the folder's home is still at work")
        self._forget(key, answer)
        if isinstance(answer.result(), Refusal):
            raise answer.result()
        return answer.result()

    def _forget(self, key: bytes, answer: asyncio.Future[Any]) -> None:
        if self._answers.get(key) is answer:
            del self._answers[key]

    async def _work_out(
        self,
        work: Callable[[Any, OpenFolder], Awaitable[Any]],
        request: ForHome,
        key: bytes,
        answer: asyncio.Future[Any],
    ) -> None:
        check = CheckBorrower(request.run_id, request.visit, request.executor, request.claim, self._router.me.host)
        try:
            with self._folders.using(*await self._router.ask(check)) as opened:
                answer.set_result(await work(request, opened))
        except TaskFailed as error:
            answer.set_result(Failed(str(error), error.code))
        except NotFound as error:
            answer.set_result(Failed(f"the run's files are refused: {error}", "not_started"))
        except Refusal as error:
            answer.set_result(Unavailable(str(error)))
        except Exception as error:  # one run's folder must not stop the executor
            answer.set_result(Failed(f"{self._router.me.host} cannot serve the run's files: {error!r}", "bad_output"))
        self._loop.call_later(_ANSWER_KEPT_SECONDS, self._forget, key, answer)

    async def _lend(self, request: BorrowFiles, opened: OpenFolder) -> Lent:
        async with opened.door, opened.turn, opened.preparing():
            folder = await self._folders.load(opened)
            await in_thread(folder.lend, _use(request))
            history = folder.history
            has_diverged, length = history.mark(request.mark[0]) != request.mark, history.mark()[0]
        ticket = self._transfers.offer(finder(history, history.journal, folder.versions.records))
        return Lent(ticket, length, has_diverged, [str(path) for path in self._folders.paths_of(folder)])

    async def _take_back(self, request: ReturnFiles, opened: OpenFolder) -> None:
        lines = await self._transfers.read(request.server, request.ticket, LINES, 0, request.record_bytes)
        async with opened.keeping():
            try:
                async with opened.turn:
                    folder = await self._folders.load(opened)
            except TaskFailed as error:  # the work is done, so it must not fail for an engine that is away
                raise Unavailable(str(error)) from None
            (record,) = await in_thread(folder.history.decode, lines)
            check_foreign(record)
            await self._transfers.fetch(request.server, request.ticket, folder.history, record.changes)
        take_back = functools.partial(folder.take_back, _use(request), record.changes, request.seen)
        await self._folders.record(opened, folder, take_back)

    async def _claim(self, request: ClaimFile, opened: OpenFolder) -> None:
        async with opened.turn, opened.preparing():
            await in_thread((await self._folders.load(opened)).claim, _use(request), request.path)

    async def _hold_turn(self, request: HoldTurn, opened: OpenFolder) -> None:
        key = request.executor, request.claim
        if key not in self._turns and not request.is_over:
            self._turns[key] = _Turn()
            self._background.spawn(self._keep_turn(key, opened.tenant, opened.name))
        if turn := self._turns.get(key):
            turn.until_s = 0 if request.is_over else self._loop.time() + _TURN_SECONDS
            turn.changed.set()
            if not request.is_over and not await _is_set_within(turn.taken, request.wait):
                raise Unavailable("another script has the turn")

    async def _keep_turn(self, key: tuple[str, str], tenant: str, name: str) -> None:
        """If the turn runs out while its script works, a shared file that both changed is contested."""
        turn = self._turns[key]
        try:
            with self._folders.using(tenant, name) as opened, contextlib.suppress(OSError):
                async with self._folders.script_turn(opened):
                    turn.taken.set()
                    while (left_seconds := turn.until_s - self._loop.time()) > 0:
                        turn.changed.clear()
                        await _is_set_within(turn.changed, left_seconds)
        finally:
            del self._turns[key]


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


def _use(request: ForHome) -> Use:
    return Use(request.access, (request.run_id, request.attempt), request.is_script, "", False)
