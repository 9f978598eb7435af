"""The API's description of itself."""

from typing import Any

from transport.api.openapi import document
from transport.api.routing import Call, route


@route("GET", "/api/v1/openapi.json", "viewer")
async def describe_api(call: Call) -> dict[str, Any]:
    """This document."""
    return document()
