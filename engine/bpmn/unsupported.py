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
from batonflow.schemas.sentences import say

_DECLARE_BATON = say('Declare xmlns:baton="{baton}"', baton=BATON[1:-1])
_ON_TASKS = say("a serviceTask or scriptTask")
_BATON_PLACES = {
    "type": say("a serviceTask"),
    "approvers": say("a userTask"),
    **dict.fromkeys(
        ["retries", "retryDelay", "retryBackoff", "timeout", "idempotent", "onUnknown", "pool", "resources"], _ON_TASKS
    ),
    **dict.fromkeys(
        ["collection", "item", "width", "collectInto", "collect"], say("a multiInstanceLoopCharacteristics")
    ),
    "key": say("a message"),
}
_BATON_ELEMENT_PLACES = {
    "input": say(
        "the extensionElements of a serviceTask, scriptTask or callActivity, or of a node that sends a message"
    ),
    "output": say("the extensionElements of an activity, a boundary event or an event that catches a message"),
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
    "eventGatewayType": ("Exclusive",),
    "triggeredByEvent": ("false", "0"),
}
_READ_ATTRIBUTES = words(
    "sourceRef targetRef default attachedToRef cancelActivity calledElement scriptFormat isSequential errorRef "
    "messageRef testBefore loopMaximum triggeredByEvent"
)
_READ_TAGS = frozenset(KINDS) | words(
    """sequenceFlow conditionExpression extensionElements script multiInstanceLoopCharacteristics loopCardinality
    loopDataInputRef inputDataItem completionCondition timerEventDefinition errorEventDefinition
    terminateEventDefinition timeDate timeDuration timeCycle messageEventDefinition linkEventDefinition
    standardLoopCharacteristics loopCondition"""
)
_TEXT_HOLDERS = words("input output", BATON) | words(
    "script conditionExpression completionCondition loopCondition", BPMN
)
_INSTEAD = {
    "businessRuleTask": say("Use a scriptTask, or a serviceTask that calls the rules"),
    "transaction": say("Use a subProcess with an error boundary"),
    "adHocSubProcess": say("Use a subProcess"),
    "complexGateway": say("Use an inclusiveGateway"),
    "signalEventDefinition": say("Use a message event"),
    "conditionalEventDefinition": say("Give the job a condition, or branch with a gateway"),
    "escalationEventDefinition": say("Use an error end event and an error boundary"),
    "cancelEventDefinition": say("Use an error end event and an error boundary"),
    "compensateEventDefinition": say("Draw the undoing after an error boundary"),
    "timerEventDefinition": say("Put timers on an intermediateCatchEvent or boundaryEvent; start a job with a trigger"),
    "errorEventDefinition": say("Throw errors with an endEvent and catch them with a boundaryEvent"),
    "terminateEventDefinition": say("Put it on an endEvent"),
    "eventDefinitionRef": say("Write the event definition inside the event"),
    "loopDataOutputRef": say("Gather results with baton:collectInto"),
    "outputDataItem": say("Gather results with baton:collectInto and baton:collect"),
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
            reading.error(
                element,
                say("has {name}={value}, which is not supported", name=name, value=quoted(value)),
                say("Remove the attribute"),
            )
    elif namespace == BATON:
        if local in _BATON_PLACES:
            reading.error(
                element,
                say("cannot take baton:{local}", local=local),
                say("It belongs on {baton_places}", baton_places=_BATON_PLACES[local]),
            )
        else:
            reading.error(
                element,
                say("has the unknown attribute baton:{local}", local=local),
                _baton_choices(local, _BATON_PLACES),
            )
    elif namespace == CAMUNDA:
        if element.get(name, "").strip():
            reading.error(
                element, say("has {name}, which is not supported", name=display(name)), camunda.instead_of(local)
            )
    elif "baton" in namespace.lower():
        reading.error(
            element,
            say("has {local} in the namespace {namespace}", local=local, namespace=namespace[1:-1]),
            _DECLARE_BATON,
        )
    elif namespace in ("", BPMN):
        meant = nearest(local, [*_READ_ATTRIBUTES, *_BATON_PLACES, "id", "name"])
        if meant in _BATON_PLACES:
            remedy = say("Did you mean baton:{meant}?", meant=meant)
        elif meant and meant != name:
            remedy = say("Did you mean {meant}, with no prefix?", meant=meant)
        else:
            remedy = say("Remove it")
        reading.error(element, say("cannot take the attribute {local}", local=local), remedy)


def _check_element(reading: Reading, element: Element, parent: Element) -> None:
    namespace, local = split(element.tag)
    if parent.tag in _TEXT_HOLDERS:
        reading.error(
            element, say("is markup inside {tag}", tag=display(parent.tag)), say("Wrap the text in <![CDATA[ ... ]]>")
        )
    elif element.tag in IGNORED or element.tag in camunda.IGNORED_ELEMENTS:
        return
    elif namespace == BATON:
        if local in _BATON_ELEMENT_PLACES:
            reading.error(
                element,
                say("is out of place"),
                say("It belongs in {baton_element_places}", baton_element_places=_BATON_ELEMENT_PLACES[local]),
            )
        else:
            reading.error(element, say("is unknown"), _baton_choices(local, _BATON_ELEMENT_PLACES))
    elif element.tag == camunda.RETRY_CYCLE:
        reading.warn(element, say("has no effect"), say("Set baton:retries and baton:retryDelay"))
    elif namespace in (CAMUNDA, ZEEBE):
        reading.error(element, say("is not supported"), camunda.instead_of(local))
    elif "baton" in namespace.lower():
        reading.error(element, say("is in the namespace {namespace}", namespace=namespace[1:-1]), _DECLARE_BATON)
    elif namespace in ("", BPMN) and local in _BATON_ELEMENT_PLACES:
        reading.error(element, say("has no baton: prefix"), say("Write baton:{local}", local=local))
    elif namespace == BPMN:
        _refuse_standard(reading, element, local)
    elif parent.tag != BPMN + "extensionElements":  # there, it is another modeller's own note
        reading.error(
            element, say("is not in the BPMN namespace"), say("Correct its prefix, or move it to extensionElements")
        )


def _refuse_standard(reading: Reading, element: Element, tag: str) -> None:
    if tag in _READ_TAGS:
        reading.error(element, say("is not supported in this place"), _INSTEAD.get(tag, say("Move or remove it")))
    elif tag in _INSTEAD:
        reading.error(element, say("is not supported"), _INSTEAD[tag])
    else:
        meant = nearest(tag, _READ_TAGS)
        reading.error(
            element, say("is not supported"), say("Did you mean {meant}?", meant=meant) if meant else say("Remove it")
        )


def _baton_choices(name: str, known: dict[str, str]) -> str:
    meant = nearest(name, known)
    return (
        say("Did you mean baton:{meant}?", meant=meant)
        if meant
        else say("The choices are {known}", known=", ".join(known))
    )
