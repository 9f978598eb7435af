"""One SQLite database in memory, reached over connections that are slow and that break."""

import asyncio
import sqlite3

from batonflow.storage.databases.database import StoreDown
from batonflow.storage.databases.sqlite_connection import pack
from batonflow.storage.tables.runs import RUN


class Faulty:
    def __init__(self, world, server):
        self._world = world
        self._server = server
        self.reserved = self

    async def fetch(self, sql, *arguments):
        return await self._call(lambda: self._world.connection.fetch(sql, arguments))

    async def commit(self, batch, holder):
        world = self._world

        def write():
            try:
                held = world.connection.commit(pack(batch), holder)
            except sqlite3.IntegrityError as error:
                world.violated(f"a run had two writers, or a cause two runs: {error}")
                return False
            world.note("commit", holder, held, [(table.name, len(rows)) for table, _, rows in batch.writes()])
            world.seen["fenced commit"] += not held
            if held and any(table is RUN for table, _, _ in batch.writes()):
                world.check("on_commit")
            return held

        self._maybe_strike("before a commit")
        held = await self._call(write, "commit")
        self._maybe_strike("after a commit")
        await asyncio.sleep(0)
        return held

    def _maybe_strike(self, when):
        if self._world.happens(f"crash {when}"):
            self._world.crash(self._server)
        elif self._world.happens(f"stall {when}"):
            self._world.stall(self._server)

    async def _call(self, statement, kind="query"):
        world = self._world
        await asyncio.sleep(0)
        if world.database_is_down:
            await asyncio.sleep(0.05)
            raise StoreDown("the database is down")
        # Once sent, a statement runs whatever becomes of its sender.
        answer, latency = world.loop.create_future(), world.random.uniform(0.0005, 0.02)
        broken = world.happens(f"{kind} of unknown fate")
        late = broken and world.random.random() < 0.5
        lands_in = world.random.uniform(0, 6 if late else latency)
        world.seen[f"{kind} landing late"] += late
        if not broken or world.random.random() < 0.7:
            world.loop.call_later(lands_in, lambda: answer.set_result(statement()), context=world.outside.context)
        await asyncio.sleep(latency)
        if broken:
            raise StoreDown("the connection broke")
        return answer.result()
