"""A called service. Run it as `SIGNING_KEY=... python service.py PORT`."""

import asyncio
import os
import sys
from dataclasses import dataclass
from decimal import Decimal

from aiohttp import web
from batonflow_sdk import Context, TaskFailed, Tasks, task

tasks = Tasks(signing_key=os.environ["SIGNING_KEY"])


@dataclass
class Trade:
    amount: Decimal


@tasks.task
def fees(trade: Trade) -> dict[str, Decimal]:
    if trade.amount < 0:
        raise TaskFailed("the amount is negative")
    return {"fee": (trade.amount * Decimal("0.0003")).quantize(Decimal("0.01"))}


class Settlement:
    @task
    async def run(self, context: Context) -> dict[str, Decimal]:
        await asyncio.sleep(0.2)
        return {"net": context.variables["amount"] - context.variables["fee"]}


tasks.add("settlement", Settlement())

if __name__ == "__main__":
    app = web.Application()
    tasks.mount(app)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
