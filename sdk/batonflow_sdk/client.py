"""Starting, delaying, signalling and awaiting runs, and sending messages."""

import asyncio
import os
import time
import uuid
from collections.abc import Callable, Coroutine
from datetime import UTC, date, datetime, timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import quote

import msgspec

from batonflow_sdk.web import request

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")
_LONGEST_POLL_SECONDS = 30


class Run(msgspec.Struct):
    id: str
    job: str
    status: str
    business_date: date
    variables: dict[str, Any]
    error: str | None
    nodes: list[dict[str, Any]]


class Receipt(msgspec.Struct):
    message: str  # Batonflow's own id for it
    repeated: bool  # its id was known, so nothing changed


class AsyncClient:
    """The defaults are BATONFLOW_URL and BATONFLOW_TOKEN. A call is repeated for `patience` seconds if unanswered."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 60) -> None:
        self._url = (url or os.environ.get("BATONFLOW_URL") or "http://127.0.0.1:5210").rstrip("/")
        token = token or os.environ.get("BATONFLOW_TOKEN", "")
        self._headers = {"Authorization": f"Bearer {token.strip()}"}  # one read from a file ends in a newline
        self._patience = patience

    async def _call(self, method: str, *path: str, body: Any = None, wait: float = 0) -> Run:
        return msgspec.convert(await self._request(method, path, body, wait), Run)

    async def _request(self, method: str, path: tuple[str, ...], body: Any, wait: float = 0) -> Any:
        url = f"{self._url}/api/v1/{'/'.join(quote(part, safe='') for part in path)}" + (
            f"?wait={wait:.3f}" if wait else ""
        )
        return await request(method, url, body, self._headers, self._patience)

    async def start(
        self,
        job: str,
        variables: Any = None,
        *,
        key: str | None = None,
        business_date: date | str | None = None,
        at: datetime | timedelta | None = None,
    ) -> Run:
        """The same `key` again returns the same run. `at` delays the start; terminate() cancels it."""
        moment = datetime.now(UTC) + at if isinstance(at, timedelta) else at
        body = {"variables": variables, "key": key or uuid.uuid4().hex, "business_date": business_date, "at": moment}
        return await self._call("POST", "jobs", job, "runs", body=body)

    async def get(self, run_id: str) -> Run:
        return await self._call("GET", "runs", run_id)

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """Return the run once it is neither pending nor running, or raise TimeoutError."""
        give_up_at = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left = give_up_at - time.monotonic()
            run = await self._call("GET", "runs", run_id, wait=max(0, min(left, _LONGEST_POLL_SECONDS)))
            if run.status not in ("pending", "running"):
                return run
            if left <= _LONGEST_POLL_SECONDS:
                raise TimeoutError(f"run {run_id} is still {run.status}")

    async def signal(self, run_id: str, node: str, variables: Any = None, *, key: str | None = None) -> Run:
        """Complete a waiting node. If the token has not arrived yet, the run keeps the signal until it does."""
        body = {"variables": variables, "key": key or uuid.uuid4().hex}
        return await self._call("POST", "runs", run_id, "signals", node, body=body)

    async def send(
        self,
        name: str,
        key: str | int = "",
        variables: Any = None,
        *,
        id: str | None = None,
        business_date: date | str | None = None,
        keep_for: timedelta | None = None,
    ) -> Receipt:
        """Publish a message for whatever waits for this name and key. The same `id` again changes nothing."""
        body = {"key": key, "variables": variables, "id": id or uuid.uuid4().hex, "business_date": business_date}
        reply = await self._request("POST", ("messages", name), body | {"keep_for": keep_for})
        return msgspec.convert(reply, Receipt)

    async def terminate(self, run_id: str, reason: str = "") -> Run:
        return await self._call("POST", "runs", run_id, "terminate", body={"reason": reason})


def _blocking(
    method: Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Reply]],
) -> Callable[Concatenate["Client", Arguments], Reply]:
    def call(self: "Client", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Reply:
        return asyncio.run(method(self._client, *arguments, **options))

    call.__doc__ = method.__doc__
    return call


class Client:
    """AsyncClient, for code with no event loop."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 60) -> None:
        self._client = AsyncClient(url, token, patience=patience)

    start = _blocking(AsyncClient.start)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    signal = _blocking(AsyncClient.signal)
    send = _blocking(AsyncClient.send)
    terminate = _blocking(AsyncClient.terminate)
