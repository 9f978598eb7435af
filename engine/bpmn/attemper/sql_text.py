"""SQL with values pasted into it, read as SQL with places for values and names. No value ever becomes SQL text."""

import itertools
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from batonflow.engine.bpmn.attemper.pasting import Expression, pieces
from batonflow.engine.bpmn.names import words
from batonflow.engine.expressions.faults import describe
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import QUERY_VERBS
from batonflow.schemas.values import normalise

Role = Literal["text", "texts", "literal", "literals", "name"]
"""In quotes or bare, each alone or as a whole IN list; or part of a name."""

Place = Callable[[Role, list[str | Expression]], str]
"""Arranges for a value, given as its pieces, and returns the name to bind."""

_SLOT = "\0"  # stands for an expression. XML cannot hold one
_TOKEN = re.compile(
    r"""\s+|--[^\n]*|/\*.*?(?:\*/|\Z)|[NnEeXxBb]?'(?:[^']|'')*+'|"[^"]*"|`[^`]*`|\[[\w\0]+\]|(\$\w*\$).*?(?:\1|\Z)
      | \.?(?:[\w\0]+\.?)+|<=|>=|<>|!=|\|\||::|.""",
    re.VERBOSE | re.DOTALL,
)
_COMPARISONS = words("= < > <= >= <> != like ilike between in is not")
_OPERATORS = _COMPARISONS | words("+ - * / % || ::")
_BEFORE_VALUE = words("= < > <= >= <> != like ilike between + - * / % || limit offset first next top interval")
_BEFORE_ITEM = words("( , select distinct case when then else")
_BEFORE_TEST = words("where and or not on having")
_BEFORE_NAME = words("from join into update table truncate exists call exec execute index view as")
_CLAUSES = words("select from where set values by having limit on offset union between")
_AGGREGATES = words("sum min max avg count")
_UNITS = words("year month week day hour minute second")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_QUOTED = re.compile(r"'((?:[^'\\]|'')*+)'")
_LIST_ITEM = re.compile(r"(?:^|,)((?:'[^']*'|[^,])*+)")
_WORDS = {"null": None, "true": True, "false": False}
_FRAGMENT = (
    "pastes a piece of SQL with {}, and only values and names can be pasted. "
    "Write the SQL out, with a gateway or a CASE for what varies"
)


class Bound(NamedTuple):
    """SQL in which parameters have replaced the pasted values."""

    sql: str
    code: list[str]  # its words and signs in lower case, without comments
    is_batch: bool


def bind(text: str, place: Place) -> Bound:
    """Raises BadInput, whose message continues a sentence about the node."""
    parts = pieces(text.replace(_SLOT, ""))
    expressions = (part for part in parts if isinstance(part, Expression))
    tokens = [found[0] for found in _TOKEN.finditer("".join(p if isinstance(p, str) else _SLOT for p in parts))]
    code = [token.lower() for token in tokens if _is_code(token)]
    written: list[str] = []
    brackets = [""]  # for each open bracket, the clause that we are in
    positions, at = itertools.count(1), -1
    is_batch = code[:1] in (["insert"], ["replace"], ["merge"]) and "?" in code
    for token in tokens:
        held = [next(expressions) for _ in range(token.count(_SLOT))]
        if not _is_code(token):
            written.append(token.replace(_SLOT, ""))
            continue
        at += 1
        around = _Around(*(code[i] if 0 <= i < len(code) else "" for i in (at - 2, at - 1, at + 1, at + 2)))
        if held:
            written.append(_rewrite(token, held, around, brackets[-1], place, written))
            continue
        if token == "(":
            brackets.append("columns" if around.earlier == "into" else "")
        elif token == ")" and len(brackets) > 1:
            brackets.pop()
        elif code[at] in _CLAUSES:
            brackets[-1] = code[at]
        elif code[at] in ("and", "or") and brackets[-1] in ("between", "upper bound"):
            brackets[-1] = "upper bound" if brackets[-1] == "between" else "where"
        written.append(f" :{next(positions)}" if is_batch and token == "?" else token)
    return Bound("".join(written), code, is_batch)


def is_query(text: str) -> bool:
    tokens = (found[0] for found in _TOKEN.finditer(text))
    return next((token.lower() for token in tokens if _is_code(token) and token != "("), "") in QUERY_VERBS


class _Around(NamedTuple):
    earlier: str
    before: str
    after: str
    later: str

    @property
    def is_whole_list(self) -> bool:
        return (self.earlier, self.before, self.after) == ("in", "(", ")")


def _is_code(token: str) -> bool:
    return not (token.isspace() or token.startswith(("--", "/*")))


def _with(text: str, held: list[Expression]) -> list[str | Expression]:
    pairs = itertools.zip_longest(text.split(_SLOT), held)
    return [piece for pair in pairs for piece in pair if piece]


def _rewrite(token: str, held: list[Expression], around: _Around, clause: str, place: Place, written: list[str]) -> str:
    if token.endswith("'"):
        return _rewrite_string(token, held, around, place, written)
    if token.startswith("$"):
        raise BadInput(f"has {held[0]} inside a $$ block, which cannot bind values. Pass it to a procedure instead")
    is_quoted = token[0] in '"`['
    if token[0] == '"' and (around.before in _BEFORE_VALUE or (around.before in ("(", ",") and not clause)):
        raise BadInput(
            f"has {held[0]} in double quotes, so it could be a value or a name. Put a value in single quotes"
        )
    if is_quoted or not re.fullmatch(r"\0(?:\.?[0-9]|\0)*|[0-9][0-9.\0]*", token) or _is_name(around, clause):
        names = (p if isinstance(p, str) else f"{{{{{place('name', [p])}}}}}" for p in _with(token, held))
        return "".join(names)
    if around.is_whole_list:
        return f":{place('literals', _with(token, held))}"
    is_tested = around.before in _BEFORE_TEST and (around.after in _OPERATORS or clause == "upper bound")
    if not (is_tested or around.before in _BEFORE_VALUE | _BEFORE_ITEM or around[:2] == ("distinct", "from")):
        raise BadInput(_FRAGMENT.format(held[0]))
    return f" :{place('literal', _with(token, held))}"


def _is_name(around: _Around, clause: str) -> bool:
    """A wrong guess fails the node: a name is sent quoted, and a bare value must be a literal."""
    if around.before in _BEFORE_NAME:
        return around.earlier != "distinct"
    if around.before in ("by", "set") or (around.before in ("(", ",") and clause in ("by", "set", "from", "columns")):
        return True
    if around.before in ("select", "distinct") and around.after == "from":
        return around.later != "dual"
    if around.earlier in _AGGREGATES and (around.before, around.after) == ("(", ")"):
        return True
    is_left_side = around.before in _BEFORE_TEST and around.after in _COMPARISONS - {"between"}
    return is_left_side and (around.after.isalpha() or around.later.startswith(("'", _SLOT)))


def _rewrite_string(token: str, held: list[Expression], around: _Around, place: Place, written: list[str]) -> str:
    prefix, _, content = token[:-1].partition("'")
    if prefix not in ("", "n", "N") or "\\" in content:
        raise BadInput(f"has {held[0]} in a string with escapes, which databases read differently. Use concat()")
    value = _with(content.replace("''", "'"), held)
    if around.is_whole_list:
        return f":{place('texts', value)}"
    marker = f" :{place('text', value)}"
    if around.before not in ("date", "time", "timestamp", "interval") or around.after in _UNITS:
        return marker
    while written.pop().lower() != around.before:  # a typed literal takes no placeholder, but a cast does
        pass
    return f"cast({f'cast({marker} as text)' if around.before == 'interval' else marker} as {around.before})"


def as_literal(value: Any) -> Any:
    """What the database would have read, had the value been pasted in with no quotes round it."""
    if not isinstance(value, str | list | dict):
        return value
    text = value.strip() if isinstance(value, str) else ""
    if _NUMBER.fullmatch(text):
        return text if re.fullmatch("0[0-9]+", text) else normalise(Decimal(text))  # 000001 may be a code
    if quoted := _QUOTED.fullmatch(text):
        return quoted[1].replace("''", "'")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    raise BadInput(
        f"{describe(value)} would be pasted in as SQL, and only values can be. "
        "If it is text, put quotes round the expression. If it is SQL, write it in the statement"
    )


def as_literals(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [as_literal(item) for item in _LIST_ITEM.findall(value)]
    return value if isinstance(value, list) else [value]


def as_texts(text: str) -> list[str]:
    """For in ('${names}'), which authors fill with a','b."""
    return re.split(r"'\s*,\s*'", text)
