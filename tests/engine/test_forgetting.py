"""A run that forgets its past, and is loaded from a snapshot, does exactly what one that remembers would."""

import pytest

from batonflow.engine.machine import forgetting, view
from batonflow.engine.machine.files import place_of
from batonflow.engine.machine.reach import nodes_ahead
from batonflow.engine.machine.snapshots import restore, write_snapshot
from batonflow.engine.machine.stale import stale_names
from batonflow.engine.machine.state import Run
from batonflow.schemas.runs import FINAL
from batonflow.schemas.values import decode_json, encode_json
from tests.engine.test_replay import Driver


class Forgetful(Driver):
    def forget(self):
        run = self.run
        self.forgotten += view.views_of(run, forgetting.forget_visits(run))
        written = decode_json(encode_json(write_snapshot(run, lambda value: None)))
        self.run = self.step.run = Run(run.id, run.plan, run.spec, run.created_at)
        restore(self.run, written, {})


def seen_in(driver):
    run = driver.run
    opened = [(visit.id, place_of(run, visit), stale_names(run, visit)) for visit in run.open.values()]
    ahead = {node.id for node in nodes_ahead(run, lambda visit: False)}
    return encode_json(driver.step.events), driver.step.outbox, opened, ahead, view.encode_view(run, 0)


@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_forgetting_changes_nothing_that_a_run_does_or_shows(first_seed, monkeypatch):
    monkeypatch.setattr(forgetting, "FEWEST_VISITS", 0)
    monkeypatch.setattr(forgetting, "LATEST_KEPT", 0)
    monkeypatch.setattr(view, "MOST_VISITS_SHOWN", 0)
    forgot = 0
    for seed in range(first_seed, first_seed + 40):
        whole, forgetful = Driver(seed, items=7), Forgetful(seed, items=7)
        forgetful.forgotten = []
        for number in range(150):
            if not whole.run.open or whole.run.status in FINAL:
                break
            for driver in (whole, forgetful):
                driver.anything() if number % 3 == 0 else driver.help_along()
            if number % 2:
                forgetful.forget()
                assert seen_in(forgetful) == seen_in(whole), seed
        shown = forgetful.forgotten + view.views_of(forgetful.run, forgetful.run.visits[1:])
        assert sorted(shown, key=lambda each: each.visit) == view.views_of(whole.run, whole.run.visits[1:]), seed
        forgot += len(forgetful.forgotten)
    assert forgot > 50
