"""Both databases take a batch in a packed form, and must store exactly what was in it."""

import random

import pytest

from transport.store import leases
from transport.store.database import Batch, Table
from transport.store.postgres import Postgres
from transport.store.schema import migrate
from transport.store.sqlite import Sqlite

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


@pytest.fixture(params=["sqlite", "postgres"])
async def database(request, tmp_path, postgres_url):
    database = Sqlite(tmp_path / "db") if request.param == "sqlite" else await Postgres.open(postgres_url)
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
