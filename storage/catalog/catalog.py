"""The mirror of all definitions, and the one way to change them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import msgspec

from batonflow.schemas.errors import BadInput, NotFound
from batonflow.schemas.messages.servers import RefreshCatalog
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import Body, Kind
from batonflow.storage.databases.database import Batch, Database, Row, Transaction
from batonflow.storage.tables.definitions import DEFINITION, NOTHING_READ, changed_since, next_revision, record_revision

log = logging.getLogger(__name__)

Key = tuple[str, str, str]
"""Kind, tenant and name."""


class Unreadable(BadInput, msgspec.DecodeError):
    """A stored definition is damaged, or a later version saved it. It fails a node as any bad input does."""

    status = 500


class Definitions:
    """Read access, to the catalog or to a change in the making."""

    def get(self, kind: Kind[Body], tenant: str, name: str) -> Body | None:
        raise NotImplementedError

    def names(self, kind: Kind[Any], tenant: str) -> list[str]:
        raise NotImplementedError

    def get_if_readable(self, kind: Kind[Body], tenant: str, name: str) -> Body | None:
        """For work that serves many definitions, and is safe without one. A later version may have saved it."""
        try:
            return self.get(kind, tenant, name)
        except Unreadable:
            return None

    def by_name(self, kind: Kind[Body], tenant: str) -> dict[str, Body]:
        return {name: self.need(kind, tenant, name) for name in self.names(kind, tenant)}

    def readable_by_name(self, kind: Kind[Body], tenant: str) -> dict[str, Body]:
        found = ((name, self.get_if_readable(kind, tenant, name)) for name in self.names(kind, tenant))
        return {name: body for name, body in found if body is not None}

    def need(self, kind: Kind[Body], tenant: str, name: str) -> Body:
        body = self.get(kind, tenant, name)
        if body is None:
            raise NotFound(say("there is no {kind} named {name}", kind=say(kind.name), name=name))
        return body


class _Cause(str):
    """Stands in the catalog for a definition that cannot be read."""


class Catalog(Definitions):
    """This server's copy of every definition, in memory."""

    def __init__(self, database: Database, announce: Callable[[RefreshCatalog], Awaitable[object]]) -> None:
        self._database = database
        self._announce = announce  # returns once the other servers have refreshed theirs
        self._bodies: dict[tuple[str, str], dict[str, Any]] = {}  # JSON until first read
        self._refreshing = asyncio.Lock()
        self._read_up_to = NOTHING_READ
        self.revision = 0  # grows whenever this copy changes
        self.on_going_back: Callable[[], None] = lambda: None
        self.review: Callable[[Catalog, Change], None] = lambda *_: None  # raises to keep a change from being made
        # Changes wait their turn here. In the database, each would hold a connection that the first one needs.
        self._changing = asyncio.Lock()
        self.listeners: list[Callable[[list[Key]], None]] = []

    def get(self, kind: Kind[Body], tenant: str, name: str) -> Body | None:
        bodies = self._bodies.get((kind.name, tenant))
        if not bodies:
            return None
        body = bodies.get(name)
        if type(body) is bytes:
            try:
                body = bodies[name] = kind.decode(body)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                body = bodies[name] = _Cause(error)
                log.error("%s %s cannot be read, and is set aside: %s", kind.name, name, error)
        if type(body) is _Cause:
            raise Unreadable(
                say("{kind} {name} cannot be read: {error}", kind=say(kind.name), name=name, error=str(body))
            )
        return body

    def names(self, kind: Kind[Any], tenant: str) -> list[str]:
        return sorted(self._bodies.get((kind.name, tenant), ()))

    def tenants_with(self, kind: Kind[Any]) -> list[str]:
        return sorted(tenant for (name, tenant), bodies in self._bodies.items() if name == kind.name and bodies)

    async def refresh(self) -> None:
        async with self._refreshing:
            changes = await changed_since(self._database, self._read_up_to)
            went_back = changes is None
            changes = changes or await changed_since(self._database, NOTHING_READ)
            assert changes
            rows, self._read_up_to = changes
            if went_back:  # as after a failover to a copy that lacks commits
                held = [(*key, name, None) for key, bodies in self._bodies.items() for name in bodies]
                rows = [*held, *rows]
                self.on_going_back()
            if rows:
                self._apply(rows)

    def _apply(self, rows: list[Row]) -> None:
        for kind, tenant, name, body in rows:
            bodies = self._bodies.setdefault((kind, tenant), {})
            if body is None:
                bodies.pop(name, None)
            else:
                bodies[name] = body
        self.revision += 1
        keys = list(dict.fromkeys((row[0], row[1], row[2]) for row in rows))
        for listener in self.listeners:
            listener(keys)

    async def refresh_to(self, message: RefreshCatalog) -> None:
        """Whatever its number, which a database that has gone back gives out twice."""
        await self.refresh()

    async def ensure_current(self, patience_seconds: float = 0) -> None:
        """Return once this copy has every change that was acknowledged before the call. A lone server's always has."""

    @contextlib.asynccontextmanager
    async def change(self, *, reviewed: bool = True) -> AsyncIterator["Change"]:
        """All or nothing with its audit entry, and one at a time across all servers.

        On return, no server acts on the definitions as they were.
        """
        intent = audit.current_intent()
        async with self._changing, self._database.transaction() as transaction:
            revision = await next_revision(transaction)
            await self.refresh()
            change = Change(self, transaction)
            yield change
            if reviewed:
                self.review(self, change)
            now = intent.at if intent else time.time_ns() // 1_000_000
            for key, body in change.bodies.items():
                change.batch.put(DEFINITION, (*key, None if body is None else encode_json(body), revision, now))
            await transaction.write(change.batch)
            await record_revision(transaction, revision)
            if changes := change.describe():
                tenant = next(iter(change.bodies))[1] or DEFAULT_TENANT
                by = intent or audit.Intent(tenant, "change_definitions", now)
                await audit.record(transaction, by, changes)
        if intent and changes:
            intent.unconfirmed = None
        await self.refresh()
        await self._announce(RefreshCatalog(revision))


class Change(Definitions):
    """Reads see the catalog as it will be."""

    def __init__(self, catalog: Catalog, transaction: Transaction) -> None:
        self._catalog = catalog
        self.transaction = transaction
        self.batch = Batch()  # other rows that belong to the change
        self.bodies: dict[Key, Any] = {}
        self._kinds: dict[str, Kind[Any]] = {}

    def get(self, kind: Kind[Body], tenant: str, name: str) -> Body | None:
        key = (kind.name, tenant, name)
        return self.bodies[key] if key in self.bodies else self._catalog.get(kind, tenant, name)

    def names(self, kind: Kind[Any], tenant: str) -> list[str]:
        touched = {key[2]: body for key, body in self.bodies.items() if key[:2] == (kind.name, tenant)}
        names = {*self._catalog.names(kind, tenant), *touched}
        return sorted(name for name in names if touched.get(name, True) is not None)

    def put(self, kind: Kind[Body], tenant: str, name: str, body: Body) -> None:
        self._kinds[kind.name] = kind
        self.bodies[kind.name, tenant, name] = body

    def delete(self, kind: Kind[Any], tenant: str, name: str) -> None:
        self._kinds[kind.name] = kind
        self.bodies[kind.name, tenant, name] = None

    def describe(self) -> list[str]:
        return [
            audit.describe(kind, name, old, new)
            for (kind, tenant, name), new in self.bodies.items()
            if self._kinds[kind].audited
            and (old := self._catalog.get_if_readable(self._kinds[kind], tenant, name)) != new
        ]
