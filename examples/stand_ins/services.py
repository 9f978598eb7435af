"""The broker's web services, and a chat webhook."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web

from .exchange import TRADES

PRICES = {symbol: price for _, symbol, _, price in TRADES}


class Services:
    def __init__(self, books):
        self._books = books
        self._callbacks = set()
        self.fees_down_for = set()  # days
        self.settles_short_on = set()  # days on which one trade settles a cent short
        self.calls_back = True
        self.fee_requests, self.settlement_requests, self.chat = [], [], []

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_post("/fees", self._charge_fees)
        app.router.add_post("/settlements", self._accept_settlement)
        app.router.add_get("/prices/{symbol}", self._quote)
        app.router.add_post("/api/router/sync", self._call_bean)
        app.router.add_post("/chat", self._post_to_chat)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.port = runner.addresses[0][1]
            yield
        finally:
            await runner.cleanup()

    async def _charge_fees(self, request):
        day = (await request.json())["day"]
        self.fee_requests.append(day)
        if day in self.fees_down_for:
            return web.Response(status=503, text="the fee schedule is locked")
        # 0.025%, to the nearest cent
        self._books.execute("replace into fee select day, id, (cents + 2000) / 4000 from trade where day = ?", day)
        return web.json_response({"charged": True})

    async def _accept_settlement(self, request):
        """Answer at once, and report the outcome later to the URL that Batonflow sent."""
        order = await request.json() | {"callback": request.headers["Batonflow-Callback"]}
        self.settlement_requests.append(order)
        if self.calls_back:
            task = asyncio.create_task(self.settle(order))
            self._callbacks.add(task)
            task.add_done_callback(self._callbacks.discard)
        return web.json_response({"accepted": True}, status=202)

    async def settle(self, order):
        await asyncio.sleep(0.3)  # the slow work
        day, execute = order["day"], self._books.execute
        execute("replace into settlement select day, id, cents, ? from trade where day = ?", order["value_day"], day)
        if day in self.settles_short_on:
            execute("update settlement set cents = cents - 1 where id = (select min(id) from trade where day = ?)", day)
        async with aiohttp.request("POST", order["callback"], json={"success": True}, raise_for_status=True):
            pass

    async def _quote(self, request):
        return web.json_response({"price": PRICES[request.match_info["symbol"]]})

    async def _call_bean(self, request):
        """A real service leaves this envelope to the SDK."""
        call = await request.json()
        if call["beanParam"] != {"beanName": "prices", "methodName": "close"}:
            return web.json_response({"success": False, "logText": "there is no such method"})
        return web.json_response({"success": True, "paramMap": {"price": PRICES[call["bizParamMap"]["symbol"]]}})

    async def _post_to_chat(self, request):
        self.chat.append((await request.json())["text"])
        return web.Response(text="ok")
