import pytest

from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.faults.fault_run import CLUSTER, EVERY_FAULT, FaultRun

pytestmark = pytest.mark.timeout(400)


async def test_every_kind_of_fault_loses_and_repeats_nothing():
    async with Deployment(*CLUSTER, nats_nodes=3, claim_timeout=8) as deployment:
        counted = await FaultRun(deployment, 1, longest_fault=0.5).play(EVERY_FAULT, len(EVERY_FAULT), 1000, 0.7)
    assert sorted(counted["faults"]) == sorted(EVERY_FAULT)
    assert counted["callbacks"] == 200


@pytest.mark.parametrize("nats_nodes", [0, 1], ids=["embedded", "cluster"])
async def test_a_lone_server_is_killed_at_random_moments(nats_nodes):
    async with Deployment(EVERY_ROLE, nats_nodes=nats_nodes, claim_timeout=3) as deployment:
        counted = await FaultRun(deployment, 1, longest_fault=0).play(["kill_server"], 4, 400, 0.8)
    assert counted["calls"] >= 800
