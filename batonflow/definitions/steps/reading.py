"""Reads steps as the blocks of a diagram. What only the BPMN reader can check is left to it."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from batonflow.definitions.steps.drawing import (
    Block,
    Fork,
    Markup,
    Row,
    Shape,
    Sheet,
    attributes,
    draw_process,
    escaped,
)
from batonflow.definitions.steps.values import NO_VALUE, expression, input_text, inputs_of
from batonflow.definitions.yaml_fields import FieldReader
from batonflow.definitions.yaml_tree import Node
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.expressions import is_constant
from batonflow.engine.expressions.faults import suggestion
from batonflow.schemas import steps
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_DIAGRAM_BYTES, MAX_NAME_LENGTH, MIB
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.steps import LANGUAGES, STEP_KINDS

STEP_FIELDS = ("steps", "step_defaults")  # what a job's file has beside the fields that are stored
ANY_ERROR = "else"

_ID = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_NAME_LENGTH - 1}}}")  # as modellers need it
_CODE = re.compile(r"[\w.-]{1,100}")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TASK_FIELDS = [field.encode_name for field in structs.fields(steps.Task)]
_LONGEST_LABEL = 40

Fields = dict[str, Node]


def read_steps(fields: FieldReader, job: Fields, element: str) -> tuple[bytes, list[int]] | None:
    """The diagram, and the line of YAML behind each of its lines. None if there is a problem."""
    before, node = len(fields.problems), job["steps"]
    reader = _Reader(fields, element, read_step_defaults(fields, job.get("step_defaults"), element))
    row = reader.row(node)
    if len(fields.problems) > before:
        return None
    draw_process(reader.sheet, Shape("startEvent", "start", node.line), row, Shape("endEvent", "end", node.line))
    for text, line in reader.sheet.process:
        if _NOT_XML.search(text):
            reader.report(line, "it holds a control character. Between double quotes, a backslash starts an escape")
    xml, lines = reader.sheet.finished()
    if len(xml) > MAX_DIAGRAM_BYTES:
        reader.report(node.line, f"their diagram would be larger than {MAX_DIAGRAM_BYTES // MIB} MiB. Split the job")
    return (xml, lines) if len(fields.problems) == before else None


def read_step_defaults(fields: FieldReader, node: Node | None, element: str) -> dict[str, Fields]:
    """By node type."""
    defaults, at = {}, f"{element}.step_defaults"
    for node_type, entry in fields.entries(node, at).items() if node else ():
        if node_type not in NODE_TYPES:
            fields.report_at(entry, at, _no_such_type(node_type))
        elif not entry.is_null:
            known = [*(name for name in _TASK_FIELDS if name not in steps.PER_STEP), *inputs_of(node_type)]
            given = fields.known(entry, known, f"{at}.{node_type}")
            defaults[node_type] = {name: each for name, each in given.items() if not each.is_null}
    return defaults


def _no_such_type(name: object) -> str:
    hint = suggestion(str(name), NODE_TYPES) or f" (the types are {', '.join(NODE_TYPES)})"
    return f"there is no node type {str(name)[:60]!r}{hint}"


def _is_blank(node: Node) -> bool:
    return isinstance(node.value, str) and not node.value.strip()


def _kind_of(given: Fields) -> str | None:
    return next((key for key in STEP_KINDS if key in given), None)


def _first_id(node: Node) -> str:
    """Of the first step inside. Ids that are made from it stay the same when steps are added elsewhere."""
    if isinstance(node.value, list):
        return _first_id(node.value[0]) if node.value else "steps"
    given = node.value if isinstance(node.value, dict) else {}
    if "id" in given:
        return str(given["id"].value)
    if inner := given.get("then") or given.get("parallel") or given.get("steps"):
        return _first_id(inner)
    return str(given["type"].value).lower() if "type" in given else _kind_of(given) or "steps"


class _Reader:
    def __init__(self, fields: FieldReader, element: str, defaults: dict[str, Fields]) -> None:
        self.sheet = Sheet()
        self._fields = fields
        self._at = f"{element}.steps"
        self._defaults = defaults
        self._ids: dict[str, int] = {}
        self._made: Counter[str] = Counter()

    def report(self, line: int, cause: str, field: str = "") -> None:
        self._fields.report(line, f"{self._at}.{field}" if field else self._at, cause)

    @contextlib.contextmanager
    def _reporting(self, node: Node, field: str) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self._fields.report_at(node, f"{self._at}.{field}", str(error))

    def row(self, node: Node, *, may_be_empty: bool = False) -> Row:
        if not isinstance(node.value, list):
            self.report(node.line, "write a list of steps here, each with - before it")
            return Row([])
        if not (node.value or may_be_empty):
            self.report(node.line, "the list has no steps")
        return Row([block for item in node.value if (block := self._step(item))])

    def _step(self, node: Node) -> Block | None:
        given = node.value if isinstance(node.value, dict) else {}
        if (kind := _kind_of(given)) is None:
            hint = next(filter(None, (suggestion(name, STEP_KINDS) for name in given)), "")
            self.report(node.line, f"a step is `name: value` lines, with one of {', '.join(STEP_KINDS)}{hint}")
            return None
        if STEP_KINDS[kind] is steps.Task:
            return self._task(node, given, kind)
        if not (self._all_have_values(given) and (step := self._fields.struct(node, STEP_KINDS[kind], self._at))):
            return None
        id = self._id(step, node, kind)
        return _BUILDERS[type(step)](self, step, id, given, node.line)

    def _all_have_values(self, given: Fields) -> bool:
        """A blank `timeout`, `key` or `approvers` must not pass for none."""
        blank = {name: each for name, each in given.items() if each.is_null or _is_blank(each)}
        for name, each in blank.items():
            self.report(each.line, NO_VALUE, name)
        return not blank

    def _id(self, step: steps.Step, node: Node, kind: str) -> str:
        """Numbering the others would give a step's id to its neighbour when a step is added."""
        if not step.id and (kind in ("set", "fail") or isinstance(step, steps.If | steps.Parallel | steps.Group)):
            id = kind if kind in ("set", "fail") else f"{kind}.{_first_id(node)}"
            self._made[id] += 1
            id = f"{id}.{self._made[id]}" if self._made[id] > 1 or "." not in id else id
        else:
            id = step.id or kind
            self._claim_id(id, step, node.key_lines.get("id", node.line), kind)
        if not step.id:
            self.sheet.made_ids.append(id)
        return id

    def _claim_id(self, id: str, step: steps.Step, line: int, kind: str) -> None:
        if not _ID.fullmatch(id):
            rule = f"Use up to {MAX_NAME_LENGTH} of a-z, A-Z, 0-9, - and _, with a letter first. `name` takes any text"
            self.report(line, f"{id[:60]!r} cannot be an id. {rule}", "id")
        elif id in ("start", "end"):
            self.report(line, f"{id} is the id of the flow's own {id}. Choose another", "id")
        elif id in self._ids:
            cause = f"line {self._ids[id]} also has the id {id}" if step.id else f"this is not the only {kind} step"
            self.report(line, f"{cause}. Give this step an id of its own", "id")
        self._ids.setdefault(id, line)

    def _task(self, node: Node, given: Fields, kind: str) -> Block | None:
        node_type = "script" if kind in LANGUAGES else str(given[kind].value).lower() if kind == "type" else kind
        if node_type not in NODE_TYPES:
            self.report(given[kind].line, _no_such_type(given[kind].value), "type")
            return None
        inputs, defaults = inputs_of(node_type), self._defaults.get(node_type, {})
        given = self._fields.known(node, [kind, *_TASK_FIELDS, *inputs], self._at)
        if kind in LANGUAGES:
            if twice := next((name for name in ("language", "source") if name in given), None):
                self.report(given[twice].line, f"`{kind}` already gives the script and its language", twice)
            given |= {"language": Node(kind, node.line), "source": given[kind]}
        own = {name: each for name, each in given.items() if not (each.is_null and name in defaults)}
        merged = {name: each for name, each in defaults.items() if name not in given} | own
        settings = {name: each for name, each in merged.items() if name in _TASK_FIELDS}
        if not self._all_have_values(settings):
            return None
        texts: dict[str, tuple[str, int]] = {}
        for name in filter(inputs.__contains__, merged):
            with self._reporting(merged[name], name):
                texts[name] = input_text(merged[name], inputs[name]), merged[name].line if name in own else node.line
        if not (step := self._fields.struct(Node(settings, node.line, key_lines=node.key_lines), steps.Task, self._at)):
            return None
        for name in ("retry_delay", "timeout"):
            if getattr(step, name):
                with self._reporting(settings[name], name):
                    parse_duration_ms(getattr(step, name))
        id = self._id(step, node, kind if kind in LANGUAGES else node_type)
        shape = Shape("serviceTask", id, node.line, {"name": step.name or id, "baton:type": node_type})
        script: Markup = []
        if node_type == "script":
            language, _ = texts.pop("language", ("", 0))
            if not language:
                self.report(node.line, "`language` is missing")
            shape.tag, shape.settings = "scriptTask", {"name": step.name or id, "scriptFormat": language}
            if source := texts.pop("source", None):
                script = [(f"<script>{escaped(source[0])}</script>", source[1])]
        shape.settings |= _task_settings(step)
        shape.content = self._extensions(step.set, [_entry("input", name, *each) for name, each in texts.items()])
        shape.content += script
        return self._caught(shape, step)

    def _variables(self, tag: str, node: Node | None, field: str) -> Markup:
        entries = []
        for name, value in self._fields.entries(node, f"{self._at}.{field}").items() if node else ():
            with self._reporting(value, f"{field}.{name}"):
                entries.append(_entry(tag, name, expression(value), value.line))
        return entries

    def _extensions(self, outputs: Node | None, inputs: Markup | None = None) -> Markup:
        return _extension_elements([*(inputs or ()), *self._variables("output", outputs, "set")])

    def _condition(self, tag: str, node: Node, field: str) -> Markup:
        text = str(node.value).strip()
        if text.lower() not in ("true", "false") and (is_constant(text) or not re.fullmatch(r"(?s)[$#]\{.*\}", text)):
            self.report(node.line, "write the whole condition inside ${...}", field)
        return [(f"<{tag}>{escaped(text)}</{tag}>", node.line)]

    def _guarded(self, shape: Shape, step: steps.Activity, given: Fields) -> Block:
        """A task has a timeout of its own. Any other gets a timer that raises the same error."""
        if not step.timeout:
            return self._caught(shape, step)
        id, line = shape.id, given["timeout"].line
        timer = Shape(
            "boundaryEvent", f"{id}.timer", line, {"attachedToRef": id}, _timer("timeDuration", step.timeout, line)
        )
        raising = Row([self._raising(f"{id}.timeout", "timeout", "", line)])
        timed = Fork(shape, [(None, Row([])), (timer, raising)], Shape("exclusiveGateway", f"{id}.timed", line))
        return self._caught(_scope(f"{id}.scope", "", shape.line, Row([timed])), step) if step.catch else timed

    def _caught(self, shape: Shape, step: steps.Activity) -> Block:
        if step.catch is None:
            if step.catch_as:
                self.report(shape.line, "it needs `catch`", "catch_as")
            return shape
        id = shape.id.removesuffix(".scope")
        rows: list[tuple[Shape | None, Row]] = [(None, Row([]))]
        handlers = step.catch.value if isinstance(step.catch.value, dict) else {ANY_ERROR: step.catch}
        for number, (code, handler) in enumerate(handlers.items(), 1):
            if not isinstance(handler.value, list):
                self.report(handler.line, "write a list of steps here, each with - before it", "catch")
                continue
            line, is_any = step.catch.key_lines.get(code, handler.line), code == ANY_ERROR
            content = _extension_elements([_entry("output", step.catch_as, "${result}", line)] if step.catch_as else [])
            content.append(self._error("" if is_any else code, line, "catch"))
            suffix = "" if is_any else f".{code if _ID.fullmatch(code) else number}"
            settings = {"name": "" if is_any else code, "attachedToRef": shape.id}
            boundary = Shape("boundaryEvent", f"{id}.catch{suffix}", line, settings, content)
            rows.append((boundary, self.row(handler, may_be_empty=True)))
        return Fork(shape, rows, Shape("exclusiveGateway", f"{id}.caught", shape.line))

    def _error(self, code: str, line: int, field: str) -> tuple[str, int]:
        if (code or field == "fail") and not _CODE.fullmatch(code):
            self.report(line, "an error's code is one word, such as totals_differ", field)
        reference = code and self.sheet.declare(
            "error",
            f"error....{code.encode().hex() if not code.isascii() else code}",
            {"name": code, "errorCode": code},
        )
        return f"<errorEventDefinition{attributes({'errorRef': reference})}/>", line

    def _raising(self, id: str, code: str, name: str, line: int) -> Shape:
        """In a subprocess, so that an operator who skips it goes on to the next step, as with any that failed."""
        end = Shape("endEvent", id, line, {"name": name or code}, [self._error(code, line, "fail")])
        return Shape("subProcess", f"{id}.scope", line, inside=(Shape("startEvent", f"{id}.start", line), Row([]), end))

    def _call(self, step: steps.Call, id: str, given: Fields, line: int) -> Block:
        content = self._extensions(step.set, self._variables("input", step.inputs, "with"))
        settings = {"name": step.name or step.call, "calledElement": step.call}
        return self._guarded(Shape("callActivity", id, line, settings, content), step, given)

    def _approval(self, step: steps.Approval, id: str, given: Fields, line: int) -> Block:
        if step.name:
            self.report(given["name"].line, "`approval` already gives its label", "name")
        settings = {"name": step.approval, "baton:approvers": ", ".join(step.approvers)}
        if "approvers" in given and not settings["baton:approvers"].strip(", "):
            self.report(given["approvers"].line, "it names no one. Remove it to let any operator decide", "approvers")
        return self._guarded(Shape("userTask", id, line, settings, self._extensions(step.set)), step, given)

    def _message(self, step: steps.Receive | steps.Send, id: str, given: Fields, line: int) -> Block:
        name = step.receive if isinstance(step, steps.Receive) else step.send
        reference = self.sheet.declare("message", f"{id}.message", {"name": name, "baton:key": step.key})
        settings = {"name": step.name or name, "messageRef": reference}
        if isinstance(step, steps.Send):
            return Shape(
                "sendTask", id, line, settings, self._extensions(None, self._variables("input", step.inputs, "with"))
            )
        return self._guarded(Shape("receiveTask", id, line, settings, self._extensions(step.set)), step, given)

    def _group(self, step: steps.Group, id: str, given: Fields, line: int) -> Block:
        shape = _scope(id, step.name, line, self.row(step.steps))
        shape.content = self._extensions(step.set)
        if isinstance(step, steps.ForEach):
            shape.content += self._loop(step, given)
            shape.settings["name"] = step.name or f"for each {step.item}"
        return self._guarded(shape, step, given)

    def _loop(self, step: steps.ForEach, given: Fields) -> Markup:
        items, line = step.for_each, step.for_each.line
        settings = {"baton:item": step.item.strip() or "item"}
        settings |= {"isSequential": "true"} if step.width == 1 else {"baton:width": str(step.width)}
        with self._reporting(items, "for_each"):
            text = items.value
            if isinstance(text, dict) or (isinstance(text, str) and not re.match(r"[$#]\{|[^\W\d][^\s,]*\s*$", text)):
                raise BadInput("it takes a variable's name, ${...}, or a list such as [a, b]")
            settings["baton:collection"] = expression(items)
        collected = self._fields.entries(step.collect, f"{self._at}.collect") if step.collect else {}
        for name, entry in collected.items():
            with self._reporting(entry, "collect"):
                if "baton:collectInto" in settings:
                    raise BadInput("a loop collects one list")
                settings |= {"baton:collectInto": name, "baton:collect": expression(entry)}
        tag = "multiInstanceLoopCharacteristics"
        until = self._condition("completionCondition", given["until"], "until") if step.until else []
        return [(f"<{tag}{attributes(settings)}>", line), *until, (f"</{tag}>", line)]

    def _if(self, step: steps.If, id: str, given: Fields, line: int) -> Block:
        then = self.row(step.then, may_be_empty=True)
        otherwise = self.row(step.otherwise, may_be_empty=True) if step.otherwise else Row([])
        then.id, then.name, otherwise.id, otherwise.name = f"{id}.then", "yes", f"{id}.else", "no"
        then.condition = self._condition("conditionExpression", given["if"], "if")
        label = step.condition.strip().removeprefix("${").removesuffix("}")
        label = label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
        split = Shape("exclusiveGateway", id, line, {"name": step.name or label, "default": otherwise.id})
        return Fork(split, [(None, then), (None, otherwise)], Shape("exclusiveGateway", f"{id}.end", line))

    def _parallel(self, step: steps.Parallel, id: str, given: Fields, line: int) -> Block | None:
        branches = step.parallel.value
        if not (isinstance(branches, list) and branches):
            self.report(step.parallel.line, "write a list of branches here, each with - before it", "parallel")
            return None
        rows = [self.row(each if isinstance(each.value, list) else Node([each], each.line)) for each in branches]
        split, join = (
            Shape("parallelGateway", id, line, {"name": step.name}),
            Shape("parallelGateway", f"{id}.end", line),
        )
        return Fork(split, [(None, row) for row in rows], join)

    def _wait(self, step: steps.Wait | steps.WaitUntil, id: str, given: Fields, line: int) -> Block:
        tag, key = ("timeDuration", "wait") if isinstance(step, steps.Wait) else ("timeDate", "wait_until")
        content = _timer(tag, getattr(step, key), given[key].line)
        return Shape("intermediateCatchEvent", id, line, {"name": step.name or getattr(step, key)}, content)

    def _fail(self, step: steps.Fail, id: str, given: Fields, line: int) -> Block:
        return self._raising(id, step.fail, step.name, line)

    def _set(self, step: steps.Set, id: str, given: Fields, line: int) -> Block:
        names = ", ".join(step.set.value) if isinstance(step.set.value, dict) else ""
        return Shape("task", id, line, {"name": step.name or step.id or f"set {names}"}, self._extensions(step.set))


_BUILDERS: dict[type[steps.Step], Callable[[_Reader, Any, str, Fields, int], Block | None]] = {
    steps.Call: _Reader._call,
    steps.Approval: _Reader._approval,
    steps.Receive: _Reader._message,
    steps.Send: _Reader._message,
    steps.Group: _Reader._group,
    steps.ForEach: _Reader._group,
    steps.If: _Reader._if,
    steps.Parallel: _Reader._parallel,
    steps.Wait: _Reader._wait,
    steps.WaitUntil: _Reader._wait,
    steps.Fail: _Reader._fail,
    steps.Set: _Reader._set,
}


def _task_settings(step: steps.Task) -> dict[str, str]:
    return {
        "baton:retries": str(step.retries or ""),
        "baton:retryDelay": step.retry_delay,
        "baton:retryBackoff": step.retry_backoff,
        "baton:timeout": step.timeout,
        "baton:idempotent": "true" if step.idempotent else "",
        "baton:onUnknown": step.on_unknown or "",
        "baton:pool": step.pool,
        "baton:resources": ", ".join(step.resources),
    }


def _entry(tag: str, name: str, text: str, line: int) -> tuple[str, int]:
    return f"  <baton:{tag}{attributes({'name': name})}>{escaped(text)}</baton:{tag}>", line


def _extension_elements(entries: Markup) -> Markup:
    return (
        [("<extensionElements>", entries[0][1]), *entries, ("</extensionElements>", entries[0][1])] if entries else []
    )


def _timer(tag: str, text: str, line: int) -> Markup:
    return [(f"<timerEventDefinition><{tag}>{escaped(text)}</{tag}></timerEventDefinition>", line)]


def _scope(id: str, name: str, line: int, row: Row) -> Shape:
    start, end = Shape("startEvent", f"{id}.start", line), Shape("endEvent", f"{id}.end", line)
    return Shape("subProcess", id, line, {"name": name}, inside=(start, row, end))
