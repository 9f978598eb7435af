"""A generated list of steps runs on the state machine as a direct reading of it says."""

import itertools
import random
import re
import zlib

import pytest
import yaml

from batonflow.definitions import read_folder
from tests.engine.driver import SERVICE, Engine, Fails
from tests.support.steps import check_layout

LISTS = {"none": [], "one": [7], "three": [1, 2, 3]}


def answer(path):
    return zlib.crc32(path.encode()) % 9


def is_refused(path):
    return path.startswith("bad") or (path.startswith("flaky") and answer(path) < 4)


def results_of(step):
    """The variables that a task, or the tasks in a group or loop, set whenever all goes well."""
    yield from (name for name in step.get("set", ()) if name != "total")
    for inner in step.get("steps", ()):
        yield from results_of(inner)


class Generator:
    """Where work runs side by side, its order is free. So no error leaves it, and it tests no changing variable."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), itertools.count()

    def steps(self, depth, items=(), shared=False, may_fail=True, least=1):
        steps = []
        for _ in range(self.rng.randint(least, 3)):
            steps.append(step := self.step(depth, items, shared, may_fail))
            if "catch" in step and (names := list(results_of(step))):  # it shows what the step has left
                id = f"s{next(self.numbers)}"
                url = f"{SERVICE}good/{id}" + "".join(f"/${{{item}}}" for item in items)
                url += "".join(f"/${{{name} == null ? 'null' : {name}}}" for name in names)
                steps.append({"id": id, "type": "http", "url": url, "set": {"total": "${total + result}"}})
        return steps

    def step(self, depth, items, shared, may_fail):
        rng, id = self.rng, f"s{next(self.numbers)}"
        kinds = ["task", "task", "task", "set", "wait", *["fail"] * (may_fail and rng.random() < 0.3)]
        kind = rng.choice(kinds + ["if", "if", "parallel", "for_each", "for_each", "group"] * (depth > 0))
        codes = rng.sample(["odd", "even", "else"], rng.randint(1, 3)) if rng.random() < 0.3 else []
        codes = ["else"] if items and not shared and rng.random() < 0.5 else codes
        inner_may_fail = may_fail or "else" in codes
        if kind == "set":
            return {"set": {"total": "${total + 100}"}}
        if kind == "wait":
            return {"id": id, "wait": "PT1M"}
        if kind == "fail":
            return {"fail": rng.choice(["odd", "even"])}
        if kind == "if":
            name = rng.choice([*items, "fixed", *["total"] * (not shared)])
            step = {"if": f"${{{name} % 2 == 0}}", "then": self.steps(depth - 1, items, shared, may_fail, 0)}
            return step | ({"else": self.steps(depth - 1, items, shared, may_fail, 0)} if rng.random() < 0.6 else {})
        if kind == "parallel":
            branches = [self.steps(depth - 1, items, True, False) for _ in range(rng.randint(1, 3))]
            return {"parallel": [each[0] if len(each) == 1 else each for each in branches]}
        if kind == "task":
            outcomes = ["flaky", "flaky", "good"] if items else ["bad", *["good"] * 4]
            path = "/".join([rng.choice(outcomes) if inner_may_fail else "good", id])
            url = SERVICE + path + "".join(f"/${{{item}}}" for item in items)
            step = {"id": id, "type": "http", "url": url, "set": {"total": "${total + result}"}}
            if not shared:
                step["set"][f"got_{id}"] = "${result}"
        elif kind == "group":
            step = {"steps": self.steps(depth - 1, items, shared, inner_may_fail)}
        else:
            width = rng.choice([1, 1, 2, 5])
            inner = self.steps(depth - 1, (*items, id), shared or width > 1, inner_may_fail and width == 1)
            step = {"for_each": rng.choice([*LISTS, [4, 5]]), "as": id, "steps": inner}
            step |= {"width": width} if width > 1 else {}
        if codes:
            handlers = {code: self.steps(depth - 1, items, shared, may_fail, 0) for code in codes}
            step["catch"] = handlers["else"] if codes == ["else"] else handlers
        return step


class Raised(Exception):
    pass


class Reading:
    """`before` has each call that is made, with the calls that must have come just before it."""

    def __init__(self, names):
        self.names, self.before, self.latest = dict(names), {}, set()
        self.passes, self.set_in, self.cleared = (), {}, 0

    def steps(self, steps):
        for step in steps if isinstance(steps, list) else [steps]:
            try:
                self.step(step)
            except Raised as error:
                catch = step.get("catch", {})
                handler = catch if isinstance(catch, list) else catch.get(error.args[0], catch.get("else"))
                if handler is None:
                    raise
                for name in results_of(step):
                    if any(theirs != own for theirs, own in zip(self.set_in.get(name, ()), self.passes, strict=False)):
                        self.names[name] = "null"
                        self.cleared += 1
                self.steps(handler)

    def step(self, step):
        if "url" in step:
            path = re.sub(r"\$\{(\w+).*?}", lambda name: str(self.names[name[1]]), step["url"].removeprefix(SERVICE))
            self.before[path], self.latest = self.latest, {path}
            if is_refused(path):
                raise Raised("refused")
            for name in results_of(step):
                self.names[name], self.set_in[name] = answer(path), self.passes
            self.names["total"] += answer(path)
        elif "set" in step:
            self.names["total"] += 100
        elif "fail" in step:
            raise Raised(step["fail"])
        elif "if" in step:
            self.steps(step["then"] if self.names[step["if"][2:].split()[0]] % 2 == 0 else step.get("else", []))
        elif "parallel" in step:
            self.side_by_side([({}, branch) for branch in step["parallel"]])
        elif "for_each" in step:
            items = step["for_each"] if isinstance(step["for_each"], list) else LISTS[step["for_each"]]
            passes = [({step["as"]: item}, step["steps"]) for item in items]
            for together in [passes] if "width" in step else ([each] for each in passes):
                self.passes += (object(),)
                try:
                    self.side_by_side(together)
                finally:
                    self.passes = self.passes[:-1]
        elif "steps" in step:
            self.steps(step["steps"])

    def side_by_side(self, branches):
        start, ends = self.latest, set(self.latest)
        for names, steps in branches:
            self.latest = start
            self.names |= names
            self.steps(steps)
            ends |= self.latest
        self.latest = ends


def service(path):
    if is_refused(path):
        raise Fails
    return answer(path)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_steps_do_what_they_say(tmp_path, first):
    outcomes, cleared = set(), 0
    for seed in range(first, first + 50):
        if seed % 4:
            steps = Generator(seed).steps(depth=3)
        else:
            steps = [{"id": "all", "for_each": [1, 2, 3, 4], "as": "n", "steps": Generator(seed).steps(2, ("n",))}]
        text = yaml.safe_dump({"steps": steps}, default_flow_style=seed % 2 == 0, sort_keys=seed % 3 == 0)
        (tmp_path / "job.yaml").write_text(text)
        xml = read_folder(tmp_path).flows["job"]
        check_layout(xml)

        names = {"total": 0, "fixed": seed, **LISTS, **dict.fromkeys(re.findall(r"got_\w+", text), "first")}
        reading, status = Reading(names), "succeeded"
        try:
            reading.steps(steps)
        except Raised:
            status = "failed"
        engine = Engine(service, seed, reloads=False)
        run = engine.start(xml, **names)
        while run.status == "running" and engine.now < 10**8:
            engine.advance(1)

        assert all("never raises" in each.cause for each in engine.plans["job"].warnings), text  # no task raises `odd`
        assert (run.status, sorted(engine.sent)) == (status, sorted(reading.before)), text
        order = {path: number for number, path in enumerate(engine.sent)}
        assert all(order[earlier] < order[path] for path, each in reading.before.items() for earlier in each), text
        assert status == "failed" or run.variables["total"] == reading.names["total"], text
        outcomes.add(status)
        cleared += reading.cleared
    assert outcomes == {"succeeded", "failed"}
    assert cleared
