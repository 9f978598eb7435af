import pytest

from engine.bpmn import read_plan
from engine.machine import tasks
from engine.machine.drive import create, settle
from schemas.errors import Unavailable
from schemas.messages.runs import Callback
from schemas.runs import RunSpec
from tests.engine.world import World
from tests.support.diagrams import chain, task


@pytest.mark.parametrize("steps_seen", [0, 1], ids=["no such visit", "no such attempt"])
def test_a_stale_owner_refuses_a_token_from_its_successor(steps_seen):
    plan = read_plan(chain(task("call", "http", {"url": "http://localhost/", "mode": "async"})))
    spec = RunSpec("default", "job", 1, "2025-09-30", "UTC", {}, "salt")
    stale = create("0" * 24, plan, spec, World(has_slot=lambda: False), 1000)
    current = create(stale.run.id, plan, spec, World(has_slot=lambda: True), 1000)
    for step in [current, stale][: steps_seen + 1]:
        settle(step)
    [grant] = current.effects
    with pytest.raises(Unavailable):
        tasks.on_callback(stale, Callback(stale.run.id, grant.callback_token, True, {}))
