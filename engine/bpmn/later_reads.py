"""Which variables the nodes after a node need from it, for whoever completes it by hand."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from batonflow.engine.bpmn.document import parse
from batonflow.engine.bpmn.names import BPMN, Element
from batonflow.engine.expressions import names_in
from batonflow.engine.graphs import reachable
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import bound_names

_PROSE = (BPMN + "documentation", BPMN + "incoming", BPMN + "outgoing")
_BUILT_IN = ("run", "result", "execution", "loopCounter", "nrOfInstances", "nrOfCompletedInstances")


def _later_elements(xml: bytes, plan: Plan, node: Node) -> Iterator[tuple[str, Element]]:
    """The nodes that can follow, and the flows out of them, each with the id of its node."""
    elements = {each.get("id", ""): each for each in parse(xml).iter(BPMN + "*")}
    scopes = [plan.nodes[id] for each in elements[node.id].iterancestors() if (id := each.get("id", "")) in plan.nodes]
    later = reachable([each for at in (node, *scopes) for each in at.targets()], Node.successors)
    for each in sorted(later - {node, *scopes}, key=lambda each: (each.line, each.id)):
        yield each.id, elements[each.id]
    for each in later | {node, *scopes}:
        yield from ((each.id, elements[flow.id]) for flow in each.outgoing if flow.condition and flow.id in elements)


def _texts(element: Element) -> Iterator[tuple[str, bool]]:
    """Each with whether it is a script, whose `${name}` may be the script's own."""
    for part in element.iter("*"):
        if part.tag not in _PROSE:
            yield part.text or "", part.tag == BPMN + "script"
            yield from ((str(value), False) for key, value in part.items() if key not in ("id", "name"))


def needed_from(xml: bytes, plan: Plan, node: Node, known: Collection[str], has_set: set[str]) -> dict[str, list[str]]:
    """The node's outputs, and what later nodes read that nothing declares, each with the nodes that read it.

    `known` has the names that the run has, and `has_set` those that the node has set before.
    """
    outputs = [*dict(node.outputs), *sorted(has_set)]
    given_otherwise = {*known, *plan.declared, *_BUILT_IN}
    readers: dict[str, dict[str, None]] = defaultdict(dict, {name: {} for name in outputs})
    for id, element in _later_elements(xml, plan, node):
        task = plan.nodes[id].task
        for text, is_script in _texts(element):
            read = {name for name, _ in bound_names(text)} if task and task.node_type in ("sql", "load") else set()
            with contextlib.suppress(BadInput):  # a template has syntax of its own
                read |= set() if is_script else names_in(text)
            for name in sorted((read - given_otherwise) | set(re.findall(r"\w+", text)).intersection(outputs)):
                readers[name][id] = None
    return {name: list(ids) for name, ids in readers.items()}
