"""The XML vocabulary: namespaces, and which BPMN tags are run, refused or ignored."""

from collections.abc import Iterable
from typing import TypeAlias

from lxml import etree

from batonflow.engine.expressions import faults
from batonflow.engine.plan import Kind

Element: TypeAlias = etree._Element

# Each is the start of a name in lxml's notation, so BPMN + "task" is a tag.
BPMN = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
BATON = "{urn:batonflow:bpmn}"
STEPS_NAMESPACE = "urn:batonflow:steps"  # the target namespace of a diagram that was made from steps
CAMUNDA = "{http://camunda.org/schema/1.0/bpmn}"
ZEEBE = "{http://camunda.org/schema/zeebe/1.0}"

_PREFIXES = {BPMN: "", BATON: "baton:", CAMUNDA: "camunda:", ZEEBE: "zeebe:"}


def words(text: str, namespace: str = "") -> frozenset[str]:
    return frozenset(namespace + word for word in text.split())


ACTIVITIES = {
    "task": Kind.PASS,
    "manualTask": Kind.PASS,
    "userTask": Kind.WAIT,
    "receiveTask": Kind.WAIT,
    "sendTask": Kind.SEND,
    "serviceTask": Kind.TASK,
    "scriptTask": Kind.TASK,
    "subProcess": Kind.SUBPROCESS,
    "callActivity": Kind.CALL,
}
EVENTS = {
    "startEvent": Kind.PASS,
    "endEvent": Kind.PASS,
    "intermediateThrowEvent": Kind.PASS,
    "intermediateCatchEvent": Kind.TIMER,
    "boundaryEvent": Kind.BOUNDARY,
}
GATEWAYS = {
    "exclusiveGateway": Kind.EXCLUSIVE,
    "parallelGateway": Kind.PARALLEL,
    "inclusiveGateway": Kind.INCLUSIVE,
    "eventBasedGateway": Kind.EVENT_GATEWAY,
}
KINDS = ACTIVITIES | EVENTS | GATEWAYS

# What only describes: notes, lanes, data, people, and the redundant lists of a node's flows.
IGNORED = words(
    """documentation textAnnotation association group laneSet incoming outgoing auditing monitoring categoryValueRef
    dataObject dataObjectReference dataStoreReference dataInputAssociation dataOutputAssociation ioSpecification
    ioBinding dataInput dataOutput inputSet outputSet property supportedInterfaceRef supports
    resourceRole performer humanPerformer potentialOwner rendering""",
    BPMN,
)


def split(name: str) -> tuple[str, str]:
    """A tag or attribute name as its braced namespace (empty if it has none) and its local part."""
    namespace, brace, local = name.rpartition("}")
    return namespace + brace, local


def display(name: str) -> str:
    """A name as users write it."""
    namespace, local = split(name)
    return _PREFIXES.get(namespace, "") + local


def nearest(name: str, known: Iterable[str]) -> str | None:
    return faults.nearest(name, known, likeness=0.7)  # BPMN's names share many of their letters
