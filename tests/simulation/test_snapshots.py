from batonflow.actors.runs import actor
from batonflow.actors.runs.journal_writer import JournalWriter
from batonflow.engine.machine import forgetting
from tests.simulation.world import simulate


def test_no_seed_breaks_a_guarantee_when_runs_forget_and_take_snapshots_all_the_time(monkeypatch, caplog):
    monkeypatch.setattr(actor, "snapshot_is_due", lambda stored: stored.events >= 5)
    monkeypatch.setattr(forgetting, "FEWEST_VISITS", 0)
    monkeypatch.setattr(forgetting, "LATEST_KEPT", 0)
    taken, take = [], JournalWriter.take_snapshot
    monkeypatch.setattr(JournalWriter, "take_snapshot", lambda *given: taken.append(take(*given)) or taken[-1])
    for seed in range(15):
        assert not simulate(seed).violations, seed
    assert len(taken) > 100 and "snapshot" not in caplog.text
