"""The diagrams of a bundle, and the definitions that their nodes name."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from engine.bpmn import read_plan
from engine.inputs import written_input, written_references
from engine.plan import Node, Plan
from schemas.definitions import Bundle
from schemas.errors import BadInput, Problem
from transport.catalog.kinds import CONNECTION, SNIPPET, Kind
from transport.catalog.snippets import split_reference


def file_of(bundle: Bundle, job: str) -> str:
    return bundle.places.get(f"flows.{job}", (f"{job}.bpmn", None))[0]


def compile_flows(bundle: Bundle) -> tuple[dict[str, Plan], list[Problem]]:
    plans: dict[str, Plan] = {}
    problems: list[Problem] = []
    for job, xml in bundle.flows.items():
        try:
            plan = read_plan(xml, job)
            if refused := list(_unrunnable_sql(plan)):
                raise BadInput(refused[0].cause, [*refused, *plan.warnings])
            plans[job], found = plan, plan.warnings
        except BadInput as error:
            found = error.problems or [Problem(str(error))]
        problems += (replace(problem, file=file_of(bundle, job)) for problem in found)
    return plans, problems


def _unrunnable_sql(plan: Plan) -> Iterator[Problem]:
    """Checked only on publishing, since a version that is already stored must still load."""
    for node in plan.nodes.values():
        if node.task and node.task.node_type == "sql":
            from engine.sql import check_runnable

            try:
                check_runnable(written_input(node.task.build_inputs, "sql").strip())
            except BadInput as error:
                yield Problem(str(error), element=node.id, line=node.line)


def named_by(plan: Plan) -> Iterator[tuple[Node, Kind[Any], str]]:
    """The connections and snippets that are named outright, and not by an expression."""
    for node in plan.nodes.values():
        for what, written in written_references(node.task.build_inputs).items() if node.task else ():
            yield node, CONNECTION if what == CONNECTION.name else SNIPPET, split_reference(written)[0]
