"""Warnings for what is valid as written, and cannot do what its author means."""

import re

from batonflow.engine.bpmn.names import BPMN
from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.bpmn.wiring import Level
from batonflow.engine.plan import Node, TaskSpec
from batonflow.schemas.nodes.error_codes import NEVER_CAUGHT, can_fail_with, usual_codes
from batonflow.schemas.sentences import say

_MEMBER = re.compile(r"(?<!\\)\$\{[A-Za-z_]\w*\.[\w.]+\}")  # a shell refuses it
_RUN_FACT = re.compile(r"\$\{run\.\w+\}")  # here it is plain text
_EXPRESSIONS = {"bash": _MEMBER, "sh": _MEMBER, "python": _RUN_FACT, "ruby": _RUN_FACT, "cmd": _RUN_FACT}


def check_slips(reading: Reading, level: Level) -> None:
    for node, element in level.elements.items():
        if task := node.task:
            _check_catchers(reading, level, node, task)
            pattern = _EXPRESSIONS.get(task.needs)
            if pattern and (found := pattern.search(element.findtext(BPMN + "script") or "")):
                cause = say("has {text} in its script, where no expression is filled in", text=quoted(found[0]))
                reading.warn(element, cause, say("Pass the value in the input env or args"))


def _check_catchers(reading: Reading, level: Level, node: Node, task: TaskSpec) -> None:
    for catcher in node.catchers:
        if (code := catcher.error_code) and (code in NEVER_CAUGHT or not can_fail_with(task.node_type, code)):
            cause = say("waits for the error {code}, which {node} never raises", code=quoted(code), node=node.id)
            remedy = say("Catch every error, or a code such as {codes}", codes=usual_codes(task.node_type))
            reading.warn(level.elements[catcher], cause, remedy)
