"""Both databases take a batch in a packed form, and must store exactly what was in it."""

import asyncio
import contextlib
import random
import sqlite3

import psutil
import pytest

from batonflow.schemas.limits import MIB
from batonflow.storage.databases.database import Batch, StoreDown, Table
from batonflow.storage.databases.postgres import Postgres
from batonflow.storage.databases.schema import migrate
from batonflow.storage.databases.sqlite import Sqlite
from batonflow.storage.databases.sqlite_connection import Connection, pack
from batonflow.storage.tables import leases

SAMPLE = Table("sample", {"name": "text", "digest": "bytea", "note": "text", "number": "bigint", "body": "bytea"}, 2)
TEXTS = [
    "",
    "null",
    "NULL",
    "12",
    "[1]",
    '{"a"}',
    "a,b",
    'say "hi"',
    "back\\slash",
    "\\u0041",
    "a\nb\t\x01",
    "清算😀",
    " x ",
]
BYTES = [b"", b"\0", b"\0\0x", b"\xff\xfe", "清算".encode(), bytes(range(256)) * 40]
NUMBERS = [0, -1, 2**63 - 1, -(2**63), 2**53 + 1]

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture(params=["sqlite", "postgres"])
async def database(request, tmp_path):
    if request.param == "sqlite":
        database = Sqlite(tmp_path / "db")
    else:
        database = await Postgres.open(request.getfixturevalue("postgres_url"))
    await migrate(database)
    columns = "name TEXT, digest {bytes}, note TEXT, number BIGINT, body {bytes}, PRIMARY KEY (name, digest)"
    await database.fetch(f"CREATE TABLE sample ({columns.format(**database.column_types)})")
    await leases.begin(database, "owner", 60_000)
    yield database
    await database.close()


async def stored(database):
    return {(row[0], row[1]): tuple(row) for row in await database.fetch("SELECT * FROM sample")}


async def test_any_mix_of_writes_is_stored_exactly(database):
    rng, expected = random.Random(9), {}
    keys = [(name, digest) for name in TEXTS for digest in BYTES[:5]]
    for _ in range(150):
        batch = Batch()
        for key in rng.sample(keys, rng.choice([0, 1, 1, 2, 20])):
            row = (*key, rng.choice([None, *TEXTS]), rng.choice([None, *NUMBERS]), rng.choice([None, *BYTES]))
            if rng.random() < 0.3:
                batch.delete(SAMPLE, *key)
                expected.pop(key, None)
            else:
                (batch.put if key in expected or rng.random() < 0.5 else batch.insert)(SAMPLE, row)
                expected[key] = row
        assert await database.commit(batch, "owner")
        assert await stored(database) == expected


async def test_nothing_is_written_without_the_lease_or_after_a_rollback(database):
    batch, row = Batch(), ("a", b"a", None, 1, b"")
    batch.put(SAMPLE, row)
    with pytest.raises(ZeroDivisionError):
        async with database.transaction() as transaction:
            await transaction.write(batch)
            raise ZeroDivisionError

    assert not await database.commit(batch, "former owner")
    assert await stored(database) == {}
    assert await database.commit(batch, "owner")
    assert await stored(database) == {("a", b"a"): row}


async def test_a_nul_in_text_is_replaced_and_cuts_nothing_short(database):
    batch, texts = Batch(), ["a\0b", "a\0c", "\\\0", "\\u0000", "\\\\u0000\0"]
    for text in texts:
        batch.insert(SAMPLE, (text, b"", text, 1, b"\0"))

    assert await database.commit(batch, "owner")

    kept = [text.replace("\0", "\ufffd") for text in texts]
    assert await stored(database) == {(text, b""): (text, b"", text, 1, b"\0") for text in kept}


def large_batch(count):
    batch, rows = Batch(), [(str(number), b"", None, number, b"%1000d" % number) for number in range(count)]
    for row in rows:
        batch.insert(SAMPLE, row)
    return batch, {row[:2]: row for row in rows}


async def test_a_large_batch_is_stored_exactly(database):
    batch, expected = large_batch(10_000)

    assert await database.commit(batch, "owner")
    assert await stored(database) == expected


@sqlite_only
async def test_a_large_batch_needs_no_file_outside_the_data_folder(database, tmp_path):
    process, open_files = psutil.Process(), set()
    connection, batch = Connection(tmp_path / "db", int), Batch()
    batch.insert(SAMPLE, ("large", b"", None, 1, bytes(8 * MIB)))
    with contextlib.closing(connection.raw):
        connection.fetch("SELECT 1 FROM sample", ())
        before = process.num_fds()
        connection.raw.set_progress_handler(lambda: open_files.add(process.num_fds()), 5)

        assert connection.commit(pack(batch), "owner")

    assert max(open_files) <= before


@sqlite_only
async def test_a_full_database_keeps_no_part_of_a_batch_and_takes_it_once_there_is_room(database):
    batch, expected = large_batch(2000)
    await database.fetch("PRAGMA max_page_count = 300")
    with pytest.raises(StoreDown, match="full"):
        await database.commit(batch, "owner")
    assert await stored(database) == {}

    await database.fetch("PRAGMA max_page_count = 1000000")

    assert await database.commit(batch, "owner")
    assert await stored(database) == expected


@sqlite_only
async def test_a_commit_waits_for_another_writer_and_sees_what_that_did(database, tmp_path):
    batch, _ = large_batch(1)
    with contextlib.closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as other:
        other.executescript("BEGIN IMMEDIATE; DELETE FROM lease")
        commit = asyncio.create_task(database.commit(batch, "owner"))
        assert not (await asyncio.wait([commit], timeout=0.05))[0]
        other.execute("COMMIT")

    assert not await commit
    assert await stored(database) == {}
