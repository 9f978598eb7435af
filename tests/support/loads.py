"""Run load nodes against the databases of `tests.support.databases`, and write the files that they read."""

import struct

import pytest

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, TaskFailed
from batonflow.schemas.nodes.load import LoadInputs
from tests.support.tasks import make_task


class Loader:
    def __init__(self, db):
        self.db = db
        self.connector = load_connector("load", ConnectorSettings(db.tmp_path))
        db.folder.mkdir(exist_ok=True)

    def task(self, content=None, file="in.csv", *, source=None, variables=None, zone="UTC", table="t", **inputs):
        if content is not None:
            (self.db.folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        inputs = LoadInputs(
            connection="books", table=table, **inputs, **{"source": "other"} if source else {"file": file}
        )
        connections = {"connection": self.db.connection, "source": source}
        self.last = make_task(inputs, self.db.tmp_path, variables=variables, **connections)
        self.last.assignment.run["timezone"] = zone
        return self.last

    async def __call__(self, *arguments, **inputs):
        return await self.connector.run(self.task(*arguments, **inputs))

    async def rows(self, table="t"):
        return [tuple(row.values()) for row in await self.db.run(f"select * from {table} order by 1")]

    async def fails(self, message, *arguments, **inputs):
        """And leaves the table as it was."""
        before = await self.rows(inputs.get("table", "t"))
        with pytest.raises(TaskFailed, match=message):
            await self(*arguments, **inputs)
        assert await self.rows(inputs.get("table", "t")) == before and not self.last.in_doubt


@pytest.fixture
async def load(db):
    loader = Loader(db)
    yield loader
    await loader.connector.close()


def dbf_header(fields, count, language=0x4D):
    """`fields` has the name, type and size of each."""
    described = b"".join(struct.pack("<11sc4xB15x", name.encode("gbk"), kind.encode(), n) for name, kind, n in fields)
    sizes = 33 + len(described), 1 + sum(size for *_, size in fields)
    return struct.pack("<4BIHH17xB2x", 3, 125, 9, 30, count, *sizes, language) + described + b"\r"


def padded(row, fields):
    """One record in GBK, with numbers on the right."""
    pairs = zip(row, fields, strict=True)
    return b"".join(
        (bytes.rjust if kind == "N" else bytes.ljust)(cell.encode("gbk"), n) for cell, (_, kind, n) in pairs
    )
