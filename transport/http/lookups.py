"""What many routes do with the store's answers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from batonflow.schemas.errors import NotFound
from batonflow.schemas.names import is_run_id
from batonflow.schemas.requests import Page
from batonflow.schemas.runs import RunSummary
from batonflow.storage.tables.runs import read_summary
from batonflow.transport.http.routing import Call

Item = TypeVar("Item")


async def need_run(call: Call, id: str) -> RunSummary:
    run = await read_summary(call.app.database, call.who.tenant, id) if is_run_id(id) else None
    if run is None:
        raise NotFound(f"there is no run {id}")
    return run


def first_page(found: Sequence[Item], limit: int, cursor_of: Callable[[Item], object]) -> Page[Item]:
    """Ask the store for one item more than `limit`: it shows that there is a next page."""
    return Page(list(found[:limit]), str(cursor_of(found[limit - 1])) if len(found) > limit else None)
