"""For generated flows with timeouts and coded errors, only a person stops a failed node, and no run gets stuck."""

import pytest

from batonflow.engine.machine.lifecycle import accepts, offered_actions
from batonflow.schemas.runs import FINAL
from tests.engine import test_replay
from tests.support.diagrams import element, path, timer

ERROR = '<errorEventDefinition errorRef="e"/>'


class Flows(test_replay.Flows):
    def boundary(self, host):
        if self.rng.random() < 0.5:
            return super().boundary(host)
        id, end = next(self.ids), next(self.ids)
        event = element("boundaryEvent", id, timer("PT10M"), attachedToRef=host)
        return event + element("endEvent", end, '<errorEventDefinition errorRef="timeout"/>') + path(id, end)


class Driver(test_replay.Driver):
    def feed(self, handle, message):
        failed = [visit for visit in self.run.open.values() if visit.state == "failed" and not visit.stop]
        super().feed(handle, message)
        if getattr(message, "action", None) not in ("fire", "terminate"):
            assert not [visit for visit in failed if visit.stop and visit.state == "failed" and visit.ended_at]

    def help_along(self):
        for visit in self.run.open.values():
            if (
                visit.state == "failed"
                and offered_actions(self.run, visit)[:1] == ["retry"]
                and not accepts(visit, "skip")
            ):
                return self.act("retry", visit.node.id, visit=visit.id)
        return super().help_along()


@pytest.mark.parametrize("first_seed", [50, 600])
def test_no_failed_node_is_stopped_and_every_run_can_end(monkeypatch, first_seed):
    monkeypatch.setattr(test_replay, "Flows", Flows)
    caught = [(ERROR if "error" in definition else definition, stops) for definition, stops in test_replay.CAUGHT]
    monkeypatch.setattr(test_replay, "CAUGHT", caught)
    for seed in range(first_seed, first_seed + 50):
        driver = Driver(seed)
        for number in range(60):
            driver.anything()
            driver.check_subscriptions()
            if number % 10 == 0:
                driver.take_an_offered_action()
                driver.check_replay()
        for _ in range(5000):
            if driver.run.status in FINAL:
                break
            driver.help_along()
        assert (driver.run.status in FINAL, driver.run.open, driver.run.incident_count) == (True, {}, 0), seed
        driver.check_replay()
        driver.check_transitions()
