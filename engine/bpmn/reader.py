"""Compiles one process into a Plan, a scope at a time."""

from batonflow.engine.bpmn import attemper, camunda
from batonflow.engine.bpmn.activities import read_approvers, read_call, read_outputs, read_task
from batonflow.engine.bpmn.document import choose_process, line_of, parse, refusal
from batonflow.engine.bpmn.events import Declared, find_declared, has_definition, read_event
from batonflow.engine.bpmn.loops import read_loop
from batonflow.engine.bpmn.lost_updates import check_lost_updates
from batonflow.engine.bpmn.messages import read_message
from batonflow.engine.bpmn.names import ACTIVITIES, BPMN, EVENTS, IGNORED, KINDS, STEPS_NAMESPACE, Element, split
from batonflow.engine.bpmn.paths import check_paths, find_upstream
from batonflow.engine.bpmn.reading import Reading, mention, quoted
from batonflow.engine.bpmn.slips import check_slips
from batonflow.engine.bpmn.unsupported import refuse_unsupported
from batonflow.engine.bpmn.variables import check_parallel_writes, names_read_at_end, note_reads, note_reads_in_passes
from batonflow.engine.bpmn.wiring import Level, connect
from batonflow.engine.inputs import written_input
from batonflow.engine.plan import Kind, Node, Plan
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.sentences import say


def read_plan(xml: bytes, job: str | None = None, *, is_new: bool = False) -> Plan:
    """Compile the process whose id is `job`, else the only one.

    Raises BadInput, whose `problems` are all the errors and warnings in line order, or TooLarge.
    """
    root = parse(xml)
    process = choose_process(root, job)
    camunda.unify_namespaces(process)
    declared = find_declared(root)
    reading = Reading(process, is_new=is_new)
    attemper.translate(reading, process)
    process_id = reading.attribute(process, "id")
    if not process_id:
        reading.error(process, say("has no id"), say("Give it the job's name as its id"))
    levels = [Level(process)]
    for level in levels:  # grows as subprocesses are found
        _read_nodes(reading, level, declared)
        levels += [Level(element, node) for node, element in level.elements.items() if node.kind is Kind.SUBPROCESS]
    nodes = {node_id: node for level in levels for node_id, node in level.nodes.items()}
    if root.get("targetNamespace") == STEPS_NAMESPACE:
        _mark_steps(nodes, set(root.get(f"{{{STEPS_NAMESPACE}}}madeIds", "").split()))
    _check_ids(reading, levels)
    for level in levels:
        _check_starts(reading, level)
        _attach_handlers(level)
        connect(reading, level, nodes)
        check_paths(reading, level)
        check_slips(reading, level)
    find_upstream(reading, levels)
    check_parallel_writes(reading, levels)
    note_reads_in_passes(levels, declared.messages)
    overwrites = check_lost_updates(reading, levels)
    refuse_unsupported(reading, process)

    problems = reading.in_line_order()
    if any(problem.severity == "error" for problem in problems):
        raise refusal(*problems)
    return Plan(process_id, _name_of(process), levels[0].starts[0], nodes, problems, overwrites)


def _read_nodes(reading: Reading, level: Level, declared: Declared) -> None:
    is_handler = level.owner is not None and reading.flag(level.container, "triggeredByEvent")
    for element in level.container:
        namespace, tag = split(element.tag)
        node = Node(element.get("id", "").strip(), tag, Kind.PASS, _name_of(element), line_of(element))
        if namespace == BPMN and tag in KINDS:
            reading.take(element)
            node.handler = level.owner if is_handler and tag == "startEvent" else None
            _read_node(reading, element, node, declared, level)
        elif node.id and element not in reading.taken and element.tag not in IGNORED and tag != "sequenceFlow":
            level.unsupported.add(node)
        else:
            continue
        level.elements[node] = element
        if node.id:
            level.nodes.setdefault(node.id, node)
        if tag == "startEvent":
            level.starts.append(node)
    if (owner := level.owner) and level.starts:
        owner.start = level.starts[0]
        owner.interrupting = owner.start.interrupting
        if is_handler and owner.loop:
            reading.error(level.container, say("is an event subprocess, which cannot loop"), say("Remove the loop"))
        if any(node.message and not node.interrupting for node in level.elements):
            # What a message's branch carries must not hide the run's variables from the rest of the subprocess.
            owner.takes_carried = names_read_at_end(level.container, owner)


def _read_node(reading: Reading, element: Element, node: Node, declared: Declared, level: Level) -> None:
    node.kind = KINDS[node.tag]
    if not node.id:
        reading.error(element, say("has no id"), say("Give it one"))
    if node.tag in EVENTS:
        read_event(reading, element, node, declared, level.links)
    elif node.tag in ACTIVITIES:
        node.loop = read_loop(reading, element)
    camunda.read_parameters(reading, element, node)
    node.locals += reading.added_locals.get(element, ())
    if node.kind is Kind.TASK:
        node.task = read_task(reading, element)
    elif node.kind is Kind.CALL:
        node.call = read_call(reading, element, node)
    elif node.tag == "sendTask" or (node.tag == "receiveTask" and reading.attribute(element, "messageRef")):
        read_message(reading, element, element, node, declared.messages)
    elif node.tag == "userTask":
        node.approvers = read_approvers(reading, element)
    if node.tag in ACTIVITIES or node.kind in (Kind.BOUNDARY, Kind.CAUGHT, Kind.WAIT):
        node.outputs.extend(read_outputs(reading, element))
    note_reads(element, node)


def _mark_steps(nodes: dict[str, Node], made_ids: set[str]) -> None:
    """The parts of a step have its id, a dot and more."""
    for id, node in nodes.items():
        while id and id not in made_ids:
            id = id.rpartition(".")[0]
        node.is_step, node.has_made_id = True, bool(id)


def _check_ids(reading: Reading, levels: list[Level]) -> None:
    first_lines: dict[str, int] = {}
    for level in levels:
        for element in (*level.elements.values(), *level.container.iterfind(BPMN + "sequenceFlow")):
            if (element_id := element.get("id", "").strip()) in first_lines:
                cause = say(
                    "has the id {element_id}, which line {first_lines} also uses",
                    element_id=quoted(element_id),
                    first_lines=first_lines[element_id],
                )
                reading.error(element, cause, say("Give each element an id of its own"))
            elif element_id:
                first_lines[element_id] = line_of(element)


def _check_starts(reading: Reading, level: Level) -> None:
    if not level.starts:
        reading.error(level.container, say("has no startEvent"), say("Add one, and connect it to the first node"))
    # One with a definition that was not read is refused for that.
    usable = [start for start in level.starts if _is_understood(reading, level.elements[start])]
    for start in usable if level.owner else ():
        if not start.handler and has_definition(level.elements[start]):
            remedy = say('Make it a plain start, or give the subprocess triggeredByEvent="true"')
            reading.error(level.elements[start], say("cannot wait at the start of a plain subprocess"), remedy)
    for extra in usable[1:]:
        cause = say("is a second start, after {node}", node=mention(usable[0]))
        reading.error(level.elements[extra], cause, say("Keep one start event, and fork with a parallelGateway"))


def _is_understood(reading: Reading, event: Element) -> bool:
    return not has_definition(event) or any(child in reading.taken and "Definition" in child.tag for child in event)


def _attach_handlers(level: Level) -> None:
    """A scope's start event sets its event subprocesses listening."""
    handlers = [node for node in level.elements if node.is_handler]
    if handlers and level.starts:
        start = level.starts[0]
        start.handlers = sorted(handlers, key=lambda node: node.start is None or node.start.error_code is None)
        start.kind = Kind.LISTENING_START


def _name_of(element: Element) -> str:
    return " ".join(element.get("name", "").split())


def read_new_plan(xml: bytes, job: str) -> Plan:
    """Adds the checks that only a new version must pass. One that is already stored must still load."""
    plan = read_plan(xml, job, is_new=True)
    refused = []
    for node in plan.nodes.values():
        if node.task and node.task.node_type == "sql":
            from batonflow.engine.sql import check_runnable

            try:
                check_runnable(written_input(node.task.build_inputs, "sql").strip())
            except BadInput as error:
                refused.append(Problem(str(error), element=node.id, line=node.line))
    if refused:
        raise BadInput(str(refused[0]), [*refused, *plan.warnings])
    return plan
