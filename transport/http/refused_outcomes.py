"""Finding the waiting node behind a callback that was refused, so that its log can say why."""

from aiohttp import web

from batonflow.engine.machine.tasks import CALLBACK_TOKEN
from batonflow.schemas.errors import Refusal
from batonflow.schemas.messages.runs import FindWaitingCall
from batonflow.services.app import App
from batonflow.services.runs import log_refusal


async def log_refused_callback(request: web.Request, body: bytes, app: App, refusal: Refusal) -> None:
    """The token is in the path or, in Attemper's protocol, somewhere in a body that could not be read."""
    text = request.match_info.get("token") or body.decode("latin-1")
    if token := CALLBACK_TOKEN.search(text):
        await log_refusal(app, FindWaitingCall(token[1], token[0]), str(refusal))
