"""Cutting a list into pages."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from batonflow.schemas.requests import Page

Item = TypeVar("Item")


def first_page(found: Sequence[Item], limit: int, cursor_of: Callable[[Item], object]) -> Page[Item]:
    """Ask the store for one item more than `limit`: it shows that there is a next page."""
    return Page(list(found[:limit]), str(cursor_of(found[limit - 1])) if len(found) > limit else None)
