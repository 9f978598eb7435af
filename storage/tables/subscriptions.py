"""The nodes that wait for a message."""

import msgspec

from batonflow.storage.databases.database import Session, Table

SUBSCRIPTION = Table(
    "subscription",
    {
        "address": "bytea",
        "job": "text",
        "business_date": "text",
        "run": "text",
        "number": "integer",
        "tenant": "text",
        "name": "text",
        "correlation_key": "text",
        "node": "text",
        "place": "text",
        "repeats": "integer",
        "root": "text",
        "rerun_of": "text",
        "since": "bigint",
    },
    5,
)


class Subscription(msgspec.Struct, array_like=True, gc=False):
    """A row of `SUBSCRIPTION`."""

    address: bytes
    job: str
    business_date: str
    run: str
    number: int
    tenant: str
    name: str
    key: str
    node: str
    place: str
    repeats: int
    root: str | None
    rerun_of: str | None
    since: int

    @property
    def row_key(self) -> tuple[bytes, str, str, str, int]:
        return self.address, self.job, self.business_date, self.run, self.number

    @property
    def tree(self) -> str:
        return self.root or self.run

    @property
    def turn(self) -> tuple[str, int]:
        """The oldest run goes first."""
        return self.run, self.number


_SPARE_ROWS = 50
_SUBSCRIPTIONS = f"SELECT {', '.join(SUBSCRIPTION.columns)} FROM subscription"
_AT_ADDRESSES = f"{_SUBSCRIPTIONS} WHERE address = ANY($1) ORDER BY {SUBSCRIPTION.key} LIMIT $2"
_LATER_AT_ADDRESS = f"""
    {_SUBSCRIPTIONS} WHERE address = $1 AND (job, business_date) >= ($2, $3) ORDER BY {SUBSCRIPTION.key} LIMIT $4
"""
_FIRST_IN_LINE = f"""
    {_SUBSCRIPTIONS} WHERE address = $1 AND job = $2 AND business_date = $3 ORDER BY {SUBSCRIPTION.key} LIMIT 2
"""


async def first_in_each_line(session: Session, addresses: list[bytes]) -> list[Subscription]:
    """At least the first two for each address, job and business date. A long line is not read to its end."""
    found: list[Subscription] = []
    while addresses:
        limit = 2 * len(addresses) + _SPARE_ROWS
        page = [Subscription(*row) for row in await session.fetch(_AT_ADDRESSES, addresses, limit)]
        found += page
        if len(page) < limit:
            break
        found += await _rest_of_address(session, page[-1])
        addresses = [address for address in addresses if address > page[-1].address]
    return found


async def _rest_of_address(session: Session, last: Subscription) -> list[Subscription]:
    found: list[Subscription] = []
    while True:
        address, job, day = last.row_key[:3]
        found += (Subscription(*row) for row in await session.fetch(_FIRST_IN_LINE, address, job, day))
        rows = await session.fetch(_LATER_AT_ADDRESS, address, job, day + "~", _SPARE_ROWS)
        found += (Subscription(*row) for row in rows)
        if len(rows) < _SPARE_ROWS:
            return found
        last = found[-1]


async def list_subscriptions(
    session: Session, equal: dict[str, str | bytes], after: tuple[str, str, int] | None, limit: int
) -> list[Subscription]:
    """By name, run and number. The keys of `equal` are column names, never users' text."""
    tests = " AND ".join(f"{column} = ${number}" for number, column in enumerate(equal, 5))
    sql = f"""
        {_SUBSCRIPTIONS} WHERE (name, run, number) > ($1, $2, $3) AND {tests}
        AND EXISTS (SELECT 1 FROM run WHERE id = subscription.run AND status = 'running')
        ORDER BY name, run, number LIMIT $4
    """
    return [Subscription(*row) for row in await session.fetch(sql, *(after or ("", "", 0)), limit, *equal.values())]
