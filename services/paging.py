"""Cutting a list into pages."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import UNSET

from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.requests import Page
from batonflow.storage.catalog.catalog import Unreadable

Item = TypeVar("Item")
_SEARCHED = ("name", "display_name", "description", "url")


def first_page(found: Sequence[Item], limit: int, cursor_of: Callable[[Item], object]) -> Page[Item]:
    """Ask the store for one item more than `limit`: it shows that there is a next page."""
    return Page(list(found[:limit]), str(cursor_of(found[limit - 1])) if len(found) > limit else None)


def page_of(names: list[str], query: NamesQuery, item_for: Callable[[str], Item | None]) -> Page[Item]:
    """`names` are in order. `item_for` gives None for one to leave out."""
    wanted = query.text.casefold()

    def if_wanted(name: str) -> Item | None:
        item = item_for(name)
        return item if any(wanted in getattr(item, field, "").casefold() for field in _SEARCHED) else None

    return readable_page(names[bisect.bisect_right(names, query.cursor or "") :], if_wanted, query.limit)


def readable_page(names: Iterable[str], item_for: Callable[[str], Item | None], limit: int | None = None) -> Page[Item]:
    """A definition that cannot be read is only named, so that it does not take its list with it."""
    items: dict[str, Item] = {}
    unreadable: list[str] = []
    for name in names:
        try:
            item = item_for(name)
        except Unreadable:
            unreadable.append(name)
            continue
        if item is not None:
            if len(items) == limit:
                last = next(reversed(items))
                return Page(list(items.values()), last, [each for each in unreadable if each < last] or UNSET)
            items[name] = item
    return Page(list(items.values()), None, unreadable or UNSET)
