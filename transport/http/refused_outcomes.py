"""Telling a waiting node's log why its callback or signal was refused, since few senders read the reply."""

import contextlib

from aiohttp import web

from batonflow.engine.machine.tasks import CALLBACK_TOKEN
from batonflow.schemas.errors import Refusal
from batonflow.schemas.messages.callbacks import FindWaitingCall
from batonflow.services.app import App
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.logs import append_note

_LONGEST_CAUSE = 1000


async def log_refusal(app: App, wanted: FindWaitingCall, cause: str) -> None:
    with contextlib.suppress(Refusal, StoreDown):  # the sender is told in any case
        if call := await app.router.ask(wanted):
            what = "callback" if wanted.token else "signal"
            note = f"A {what} was refused, so the node goes on waiting: {cause[:_LONGEST_CAUSE]}\n"
            await append_note(app.database, wanted.run_id, call.visit, call.attempt, call.node, note)


async def log_refused_callback(request: web.Request, app: App, refusal: Refusal) -> None:
    """The token is in the path or, in Attemper's protocol, somewhere in a body that could not be read."""
    text = request.match_info.get("token") or (await request.read()).decode("latin-1")
    if token := CALLBACK_TOKEN.search(text):
        await log_refusal(app, FindWaitingCall(token[1], token[0]), str(refusal))
