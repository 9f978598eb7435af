"""Slow password hashes, computed off the event loop."""

import asyncio
import base64
import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from batonflow.schemas.errors import Overloaded
from batonflow.schemas.sentences import say

if TYPE_CHECKING:
    from argon2 import PasswordHasher

Result = TypeVar("Result")
_ENCODING_ROUNDS = 1024
_threads = ThreadPoolExecutor(2, "password")
_places = threading.BoundedSemaphore(64)


def encode_password(name: str, password: str) -> str:
    """The form that Attemper's SDK sends. We hash this form, so one stored hash serves people and services."""
    digest = (name + password).encode(errors="replace")
    for _ in range(_ENCODING_ROUNDS):
        digest = hashlib.sha256(digest).digest()
    return base64.b64encode(digest).decode()


@functools.cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    return PasswordHasher(time_cost=3, memory_cost=32 * 1024, parallelism=1)


async def _off_the_loop(work: Callable[[], Result]) -> Result:
    if not _places.acquire(blocking=False):
        raise Overloaded(say("too many passwords are being checked. Try again"))
    try:
        return await asyncio.get_running_loop().run_in_executor(_threads, work)
    finally:
        _places.release()


async def hash_password(name: str, password: str) -> str:
    encoded = encode_password(name, password)
    return await _off_the_loop(lambda: _hasher().hash(encoded))


async def matches(stored: str | None, encoded: str) -> bool:
    def verify() -> bool:
        from argon2.exceptions import VerifyMismatchError

        if stored is None:
            _hasher().hash(encoded)  # an unknown name takes as long as a wrong password
            return False
        with contextlib.suppress(VerifyMismatchError):
            return _hasher().verify(stored, encoded)
        return False

    return await _off_the_loop(verify)
