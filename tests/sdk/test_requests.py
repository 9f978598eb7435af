import asyncio

import aiohttp
import pytest
from batonflow_sdk import AsyncClient, BatonflowError


async def test_a_silent_server_is_named_as_the_cause(service, monkeypatch):
    monkeypatch.setattr("batonflow_sdk.web._TIMEOUT", aiohttp.ClientTimeout(total=0.05))
    service.handler = lambda request: asyncio.Future()
    with pytest.raises(BatonflowError, match="did not answer: TimeoutError"):
        await AsyncClient(service.url, "token", patience=0).get("run")
