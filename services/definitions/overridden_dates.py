"""The warning for a call whose parent's date parameter replaces the child's different one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from batonflow.engine.machine.reach import called_job
from batonflow.engine.parameters import DATED, has_default
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.parameters import Parameter

Parameters = Mapping[str, Parameter]


def _rule(parameter: Parameter) -> tuple[str, str | None]:
    value = str(parameter.value or "T").strip().upper()
    return value, None if value == "T" else parameter.calendar


def _overridden(parent: Parameters, child: Parameters) -> list[str]:
    return [
        name
        for name, own in child.items()
        if own.type in DATED and has_default(own) and name in parent and parent[name].type != "secret"
        if _rule(own) != _rule(parent[name]) and (own.value is not None or parent[name].value is not None)
    ]


def overridden_dates(
    job: str, plan: Plan, parameters_of: Callable[[str], Parameters]
) -> Iterator[tuple[Node, str, str]]:
    """Each such call in the job's flow, with the job that it calls and the warning."""
    for node in plan.nodes.values():
        if node.call and node.call.pass_all and (child := called_job(node)):
            own = parameters_of(child)
            for name in _overridden(parameters_of(job), own):
                if name not in dict(node.call.inputs):
                    cause = f"job {job} passes its own {name} to {child}, in place of that job's {_rule(own[name])[0]}"
                    yield node, child, f"{cause}. Rename one of them, or pass it as an input if that is meant"


def possible_parents(saved: Mapping[str, Parameters], everyone: Mapping[str, Parameters]) -> set[str]:
    """The jobs whose flows would get the warning if they called, or were, one of the saved jobs."""
    by_rule: dict[str, dict[tuple[str, str | None], list[str]]] = defaultdict(lambda: defaultdict(list))
    for job, parameters in everyone.items():
        for name, parameter in parameters.items():
            by_rule[name][_rule(parameter)].append(job)
    names = {name for parameters in saved.values() for name, each in parameters.items() if each.type in DATED}
    return {job for name in names if len(by_rule[name]) > 1 for jobs in by_rule[name].values() for job in jobs}
