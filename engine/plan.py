"""A flow, compiled once: what the reader produces and the state machine walks."""

import enum
import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from batonflow.engine.graphs import reachable
from batonflow.schemas.errors import Problem
from batonflow.schemas.limits import DEFAULT_LOOP_WIDTH
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.runs import Change

Scope = Mapping[str, Any]
"""Names in reach of an expression. Only `scope[name]` is used, and a KeyError means an unknown name."""

Evaluate = Callable[[Scope], Any]
"""Compiled text. It raises BadInput, and nothing else, when the values do not fit."""


class Kind(enum.IntEnum):
    """How the state machine treats a node."""

    PASS = enum.auto()  # start, plain end and plain intermediate events; plain and manual tasks
    TERMINATE = enum.auto()
    THROW = enum.auto()  # error end event
    TIMER = enum.auto()  # intermediate
    BOUNDARY = enum.auto()  # for its timer or message if it has one, else for an error
    EXCLUSIVE = enum.auto()
    PARALLEL = enum.auto()
    INCLUSIVE = enum.auto()
    WAIT = enum.auto()  # user and receive tasks, and message catch events
    TASK = enum.auto()  # service and script tasks
    SUBPROCESS = enum.auto()
    CALL = enum.auto()
    SEND = enum.auto()  # send tasks, and message throw and end events
    EVENT_GATEWAY = enum.auto()
    CAUGHT = enum.auto()  # entered once it has happened: after an event-based gateway, or starting an event subprocess
    LISTENING_START = enum.auto()  # of a scope that has event subprocesses


class Timer(Protocol):
    """A timer event's definition."""

    @property
    def is_relative(self) -> bool:
        """Whether it is known to count from its start, and so is never a cut-off."""

    def due(self, scope: Scope, now_ms: int, times_fired: int, timezone: str) -> int | None:
        """When it next fires, in epoch milliseconds, or None if it has no fire left."""


@dataclass(slots=True, eq=False)
class Flow:
    """A sequence flow."""

    id: str
    target: "Node"
    condition: Callable[[Scope], bool] | None = None
    condition_text: str = ""


@dataclass(slots=True, eq=False)
class Loop:
    """A multi-instance or standard loop. It has `items` or `count`."""

    sequential: bool = False
    is_standard: bool = False  # its passes are tries at one thing, and not items
    items: Evaluate | None = None
    count: Evaluate | None = None
    item_name: str | None = None
    completion: Callable[[Scope], bool] | None = None
    width: int = DEFAULT_LOOP_WIDTH
    collect_into: str | None = None  # the variable that gets a list, with one entry for each pass
    collect: Evaluate | None = None
    reads: frozenset[str] = frozenset()  # the names that decide its passes


@dataclass(slots=True, eq=False)
class TaskSpec:
    """What a service or script task runs, and how it is retried."""

    node_type: str
    build_inputs: Callable[[Scope], NodeInputs]  # raises BadInput, naming the input
    fixed_inputs: NodeInputs | None = None  # what that builds, if it is the same in every run
    retries: int = 0
    retry_delay_ms: int = 5000
    retry_backoff: float = 2.0
    timeout_ms: int | None = None
    idempotent: bool = False
    fail_on_unknown: bool = False
    pool: str | None = None
    resources: tuple[str, ...] = ()
    uses_connections: bool = False
    needs: str = ""
    touches_files: bool = False
    adds_to: frozenset[str] = frozenset()  # names that its script only adds to
    sets: frozenset[str] = frozenset()  # names that its work seems to set
    running_values: dict[str, Change] = field(default_factory=dict)  # those of them that it also reads
    script_reads: frozenset[str] = frozenset()  # this and the next two are known only in a loop
    rebuilds: dict[str, bool] = field(default_factory=dict)  # names that it reads and gives back, True if made anew
    changes_only: frozenset[str] | None = None  # all that its script may change, if the text shows that
    is_opaque: bool = False  # a script whose text is not in the diagram
    result_reads: tuple[str, ...] = ()  # the fields of its result that the flow uses


@dataclass(slots=True, eq=False)
class Call:
    """What a call activity starts, and which variables go each way."""

    job: Evaluate
    inputs: list[tuple[str, Evaluate]] = field(default_factory=list)
    pass_all: bool = True  # give the child every variable, besides `inputs`
    return_all: bool = True  # take back every variable that the child set, besides the node's outputs


@dataclass(slots=True, eq=False)
class MessageSpec:
    """The message that a node waits for or sends."""

    name: str  # if empty, the diagram names none, and only a signal to the node stands for it
    key: Evaluate | None = None
    variables: list[tuple[str, Evaluate]] = field(default_factory=list)  # those that it sends


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """An event, activity or gateway."""

    id: str
    tag: str
    kind: Kind
    name: str = ""
    line: int = 0
    is_step: bool = False  # read from a job's `steps`, whose author has seen neither its tag nor its line
    has_made_id: bool = False  # of a step that was given none. In another version, the id may be another step's
    outgoing: list[Flow] = field(default_factory=list)  # in document order, without the default
    default: Flow | None = None
    incoming: int = 0
    upstream: frozenset["Node"] = frozenset()  # inclusive join: the other nodes of its scope that can reach it
    listeners: list["Node"] = field(default_factory=list)  # timer and message boundaries
    catchers: list["Node"] = field(default_factory=list)  # error boundaries, those with a code first
    interrupting: bool = True
    error_code: str | None = None  # thrown, or caught; a boundary with none catches everything
    timer: Timer | None = None
    message: MessageSpec | None = None
    started_by: str = ""  # of the process's start: the name of the message that the job should have a trigger for
    start: "Node | None" = None  # of a subprocess
    handlers: list["Node"] = field(default_factory=list)  # of a start: its scope's event subprocesses, as `catchers`
    handler: "Node | None" = None  # the event subprocess that this event starts
    takes_carried: frozenset[str] | None = None  # of a subprocess: the names that its tokens leave to it, if not all
    loop: Loop | None = None
    task: TaskSpec | None = None
    call: Call | None = None
    approvers: tuple[str, ...] = ()  # of a user task: the users and groups who may decide it
    # Local names, set on entry and seen by the node's inputs and outputs (and, for a subprocess, by all inside it).
    locals: list[tuple[str, Evaluate]] = field(default_factory=list)
    # These see `result`: a task's own, a child's variables, what completed a wait, or the error that was caught.
    outputs: list[tuple[str, Evaluate]] = field(default_factory=list)
    output_reads: dict[str, frozenset[str]] = field(default_factory=dict)
    running_values: dict[str, Change] = field(default_factory=dict)  # the outputs that read the name they set
    loop_depth: int = 0  # how many multi-instance loops it is in, counting its own
    input_reads: frozenset[str] = frozenset()  # the names that it reads before its work is done
    condition_reads: frozenset[str] = frozenset()  # those that its outgoing flows read
    work_reads: frozenset[str] = frozenset()  # those of `input_reads` that its result may be made from
    sets_unnamed: bool = False  # its work may set variables other than its outputs
    # In a parallel pass, names whose value from outside the loop goes into what would replace it:
    overwrites: frozenset[str] = frozenset()  # in an output
    work_builds_on: frozenset[str] = frozenset()  # in its work, should that set them

    @property
    def is_handler(self) -> bool:
        """Whether it is an event subprocess."""
        return self.start is not None and self.start.handler is self

    def targets(self) -> list["Node"]:
        return [flow.target for flow in (*self.outgoing, self.default) if flow]

    def successors(self) -> list["Node"]:
        """Where a token can go from here, by a flow, a boundary event or an event subprocess."""
        return [*self.targets(), *self.listeners, *self.catchers, *self.handlers]

    def reached_from(self, starts: list["Node"]) -> set["Node"]:
        """Where tokens at `starts` can go without coming through this node."""
        return reachable(starts, lambda node: () if node is self else node.successors()) - {self}

    def __repr__(self) -> str:
        name = f' "{self.name}"' if self.name else ""
        if self.is_step and self.loop and self.has_made_id:  # its id is made from that of its first step
            return f"loop{name} ({self.id})"
        if self.is_step:
            return f"step {self.id}" if self.name in ("", self.id) else f"step{name} ({self.id})"
        return f"{self.tag}{name} ({self.id}, line {self.line})"


@dataclass(eq=False)
class Plan:
    """A compiled process, which all runs of its version share."""

    process_id: str
    name: str
    start: Node
    nodes: dict[str, Node]  # by id, at every depth
    warnings: list[Problem] = field(default_factory=list)
    overwrites: frozenset[str] = frozenset()  # names that it makes from their first value, but not as running values

    def names(self, id: str) -> bool:
        """Whether its author gave a node this id, which then means the same in other versions."""
        return id in self.nodes and not self.nodes[id].has_made_id

    @functools.cached_property
    def has_loops(self) -> bool:
        return any(node.loop for node in self.nodes.values())

    @functools.cached_property
    def may_take_messages(self) -> bool:
        return any(node.call or (node.message and node.kind is not Kind.SEND) for node in self.nodes.values())

    @functools.cached_property
    def approval_steps(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.approvers]

    @functools.cached_property
    def running_values(self) -> dict[str, Change]:
        """The names that its outputs build on, or its scripts add to."""
        return running_values_of(self.nodes.values())

    @functools.cached_property
    def declared(self) -> list[str]:
        """The names that the author gave to outputs, locals and loop items."""
        names = {name for node in self.nodes.values() for name, _ in node.outputs + node.locals}
        loops = [node.loop for node in self.nodes.values() if node.loop]
        return sorted(names | {name for loop in loops for name in (loop.item_name, loop.collect_into) if name})


def running_values_of(nodes: Collection[Node]) -> dict[str, Change]:
    tasks = [node.task for node in nodes if node.task]
    changes: dict[str, Change] = {name: "added" for task in tasks for name in task.adds_to & task.sets}
    for node in nodes:
        changes.update((name, how) for name, how in node.running_values.items() if changes.get(name) != "revised")
    return changes
