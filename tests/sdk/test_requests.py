import asyncio
from decimal import Decimal

import aiohttp
import pytest
from batonflow_sdk import AsyncClient, BatonflowError


async def test_a_silent_server_is_named_as_the_cause(service, monkeypatch):
    monkeypatch.setattr("batonflow_sdk.web._TIMEOUT", aiohttp.ClientTimeout(total=0.05))
    service.handler = lambda request: asyncio.Future()
    with pytest.raises(BatonflowError, match="did not answer: TimeoutError"):
        await AsyncClient(service.url, "token", patience=0).get("run")


@pytest.mark.parametrize("amount", [float("nan"), float("inf"), Decimal("NaN")])
async def test_what_is_not_a_number_is_not_sent_as_null(service, amount):
    with pytest.raises(ValueError, match="'fee' holds"):
        await AsyncClient(service.url, "token").start("job", {"rows": [{"fee": amount}]})
    assert not service.requests
