"""Which SQL nodes set resultData.

Up to Attemper 1.1.0 every one did. Since then only a select of one value does, and diagrams read that value past other
SQL nodes. Where a diagram does not state its version, the others set it only if no such value can be lost.
"""

import re
from collections import defaultdict
from collections.abc import Callable

from lxml import etree

from batonflow.engine.bpmn.attemper.markup import INPUT_PARAMETERS, PROPERTIES
from batonflow.engine.bpmn.attemper.pasting import lone_name, starts_with_expression
from batonflow.engine.bpmn.attemper.sql_text import is_query
from batonflow.engine.bpmn.document import parse
from batonflow.engine.bpmn.names import BATON, BPMN, CAMUNDA, Element
from batonflow.engine.graphs import reachable
from batonflow.schemas.errors import BadInput

_VERSION_PROPERTY = "attemperVersion"
_VERSION = re.compile(r"v?([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(?:-\w+)?")
_LAST_OLDER_VERSION = (1, 1, 0)
_TEMPLATE_FIELD = re.compile(
    r"beanName|methodName|timeout|subUrl|resultType|remotePath|suffix|localDirectory|ftp_prefix|shell_\w+"
    r"|custom(?:Mail|DingTalk|WxWork)\w+"
)
_LATER_RESULTS = re.compile(r"resultList|resultMap|[(,]\s*\?\s*[,)]")
_IN_DOUBT = (
    "would overwrite a selected value in resultData up to Attemper 1.1.0, but not in 1.1.1, "
    "and the diagram may be from either. Import it with --attemper-version, or state your version "
    f'in the camunda:properties of the process, as <camunda:property name="{_VERSION_PROPERTY}" value="1.1.0"/>'
)


def is_older_version(version: str) -> bool:
    if not (numbers := _VERSION.fullmatch(version.strip())):
        raise BadInput(f"names {version[:20]!r} as Attemper's version. Write it like 1.1.0")
    return tuple(map(int, numbers.groups())) <= _LAST_OLDER_VERSION


def calls_jobs(xml: bytes) -> bool:
    return parse(xml).find(f".//{BPMN}callActivity") is not None


def depends_on_version(xml: bytes, may_be_called: bool) -> bool:
    """Whether its SQL may or may not overwrite a selected value, its own or a caller's."""
    return any(
        not _stated_version(process)
        and not _uses_later_results(process)
        and ResultData(process).may_lose_a_value(may_be_called)
        for process in parse(xml).iterfind(BPMN + "process")
    )


def with_version(xml: bytes, version: str) -> bytes:
    """The diagram, stating the version wherever it has SQL tasks and states none."""
    root = parse(xml)
    for process in root.iterfind(BPMN + "process"):
        if any(map(_is_sql_task, process.iter())) and not _stated_version(process):
            if (holder := process.find(BPMN + "extensionElements")) is None:
                holder = etree.Element(BPMN + "extensionElements")
                process.insert(len(process.findall(BPMN + "documentation")), holder)
            if (listed := holder.find(CAMUNDA + "properties")) is None:
                listed = etree.SubElement(holder, CAMUNDA + "properties", nsmap={"camunda": CAMUNDA[1:-1]})
            etree.SubElement(listed, CAMUNDA + "property", name=_VERSION_PROPERTY, value=version.strip())
            xml = etree.tostring(root, encoding="UTF-8", xml_declaration=True)
    return xml


class ResultData:
    """Read before any node is rewritten."""

    def __init__(self, process: Element) -> None:
        self._version = _stated_version(process)
        # The older designer, the one that writes unfilled fields, outlived the older results by one release.
        self._may_be_older = _has_unfilled_field(process) and not _uses_later_results(process)
        self._overwriters = set(filter(_may_overwrite, process.iter()))
        sources = {each.get("id", "") for each in process.iter(BPMN + "callActivity")}
        sources |= {each.get("id", "") for each in process.iter() if _may_select_a_value(each)}
        self._before_all = _before_all(process, sources) if sources else None

    def _follows_a_value(self, task: Element) -> bool:
        return self._before_all is not None and task.get("id") not in self._before_all

    def may_lose_a_value(self, may_be_called: bool) -> bool:
        return any(may_be_called or self._follows_a_value(task) for task in self._overwriters)

    def rule_for(self, task: Element) -> Callable[[bool], bool]:
        """Whether the task sets resultData to what is not a selected value, given whether a caller has set it.

        Both this and the rule raise BadInput rather than guess.
        """
        if self._version:
            is_older = is_older_version(self._version)
            return lambda is_the_callers: is_older
        follows_a_value = self._follows_a_value(task)
        in_doubt = self._may_be_older and task in self._overwriters
        if in_doubt and follows_a_value:
            raise BadInput(_IN_DOUBT)

        def rule(is_the_callers: bool) -> bool:
            if in_doubt and is_the_callers:
                raise BadInput(f"this node {_IN_DOUBT}")
            return not (follows_a_value or is_the_callers)

        return rule


def _before_all(process: Element, sources: set[str]) -> set[str]:
    """The nodes that every source other than themselves comes strictly after."""
    onward: dict[str, list[str]] = defaultdict(list)
    back: dict[str, list[str]] = defaultdict(list)
    for flow in process.iter(BPMN + "sequenceFlow"):
        source, target = flow.get("sourceRef", ""), flow.get("targetRef", "")
        onward[source].append(target)
        back[target].append(source)
    after_any = _reached(sources, onward)
    earliest = sources - _reached(sources - after_any, onward)
    found = set(onward) - after_any
    for source in earliest:
        found = found and found & (_reached({source}, back) | {source})
    return found


def _reached(starts: set[str], edges: dict[str, list[str]]) -> set[str]:
    return reachable((node for start in starts for node in edges[start]), edges.__getitem__)


def _is_sql_task(element: Element) -> bool:
    return lone_name(element.get(CAMUNDA + "delegateExpression", "")) == "sqlTask"


def _sql_and_result_type(task: Element) -> tuple[str | None, str]:
    """The SQL is None if it comes from a variable."""
    fields = {each.get("name"): (each.text or "").strip() for each in task.iterfind(INPUT_PARAMETERS)}
    sql = fields.get("sql")
    return None if sql is None or starts_with_expression(sql) else sql, fields.get("resultType", "")


def _may_select_a_value(element: Element) -> bool:
    if not _is_sql_task(element):
        return False
    sql, result_type = _sql_and_result_type(element)
    return (sql is None or is_query(sql)) and result_type not in ("1", "2")


def _may_overwrite(element: Element) -> bool:
    """It may be something other than a select of one value, and its author has not said where its result goes."""
    if not _is_sql_task(element) or element.find(f"{BPMN}extensionElements/{BATON}input[@name='into']") is not None:
        return False
    sql, result_type = _sql_and_result_type(element)
    return sql is None or not is_query(sql) or result_type not in ("", "0")


def _stated_version(process: Element) -> str:
    values = (each.get("value", "").strip() for each in process.iterfind(f"{PROPERTIES}[@name='{_VERSION_PROPERTY}']"))
    return next(filter(None, values), "")


def _has_unfilled_field(process: Element) -> bool:
    return any(
        _TEMPLATE_FIELD.fullmatch(each.get("name", "")) and not (len(each) or each.get("value") or each.text)
        for each in process.iter(CAMUNDA + "property", CAMUNDA + "inputParameter")
    )


def _uses_later_results(process: Element) -> bool:
    return any(
        _LATER_RESULTS.search(text or "") for each in process.iter() for text in (each.text, *map(str, each.values()))
    )
