"""Rewrites Attemper's markup as ours, in the tree that is about to be read. The stored diagram stays as it is."""

import contextlib
from collections.abc import Callable
from functools import partial

from batonflow.engine.bpmn.attemper.markup import Rewrite
from batonflow.engine.bpmn.attemper.pasting import lone_name, with_run_facts
from batonflow.engine.bpmn.attemper.result_data import ResultData
from batonflow.engine.bpmn.attemper.scripts import script_task
from batonflow.engine.bpmn.attemper.sql import sql_task
from batonflow.engine.bpmn.attemper.tasks import chat_task, ftp_task, http_task, mail_task
from batonflow.engine.bpmn.names import BATON, BPMN, CAMUNDA, Element
from batonflow.engine.bpmn.reading import Reading
from batonflow.schemas.errors import BadInput

_DELEGATE, _TEMPLATE = CAMUNDA + "delegateExpression", CAMUNDA + "modelerTemplate"
_TASKS: dict[str | None, Callable[[Rewrite], str]] = {
    "syncHttpTask": partial(http_task, mode="sync"),
    "asyncHttpTask": partial(http_task, mode="async"),
    "ftp2LocalTask": partial(ftp_task, action="download"),
    "local2FtpTask": partial(ftp_task, action="upload"),
    "customMailTask": mail_task,
    "customDingTalkTask": partial(chat_task, kind="dingtalk", stem="customDingTalk"),
    "customWxWorkTask": partial(chat_task, kind="wecom", stem="customWxWork"),
}
_SCRIPT_TEMPLATES = ("Shell ", "Groovy ")
_NO_EXPRESSIONS = (BPMN + "script", CAMUNDA + "script", CAMUNDA + "property", BPMN + "documentation")


def translate(reading: Reading, process: Element) -> None:
    is_ours = BATON[1:-1] in process.nsmap.values() and not any(map(_is_marked, process.iter()))
    if not is_ours:
        _name_run_facts(process)
    tasks = _TASKS if is_ours else _TASKS | {"sqlTask": partial(sql_task, result_data=ResultData(process))}
    warned: set[str] = set()
    for element in list(process.iter(BPMN + "serviceTask", BPMN + "scriptTask")):
        node = Rewrite(reading, element, warned)
        try:
            if element.tag == BPMN + "scriptTask":
                if _is_attempers_script(node, is_ours):
                    script_task(node)
            elif rewrite := tasks.get(lone_name(element.get(_DELEGATE, ""))):
                del element.attrib[_DELEGATE]
                if not element.get(BATON + "type"):
                    element.set(BATON + "type", rewrite(node))
        except BadInput as error:
            cause, _, remedy = str(error).partition(". ")
            cause = f"has a bad expression {cause}" if cause.startswith("in ") else cause
            reading.error(element, cause, remedy or "Correct it")
            _blank(element)


def _is_marked(element: Element) -> bool:
    is_script = element.get(_TEMPLATE, "").startswith(_SCRIPT_TEMPLATES)
    return is_script or (bool(delegate := element.get(_DELEGATE, "")) and lone_name(delegate) in (*_TASKS, "sqlTask"))


def _is_attempers_script(node: Rewrite, is_ours: bool) -> bool:
    """Its designer writes `shell` and `groovy`. The shell's other names are also ours, so they need another sign."""
    language = node.element.get("scriptFormat", "").strip().lower()
    if language not in ("shell", "groovy", "bash", "sh", "cmd", "bat"):
        return False
    is_marked = _is_marked(node.element) or any(name.startswith("shell_") for name in node.parameters)
    return is_marked or (not is_ours and language in ("shell", "groovy"))


def _name_run_facts(process: Element) -> None:
    for element in process.iter():
        if element.tag in _NO_EXPRESSIONS:
            continue
        with contextlib.suppress(BadInput):  # the reader reports it
            if element.text and "execution" in element.text:
                element.text = with_run_facts(element.text)
            for name in ("calledElement", "sourceExpression"):
                if "execution" in (text := element.get(name, "")):
                    element.set(name, with_run_facts(text))


def _blank(element: Element) -> None:
    """So that a node whose fault is reported gives no further errors."""
    element.tag = BPMN + "task"
    del element[:]
    for name in [name for name in element.attrib if name not in ("id", "name", "default")]:
        del element.attrib[name]
