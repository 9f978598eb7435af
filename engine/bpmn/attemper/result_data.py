"""Which SQL nodes must leave resultData alone.

Up to Attemper 1.1.0 every SQL node set it. Since then only a select of one value does, and diagrams read that value
past other SQL nodes. So the others set it only where no such value can be lost.
"""

import re
from collections import defaultdict

from engine.bpmn.attemper.markup import INPUT_PARAMETERS
from engine.bpmn.attemper.pasting import lone_name, starts_with_expression
from engine.bpmn.attemper.sql_text import is_query
from engine.bpmn.names import BPMN, CAMUNDA, Element

_TEMPLATE_FIELD = re.compile(
    r"beanName|methodName|timeout|subUrl|resultType|remotePath|suffix|localDirectory|ftp_prefix|shell_\w+"
    r"|custom(?:Mail|DingTalk|WxWork)\w+"
)
_LATER_RESULTS = re.compile(r"resultList|resultMap|[(,]\s*\?\s*[,)]")


class ResultData:
    """Read before any node is rewritten."""

    def __init__(self, process: Element) -> None:
        self.is_older = _is_older(process)
        sources = {each.get("id", "") for each in process.iter(BPMN + "callActivity")}
        sources |= {each.get("id", "") for each in process.iter(BPMN + "serviceTask") if _selects_a_value(each)}
        self._before_all = _before_all(process, sources) if sources else None

    def may_hold_a_value(self, node_id: str) -> bool:
        """False only if every other node that could select one comes strictly later."""
        return self._before_all is not None and node_id not in self._before_all


def _before_all(process: Element, sources: set[str]) -> set[str]:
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
    found: set[str] = set()
    pending = list(starts)
    while pending:
        new = set(edges[pending.pop()]) - found
        found |= new
        pending += new
    return found


def _selects_a_value(task: Element) -> bool:
    if lone_name(task.get(CAMUNDA + "delegateExpression", "")) != "sqlTask":
        return False
    fields = {each.get("name"): (each.text or "").strip() for each in task.iterfind(INPUT_PARAMETERS)}
    sql = fields.get("sql")
    may_select = sql is None or starts_with_expression(sql) or is_query(sql)
    return may_select and fields.get("resultType") not in ("1", "2")


def _is_older(process: Element) -> bool:
    """Only the older designer writes unfilled fields. Its last release already had the later results."""
    has_unfilled_field = any(
        _TEMPLATE_FIELD.fullmatch(each.get("name", "")) and not (len(each) or each.get("value") or each.text)
        for each in process.iter(CAMUNDA + "property", CAMUNDA + "inputParameter")
    )
    return has_unfilled_field and not any(
        _LATER_RESULTS.search(text or "") for each in process.iter() for text in (each.text, *map(str, each.values()))
    )
