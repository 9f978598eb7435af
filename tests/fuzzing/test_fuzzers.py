"""A moment of each fuzzer, and proof that the search notices faults."""

import tracemalloc

import pytest

from tests.fuzzing import search
from tests.fuzzing.search import Search
from tests.fuzzing.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_inputs_get_a_result_or_a_clear_refusal(name):
    fuzzer = Search(TARGETS[name], seed=1)
    seeds = TARGETS[name].seeds()
    for text in seeds[:: 1 + len(seeds) // 100]:
        assert fuzzer.attempt(text) is None, text
    for _ in range(300):
        text = fuzzer.next_input()
        assert fuzzer.attempt(text) is None, text
    assert fuzzer.edges > 100


def test_a_crash_and_a_hang_are_findings(monkeypatch):
    def check(text):
        while text == "hang":
            pass
        int(text)

    monkeypatch.setattr(search, "SECONDS_PER_INPUT", 0.05)
    fuzzer = Search(TARGETS["cron"]._replace(check=check), seed=1)
    assert fuzzer.attempt("1") is None
    assert fuzzer.attempt("x")[0].startswith("ValueError")
    assert fuzzer.attempt("hang")[0].startswith("TooSlow")


def test_mutating_a_long_input_takes_little_memory():
    fuzzer = Search(TARGETS["cron"], seed=1)
    fuzzer.kept.append("a " + "9" * 5000)
    tracemalloc.start()
    try:
        for _ in range(2000):
            fuzzer.next_input()
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
