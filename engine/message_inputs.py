"""Which of a run's variables a message condition may set, in the run itself and in those that repeat it."""

from collections.abc import Collection

from msgspec.structs import replace

from batonflow.schemas.runs import MessageInputs, RunSpec
from batonflow.schemas.values import Variables


def defaulted(spec: RunSpec, but: Collection[str] = ()) -> tuple[str, ...]:
    """The parameters that no one gave a value."""
    return tuple(name for name in spec.declared if name not in spec.given and name not in but)


def variables_to_repeat(spec: RunSpec, read: MessageInputs | None) -> Variables:
    """A rerun from a node has kept what its gates gave the earlier run. A whole rerun of it reads that afresh.

    So it does a given value that the messages which the run has `read` had changed.
    """
    kept = set(spec.message_inputs.names if spec.message_inputs else ())
    kept.update(name for name in (read.names if read else ()) if name in (spec.given_at or ()))
    return {name: value for name, value in spec.variables.items() if name not in kept}


def kept_inputs(inputs: MessageInputs | None, given: Collection[str]) -> MessageInputs | None:
    return inputs and replace(inputs, names=[name for name in inputs.names if name not in given])
