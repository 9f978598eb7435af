"""Dropping a connection without a goodbye."""

import asyncio
import contextlib
from typing import cast


def abort(transport: asyncio.BaseTransport) -> None:
    # Python 3.11.2, which Debian 12 has, raises AttributeError for a TLS transport that has already closed.
    with contextlib.suppress(AttributeError):
        cast(asyncio.WriteTransport, transport).abort()
