"""A bundle's diagrams, and what a job or flow refers to. A missing name is only a warning: it may be saved later."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from batonflow.engine.bpmn.reader import read_new_plan
from batonflow.engine.graphs import add_components, way_between
from batonflow.engine.inputs import written_input, written_references
from batonflow.engine.machine.reach import called_job
from batonflow.engine.parameters import DATED, has_default
from batonflow.engine.plan import Kind as NodeKind
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.conditions import Condition, JobCondition, MessageCondition, SqlCondition
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.nodes.script import listed_names
from batonflow.schemas.operations import Holds
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.sentences import say
from batonflow.schemas.triggers import MessageTrigger
from batonflow.schemas.values import as_text
from batonflow.services.conditions import kind_of
from batonflow.services.definitions.flow_places import in_flow
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CONNECTION, HOLDS, JOB, RESOURCE, SNIPPET, Kind
from batonflow.storage.catalog.ownership import check_connection
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.catalog.projects import home_of
from batonflow.storage.catalog.snippets import split_reference

_MOST_CYCLES = 20

Parameters = Mapping[str, Parameter]


def compile_flows(bundle: Bundle) -> tuple[dict[str, Plan], list[Problem]]:
    plans: dict[str, Plan] = {}
    problems: list[Problem] = []
    for job, xml in bundle.flows.items():
        try:
            plans[job] = read_new_plan(xml, job)
            found = plans[job].warnings
        except BadInput as error:
            found = error.problems or [Problem(str(error))]
        problems += (in_flow(bundle, job, problem) for problem in found)
    return plans, problems


def named_by(plan: Plan) -> Iterator[tuple[Node, Kind[Any], str]]:
    """The connections, snippets and resources that are named outright, and not by an expression."""
    for node in plan.nodes.values():
        for what, written in written_references(node.task.build_inputs).items() if node.task else ():
            yield node, SNIPPET if what == "snippet" else CONNECTION, split_reference(written)[0]
        yield from ((node, RESOURCE, name) for name in (node.task.resources if node.task else ()))
        if node.task and node.task.node_type == "script":
            for name in listed_names(written_input(node.task.build_inputs, "connections")):
                yield node, CONNECTION, name


class References:
    """Warns of the jobs, connections, snippets and variables that a job or flow names and that do not exist."""

    def __init__(self, definitions: Definitions, tenant: str, bundle: Bundle | None = None) -> None:
        """`definitions` holds the bundle's, but for its flows and snippets."""
        self._definitions = definitions
        self._tenant = tenant
        self._bundled: dict[Kind[Any], Any] = {JOB: bundle.flows, SNIPPET: bundle.snippets} if bundle else {}
        self._components: dict[str, str] = {}
        self._cycles_named = 0

    def _missing(self, kind: Kind[Any], name: str) -> Iterator[str]:
        if name not in self._bundled.get(kind, ()) and self._definitions.get(kind, self._tenant, name) is None:
            yield say("there is no {kind} named {name}", kind=say(kind.name), name=name[:100])

    def of_flow(self, job: str, plan: Plan) -> Iterator[Problem]:
        calls = ((node, JOB, name) for node in plan.nodes.values() if (name := called_job(node)) and name != job)
        named = (each for each in named_by(plan) if each[1] is not RESOURCE)  # an unknown one of those is an error
        for node, kind, name in (*named, *calls):
            yield from (Problem(cause, "", node.id, node.line, None, "warning") for cause in self._missing(kind, name))
        yield from self._missing_trigger(job, plan.start)
        yield from received_twice(self._definitions.get(JOB, self._tenant, job) or Job(), plan)
        home = home_of(self._definitions, self._tenant, job)
        for node, kind, name in named_by(plan):
            try:
                if kind is CONNECTION:
                    check_connection(self._definitions, self._tenant, name, home)
            except BadInput as refusal:
                yield Problem(refusal.args[0], "", node.id, node.line, None, "warning")
        parameters = functools.partial(parameters_of, self._definitions, self._tenant)
        for node, _, cause in overridden_dates(job, plan, parameters):
            yield Problem(cause, "", node.id, node.line, None, "warning")
        for day, nodes in (self._definitions.get(HOLDS, self._tenant, job) or Holds()).by_date.items():
            for held in nodes:
                if not plan.names(held):
                    cause = say(
                        "{held} is held for {day}, and this flow has no such node, so that date's runs will wait",
                        held=held,
                        day=day,
                    )
                    yield Problem(cause, say("Hold the node that took its place, then release it"), severity="warning")

    def _missing_trigger(self, job: str, start: Node) -> Iterator[Problem]:
        triggers = (self._definitions.get(JOB, self._tenant, job) or Job()).triggers.values()
        messages = [each.message for each in triggers if isinstance(each, MessageTrigger)]
        if start.started_by and start.started_by not in messages:
            cause = say("no trigger starts the job on the message {name}", name=start.started_by[:100])
            remedy = say("Give the job a trigger of type message, so that each message starts a run")
            yield Problem(cause, remedy, start.id, start.line, None, "warning")

    def of_job(self, job: Job) -> Iterator[tuple[str, str]]:
        """Each element within a valid job, and its warning."""
        yield from (("after", cause) for name in job.after for cause in self._missing(JOB, name))
        for name, condition in job.conditions.items():
            yield from ((f"conditions.{name}", cause) for cause in self.of_condition(condition, job))
        for name, parameter in job.parameters.items():
            if parameter.type == "sql":
                query = SqlCondition(connection=parameter.connection or "", sql=as_text(parameter.value))
                yield from ((f"parameters.{name}", cause) for cause in self.of_condition(query, job))

    def of_condition(self, condition: Condition, job: Job | None) -> Iterator[str]:
        if isinstance(condition, JobCondition):
            yield from self._missing(JOB, condition.job)
        if job:
            kind = kind_of(condition)
            connection = self._definitions.get(CONNECTION, self._tenant, kind.connection or "")
            yield from self._undeclared(kind.required_variables(connection), job)

    def _undeclared(self, names: set[str], job: Job) -> Iterator[str]:
        given = [{*each.variables, getattr(each, "key_variable", None)} for each in job.triggers.values()]
        for name in sorted(names - {"run", "execution", *parameters_of(self._definitions, self._tenant, job)}):
            if not given or any(name not in variables for variables in given):
                yield say("there is no parameter named {name}, so each start must give that variable", name=name[:100])

    def refuse_cycle(self, job: str, awaited: str) -> None:
        """Jobs that wait for each other's success on one business date would all wait for ever."""
        if job not in self._components:
            add_components(job, self._awaited_by, self._components)
        if self._components[job] == self._components[awaited] and self._cycles_named < _MOST_CYCLES:
            self._cycles_named += 1
            cycle = [job, *way_between(awaited, job, self._awaited_by)]
            raise BadInput(say("the jobs would wait for each other in a cycle: {cycle}", cycle=" > ".join(cycle)))

    def _awaited_by(self, name: str) -> list[str]:
        job = self._definitions.get(JOB, self._tenant, name) or Job()
        return job.after + job.jobs_in_conditions()


def received_twice(job: Job, plan: Plan) -> Iterator[Problem]:
    """Each node that receives a message for which the job has a condition too."""
    on_messages = ((name, each) for name, each in job.conditions.items() if isinstance(each, MessageCondition))
    conditions = {" ".join(each.message.split()): name for name, each in on_messages}
    for node in plan.nodes.values() if conditions else ():
        if node.message and node.kind is not NodeKind.SEND and node.message.name in conditions:
            cause = say(
                "node {node} takes the oldest message {message} that the job has not had, but the condition {name} "
                "gives the run the variables of the newest",
                node=node.id,
                message=node.message.name,
                name=conditions[node.message.name],
            )
            remedy = say("Remove the node, unless it waits for another message")
            yield Problem(cause, remedy, node.id, node.line, None, "warning")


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
    """Each call whose parent's date parameter replaces the child's different one, with the child and the warning."""
    for node in plan.nodes.values():
        if node.call and node.call.pass_all and (child := called_job(node)):
            own = parameters_of(child)
            for name in _overridden(parameters_of(job), own):
                if name not in dict(node.call.inputs):
                    cause = say(
                        "job {job} passes its own {name} to {child}, in place of that job's {own}",
                        job=job,
                        name=name,
                        child=child,
                        own=_rule(own[name])[0],
                    )
                    yield (
                        node,
                        child,
                        say("{cause}. Rename one of them, or pass it as an input if that is meant", cause=cause),
                    )


def possible_parents(saved: Mapping[str, Parameters], everyone: Mapping[str, Parameters]) -> set[str]:
    """The jobs whose flows would get the warning if they called, or were, one of the saved jobs."""
    by_rule: dict[str, dict[tuple[str, str | None], list[str]]] = defaultdict(lambda: defaultdict(list))
    for job, parameters in everyone.items():
        for name, parameter in parameters.items():
            by_rule[name][_rule(parameter)].append(job)
    names = {name for parameters in saved.values() for name, each in parameters.items() if each.type in DATED}
    return {job for name in names if len(by_rule[name]) > 1 for jobs in by_rule[name].values() for job in jobs}
