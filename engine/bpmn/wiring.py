"""Joins the nodes of one scope: sequence flows, default flows and boundary events."""

from collections import defaultdict
from dataclasses import dataclass, field

from batonflow.engine.bpmn.names import ACTIVITIES, BPMN, Element
from batonflow.engine.bpmn.reading import Reading, mention, quoted
from batonflow.engine.plan import Flow, Kind, MessageSpec, Node
from batonflow.schemas.sentences import say

_CONDITION = BPMN + "conditionExpression"


@dataclass(slots=True)
class Level:
    """The nodes that stand directly in one process or subprocess."""

    container: Element
    owner: Node | None = None  # the subprocess
    nodes: dict[str, Node] = field(default_factory=dict)
    elements: dict[Node, Element] = field(default_factory=dict)
    starts: list[Node] = field(default_factory=list)
    links: dict[Node, str] = field(default_factory=dict)  # link events, with their names
    unsupported: set[Node] = field(default_factory=set)  # stand-ins, so that flows to them cause no further errors


@dataclass(slots=True)
class _Exit:
    flow: Flow
    element: Element
    conditional: bool  # as written, even if the condition did not compile


def connect(reading: Reading, level: Level, all_nodes: dict[str, Node]) -> None:
    def find(element: Element, attribute: str) -> Node | None:
        reference = reading.attribute(element, attribute)
        if node := level.nodes.get(reference) or level.nodes.get(reference.rpartition(":")[2]):  # it may be qualified
            return node
        if not reference:
            reading.error(element, say("has no {attribute}", attribute=attribute), say("Connect it to a node"))
        elif reference in all_nodes:
            cause = say(
                "crosses the border of a subprocess: its {attribute} is {reference}",
                attribute=attribute,
                reference=quoted(reference),
            )
            reading.error(element, cause, say("Connect it to a node beside it, such as the subprocess itself"))
        else:
            reading.error(
                element,
                say(
                    "has the {attribute} {reference}, which is no node",
                    attribute=attribute,
                    reference=quoted(reference),
                ),
                say("Connect it to a node"),
            )
        return None

    exits: dict[Node, list[_Exit]] = defaultdict(list)
    dangling: set[Node] = set()
    for element in reading.children(level.container, BPMN + "sequenceFlow"):
        source, target = find(element, "sourceRef"), find(element, "targetRef")
        written = reading.child(element, _CONDITION)
        condition = None if written is None else reading.condition(written)
        if source is None or target is None:
            dangling.update([source] if source else [])
        elif _may_join(reading, element, source, target):
            flow_id = reading.attribute(element, "id") or f"{source.id}->{target.id}#{len(exits[source]) + 1}"
            flow = Flow(flow_id, target, condition, "" if written is None else reading.text(written))
            exits[source].append(_Exit(flow, element, written is not None))
            target.incoming += 1

    for node, element in level.elements.items():
        if node in level.unsupported:
            node.outgoing = [way.flow for way in exits[node]]
            continue
        _set_exits(reading, element, node, exits[node], complete=node not in dangling)
        if node.kind is Kind.BOUNDARY and (host := find(element, "attachedToRef")):
            if (host.tag in ACTIVITIES and not host.is_handler) or host in level.unsupported:
                (host.listeners if node.timer or node.message else host.catchers).append(node)
            else:
                reading.error(
                    element, say("is attached to {node}", node=mention(host)), say("Attach it to an activity")
                )
    for node, element in level.elements.items():
        node.catchers.sort(key=lambda catcher: catcher.error_code is None)
        if node.kind is Kind.CAUGHT and (node.listeners or node.catchers or node.loop or node.locals):
            cause = say("follows an eventBasedGateway, so it cannot have boundary events, a loop or input parameters")
            reading.error(element, cause, say("Remove them, or draw a timer as another way out of the gateway"))
    _join_links(reading, level)


def _join_links(reading: Reading, level: Level) -> None:
    """A pair of link events is a sequence flow that is not drawn."""
    targets: dict[str, Node] = {}
    for node, name in level.links.items():
        if node.tag == "intermediateCatchEvent" and (first := targets.setdefault(name, node)) is not node:
            cause = say("catches the link {name}, and so does {node}", name=quoted(name), node=mention(first))
            reading.error(level.elements[node], cause, say("Give each link a name of its own"))
    for node, name in level.links.items():
        if node.tag != "intermediateThrowEvent":
            continue
        if node.targets():
            reading.error(level.elements[node], say("throws a link, so no flow can leave it"), say("Remove the flow"))
        elif target := targets.get(name):
            node.outgoing.append(Flow(f"{node.id}->{target.id}", target))
            target.incoming += 1
        else:
            cause = say("throws the link {name}, which no event beside it catches", name=quoted(name))
            reading.error(level.elements[node], cause, say("Add a link catch event of that name"))


def _may_join(reading: Reading, element: Element, source: Node, target: Node) -> bool:
    if target.kind is Kind.BOUNDARY:
        remedy = say("Lead it to the activity; a boundary event only has exits")
        reading.error(element, say("leads into {node}", node=mention(target)), remedy)
        return False
    if handler := next((node for node in (source, target) if node.is_handler), None):
        cause = say("is joined to the event subprocess {node}", node=mention(handler))
        reading.error(element, cause, say("Remove the flow. An event subprocess is started by its own event"))
        return False
    if source.tag == "endEvent":
        cause = say("leaves {node}, so it is never taken", node=mention(source))
        reading.warn(element, cause, say("Remove it, or start it before the end"))
        return False
    if target.tag == "startEvent":
        reading.warn(
            element, say("leads into {node}", node=mention(target)), say("Lead it to the node after the start")
        )
    return True


def _set_exits(reading: Reading, element: Element, node: Node, exits: list[_Exit], *, complete: bool) -> None:
    default_id = "" if node.kind is Kind.PARALLEL else reading.attribute(element, "default")
    for way in exits:
        is_default = way.flow.id == default_id
        if way.conditional and (is_default or node.kind is Kind.PARALLEL):
            way.flow.condition, way.flow.condition_text = None, ""
            if node.kind is not Kind.EXCLUSIVE:
                role = say("the default flow") if is_default else say("after a parallelGateway")
                reading.warn(
                    way.element, say("is {role}, so its condition is ignored", role=role), say("Remove the condition")
                )
        if is_default:
            node.default = way.flow
        else:
            node.outgoing.append(way.flow)
    if not complete:  # one of its flows is already reported, and the rules below would only echo that
        return
    if default_id and node.default is None:
        cause = say("has the default flow {default_id}, which does not leave it", default_id=quoted(default_id))
        reading.warn(element, cause, say("Choose one of its outgoing flows"))
    if node.kind is Kind.EXCLUSIVE:
        _check_choice(reading, element, exits, default_id)
    elif node.kind is Kind.EVENT_GATEWAY:
        _join_events(reading, element, exits, default_id)


def _join_events(reading: Reading, gateway: Element, exits: list[_Exit], default_id: str) -> None:
    """The gateway waits in place of the events after it."""
    if not exits:
        reading.error(gateway, say("has no outgoing flow"), say("Draw one, or use an end event"))
    for way in exits:
        event = way.flow.target
        if way.conditional or way.flow.id == default_id:
            cause = say("leaves an eventBasedGateway, so it cannot have a condition or be the default")
            reading.error(way.element, cause, say("Make it a plain flow"))
        elif event.kind not in (Kind.TIMER, Kind.WAIT) or event.tag == "userTask":
            cause = say("leads from an eventBasedGateway to {node}", node=mention(event))
            reading.error(way.element, cause, say("Lead it to a timer or message catch event, or a receiveTask"))
        elif event.incoming > 1:
            cause = say(
                "leads from an eventBasedGateway to {node}, which another flow also enters", node=mention(event)
            )
            reading.error(way.element, cause, say("Give the other flow an event of its own"))
        else:
            event.kind = Kind.CAUGHT
            if event.tag == "receiveTask":
                event.message = event.message or MessageSpec("")


def _check_choice(reading: Reading, gateway: Element, exits: list[_Exit], default_id: str) -> None:
    if not exits:
        reading.error(gateway, say("has no outgoing flow"), say("Draw one, or use an end event"))
    elif len(exits) == 1:
        if exits[0].conditional:
            cause = say("has a condition on its only outgoing flow, {id}", id=quoted(exits[0].flow.id))
            reading.error(gateway, cause, say("Add a default flow for when it is false, or remove the condition"))
    else:
        open_ways = [way for way in exits if not way.conditional and way.flow.id != default_id]
        report = reading.error if default_id or len(open_ways) > 1 else reading.warn
        for way in open_ways:
            cause = say("has the flow {id}, with no condition, which is not its default", id=quoted(way.flow.id))
            report(gateway, cause, say("Give the flow a condition, or make it the default"))
        if any(way.conditional and way.flow.id == default_id for way in exits):
            reading.error(
                gateway,
                say("has a condition on its default flow {default_id}", default_id=quoted(default_id)),
                say("Remove the condition"),
            )
