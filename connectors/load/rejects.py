"""The file in which bad rows are set aside."""

import asyncio
import re
from collections.abc import Mapping, Sequence

from batonflow.connectors.base import Task
from batonflow.connectors.held_paths import held_destination
from batonflow.connectors.load.converting import Rejected
from batonflow.connectors.load.spelling import is_ambiguity
from batonflow.connectors.sql.csv_file import CsvFile
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.sentences import plain, say

SUFFIX = ".rejected.csv"


class Rejects:
    """It stays when a load fails for having too many, to show what was wrong."""

    def __init__(self, task: Task[LoadInputs]) -> None:
        self.count = 0
        self.name = re.sub(r"[^\w.-]", "_", f"{task.assignment.node_id}-{task.assignment.visit}") + SUFFIX
        self._task = task
        self._file: CsvFile | None = None
        self._first: Rejected | None = None

    def clear(self) -> None:
        """Remove an earlier attempt's."""
        self.count, self._file, self._first = 0, None, None
        if self._task.inputs.max_rejected:
            with held_destination(self._task.folder() / self.name, self._task.check_path) as file:
                file.unlink(missing_ok=True)

    async def add(self, rows: Sequence[Rejected], merged: Mapping[int, int]) -> None:
        most = self._task.inputs.max_rejected
        if joined := next((row for row in rows[: most + 1] if row.line in merged), None):
            raise BadInput(
                say(
                    "{sentence}. Its quotes run on to line {last}, over what looks like other rows. "
                    "Check both lines for a stray quote",
                    sentence=joined.sentence(),
                    last=merged[joined.line],
                )
            )
        if not most:
            raise BadInput(rows[0].sentence())
        if unclear := next((row for row in rows if is_ambiguity(row.cause)), None):
            raise BadInput(unclear.sentence())
        self._first = self._first or rows[0]
        rows = rows[: most + 1 - self.count]
        if self._file is None:
            await self._task.will_write(path := self._task.folder() / self.name)
            with held_destination(path, self._task.check_path) as file:
                self._file = CsvFile(file, "utf-8-sig")
            self._file.write([["file", "line", "column", "value", "cause", "row"]])
        listed = [
            [row.place.rpartition(", ")[0], row.line, row.column, row.value, _cause(row), list(row.cells)]
            for row in rows
        ]
        await asyncio.to_thread(self._file.write, listed)
        self.count += len(rows)
        if self.count > most:
            raise BadInput(
                say(
                    "more rows are bad than the {most} of `max_rejected`, as {name} shows. {sentence}",
                    most=most,
                    name=self.name,
                    sentence=rows[-1].sentence(),
                )
            )

    def check_not_all(self, loaded: int) -> None:
        """A short file of the wrong layout would stay within the limit, and leave only what `before` did."""
        if self._first and not loaded and self._task.inputs.expect_rows != 0:
            raise BadInput(
                say("every row is bad, as {name} shows. {sentence}", name=self.name, sentence=self._first.sentence())
            )

    def close(self) -> None:
        if self._file:
            self._file.finish()


def _cause(row: Rejected) -> str:
    return f"must be {row.cause}" if row.column else plain(row.cause)
