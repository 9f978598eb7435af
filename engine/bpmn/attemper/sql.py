"""Attemper's SQL task as a sql node."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from batonflow.engine.bpmn.attemper.markup import Rewrite, variable
from batonflow.engine.bpmn.attemper.pasting import Expression, lone_name
from batonflow.engine.bpmn.attemper.result_data import ResultData
from batonflow.engine.bpmn.attemper.sql_text import Bound, Role, as_literal, as_literals, as_texts, bind, is_query
from batonflow.engine.bpmn.names import words
from batonflow.engine.expressions import compile_text
from batonflow.engine.plan import Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, normalise

_RESULTS = {"0": ("value", "resultData"), "1": ("row", "resultMap"), "2": ("rows", "resultList")}
_READERS: dict[Role, Callable[[Any], Any]] = {
    "literal": as_literal,
    "literals": as_literals,
    "texts": lambda value: as_texts(as_text(value)),
    "name": normalise,
}
# Before a bracket, these change nothing. Any other function might, so its select is not run read-only.
_HARMLESS = words(
    """select from join where and or not in exists on as over by having union all using values case when then else
    count sum min max avg abs round floor ceil coalesce nullif ifnull isnull nvl cast concat substr substring trim upper
    lower length to_char to_date date_format row_number"""
)


def sql_task(node: Rewrite, result_data: ResultData) -> str:
    text = node.written("sql")
    node.give(connection=node.field("dbName"))
    if parameter := "sql" if text is None else lone_name(text):
        node.give(text_parameter=parameter, writes=True)
        statement = variable(parameter, "")
        _give_results(node, result_data, lambda scope: is_query(as_text(statement(scope))))
        node.differs(
            "SQL that comes whole from a variable runs only if it is the stored text of a string or snippet parameter",
            "Keep it in one, or write it in the node",
        )
        return "sql"
    places = _Places(node)
    bound = bind(text or "", places.add)
    verb = next((word for word in bound.code if word != "("), "")
    node.give(sql=bound.sql, params=places.params(), writes=_may_write(bound), autocommit=verb in ("call", "vacuum"))
    if bound.is_batch:
        rows = variable("resultList")
        node.local("sqlHasRows", lambda scope: rows(scope) is not None)
        node.give(rows="${sqlHasRows ? resultList : '[]'}")
    returns_rows = is_query(bound.sql)
    _give_results(node, result_data, lambda scope: returns_rows)
    if places.count:
        node.differs(
            "values are bound and names are checked, not pasted in, so a value that holds SQL fails the node",
            "Write any such SQL in the statement",
        )
    return "sql"


def _may_write(bound: Bound) -> bool:
    calls = (word for word, after in itertools.pairwise(bound.code) if after == "(" and word[-1].isalnum())
    return any(word not in _HARMLESS for word in calls) or not {"into", "for", "lock"}.isdisjoint(bound.code)


def _give_results(node: Rewrite, result_data: ResultData, returns_rows: Callable[[Scope], bool]) -> None:
    result_type = compile_text(node.field("resultType", "0"))
    run, present = variable("run", {}), variable("resultData")
    sets_result_data = result_data.rule_for(node.element)

    def results(scope: Scope) -> tuple[str, str]:
        shape, name = "rows", ""
        if returns_rows(scope):
            written = as_text(normalise(result_type(scope))).strip() or "0"
            if written not in _RESULTS:
                raise BadInput(f"resultType is {written[:20]!r}, and must be 0, 1 or 2")
            shape, name = _RESULTS[written]
        is_the_callers = bool(run(scope).get("parent")) and present(scope) is not None
        return shape, f"resultData,{name}" if shape != "value" and sets_result_data(is_the_callers) else name

    node.local("sqlResult", results)
    node.give(shape="${sqlResult[0]}", into="${sqlResult[1]}", set_variables="${sqlResult[0] != 'rows'}")


class _Places:
    def __init__(self, node: Rewrite) -> None:
        self._node = node
        self._texts: dict[str, str] = {}
        self.count = 0

    def add(self, role: Role, value: list[str | Expression]) -> str:
        self.count += 1
        source = "".join(map(str, value))
        name = f"{lone_name(source) or 'value'}_at_{self.count}"
        if role == "text":  # in `params`, where a secret can be read
            self._texts[name] = "".join(json.dumps(p)[1:-1] if isinstance(p, str) else str(p) for p in value)
            return name
        evaluate, read = compile_text(source), _READERS[role]

        def checked(scope: Scope) -> Any:
            pasted = normalise(evaluate(scope))
            try:
                return read(pasted)
            except BadInput as error:
                raise BadInput(f"in {source}: {error}") from None

        self._node.local(name, checked)
        return name

    def params(self) -> str:
        entries = ", ".join(f'"{name}": "{text}"' for name, text in self._texts.items())
        return entries and f"{{{entries}}}"
