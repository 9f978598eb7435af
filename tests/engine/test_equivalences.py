"""For generated flows, ways of running that must agree: the same calls go out, and the same variables are left."""

import itertools
import random
import zlib
from collections import Counter

import pytest

from batonflow.schemas.errors import Conflict
from tests.engine.driver import Engine, request
from tests.support.diagrams import call as call_activity
from tests.support.diagrams import chain, each, element, id_of, path, subprocess

START_VALUES = {"items": [3, 1, 2], "total": 0, "most": 0, "a": 5, "b": 6}


def service(path):
    return zlib.crc32(path.encode()) % 1000


class Flow:
    """A body reads only what was set before it in its own pass or outside its loop, so its passes are independent.

    The same seed gives the same flow in each `style` of loop.
    """

    def __init__(self, seed, style=None):
        self.rng, self.style, self.children = random.Random(seed), style, {}
        self.ids = (f"n{number}" for number in itertools.count())
        nodes = self.body(2, ["a", "b"], ["a", "b"])
        self.xml = chain(*nodes, request("report", "report/${total}/${most}/${a}/${b}"))

    def body(self, depth, readable, writable):
        readable, writable = list(readable), list(writable)
        return [self.node(depth, readable, writable) for _ in range(self.rng.randint(2, 4))]

    def node(self, depth, readable, writable):
        rng, id = self.rng, next(self.ids)
        kind = rng.choice(["set", "set", "add", "send"] + ["loop", "scope", "fork"] * min(depth, 1))
        reads = "/".join(f"${{{name}}}" for name in rng.sample(readable, 2))
        if kind == "set":
            name = rng.choice([*writable, f"v{id}"])
            readable += [name] if name not in readable else []
            writable += [name] if name not in writable else []
            return request(id, f"{id}/{reads}", {name: "${result}"})
        if kind == "add":
            return request(id, f"{id}/{reads}", {"total": "${total + result}"} | self.most())
        if kind == "send":
            return request(id, f"{id}/{reads}")
        if kind == "scope":
            return subprocess(id, *self.body(depth - 1, readable, writable))
        if kind == "fork":
            branches = [self.body(depth - 1, readable, []) for _ in range(2)]
            flows = "".join(path(f"{id}s", *map(id_of, nodes)) for nodes in branches)
            return element("subProcess", id, element("startEvent", f"{id}s"), *itertools.chain(*branches), flows)
        return self.loop(id, depth, readable)

    def most(self):
        """Children that run at once can add to a value, but cannot otherwise build on it."""
        wanted = self.rng.random() < 0.3
        return {"most": "${result > most ? result : most}"} if wanted and self.style is None else {}

    def loop(self, id, depth, readable):
        sequential = {"sequential": True, "parallel": False}.get(self.style, self.rng.random() < 0.5)
        loop = each("${items}", f"i{id}", sequential, width=self.rng.choice([1, 2, 9]))
        nodes = self.body(depth - 1, [*readable, f"i{id}"], [])
        if self.style == "call":
            self.children[id] = chain(*nodes)
            return call_activity(id, id, loop=loop)
        return subprocess(id, *nodes, loop=loop)

    def play(self, seed):
        engine = Engine(service, seed, reloads=False)
        for job, xml in self.children.items():
            engine.publish(xml, job)
        run = engine.start(self.xml, **START_VALUES)
        assert run.status == "succeeded", run.step.run.error
        return run, engine.take_sent()


@pytest.mark.parametrize("styles", [("sequential", "parallel"), ("subprocess", "call")], ids="-".join)
def test_independent_passes_agree_however_they_run(styles):
    for seed in range(60):
        (one, sent), (other, other_sent) = (Flow(seed, style).play(seed) for style in styles)
        assert (one.variables, sent) == (other.variables, other_sent), seed


@pytest.mark.parametrize("style", [None, "call"])
def test_a_rerun_from_any_node_agrees_with_the_first_run(style):
    agreed = refused = 0
    for seed in range(40):
        first, sent = Flow(seed, style).play(seed)
        rng, run = random.Random(seed), first
        for _ in range(6):
            run = first if rng.random() < 0.5 else run
            node = rng.choice(run.step.run.visits[1:]).node.id
            try:
                run = run.rerun(node)
            except Conflict as refusal:
                assert "built most on" in str(refusal), seed
                refused += 1
                continue
            again = first.engine.take_sent()
            assert (run.status, run.variables) == ("succeeded", first.variables), (seed, node)
            assert not Counter(again) - Counter(sent), (seed, node)
            assert any(path.startswith("report/") for path in again) or node == "end", (seed, node)
            agreed += 1
    assert refused < agreed / 5
