"""Which variables a node reads and sets, and the warning for parallel branches that set the same one."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable

from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.names import BATON, BPMN, CAMUNDA, Element
from batonflow.engine.bpmn.reading import Reading, mention, quoted
from batonflow.engine.bpmn.wiring import Level
from batonflow.engine.expressions import names_in
from batonflow.engine.expressions.sums import adds_to
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_MOST_STEPS = 200_000  # of the search for parallel branches, which is quadratic in a chain of forks
_ADDED_TO = re.compile(r"""\b([A-Za-z_]\w{0,99})["'\])}%]{0,4} {0,2}(?:\+|-[ =$])""")
_BEGUN = re.compile(r"""\b([A-Za-z_]\w{0,99}) {0,2}= {0,2}(?:[\w.]{1,40}\()?["']?-?[0-9]""")
_OUTPUTS = (f"{BPMN}extensionElements/{BATON}output", f"{BPMN}extensionElements/*/{CAMUNDA}outputParameter")


def note_reads(element: Element, node: Node) -> None:
    """Record the names that the node's outputs, its script's sums and its loop's list read."""
    for output in (found for path in _OUTPUTS for found in element.iterfind(path)):
        name, texts = output.get("name", "").strip(), [str(text).strip() for text in output.itertext()]
        with contextlib.suppress(BadInput):  # it was reported when the output was compiled
            node.output_reads[name] = _names(texts)
            if name in node.output_reads[name] and name != "result":
                node.running_values[name] = "added" if adds_to(name, texts[0]) else "revised"
    if node.task and (source := element.findtext(BPMN + "script")):
        node.task.adds_to = frozenset(_ADDED_TO.findall(source)).difference(_BEGUN.findall(source))
    if node.loop and (loop := element.find(BPMN + "multiInstanceLoopCharacteristics")) is not None:
        sources = [loop.get(BATON + "collection"), loop.get(camunda.COLLECTION)]
        sources += [loop.findtext(BPMN + "loopDataInputRef"), loop.findtext(BPMN + "loopCardinality")]
        with contextlib.suppress(BadInput):
            node.loop.reads = _names(text if "{" in text else f"${{{text}}}" for text in filter(None, sources))


def names_read_at_end(element: Element, node: Node) -> frozenset[str]:
    """Those that the activity's outputs or its loop may read once it has ended."""
    loops = (child for child in element if str(child.tag).endswith("LoopCharacteristics"))
    texts = [str(text) for loop in loops for text in (*loop.values(), *loop.itertext())]
    return frozenset(re.findall(r"\w+", " ".join(texts))).union(*node.output_reads.values())


def _names(sources: Iterable[str]) -> frozenset[str]:
    return frozenset(name for source in sources for name in names_in(source))


def check_parallel_writes(reading: Reading, levels: list[Level]) -> None:
    """`levels` has each subprocess after the scope that holds it."""
    inside: dict[Element, dict[str, bool]] = {}
    steps = _MOST_STEPS
    for level in reversed(levels):
        writes = {node: _writes(node, element, inside.get(element, {})) for node, element in level.elements.items()}
        writers: dict[str, list[Node]] = defaultdict(list)
        for node, written in writes.items():
            for what in written:
                writers[what].append(node)
        inside[level.container] = {what: any(writes[node][what] for node in nodes) for what, nodes in writers.items()}
        shared = {what: nodes for what, nodes in writers.items() if len(nodes) > 1 and inside[level.container][what]}
        for fork in level.elements if shared else ():
            if steps > 0 and len(branches := _parallel_branches(fork)) > 1:
                reached = _reached_by(fork, branches)
                steps -= sum(mask.bit_count() for mask in reached.values()) + sum(map(len, shared.values()))
                for what, nodes in list(shared.items()):
                    if pair := _on_different_branches({node: writes[node][what] for node in nodes}, reached):
                        del shared[what]
                        cause = say(
                            "sets {what}, and so does {node} on a parallel branch",
                            what=say(what),
                            node=mention(pair[0]),
                        )
                        remedy = say("The branch that ends last would win. Give each its own name, in a baton:output")
                        reading.warn(level.elements[pair[1]], cause, remedy)


def _writes(node: Node, element: Element, inside: dict[str, bool]) -> dict[str, bool]:
    """What the node sets, in words, and whether it overwrites it. Adding to a running value overwrites nothing."""
    own = {quoted(name) for name, _ in node.locals} | {quoted((node.loop and node.loop.item_name) or "")}
    writes = {what: overwrites for what, overwrites in inside.items() if what not in own}
    for name, _ in node.outputs:
        writes[quoted(name)] = writes.get(quoted(name), False) or name not in node.running_values
    if node.loop and node.loop.collect_into:
        writes[quoted(node.loop.collect_into)] = True
    if node.call and node.call.return_all:
        writes[
            say("the variables that job {value} returns", value=quoted(element.get("calledElement", "").strip()))
        ] = True
    return writes


def _parallel_branches(node: Node) -> list[Node]:
    if node.kind in (Kind.PARALLEL, Kind.INCLUSIVE):
        return [flow.target for flow in node.outgoing]
    if node.kind in (Kind.EXCLUSIVE, Kind.EVENT_GATEWAY):
        return []
    beside = [each for each in (*node.listeners, *node.handlers) if not each.interrupting]
    return [*(flow.target for flow in node.outgoing if flow.condition is None), *beside] if node.targets() else beside


def _reached_by(fork: Node, branches: list[Node]) -> dict[Node, int]:
    """For each node, a bit for every branch that leads to it."""
    reached: dict[Node, int] = defaultdict(int)
    for number, first in enumerate(branches):
        for node in fork.reached_from([first]):
            reached[node] |= 1 << number
    return reached


def _on_different_branches(writers: dict[Node, bool], reached: dict[Node, int]) -> tuple[Node, Node] | None:
    """Two writers that no branch shares, of which at least one overwrites."""
    seen: dict[tuple[int, bool], Node] = {}
    for node, overwrites in writers.items():
        if branches := reached.get(node):
            for (those, other_overwrites), other in seen.items():
                if not those & branches and (overwrites or other_overwrites):
                    return other, node
            seen.setdefault((branches, overwrites), node)
    return None
