"""The API's description of itself."""

from typing import Any

from batonflow.transport.http.openapi import document
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/openapi.json", "viewer")
async def describe_api(call: Call) -> dict[str, Any]:
    """This document."""
    return document()
