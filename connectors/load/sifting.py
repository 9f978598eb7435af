"""Find the rows that only the database can refuse. It stops at the first and may not say which, so parts are halved."""

import asyncio
from collections.abc import AsyncIterator

from batonflow.connectors.load.converting import Converted, Rejected
from batonflow.connectors.load.rejects import Rejects
from batonflow.connectors.load.targets.base import Piece, Target
from batonflow.connectors.load.totals import ControlTotals

_SAVEPOINT = "batonflow_part"


async def sift(batches: AsyncIterator[Converted], target: Target, totals: ControlTotals, rejects: Rejects) -> None:
    """Write the rows that the database takes, in their order, and reject each of the others."""
    if batch := await anext(batches, None):
        await target.begin_parts(list(batch.stored))
        while batch:
            await _sift_batch(batch, target, totals, rejects)
            batch = await anext(batches, None)
        await target.end_parts()


async def _sift_batch(batch: Converted, target: Target, totals: ControlTotals, rejects: Rejects) -> None:
    parts = [batch]
    while parts:
        part = parts.pop()
        piece = Piece(list(part.stored), await asyncio.to_thread(target.encode, part.stored), part.place, part.lines)
        await target.savepoint(_SAVEPOINT)
        try:
            await target.load_part(piece)
        except Exception as error:
            cause = await target.undo_refusal(error, _SAVEPOINT)
            if half := len(part.lines) // 2:
                parts += [part[half:], part[:half]]
            else:
                await rejects.add(
                    [Rejected(part.place, part.rows.line(0), "", None, cause, part.rows.row(0))], part.merged
                )
        else:
            await asyncio.to_thread(totals.add, part.stored, len(part.lines))
        await target.release(_SAVEPOINT)
