"""One SQLite connection and its statements, which block."""

import functools
import itertools
import re
import sqlite3
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from batonflow.schemas.sentences import plain
from batonflow.storage.databases.database import Batch, Mode, Row, Table, join_blobs

_LIST = re.compile(r"= ANY\(\$(\d+)\)|\$(\d+)")
_RETURNING = "RETURNING 1"
FENCE = "SELECT 1 FROM lease WHERE holder = NEW.items"
# A whole batch is one insert into this view, whose triggers check the lease and write the tables. A thread would
# otherwise queue for the interpreter's lock between statements, and never work while the event loop does.
# Against executemany in a transaction, this gives 15% more steps a second on W1.
_BATCH_VIEW = "CREATE TEMP VIEW IF NOT EXISTS batch (action, items, bytes) AS SELECT NULL, NULL, NULL"
_TRIGGER = """
    CREATE TEMP TRIGGER IF NOT EXISTS "{action}" INSTEAD OF INSERT ON batch WHEN NEW.action = '{action}'
    BEGIN {sql}; END
"""


@functools.lru_cache(512)
def _translate(sql: str, sizes: tuple[int | None, ...]) -> str:
    """Turn `$n` into `?n`, giving each item of a list its own parameter. SQLite 3.34 has no RETURNING."""
    starts = [0, *itertools.accumulate(1 if size is None else size for size in sizes)]

    def marks(match: re.Match[str]) -> str:
        position = int(match[1] or match[2])
        numbered = ", ".join(f"?{number + 1}" for number in range(starts[position - 1], starts[position]))
        return f"IN ({numbered})" if match[1] else numbered

    return _LIST.sub(marks, sql.rstrip().removesuffix(_RETURNING))


@functools.cache
def _action(table: Table, mode: Mode) -> tuple[str, str]:
    """The name and the statement of the trigger that writes what `pack` made."""
    columns = table.columns_for(mode)
    items = (f"json_extract(value, '$[{place}]')" for place in itertools.count())
    values = [
        f"substr(NEW.bytes, {next(items)}, {next(items)})" if kind == "bytea" else next(items)
        for kind in columns.values()
    ]
    source = f"SELECT {', '.join(values)} FROM json_each(NEW.items) WHERE true"
    return f"{mode} {table.name} {' '.join(columns)}", table.write_from(source, mode)


class Write(NamedTuple):
    """The rows of a batch that go to one table in one mode."""

    action: str
    sql: str
    rows: str  # as JSON
    blobs: bytes  # what the rows point into


def pack(batch: Batch) -> list[Write]:
    return [Write(*_action(table, mode), *_encode(table, mode, rows)) for table, mode, rows in batch.writes()]


def _encode(table: Table, mode: Mode, rows: list[Row]) -> tuple[str, bytes]:
    columns: list[Sequence[Any]] = []
    blobs = b"\0"  # any part of an empty blob would be null
    for kind, column in zip(table.columns_for(mode).values(), zip(*rows, strict=True), strict=True):
        if kind == "bytea":
            joined, starts, sizes = join_blobs(column, len(blobs))
            blobs += joined
            columns += starts, sizes
        else:
            columns.append(column)
    json = msgspec.json.encode(list(zip(*columns, strict=True)), enc_hook=plain).decode()
    if "\\" in json:  # a backslash of the text's own is respelled first, so that it cannot pass for a NUL's
        json = json.replace(r"\\", r"\u005c").replace(r"\u0000", r"\ufffd")
    return json, blobs


class Connection:
    """Runs our statements and batches in SQLite's dialect."""

    def __init__(self, path: Path | str, now_ms: Callable[[], int]) -> None:
        self.raw = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False, cached_statements=512)
        # A batch passes through a temporary table, which would otherwise spill into the system's temporary folder.
        self.raw.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
        self.under_way = threading.Event()  # a commit has got to where it needs the interpreter no more
        self.raw.create_function("now_ms", 0, now_ms)
        self.raw.create_function("under_way", 0, self.under_way.set)
        self._triggers: set[str] = set()

    def fetch(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        flat, sizes = [], []
        for argument in arguments:
            if isinstance(argument, list):  # padded to a power of two, so that few statements are ever compiled
                size = 1 << (len(argument) - 1).bit_length()
                flat += argument + [None] * (size - len(argument))
            else:
                flat.append(argument)
            sizes.append(size if isinstance(argument, list) else None)
        cursor = self.raw.execute(_translate(sql, tuple(sizes)), flat)
        return [(1,)] * cursor.rowcount if sql.rstrip().endswith(_RETURNING) else cursor.fetchall()

    def write(self, writes: list[Write]) -> None:
        if writes:
            self._insert(writes, [])

    def commit(self, writes: list[Write], holder: str) -> bool:
        self._declare("fence", f"SELECT under_way(); SELECT RAISE(ABORT, 'fenced') WHERE NOT EXISTS ({FENCE})")
        try:
            self._insert(writes, ["fence", holder, None])
        except sqlite3.IntegrityError as error:
            if str(error) == "fenced":
                return False
            raise
        return True

    def _insert(self, writes: list[Write], values: list[Any]) -> None:
        for action, sql, rows, blobs in writes:
            self._declare(action, sql)
            values += action, rows, blobs
        self.raw.execute("INSERT INTO batch VALUES " + ", ".join(["(?, ?, ?)"] * (len(values) // 3)), values)

    def _declare(self, action: str, sql: str) -> None:
        if action not in self._triggers:
            self.raw.execute(_BATCH_VIEW)
            self.raw.execute(_TRIGGER.format(action=action, sql=sql))
            if not self.raw.in_transaction:  # else a rollback may take it away
                self._triggers.add(action)
