import asyncio

import pytest
from aiohttp import web

from tests.support.diagrams import task
from tests.support.web import Service


class SlowService(Service):
    """Answers no call until `finish` is set."""

    def __init__(self):
        super().__init__()
        self.finish = asyncio.Event()
        self.handler = self._answer_when_told

    async def _answer_when_told(self, request):
        await self.finish.wait()
        return web.Response(text="ok")

    def node(self, id, **options):
        return task(id, "http", {"url": f"{self.url}/{id}"}, **options)

    @property
    def paths(self):
        return [request.path for request in self.requests]


@pytest.fixture
async def service():
    async with SlowService() as service:
        yield service
