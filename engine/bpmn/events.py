"""Event definitions: timers, errors and termination."""

from collections.abc import Mapping

from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.names import BPMN, Element
from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.bpmn.timers import read_timer
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.sentences import say

_TIMER = BPMN + "timerEventDefinition"
_ERROR = BPMN + "errorEventDefinition"
_TERMINATE = BPMN + "terminateEventDefinition"
_ALLOWED = {"endEvent": (_ERROR, _TERMINATE), "intermediateCatchEvent": (_TIMER,), "boundaryEvent": (_TIMER, _ERROR)}


def declared_errors(root: Element) -> dict[str, str]:
    """Each <error>'s code by its id."""
    return {error.get("id", ""): error.get("errorCode", "").strip() for error in root.iterfind(BPMN + "error")}


def has_definition(event: Element) -> bool:
    return any(child.tag.endswith(("EventDefinition", "eventDefinitionRef")) for child in event)


def read_event(reading: Reading, element: Element, node: Node, errors: Mapping[str, str]) -> None:
    if node.kind is Kind.BOUNDARY:
        node.interrupting = reading.flag(element, "cancelActivity", default=True)
    definition = reading.child(element, *_ALLOWED.get(node.tag, ()))
    if definition is None:
        if node.kind is not Kind.PASS and not has_definition(element):
            choices = say("a timer or error event") if node.kind is Kind.BOUNDARY else say("a timer event")
            reading.error(
                element,
                say("has no event definition, so it would never fire"),
                say("Make it {choices}", choices=choices),
            )
    elif definition.tag == _TIMER:
        node.timer = read_timer(reading, definition)
    elif definition.tag == _TERMINATE:
        node.kind = Kind.TERMINATE
    else:
        _read_error(reading, definition, node, errors)


def _read_error(reading: Reading, definition: Element, node: Node, errors: Mapping[str, str]) -> None:
    reference = reading.attribute(definition, "errorRef")
    # The reference is a qualified name. One that names no <error> is itself the code.
    node.error_code = errors.get(reference.rpartition(":")[2], reference) or None if reference else None
    outputs = camunda.error_outputs(reading, definition)
    if node.kind is Kind.BOUNDARY:
        node.outputs.extend(outputs)
        if not node.interrupting:
            node.interrupting = True
            reading.warn(definition, say("always interrupts its activity"), say('Remove cancelActivity="false"'))
        return
    node.kind = Kind.THROW
    if not reference:
        reading.error(definition, say("has no errorRef"), say("Choose the error that it throws"))
    elif node.error_code is None:
        reading.error(
            definition,
            say("throws the error {reference}, which has no errorCode", reference=quoted(reference)),
            say("Give it a code"),
        )
