"""Cutting a list into pages."""

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.requests import Page

Item = TypeVar("Item")
_SEARCHED = ("name", "display_name", "description", "url")


def first_page(found: Sequence[Item], limit: int, cursor_of: Callable[[Item], object]) -> Page[Item]:
    """Ask the store for one item more than `limit`: it shows that there is a next page."""
    return Page(list(found[:limit]), str(cursor_of(found[limit - 1])) if len(found) > limit else None)


def page_of(names: list[str], query: NamesQuery, item_for: Callable[[str], Item | None]) -> Page[Item]:
    """`names` are in order. `item_for` gives None for one to leave out."""
    wanted = query.text.casefold()
    items: dict[str, Item] = {}
    for name in names[bisect.bisect_right(names, query.cursor or "") :]:
        item = item_for(name)
        if item is not None and any(wanted in getattr(item, field, "").casefold() for field in _SEARCHED):
            if len(items) == query.limit:
                return Page(list(items.values()), next(reversed(items)))
            items[name] = item
    return Page(list(items.values()))
