"""Hands out a test's stubs, and keeps what was asked of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas.errors import Problem
from batonflow.schemas.job_tests import Stub
from batonflow.schemas.values import Variables
from batonflow.testing.names import key_for
from batonflow.testing.reading import Case

Passes = tuple[int, ...]  # which pass of each loop around a visit and its callers, outermost first


class BadStub(Exception):
    """The test is wrong, so the run's own error handling must not make up for it."""


def duration_ms(stub: Stub) -> int:
    return parse_duration_ms(stub.takes) if stub.takes else 0


class Stubs:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.problems: list[Problem] = []  # any of them ends the test
        self.inputs: dict[tuple[str, str], list[tuple[Passes, Variables]]] = defaultdict(list)  # by run and node
        self.sent: dict[str, Variables] = {}  # messages by id, which for a node's is run:visit
        self.used_keys: set[tuple[str, str]] = set()  # of `conditions` and `real`
        self.passes_of_call: dict[str, Passes] = {}  # by the called run
        self._asked: Counter[tuple[str, str, Passes]] = Counter()
        self._used: set[int] = set()

    def refuse(self, element: str, cause: str) -> None:
        if (problem := self.case.problem(element, str(cause))) not in self.problems:
            self.problems.append(problem)

    def key(self, job: str, name: str) -> str | None:
        return key_for(self.case.test.stubs, self.case, job, name)

    def label(self, job: str, name: str) -> str:
        return name if job == self.case.job else f"{job}.{name}"

    def is_real(self, job: str, name: str) -> bool:
        """Of `node` and `job.node`, the more exact name decides."""
        test = self.case.test
        key = key_for({*test.real, *test.stubs, *test.conditions}, self.case, job, name)
        if key in test.real:
            self.used_keys.add(("real", key))
        return key in test.real

    def passes(self, run: Run, visit: Visit) -> Passes:
        own = [each.index for each in visit.outwards() if each.index is not None]
        return (*self.passes_of_call.get(run.id, ()), *reversed(own))

    def take(self, job: str, name: str, run_id: str = "", passes: Passes = ()) -> Stub:
        """A lone stub serves every attempt. A list is used up, afresh in each run and each pass."""
        if (key := self.key(job, name)) is None:
            label = self.label(job, name)
            raise BadStub(f"{label} would reach outside. Give it a stub, such as `{label}: {{}}`, or list it in `real`")
        stubs, left = self.case.test.stubs[key], list(passes)
        while choices := stubs[0].passes:
            if not left:
                raise BadStub("it has `passes`, but the node is in no loop at that depth")
            if left[0] >= len(choices) or not choices[left[0]]:
                raise BadStub(f"pass {left[0] + 1} has no stub in `passes`")
            stubs = choices[left.pop(0)]
        number = self._asked[run_id, name, passes] if len(stubs) > 1 else 0
        self._asked[run_id, name, passes] += 1
        if number >= len(stubs):
            raise BadStub(f"attempt {number + 1} has no stub, as the list has only {len(stubs)}")
        self._used.add(id(stubs[number]))
        return stubs[number]

    def unused(self) -> Iterator[Problem]:
        test = self.case.test
        for key, stubs in test.stubs.items():
            parts = list(self._parts(stubs, ""))
            idle = [part for part, stub in parts if id(stub) not in self._used]
            if idle:
                what = "this stub" if len(idle) == len(parts) else f"its{idle[0]}"
                yield self.case.problem(f"stubs.{key}", f"nothing used {what}")
        for section, keys in (("conditions", test.conditions), ("real", test.real)):
            for key in keys:
                if (section, key) not in self.used_keys:
                    yield self.case.problem(f"{section}.{key}", "nothing used it")

    def _parts(self, stubs: list[Stub], within: str) -> Iterator[tuple[str, Stub]]:
        for number, each in enumerate(stubs[0].passes, 1):
            yield from self._parts(each, f"{within} pass {number}") if each else ()
        for number, stub in enumerate(() if stubs[0].passes else stubs, 1):
            yield (f"{within} attempt {number}" if len(stubs) > 1 else within), stub
