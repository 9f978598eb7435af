"""Serving a few POST routes in front of any ASGI application."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]
Handle = Callable[[str, str, bytes], Awaitable[tuple[int, bytes]]]


def wrap(
    app: Application | None, paths: dict[str, str], handle: Handle, drain: Callable[[], Awaitable[None]], largest: int
) -> Application:
    async def application(scope: Message, receive: Receive, send: Send) -> None:
        async def receive_lifespan() -> Message:
            message = await receive()
            if message["type"] == "lifespan.shutdown":
                await drain()
            return message

        if scope["type"] == "lifespan":
            await (app or _bare_lifespan)(scope, receive_lifespan, send)
            return
        path = (
            paths.get(scope["path"].removeprefix(scope.get("root_path", ""))) if scope.get("method") == "POST" else None
        )
        if path is None:
            await (app(scope, receive, send) if app else _answer(send, 404, b""))
            return
        body, more = bytearray(), True
        while more and len(body) <= largest:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        signature = dict(scope["headers"]).get(b"batonflow-signature", b"").decode("latin-1")
        await _answer(send, *((413, b"") if len(body) > largest else await handle(path, signature, bytes(body))))

    return application


async def _bare_lifespan(scope: Message, receive: Receive, send: Send) -> None:
    for _ in ("startup", "shutdown"):
        await send({"type": f"{(await receive())['type']}.complete"})


async def _answer(send: Send, status: int, body: bytes) -> None:
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": body})
