"""What tasks and call activities do: their inputs, outputs and settings."""

import re

from batonflow.engine.approvals import parse_approvers
from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.names import BATON, BPMN, Element, nearest
from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.inputs import FixedInputs, compile_inputs
from batonflow.engine.inputs.compiler import pattern_problems
from batonflow.engine.names import check_name
from batonflow.engine.plan import Call, Evaluate, Node, Scope, TaskSpec
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.limits import MAX_RETRIES
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import WHOLE_RESULT

_NAMED_INPUT = re.compile(r"input '([^']*)'")
_STEEPEST_BACKOFF = 100
_RESULT = re.compile(r"""\bresult\b(?:(?:\??\.|\[['"])(\w+))?""")
_BLIND_TO_RESULT = (BATON + "input", BPMN + "script", BPMN + "documentation")


def read_outputs(reading: Reading, element: Element) -> list[tuple[str, Evaluate]]:
    return _compile_each(reading, _named(reading, element, "output"), "output")


def read_inputs(reading: Reading, element: Element) -> list[tuple[str, Evaluate]]:
    """The variables that a call or a message takes along."""
    return _compile_each(reading, _named(reading, element, "input"), "input")


def read_approvers(reading: Reading, element: Element) -> tuple[str, ...]:
    approvers: tuple[str, ...] = reading.setting(element, BATON + "approvers", parse_approvers, ())
    for name in approvers:
        if " " in name and not name.startswith("group:"):
            cause = say("has the approver {name}, which counts as one name", name=quoted(name))
            reading.warn(element, cause, say("Put commas between names, or write group: before a group's name"))
    return approvers


def read_call(reading: Reading, element: Element, node: Node) -> Call:
    job = reading.attribute(element, "calledElement")
    if not job:
        reading.error(element, say("has no calledElement"), say("Set it to the name of the job to call"))
    call = Call(
        job=reading.expression(element, job, "calledElement"),
        inputs=read_inputs(reading, element),
        return_all=element.find(f"{BPMN}extensionElements/{BATON}output") is None,
    )
    camunda.read_call(reading, element, node, call)
    return call


def read_task(reading: Reading, element: Element) -> TaskSpec:
    places = _named(reading, element, "input")
    written = {name: reading.text(place) for name, place in places.items()}
    if "delimiter" in places:  # an input of only blanks would count as not given
        written["delimiter"] = {"\t": "tab", " ": "space"}.get(places["delimiter"].text or "", written["delimiter"])
    if element.tag == BPMN + "scriptTask":
        task = TaskSpec("script", _no_inputs)
        _read_script(reading, element, written, places)
    else:
        task = TaskSpec(reading.attribute(element, BATON + "type"), _no_inputs)
    if (inputs_type := NODE_TYPES.get(task.node_type)) is None:
        meant = nearest(task.node_type, NODE_TYPES)
        remedy = (
            say("Did you mean {meant}?", meant=meant)
            if meant
            else say("Set baton:type to one of {node_types}", node_types=", ".join(sorted(NODE_TYPES)))
        )
        cause = (
            say("has the unknown baton:type {node_type}", node_type=quoted(task.node_type))
            if task.node_type
            else say("has no baton:type")
        )
        reading.error(element, cause, remedy)
    else:
        task.timeout_ms = inputs_type.default_timeout_ms
        # Finding them means building the inputs once more, so a node that names none is spared. Mail has a default.
        task.uses_connections = task.node_type == "mail" or not {"connection", "connections"}.isdisjoint(written)
        try:
            task.build_inputs = compile_inputs(inputs_type, written)
        except BadInput as error:
            for problem in error.problems or [Problem(str(error))]:
                named = _NAMED_INPUT.search(problem.cause)
                place = places.get(named[1], element) if named else element
                reading.error(
                    place, say("is not valid: {cause}", cause=problem.cause), problem.remedy or say("Correct the input")
                )
        else:
            task.fixed_inputs = task.build_inputs.inputs if isinstance(task.build_inputs, FixedInputs) else None
            task.needs, task.touches_files = inputs_type.needs(written), inputs_type.touches_files(written)
            for problem in pattern_problems(task.build_inputs):
                cause = say("is not valid: {cause}", cause=problem.cause)
                reading.refuse_if_new(places.get(problem.element or "", element), cause, say("Correct the input"))
    task.result_reads = _result_reads(element)
    task.retries = reading.integer(element, BATON + "retries", task.retries, 0, MAX_RETRIES)
    task.retry_delay_ms = reading.setting(element, BATON + "retryDelay", parse_duration_ms, task.retry_delay_ms)
    task.retry_backoff = reading.setting(element, BATON + "retryBackoff", _backoff, task.retry_backoff)
    task.timeout_ms = reading.setting(element, BATON + "timeout", _timeout_ms, task.timeout_ms)
    task.idempotent = reading.flag(element, BATON + "idempotent")
    task.fail_on_unknown = reading.setting(element, BATON + "onUnknown", _fails_on_unknown, False)
    task.pool = reading.setting(element, BATON + "pool", lambda name: check_name(name, "pool"), None)
    task.resources = reading.setting(element, BATON + "resources", _resource_names, ())
    return task


def _named(reading: Reading, element: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    is_variable = tag == "output" or element.tag not in (BPMN + "serviceTask", BPMN + "scriptTask")
    for entry in reading.extensions(element, BATON + tag):
        name = (reading.variable_name if is_variable else reading.attribute)(entry, "name")
        if name in found:
            reading.error(entry, say("repeats the name {name}", name=quoted(name)), say("Keep one"))
        elif name:
            found[name] = entry
        elif not is_variable:
            reading.error(entry, say("has no name"), say("Say which input it is"))
    return found


def _compile_each(reading: Reading, entries: dict[str, Element], what: str) -> list[tuple[str, Evaluate]]:
    return [
        (name, reading.expression(entry, reading.text(entry), f"{what} {quoted(name)}"))
        for name, entry in entries.items()
    ]


def _result_reads(element: Element) -> tuple[str, ...]:
    """The fields of `result` that the task's outputs and loop name."""
    fields = set()
    for part in element.iter("*"):
        if part.tag not in _BLIND_TO_RESULT:
            for text in (part.text, *(child.tail for child in part), *part.values()):
                fields.update(_RESULT.findall(str(text)))
        if part.get(BATON + "collectInto") and not part.get(BATON + "collect"):
            fields.add(WHOLE_RESULT)
    return tuple(field or WHOLE_RESULT for field in sorted(fields))


def _read_script(reading: Reading, element: Element, written: dict[str, str], places: dict[str, Element]) -> None:
    own = {"language": reading.attribute(element, "scriptFormat")}
    if (script := reading.child(element, BPMN + "script")) is not None:
        own["source"] = script.text or ""
    for name, text in own.items():
        if text.strip():
            if name in written:
                reading.error(
                    places[name], say("gives the script's {name} a second time", name=name), say("Remove the input")
                )
            written[name] = text
    if "language" not in written:
        reading.error(
            element, say("has no scriptFormat"), say("Set it to the script's language, such as bash or python")
        )
        written["language"] = "bash"  # so that the other inputs are still checked


def _no_inputs(scope: Scope) -> NodeInputs:
    raise BadInput(say("the task's inputs did not compile"))


def _backoff(text: str) -> float:
    if not (re.fullmatch(r"[0-9]+(\.[0-9]*)?", text) and 1 <= float(text) <= _STEEPEST_BACKOFF):
        raise BadInput(
            say(
                "{text} is not a number from 1 to {steepest_backoff}",
                text=quoted(text),
                steepest_backoff=_STEEPEST_BACKOFF,
            )
        )
    return float(text)


def _resource_names(text: str) -> tuple[str, ...]:
    return tuple(sorted({check_name(name, "resource") for name in text.replace(",", " ").split()}))


def _timeout_ms(text: str) -> int:
    if not (timeout_ms := parse_duration_ms(text)):
        raise BadInput(say("a timeout of zero would stop every attempt"))
    return timeout_ms


def _fails_on_unknown(text: str) -> bool:
    if text not in ("wait", "fail"):
        raise BadInput(say("{text} is neither wait nor fail", text=quoted(text)))
    return text == "fail"
