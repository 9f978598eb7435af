import hashlib
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from batonflow.actors.admission import dependants
from batonflow.actors.correlation.deliveries import Delivery
from batonflow.actors.resources import keeper
from batonflow.actors.triggers.wrong_clock import Setback
from batonflow.engine.machine import resources, tasks
from batonflow.schemas.messages.base import partition_of_text
from batonflow.schemas.messages.runs import StartRun
from batonflow.storage.databases import sqlite_connection
from batonflow.storage.tables import inputs, messages
from tests.simulation.scenarios import Days, Flows, Messages, Resources, Triggers
from tests.simulation.world import ODDS, simulate

SEEDS_AT_A_TIME = 100


@pytest.mark.parametrize("first", range(0, 200, SEEDS_AT_A_TIME))
def test_no_seed_breaks_a_guarantee(first):
    seen = Counter()
    for seed in range(first, first + SEEDS_AT_A_TIME):
        outcome = simulate(seed)
        assert not outcome.violations, f"python -m tests.simulation --first {seed} --seeds 1 --trace"
        seen += outcome.seen
    assert set(seen) >= {*ODDS, "commit landing late", "fenced commit", "callback", "terminate", "complete", "retry"}
    assert set(seen) >= {"missed fire", "skip: skipped", "replace: terminated", "gave up", "delivered alert"}
    assert seen["a full resource"] and seen["redo"] and seen["waive"] and seen["rerun of an input"] and seen["message"]


def digest_of_traces():
    return hashlib.sha256(repr([simulate(seed).trace for seed in range(12)]).encode()).hexdigest()


def test_a_seed_replays_exactly_here_and_in_other_processes():
    assert simulate(1).trace == simulate(1).trace != simulate(2).trace
    code = "from tests.simulation.test_simulation import digest_of_traces; print(digest_of_traces())"
    here = digest_of_traces()
    for hash_seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        there = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2])
        assert there.decode().strip() == here


def some_seed_finds(violation, *scenarios):
    return any(violation in found for seed in range(400) for found in simulate(seed, scenarios).violations)


def test_it_fails_without_the_fence(monkeypatch):
    monkeypatch.setattr(sqlite_connection, "FENCE", "SELECT 1")
    assert some_seed_finds("two writers", Flows)


def test_it_fails_without_the_claim_id(monkeypatch):
    monkeypatch.setattr(tasks, "_attempt_of", lambda visit, message: visit.attempts[-1] if visit.attempts else None)
    assert some_seed_finds("started twice", Flows)


def test_it_fails_if_fires_are_spread_over_the_partitions(monkeypatch):
    monkeypatch.setattr(StartRun, "partition", lambda start, count: partition_of_text(start.cause, count))
    assert some_seed_finds("out of order", Triggers)


def test_it_fails_if_an_early_run_keeps_its_cause(monkeypatch):
    monkeypatch.setattr(Setback, "_disown", lambda *arguments: None)
    assert some_seed_finds("has not run on its day", Triggers)


def test_it_fails_if_a_new_keeper_forgets_the_holders(monkeypatch):
    read = keeper.read_resource_claims

    async def only_those_that_wait(*arguments):
        return [row for row in await read(*arguments) if not row[0]]

    monkeypatch.setattr(keeper, "read_resource_claims", only_those_that_wait)
    assert some_seed_finds("exceeded", Flows, Resources)


def test_it_fails_if_an_unknown_outcome_releases_its_claim(monkeypatch):
    monkeypatch.setattr(resources, "_KEEPING", ("claiming", "queued", "running", "waiting"))
    assert some_seed_finds("exceeded", Flows, Resources)


def test_it_fails_if_being_outdated_does_not_spread(monkeypatch):
    monkeypatch.setattr(inputs, "_USERS_AT_ANY_DEPTH", "SELECT 1 FROM run_input WHERE run = ANY($1) AND 0")
    assert some_seed_finds("outdated", Days)


def test_it_fails_if_a_success_wakes_no_one(monkeypatch):
    monkeypatch.setattr(dependants, "wakes_for_dependants", lambda *arguments: [])
    assert some_seed_finds("stuck", Days)


def test_it_fails_if_a_declined_message_counts_as_delivered(monkeypatch):
    monkeypatch.setattr(Delivery, "was_taken", True)
    assert some_seed_finds("not what the runs took", Messages)


def test_it_fails_if_a_new_correlator_forgets_the_messages_on_their_way(monkeypatch):
    monkeypatch.setattr(messages, "_PENDING_MATCHES", messages._PENDING_MATCHES + " AND 0")
    assert some_seed_finds("stuck", Messages)
