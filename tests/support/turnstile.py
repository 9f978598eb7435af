"""A called service that keeps each call open until the test lets it go."""

import asyncio

from aiohttp import web

from tests.support.diagrams import task
from tests.support.stacks import eventually


class Turnstile:
    """Each call is known by the name in its URL."""

    def __init__(self, service):
        self._url = service.url
        self._open_calls = {}
        self._is_open = False
        self.arrived = []
        self.most_inside = 0
        service.handler = self._handle

    def node(self, id, name="call", method="GET", **options):
        return task(id, "http", {"url": f"{self._url}/{name}", "method": method}, **options)

    @property
    def inside(self):
        return list(self._open_calls.values())

    async def _handle(self, request):
        leave, name = asyncio.Event(), request.path[1:]
        self.arrived.append(name)
        self._open_calls[leave] = name
        self.most_inside = max(self.most_inside, len(self._open_calls))
        try:
            await (asyncio.sleep(0.01) if self._is_open else leave.wait())
        finally:
            self._open_calls.pop(leave, None)
        return web.json_response({})

    async def holds(self, count):
        await eventually(lambda: len(self._open_calls) == count)

    def answer_oldest(self):
        leave = next(iter(self._open_calls))
        del self._open_calls[leave]
        leave.set()

    async def replace_oldest(self):
        """Answer one call, and wait for the next to arrive."""
        before = len(self.arrived)
        self.answer_oldest()
        await eventually(lambda: len(self.arrived) > before)

    def open(self):
        self._is_open = True
        while self._open_calls:
            self.answer_oldest()
