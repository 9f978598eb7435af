"""Requests to Batonflow, repeated while it cannot be reached. Each one that the SDK makes is safe to repeat."""

import asyncio
import functools
import math
import os
import ssl
import time
from decimal import Decimal
from typing import Any

import aiohttp
import msgspec

_encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode

_WORTH_REPEATING = (429, 502, 503, 504)
_LONGEST_PAUSE_SECONDS = 15
_TIMEOUT = aiohttp.ClientTimeout(total=120)  # a server may hold a request for a minute during a takeover


class BatonflowError(Exception):
    """`status` is the HTTP status, or None if there was no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def encode(value: Any) -> bytes:
    """Raises ValueError for NaN and infinity, which would arrive as null."""
    _check_numbers(msgspec.to_builtins(value, builtin_types=(Decimal,)), "the value")
    return _encode(value)


def _check_numbers(value: Any, name: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _check_numbers(item, repr(key))
    elif isinstance(value, list | tuple):
        for item in value:
            _check_numbers(item, name)
    elif isinstance(value, float | Decimal) and not math.isfinite(value):
        raise ValueError(f"{name} holds {value}, which is not a number that a variable can keep")


async def request(method: str, url: str, body: Any, headers: dict[str, str], patience: float) -> Any:
    give_up_at, pause = time.monotonic() + patience, 0.1
    while True:
        try:
            return await _request_once(method, url, body, headers)
        except BatonflowError as error:
            if error.status not in (None, *_WORTH_REPEATING) or time.monotonic() + pause > give_up_at:
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)


@functools.cache
def _trusting(authority: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=os.path.expanduser(authority))
    except OSError as error:
        raise ValueError(f"BATONFLOW_CA: cannot read a PEM certificate from {authority}: {error}") from None


async def _request_once(method: str, url: str, body: Any, headers: dict[str, str]) -> Any:
    data, headers = None if body is None else encode(body), {"Content-Type": "application/json", **headers}
    authority = os.environ.get("BATONFLOW_CA", "").strip()
    tls = _trusting(authority) if authority else True
    try:
        async with aiohttp.request(
            method, url, data=data, headers=headers, allow_redirects=False, timeout=_TIMEOUT, ssl=tls
        ) as reply:
            content = await reply.read()
    except aiohttp.ClientConnectorCertificateError as error:
        remedy = "BATONFLOW_CA names a private authority's file"
        raise BatonflowError(f"Batonflow's certificate is not trusted ({error.certificate_error}). {remedy}") from error
    except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError) as error:
        raise BatonflowError(f"Batonflow did not answer: {str(error) or type(error).__name__}") from error
    if reply.status == 200:
        return decode(content)
    is_problem = reply.content_type == "application/problem+json"
    raise BatonflowError(decode(content)["detail"] if is_problem else f"HTTP {reply.status}", reply.status)
