"""Stream rows to a file that appears under its name only when it is whole."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from batonflow.connectors.base import PathCheck
from batonflow.connectors.durable_files import replace_durably
from batonflow.connectors.held_paths import held_destination, no_follow
from batonflow.connectors.scratch_folders import scratch_folder
from batonflow.connectors.sql.csv_file import CsvFile
from batonflow.connectors.sql.fixed_width_file import FixedWidthFile
from batonflow.connectors.sql.results import Rows
from batonflow.connectors.sql.text_file import TextFile
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.script import encoding_problems
from batonflow.schemas.nodes.sql import SqlInputs, delimiter_named, export_problems

if TYPE_CHECKING:  # XlsxWriter is loaded only for a workbook
    from batonflow.connectors.sql.xlsx_file import XlsxFile


class Export:
    """Its one thread writes each batch while the next is fetched."""

    def __init__(self, path: Path, inputs: SqlInputs, check: PathCheck, private_folder: Path) -> None:
        for problem in export_problems(path.name, inputs.delimiter, bool(inputs.widths)):
            raise BadInput(problem)
        if any(encoding_problems(inputs.encoding or "utf-8")):
            raise BadInput(f"there is no encoding called {inputs.encoding}")
        self._path = path
        self._check = check
        self._private_folder = private_folder
        self._held = contextlib.ExitStack()
        self._destination = path  # in its held folder, as a query may take long and links may change
        self._inputs = inputs
        self._thread = ThreadPoolExecutor(1, "export")
        self._scratch: Path | None = None
        self._workbook: BinaryIO | None = None
        self._writer: TextFile | XlsxFile | None = None

    async def write(self, rows: Rows) -> None:
        writer = await self._start(self._open, rows.columns)
        writing = None
        try:
            while batch := await rows.next_batch():
                if writing:
                    await writing
                writing = self._start(writer.write, batch)
        finally:
            if writing:
                await writing
        await self._start(self._finish, writer)

    def publish(self) -> None:
        assert self._scratch
        replace_durably(self._scratch / self._path.name, self._destination)
        self._writer = None
        self._clean()

    async def discard(self) -> None:
        await self._start(self._clean)

    def close(self) -> None:
        self._thread.submit(self._held.close)
        self._thread.shutdown(wait=False)

    def _start(self, work: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        def explained() -> Any:
            try:
                return work(*arguments)
            except OSError as error:
                raise BadInput(f"cannot write {self._path}: {error.strerror}") from None

        return asyncio.wrap_future(self._thread.submit(explained))

    def _open(self, columns: list[str]) -> "TextFile | XlsxFile":
        self._destination = self._held.enter_context(held_destination(self._path, self._check))
        if self._destination.is_dir():
            raise BadInput(f"cannot write {self._path}: it is a folder")
        self._scratch = self._held.enter_context(scratch_folder(self._destination.parent))
        inputs, name = self._inputs, self._path.name.lower()
        part = self._scratch / self._path.name  # gzip keeps the name in the file
        if name.endswith(".xlsx"):
            from batonflow.connectors.sql.xlsx_file import XlsxFile

            self._private_folder.mkdir(0o700, parents=True, exist_ok=True)
            self._workbook = self._held.enter_context(part.open("xb"))
            self._writer = XlsxFile(self._workbook, self._held.enter_context(scratch_folder(self._private_folder)))
        elif inputs.widths:
            self._writer = FixedWidthFile(part, inputs, columns)
        else:
            delimiter = delimiter_named(inputs.delimiter) or ("\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
            self._writer = CsvFile(part, inputs.encoding, delimiter, inputs.line_ending, inputs.exact)
        if inputs.header:
            self._writer.write([columns])
        return self._writer

    def _finish(self, writer: "TextFile | XlsxFile") -> None:
        assert self._scratch
        writer.finish()
        if self._workbook:
            self._workbook.close()
        with open(self._scratch / self._path.name, "r+b", opener=no_follow) as file:
            os.fsync(file.fileno())

    def _clean(self) -> None:
        try:
            if self._writer:
                self._writer.discard()
        finally:
            self._writer = None
            self._scratch = None
            self._held.close()
