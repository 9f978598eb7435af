"""Serving many callers with one query."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Batcher(Generic[Item]):
    """Whatever arrives while one batch is being handled forms the next."""

    def __init__(self, handle: Callable[[list[Item]], Awaitable[None]], largest: int = 1000) -> None:
        self._handle = handle
        self._largest = largest
        self._wanted = asyncio.Event()
        self.waiting: list[Item] = []  # an item stays here until it has been handled

    def add(self, item: Item) -> None:
        self.waiting.append(item)
        self._wanted.set()

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            while items := self.waiting[: self._largest]:
                await self._handle(items)
                del self.waiting[: len(items)]
