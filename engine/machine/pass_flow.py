"""What a node, with all inside it, does with a name: whether it is sure to set it, and whether it reads it first."""

from collections.abc import Iterable, Iterator

from batonflow.engine.graphs import in_order, reachable
from batonflow.engine.machine.state import Run
from batonflow.engine.plan import Kind, Node


def own_names(run: Run, node: Node) -> set[str]:
    """Its outputs and its loop's list, and what its script, child or message has set so far."""
    names = {*dict(node.outputs), *(() if node.start else run.set_by.get(node, ()))}
    return names | {node.loop.collect_into} if node.loop and node.loop.collect_into else names


def with_inner(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.start:
            yield from with_inner(reachable([node.start], Node.successors))


def hides(node: Node, name: str) -> bool:
    return name in dict(node.locals) or (node.loop is not None and name == node.loop.item_name)


def surely_sets(run: Run, node: Node, name: str) -> bool:
    """Whether it cannot reach its usual end without setting the name."""
    return name in own_names(run, node) or _sets_inside(run, node, name)


def _sets_inside(run: Run, node: Node, name: str) -> bool:
    if not node.start or hides(node, name):
        return False
    nodes = list(in_order([node.start], Node.targets))
    setters = {each for each in nodes if surely_sets(run, each, name)}
    if not setters:
        return False
    avoiding: set[Node] = set()  # a token can get from these to a usual end past every setter
    count = -1
    while count < len(avoiding):
        count = len(avoiding)
        avoiding.update(each for each in nodes if each not in setters and _avoids(each, avoiding))
    return node.start not in avoiding


def _avoids(node: Node, avoiding: set[Node]) -> bool:
    if not (targets := node.targets()):
        return node.kind not in (Kind.THROW, Kind.TERMINATE)
    if node.start and all(each.kind is Kind.THROW for each in node.start.targets() or [node]):  # a `fail` step
        return False
    is_choice = node.kind in (Kind.EXCLUSIVE, Kind.EVENT_GATEWAY)
    always = [] if is_choice else [flow.target for flow in node.outgoing if flow.condition is None]
    return avoiding.issuperset(always) if always else not avoiding.isdisjoint(targets)


def reads_first(run: Run, node: Node, name: str) -> bool:
    """Whether it may use the value that the name had before it began, as with a running value, a cursor or a flag."""
    if name in node.input_reads:
        return True
    if node.start and not hides(node, name):
        early = reachable([node.start], lambda each: _before_setting(run, each, name))
        for each in early:
            if reads_first(run, each, name) or (name in each.condition_reads and not surely_sets(run, each, name)):
                return True
    if _sets_inside(run, node, name) if node.start else _work_sets(run, node, name):
        return False
    for output, _ in node.outputs:
        if name in node.output_reads.get(output, ()):
            return True
        if output == name:
            break
    return False


def _before_setting(run: Run, node: Node, name: str) -> list[Node]:
    """A boundary's path is left out: it is what meets the null."""
    return [] if surely_sets(run, node, name) else node.targets()


def _work_sets(run: Run, node: Node, name: str) -> bool:
    return name in run.set_by.get(node, ()) and name not in dict(node.outputs)
