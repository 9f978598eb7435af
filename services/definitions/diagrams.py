"""The diagrams of a bundle, and the definitions that their nodes name."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from batonflow.engine.bpmn.reader import read_new_plan
from batonflow.engine.inputs import written_references
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.storage.catalog.kinds import CONNECTION, SNIPPET, Kind
from batonflow.storage.catalog.snippets import split_reference


def file_of(bundle: Bundle, job: str) -> str:
    return bundle.places.get(f"flows.{job}", (f"{job}.bpmn", None))[0]


def compile_flows(bundle: Bundle) -> tuple[dict[str, Plan], list[Problem]]:
    plans: dict[str, Plan] = {}
    problems: list[Problem] = []
    for job, xml in bundle.flows.items():
        try:
            plans[job] = read_new_plan(xml, job)
            found = plans[job].warnings
        except BadInput as error:
            found = error.problems or [Problem(str(error))]
        problems += (replace(problem, file=file_of(bundle, job)) for problem in found)
    return plans, problems


def named_by(plan: Plan) -> Iterator[tuple[Node, Kind[Any], str]]:
    """The connections and snippets that are named outright, and not by an expression."""
    for node in plan.nodes.values():
        for what, written in written_references(node.task.build_inputs).items() if node.task else ():
            yield node, CONNECTION if what == CONNECTION.name else SNIPPET, split_reference(written)[0]
