"""Sends one attempt's log to its run while the task goes on."""

import asyncio
import contextlib
import math

from batonflow.actors.background import Background
from batonflow.engine.masking import Mask
from batonflow.schemas.errors import Refusal
from batonflow.schemas.limits import MAX_LOG_BYTES, MIB
from batonflow.schemas.messages.tasks import WriteLog
from batonflow.schemas.tasks import TaskAssignment
from batonflow.services.clock import wait_at_most
from batonflow.services.messaging.router import Router

_CHUNK_CHARACTERS = 128 * 1024
_MOST_UNSENT_CHARACTERS = 8 * _CHUNK_CHARACTERS
_PAUSE_SECONDS = 0.05  # gathers a chatty task's lines into fewer rows


class LogSender:
    """Masks secrets in a log, bounds its size, and sends it in chunks."""

    def __init__(
        self, assignment: TaskAssignment, executor: str, router: Router, background: Background, sequence: int = 0
    ) -> None:
        self._assignment = assignment
        self._executor = executor
        self._router = router
        self._background = background
        self._mask = Mask(assignment.masked, assignment.masked_in_results) if assignment.masked else None
        self._unsent: list[str] = []
        self._unsent_size = 0
        self._bytes = 0
        self._sequence = sequence
        self._hurry = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    async def write(self, text: str) -> None:
        self._add(self._mask.stream(text) if self._mask else text)
        if self._unsent_size > _MOST_UNSENT_CHARACTERS:
            await self._sent()

    async def write_piece(self, text: str) -> None:
        """Text that is masked already. It is sent alone, so the same pieces always make the same chunks."""
        await self._sent()
        self._add(text)
        self._hurry.set()

    async def flush(self) -> int:
        """Return the number of the last chunk."""
        await self.close()
        return self._sequence

    def note(self, line: str) -> None:
        """A line of the executor's own."""
        self._add(f"[{line}]\n")

    async def close(self) -> None:
        if self._mask:
            self._add(self._mask.end_of_stream())
        await self._sent()

    def _add(self, text: str) -> None:
        if not text or self._bytes > MAX_LOG_BYTES:
            return
        data = text.encode(errors="replace")
        self._bytes += len(data)
        over = self._bytes > MAX_LOG_BYTES
        self._unsent.append(f"\n[the log is cut at {MAX_LOG_BYTES // MIB} MiB]\n" if over else data.decode())
        self._unsent_size += len(text)
        if self._sender is None:
            self._sender = self._background.spawn(self._send())

    async def _sent(self) -> None:
        if self._sender:
            self._hurry.set()
            await asyncio.wait([self._sender])

    async def _send(self) -> None:
        assignment = self._assignment
        while self._unsent:
            await wait_at_most(self._hurry, _PAUSE_SECONDS)
            text, self._unsent, self._unsent_size = "".join(self._unsent), [], 0
            for start in range(0, len(text), _CHUNK_CHARACTERS):
                self._sequence += 1
                piece = text[start : start + _CHUNK_CHARACTERS]
                message = WriteLog(
                    assignment.run_id, assignment.visit, self._executor, assignment.claim, self._sequence, piece
                )
                with contextlib.suppress(Refusal):
                    await self._router.ask(message, math.inf)
        self._hurry.clear()
        self._sender = None
