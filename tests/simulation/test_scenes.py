"""Chosen faults, on the virtual clock."""

import asyncio
from types import SimpleNamespace

import pytest

from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.names import DEFAULT_TENANT
from tests.simulation.scenarios.flows import Flows
from tests.simulation.servers import PARTITIONS
from tests.simulation.world import BOTH, World


def staged(scene):
    """Make a test of a scene, which gets a calm world with two servers that share the partitions."""

    def test():
        world = World(0, (Flows,))
        world.layout, world.embedded, world.odds = [BOTH, BOTH], False, {}

        async def play():
            await world.open()
            await asyncio.sleep(3)
            await scene(world, *world.servers)

        assert not world.run(play()).violations

    return test


def shares(*servers):
    return [len(server.router.me.partitions) for server in servers]


@staged
async def test_a_server_that_is_cut_off_from_the_bus_gives_way_until_it_is_back(world, lost, other):
    lost.link.connected = False
    await asyncio.sleep(13)
    assert shares(lost, other) == [0, PARTITIONS]

    lost.link.connected = True
    await asyncio.sleep(3)
    assert shares(lost, other) == [PARTITIONS // 2] * 2


@staged
async def test_a_clean_stop_hands_over_without_waiting_for_the_next_look(world, leaving, other):
    leaving.spawn(leaving.wind_down())
    await asyncio.sleep(0.25)
    assert shares(other) == [PARTITIONS]


@staged
async def test_a_request_gets_through_when_every_answer_is_slow(world, *servers):
    world.network.latency = 3
    async with asyncio.timeout(60):
        await world.ask(StartRun(DEFAULT_TENANT, "chain", "key:slow"))
    assert len(world.rows("SELECT id FROM run")) == 1


@staged
async def test_a_long_timeout_fires_on_time(world, *servers):
    lasted = []

    async def hang(task):
        began = world.loop.time()
        try:
            await asyncio.Future()
        finally:
            lasted.append(world.loop.time() - began)

    for server in servers:
        server.executor.connectors["http"] = SimpleNamespace(run=hang)
    for number in range(4):  # each at another point between two heartbeats
        await world.ask(StartRun(DEFAULT_TENANT, "callbacks", f"key:{number}"))
        await asyncio.sleep(0.6)
    await asyncio.sleep(13)

    assert lasted == pytest.approx([12] * 4, abs=0.01)
    runs = [world.stored(run_id) for (run_id,) in world.rows("SELECT id FROM run")]
    assert [run.visits[-1].attempts[0].error for run in runs] == ["it timed out after 12 s"] * 4
