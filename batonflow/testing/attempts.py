"""What a node type's stand-in is given."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

from batonflow.connectors.base import Task
from batonflow.engine.expressions.faults import suggestion
from batonflow.schemas.job_tests import Stub
from batonflow.schemas.values import Variables
from batonflow.testing.files import StubFiles
from batonflow.testing.stubs import BadStub


@dataclasses.dataclass
class Attempt:
    """One attempt at a stubbed task."""

    task: Task[Any]
    stub: Stub
    files: StubFiles
    inputs: Variables  # what the node got. A stand-in adds what the connector works out
    reach_outside: Callable[[str], Awaitable[None]]  # takes the stub's time, and raises its error, by default this code

    def result(self, **defaults: Any) -> Variables:
        """The stub's fields over these. It can have no others, and none of another type."""
        given = {} if self.stub.result is None else self.stub.result
        if not isinstance(given, dict):
            raise BadStub(f"`result` must be a map, with some of {', '.join(defaults)}")
        for name, value in given.items():
            if name not in defaults:
                hint = suggestion(name, defaults) or f" (it has {', '.join(defaults)})"
                raise BadStub(f"the result of this node has no `{name}`{hint}")
            if defaults[name] is not None and type(value) is not type(defaults[name]):
                kind = {str: "text, so put it in quotes", int: "a whole number", list: "a list", dict: "a map"}
                raise BadStub(f"the result's `{name}` is {kind.get(type(defaults[name]), 'true or false')}")
        return defaults | given
