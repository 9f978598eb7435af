"""Event definitions: timers, messages, errors, links and termination."""

from collections.abc import Mapping
from typing import NamedTuple

from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.messages import read_message
from batonflow.engine.bpmn.names import BPMN, Element
from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.bpmn.timers import read_timer
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.sentences import say

_TIMER = BPMN + "timerEventDefinition"
_ERROR = BPMN + "errorEventDefinition"
_TERMINATE = BPMN + "terminateEventDefinition"
_MESSAGE = BPMN + "messageEventDefinition"
_LINK = BPMN + "linkEventDefinition"
_CAUGHT = (_TIMER, _MESSAGE, _ERROR)
_ALLOWED = {
    "startEvent": (_MESSAGE,),
    "endEvent": (_ERROR, _TERMINATE, _MESSAGE),
    "intermediateCatchEvent": (_TIMER, _MESSAGE, _LINK),
    "intermediateThrowEvent": (_MESSAGE, _LINK),
    "boundaryEvent": _CAUGHT,
}


class Declared(NamedTuple):
    """What stands outside the process, by id."""

    errors: dict[str, str]  # their codes
    messages: dict[str, Element]


def find_declared(root: Element) -> Declared:
    return Declared(
        {error.get("id", ""): error.get("errorCode", "").strip() for error in root.iterfind(BPMN + "error")},
        {message.get("id", ""): message for message in root.iterfind(BPMN + "message")},
    )


def has_definition(event: Element) -> bool:
    return any(child.tag.endswith(("EventDefinition", "eventDefinitionRef")) for child in event)


def read_event(reading: Reading, element: Element, node: Node, declared: Declared, links: dict[Node, str]) -> None:
    if node.kind is Kind.BOUNDARY:
        node.interrupting = reading.flag(element, "cancelActivity", default=True)
    elif node.handler:
        node.kind, node.interrupting = Kind.CAUGHT, reading.flag(element, "isInterrupting", default=True)
    definition = reading.child(element, *(_CAUGHT if node.handler else _ALLOWED[node.tag]))
    if definition is None:
        if node.kind is not Kind.PASS and not has_definition(element):
            choices = (
                say("a timer or message event") if node.kind is Kind.TIMER else say("a timer, message or error event")
            )
            reading.error(
                element,
                say("has no event definition, so it would never fire"),
                say("Make it {choices}", choices=choices),
            )
    elif definition.tag == _TIMER:
        node.timer = read_timer(reading, definition)
    elif definition.tag == _TERMINATE:
        node.kind = Kind.TERMINATE
    elif definition.tag == _MESSAGE:
        _read_message_event(reading, element, definition, node, declared)
    elif definition.tag == _LINK:
        list(reading.children(definition, BPMN + "source", BPMN + "target"))  # links are paired by name
        node.kind, links[node] = Kind.PASS, " ".join(definition.get("name", "").split()) or node.name
    else:
        _read_error(reading, definition, node, declared.errors)


def _read_message_event(reading: Reading, event: Element, definition: Element, node: Node, declared: Declared) -> None:
    list(reading.children(definition, BPMN + "operationRef"))  # it only describes
    if node.tag == "startEvent" and not node.handler:
        message = declared.messages.get(reading.attribute(definition, "messageRef").rpartition(":")[2])
        node.started_by = "" if message is None else " ".join(message.get("name", "").split())
        if not node.started_by:
            reading.warn(event, say("starts no run by itself"), say("Choose a message, and give it a name"))
        return
    if node.kind is Kind.TIMER:
        node.kind = Kind.WAIT
    elif node.kind is Kind.PASS:
        node.kind = Kind.SEND
    read_message(reading, event, definition, node, declared.messages)


def _read_error(reading: Reading, definition: Element, node: Node, errors: Mapping[str, str]) -> None:
    reference = reading.attribute(definition, "errorRef")
    # The reference is a qualified name. One that names no <error> is itself the code.
    node.error_code = errors.get(reference.rpartition(":")[2], reference) or None if reference else None
    outputs = camunda.error_outputs(reading, definition)
    if node.tag != "endEvent":
        node.outputs.extend(outputs)
        if not node.interrupting:
            node.interrupting = True
            if node.handler:
                reading.warn(definition, say("always interrupts its scope"), say('Remove isInterrupting="false"'))
            else:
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
