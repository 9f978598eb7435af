"""Paging lists that are held in memory."""

from collections.abc import Mapping

from schemas.requests import Item, Page, PageQuery


def page_of(items: Mapping[str, Item], query: PageQuery) -> Page[Item]:
    """In the order of their keys."""
    keys = sorted(key for key in items if key > (query.cursor or ""))
    return Page([items[key] for key in keys[: query.limit]], keys[query.limit - 1] if len(keys) > query.limit else None)
