import pytest

from batonflow.engine.bpmn import read_plan
from batonflow.engine.machine import tasks
from batonflow.engine.machine.drive import advance, create
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.runs import Callback
from batonflow.schemas.runs import RunSpec
from tests.engine.world import World
from tests.support.diagrams import chain, task


@pytest.mark.parametrize("steps_seen", [0, 1], ids=["no such visit", "no such attempt"])
def test_a_stale_owner_refuses_a_token_from_its_successor(steps_seen):
    plan = read_plan(chain(task("call", "http", {"url": "http://localhost/", "mode": "async"})))
    spec = RunSpec("default", "job", 1, "2025-09-30", "UTC", {}, "salt")
    stale = create("0" * 24, plan, spec, World(has_slot=lambda: False), 1000)
    current = create(stale.run.id, plan, spec, World(has_slot=lambda: True), 1000)
    for step in [current, stale][: steps_seen + 1]:
        advance(step)
    [assignment] = current.effects
    with pytest.raises(Unavailable):
        tasks.on_callback(stale, Callback(stale.run.id, assignment.callback_token, True, {}))
