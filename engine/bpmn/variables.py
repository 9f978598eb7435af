"""Which variables a node reads and sets, and the warnings for parallel branches that share one."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile

from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.names import BATON, BPMN, CAMUNDA, Element
from batonflow.engine.bpmn.reading import Reading, mention, quoted
from batonflow.engine.bpmn.script_reads import script_reads
from batonflow.engine.bpmn.script_sums import script_sums
from batonflow.engine.bpmn.script_writes import script_writes
from batonflow.engine.bpmn.wiring import Level
from batonflow.engine.expressions import names_in
from batonflow.engine.expressions.sums import adds_to
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.script import listed_names
from batonflow.schemas.nodes.sql import bound_names
from batonflow.schemas.sentences import say

_MOST_STEPS = 200_000  # of the search for parallel branches, which is quadratic in a chain of forks
_SET = re.compile(r"""\b([A-Za-z_]\w{0,99})(?:(?:["']\])? {0,2}[-+]?=(?!=)|["'] {0,2}[:,])""")
_LOOP = BPMN + "multiInstanceLoopCharacteristics"
_INPUT = f"{BPMN}extensionElements/{BATON}input"
_SUCCESS = f"{_INPUT}[@name='success']"
_OUTPUTS = (f"{BPMN}extensionElements/{BATON}output", f"{BPMN}extensionElements/*/{CAMUNDA}outputParameter")


def note_reads(element: Element, node: Node) -> None:
    """Record the names that the node's outputs, its script's sums and its loop's list read."""
    written: dict[str, str] = {}
    for output in (found for path in _OUTPUTS for found in element.iterfind(path)):
        name, texts = output.get("name", "").strip(), [str(text).strip() for text in output.itertext()]
        with contextlib.suppress(BadInput):  # it was reported when the output was compiled
            node.output_reads[name] = _names(texts)
            written[name] = texts[0] if texts else ""
            if name in node.output_reads[name] and name != "result":
                node.running_values[name] = "added" if adds_to(name, texts[0]) else "revised"
    if len(written) > 1:
        _note_indirect_running(node, {name: written[name] for name, _ in node.outputs if name in written})
    if node.task and (source := element.findtext(BPMN + "script")):
        node.task.adds_to = script_sums(source)
        node.task.sets = frozenset(_SET.findall(source))
        node.task.running_values = dict.fromkeys(node.task.adds_to & node.task.sets, "added")
    if node.loop and (loop := element.find(_LOOP)) is not None:
        sources = [loop.get(BATON + "collection"), loop.get(camunda.COLLECTION)]
        sources += [loop.findtext(BPMN + "loopDataInputRef"), loop.findtext(BPMN + "loopCardinality")]
        with contextlib.suppress(BadInput):
            node.loop.reads = _names(text if "{" in text else f"${{{text}}}" for text in filter(None, sources))


def _note_indirect_running(node: Node, sources: dict[str, str]) -> None:
    """An output may read its own name through an earlier one, as `total: ${next}` after `next: ${total + x}`."""
    sources.pop("result", None)
    read: set[str] = set()
    for name, source in sources.items():
        if name in read and node.running_values.get(name) != "added":
            sums: set[str] = set()
            others: set[str] = set()
            for earlier in takewhile(name.__ne__, sources):
                reads = node.output_reads[earlier]
                if name in reads or reads & sums or reads & others:
                    is_sum = earlier not in reads and adds_to(name, sources[earlier], sums, others)
                    (sums if is_sum else others).add(earlier)
            if node.output_reads[name] & (sums | others):
                node.running_values[name] = "added" if adds_to(name, source, sums, others) else "revised"
        read |= node.output_reads[name]


def note_reads_in_passes(levels: list[Level], messages: Mapping[str, Element]) -> None:
    """A pass may take a value from the one before it, which then must not be cleared."""
    for level in levels:
        around = sum(each.find(_LOOP) is not None for each in (level.container, *level.container.iterancestors()))
        for node, element in level.elements.items():
            node.loop_depth = around + (element.find(_LOOP) is not None)
            node.condition_reads = frozenset(_names_in_any(flow.condition_text for flow in node.outgoing))
            _note_unnamed(element, node)
            # Outside a loop, they matter only for what a caller's loop would get back.
            if node.loop_depth or node.outputs or (node.task and node.task.sets):
                node.input_reads = node.work_reads = frozenset(_input_reads(element, node, messages))
                if (rule := element.find(_SUCCESS)) is not None:
                    node.work_reads = frozenset(_input_reads(element, node, messages, rule))


def _note_unnamed(element: Element, node: Node) -> None:
    if node.task:
        inputs = {each.get("name"): (each.text or "").strip() for each in element.iterfind(_INPUT)}
        node.task.sets = node.task.sets.union(listed_names(inputs.get("into", "")))
        is_asked_to = inputs.keys() & {"into", "set_variables"} or inputs.get("mode", "sync") != "sync"
        node.sets_unnamed = node.task.node_type in ("script", "bean") or bool(is_asked_to)
    elif node.call:
        node.sets_unnamed = node.call.return_all
    else:
        node.sets_unnamed = node.kind is Kind.WAIT or (node.message is not None and node.kind is not Kind.SEND)


def _input_reads(element: Element, node: Node, messages: Mapping[str, Element], *ignored: Element) -> set[str]:
    outputs = {part for path in _OUTPUTS for found in element.iterfind(path) for part in found.iter("*")}
    outputs.update(ignored)
    children = element.iterfind(BPMN + "extensionElements") if node.start else element.iterfind("*")
    parts = [element]
    for child in children:
        if not str(child.tag).endswith(("LoopCharacteristics", "}script", "}documentation")):
            parts += (part for part in child.iter("*") if part not in outputs)
    references = [part.get("messageRef", "").rpartition(":")[2] for part in parts]
    parts += [messages[id] for id in references if id in messages]
    names = _names_in_any(text for part in parts for text in (part.text, *(v for k, v in part.items() if k != "name")))
    for part in parts:
        if part.get("name") == "sql":
            names.update(name for name, _ in bound_names(part.text or ""))
        elif part.tag == CAMUNDA + "in":
            names.add(part.get("source", ""))
    if node.task and node.task.node_type == "script":
        source = element.findtext(BPMN + "script", "")
        node.task.is_opaque = not source.strip()
        reads = script_reads(source, element.get("scriptFormat", ""))
        for name in reads & node.task.sets:
            node.task.running_values.setdefault(name, "revised")
        names |= node.task.adds_to | reads
        if node.loop_depth:
            writes = script_writes(source, element.get("scriptFormat", ""))
            node.task.rebuilds = {name: how for name, how in writes.rebuilt.items() if name not in node.task.adds_to}
            node.task.script_reads, node.task.changes_only = frozenset(reads), writes.only
    return names.union(node.loop.reads if node.loop else ())


def _names_in_any(texts: Iterable[object]) -> set[str]:
    names: set[str] = set()
    for text in texts:
        with contextlib.suppress(BadInput):  # a template has syntax of its own
            names |= names_in(str(text)) if text and "{" in str(text) else set()
    return names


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
        lone = {what: nodes[0] for what, nodes in writers.items() if len(nodes) == 1 and inside[level.container][what]}
        reads: dict[Node, list[str]] = {}
        for fork in level.elements if shared or (lone and reading.is_new) else ():
            if steps > 0 and len(branches := _parallel_branches(fork)) > 1:
                reached = _reached_by(fork, branches)
                steps -= sum(mask.bit_count() for mask in reached.values()) + sum(map(len, shared.values()))
                if reading.is_new:
                    steps -= _check_parallel_reads(reading, level, reached, lone, reads)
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


def _check_parallel_reads(
    reading: Reading, level: Level, reached: dict[Node, int], lone: dict[str, Node], reads: dict[Node, list[str]]
) -> int:
    """`lone` has each variable's only writer, and `reads` keeps what was worked out. Returns the steps that it took."""
    masks, steps = {reached[node] for node in lone.values() if node in reached}, len(lone)
    for node, branches in reached.items():
        if node not in level.elements or all(branches & mask for mask in masks):
            continue
        if node not in reads:
            reads[node] = sorted(map(quoted, _reads(level.elements[node], node)))
        steps += len(reads[node])
        for what in reads[node]:
            if (writer := lone.get(what)) and not reached.get(writer, branches) & branches:
                del lone[what]
                cause = say("reads {what}, which {node} sets on a parallel branch", what=what, node=mention(writer))
                reading.warn(level.elements[node], cause, say("Either may come first. Put one after the other"))
    return steps


def _reads(element: Element, node: Node) -> set[str]:
    """The names in its expressions and in those inside it, but for its loops' items."""
    parts = [part for part in element.iter("*") if part.tag not in (BPMN + "script", BPMN + "documentation")]
    texts = [text for part in parts for text in (part.text, *(v for key, v in part.items() if key != "name"))]
    names = _names_in_any((*texts, *(flow.condition_text for flow in node.outgoing)))
    names.update(name for part in parts if part.get("name") == "sql" for name, _ in bound_names(part.text or ""))
    names.update(part.get(BATON + "collection", "") for part in parts)
    return names.difference(part.get(BATON + "item") for part in parts)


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
