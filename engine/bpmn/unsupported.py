"""Refuses, by name, the markup that no part of the reader took."""

from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.names import (
    BATON,
    BPMN,
    CAMUNDA,
    IGNORED,
    KINDS,
    ZEEBE,
    Element,
    display,
    nearest,
    split,
    words,
)
from batonflow.engine.bpmn.reading import Reading, quoted

_DECLARE_BATON = f'Declare xmlns:baton="{BATON[1:-1]}"'
_ON_TASKS = "a serviceTask or scriptTask"
_BATON_PLACES = {
    "type": "a serviceTask",
    **dict.fromkeys(
        ["retries", "retryDelay", "retryBackoff", "timeout", "idempotent", "onUnknown", "pool", "resources"], _ON_TASKS
    ),
    **dict.fromkeys(["collection", "item", "width", "collectInto", "collect"], "a multiInstanceLoopCharacteristics"),
}
_BATON_ELEMENT_PLACES = {
    "input": "the extensionElements of a serviceTask, scriptTask or callActivity",
    "output": "the extensionElements of an activity or boundary event",
}
_DESCRIPTIVE_ATTRIBUTES = words(
    """id name isExecutable processType isClosed definitionalCollaborationRef gatewayDirection isImmediate
    implementation operationRef evaluatesToTypeRef itemSubjectRef isCollection isInterrupting parallelMultiple"""
)
# Standard attributes that change how a node runs, with the values at which they change nothing.
_NEUTRAL_VALUES = {
    "isForCompensation": ("false", "0"),
    "instantiate": ("false", "0"),
    "autoStoreVariables": ("false", "0"),  # which Activiti's and Flowable's modellers write on every script task
    "startQuantity": ("1",),
    "completionQuantity": ("1",),
    "behavior": ("All",),
}
_READ_ATTRIBUTES = words(
    "sourceRef targetRef default attachedToRef cancelActivity calledElement scriptFormat isSequential errorRef"
)
_READ_TAGS = frozenset(KINDS) | words(
    """sequenceFlow conditionExpression extensionElements script multiInstanceLoopCharacteristics loopCardinality
    loopDataInputRef inputDataItem completionCondition timerEventDefinition errorEventDefinition
    terminateEventDefinition timeDate timeDuration timeCycle"""
)
_TEXT_HOLDERS = words("input output", BATON) | words("script conditionExpression completionCondition", BPMN)
_WAIT_OR_CALL = "Wait with a receiveTask, or call out with a serviceTask"
_INSTEAD = {
    "sendTask": "Use a serviceTask of type http, mail or chat",
    "businessRuleTask": "Use a scriptTask, or a serviceTask that calls the rules",
    "transaction": "Use a subProcess with an error boundary",
    "adHocSubProcess": "Use a subProcess",
    "eventBasedGateway": "Use a receiveTask with a timer boundary",
    "complexGateway": "Use an inclusiveGateway",
    "standardLoopCharacteristics": "Use a multi-instance loop, or draw a flow back from an exclusiveGateway",
    "messageEventDefinition": _WAIT_OR_CALL,
    "signalEventDefinition": _WAIT_OR_CALL,
    "linkEventDefinition": "Join the two places with a sequenceFlow",
    "conditionalEventDefinition": "Give the job a condition, or branch with a gateway",
    "escalationEventDefinition": "Use an error end event and an error boundary",
    "cancelEventDefinition": "Use an error end event and an error boundary",
    "compensateEventDefinition": "Draw the undoing after an error boundary",
    "timerEventDefinition": "Put timers on an intermediateCatchEvent or boundaryEvent; start a job with a trigger",
    "errorEventDefinition": "Throw errors with an endEvent and catch them with a boundaryEvent",
    "terminateEventDefinition": "Put it on an endEvent",
    "eventDefinitionRef": "Write the event definition inside the event",
    "loopDataOutputRef": "Gather results with baton:collectInto",
    "outputDataItem": "Gather results with baton:collectInto and baton:collect",
}


def refuse_unsupported(reading: Reading, process: Element) -> None:
    pending = [process]
    while pending:
        element = pending.pop()
        for name in map(str, element.attrib):
            if name not in reading.taken[element]:
                _check_attribute(reading, element, name)
        for child in element:
            if child in reading.refused:
                continue
            if child in reading.taken or child.tag == BPMN + "extensionElements":
                pending.append(reading.take(child))
            else:
                _check_element(reading, child, element)


def _check_attribute(reading: Reading, element: Element, name: str) -> None:
    namespace, local = split(name)
    if name in _DESCRIPTIVE_ATTRIBUTES or name in camunda.IGNORED_ATTRIBUTES:
        return
    if name in _NEUTRAL_VALUES:
        if (value := element.get(name, "").strip()) not in _NEUTRAL_VALUES[name]:
            reading.error(element, f"has {name}={quoted(value)}, which is not supported", "Remove the attribute")
    elif namespace == BATON:
        if local in _BATON_PLACES:
            reading.error(element, f"cannot take baton:{local}", f"It belongs on {_BATON_PLACES[local]}")
        else:
            reading.error(element, f"has the unknown attribute baton:{local}", _baton_choices(local, _BATON_PLACES))
    elif namespace == CAMUNDA:
        if element.get(name, "").strip():
            reading.error(element, f"has {display(name)}, which is not supported", camunda.instead_of(local))
    elif "baton" in namespace.lower():
        reading.error(element, f"has {local} in the namespace {namespace[1:-1]}", _DECLARE_BATON)
    elif namespace in ("", BPMN):
        meant = nearest(local, [*_READ_ATTRIBUTES, *_BATON_PLACES, "id", "name"])
        if meant in _BATON_PLACES:
            remedy = f"Did you mean baton:{meant}?"
        elif meant and meant != name:
            remedy = f"Did you mean {meant}, with no prefix?"
        else:
            remedy = "Remove it"
        reading.error(element, f"cannot take the attribute {local}", remedy)


def _check_element(reading: Reading, element: Element, parent: Element) -> None:
    namespace, local = split(element.tag)
    if parent.tag in _TEXT_HOLDERS:
        reading.error(element, f"is markup inside {display(parent.tag)}", "Wrap the text in <![CDATA[ ... ]]>")
    elif element.tag in IGNORED or element.tag in camunda.IGNORED_ELEMENTS:
        return
    elif namespace == BATON:
        if local in _BATON_ELEMENT_PLACES:
            reading.error(element, "is out of place", f"It belongs in {_BATON_ELEMENT_PLACES[local]}")
        else:
            reading.error(element, "is unknown", _baton_choices(local, _BATON_ELEMENT_PLACES))
    elif element.tag == camunda.RETRY_CYCLE:
        reading.warn(element, "has no effect", "Set baton:retries and baton:retryDelay")
    elif namespace in (CAMUNDA, ZEEBE):
        reading.error(element, "is not supported", camunda.instead_of(local))
    elif "baton" in namespace.lower():
        reading.error(element, f"is in the namespace {namespace[1:-1]}", _DECLARE_BATON)
    elif namespace in ("", BPMN) and local in _BATON_ELEMENT_PLACES:
        reading.error(element, "has no baton: prefix", f"Write baton:{local}")
    elif namespace == BPMN:
        _refuse_standard(reading, element, local)
    elif parent.tag != BPMN + "extensionElements":  # there, it is another modeller's own note
        reading.error(element, "is not in the BPMN namespace", "Correct its prefix, or move it to extensionElements")


def _refuse_standard(reading: Reading, element: Element, tag: str) -> None:
    if tag in _READ_TAGS:
        reading.error(element, "is not supported in this place", _INSTEAD.get(tag, "Move or remove it"))
    elif tag in _INSTEAD:
        reading.error(element, "is not supported", _INSTEAD[tag])
    else:
        meant = nearest(tag, _READ_TAGS)
        reading.error(element, "is not supported", f"Did you mean {meant}?" if meant else "Remove it")


def _baton_choices(name: str, known: dict[str, str]) -> str:
    meant = nearest(name, known)
    return f"Did you mean baton:{meant}?" if meant else f"The choices are {', '.join(known)}"
