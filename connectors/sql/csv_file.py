import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from batonflow.connectors.sql.session import Row
from batonflow.connectors.sql.text_file import TextFile, open_text, texts_by_column

_END_OF_COPY = "\\."  # alone on a line, it ends the data for PostgreSQL


class CsvFile(TextFile):
    """Write delimited text: for a spreadsheet, which must find no formula in it, or `exact` for a program."""

    def __init__(
        self, path: Path, encoding: str, delimiter: str = ",", line_ending: str = "crlf", exact: bool = False
    ) -> None:
        super().__init__(path, encoding or "utf-8", line_ending)
        self._path = path
        self._delimiter = delimiter
        self._exact = exact
        self._unmarked = not (encoding or exact)
        self._specials = delimiter + '"\r\n'
        self._needs_quotes = re.compile(f"[{re.escape(self._specials)}]").search

    def _mark(self) -> None:
        """Without a byte-order mark Excel reads UTF-8 as the local code page. An ASCII file needs none."""
        self._file.close()
        earlier = self._path.replace(self._path.with_stem("a" if self._path.stem != "a" else "b"))
        self._file = open_text(self._path, "wt", "utf-8-sig")
        with open_text(earlier, "rt", "ascii") as written:
            shutil.copyfileobj(written, self._file)
        earlier.unlink()
        self._unmarked = False

    def _write(self, rows: Sequence[Row]) -> None:
        columns = [
            self._quoted(texts, rows, at) for at, texts in enumerate(texts_by_column(rows, guarded=not self._exact))
        ]
        text = self._ending.join(map(self._delimiter.join, zip(*columns, strict=True))) + self._ending
        if self._unmarked and not text.isascii():
            self._mark()
        self._file.write(text)

    def _quoted(self, texts: Sequence[str], rows: Sequence[Row], at: int) -> Sequence[str]:
        """Python's csv module cannot write empty text and null differently before 3.12."""
        everything = "".join(texts)
        if any(special in everything for special in self._specials):
            texts = ['"' + text.replace('"', '""') + '"' if self._needs_quotes(text) else text for text in texts]
        if self._exact and ("" in texts or _END_OF_COPY in texts):
            pairs = zip(texts, rows, strict=True)
            return [f'"{text}"' if text in ("", _END_OF_COPY) and row[at] is not None else text for text, row in pairs]
        if len(rows[0]) == 1:  # many readers skip an empty line
            return [text or '""' for text in texts]
        return texts
