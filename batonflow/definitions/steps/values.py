"""A YAML value as the text that a diagram would have for it."""

import functools
import re
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from batonflow.definitions.yaml_fields import untyped
from batonflow.definitions.yaml_tree import Node
from batonflow.engine.expressions.text import is_constant, split_source
from batonflow.engine.inputs.conversion import alternatives
from batonflow.engine.parameters import convert_plain
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes import NODE_TYPES
from batonflow.schemas.values import encode_json

NO_VALUE = "it has no value. Remove it, or put quotes around text such as NULL"
_OPENING = re.compile(r"[$#]\{")
_ONE_VALUE = "it takes one value, not a list or a map. Put quotes around text that starts with [ or {"


class Input(NamedTuple):
    """What one input of a node type takes besides text."""

    is_flag: bool
    takes_map: bool
    takes_list: bool
    separator: str  # between the items of a list that is not given as JSON
    syntax: str = "value"


@functools.cache
def inputs_of(node_type: str) -> dict[str, Input]:
    inputs = {}
    for field in msgspec.structs.fields(NODE_TYPES[node_type]):
        info = inspect.type_info(field.type)
        assert isinstance(info, inspect.Metadata)
        kinds = {type(option) for option in alternatives(info)}
        syntax = "script" if (node_type, field.name) == ("script", "source") else (info.extra or {})["syntax"]
        takes_list = bool(kinds & {inspect.ListType, inspect.AnyType})
        if takes_list:
            separator = "\n" if syntax == "path" else ""
        else:
            separator = ", " if "with commas between" in (info.extra_json_schema or {})["description"] else ""
        takes_map = bool(kinds & {inspect.DictType, inspect.AnyType})
        inputs[field.encode_name] = Input(
            inspect.BoolType in kinds, takes_map, takes_list or bool(separator), separator, syntax
        )
    return inputs


def input_text(node: Node, takes: Input) -> str:
    value = node.value
    if node.is_null:
        raise BadInput(NO_VALUE)
    if node.folded and (takes.syntax in ("script", "path") or (takes.syntax == "sql" and "--" in value)):
        raise BadInput("YAML would join these lines into one. Write | after the colon, and the lines below it")
    if isinstance(value, str):
        return str(convert_plain("boolean", value)).lower() if takes.is_flag and is_constant(value) else value
    if not (takes.takes_list if isinstance(value, list) else takes.takes_map):
        raise BadInput("it takes a map" if takes.takes_map else "it takes a list" if takes.takes_list else _ONE_VALUE)
    if takes.separator and isinstance(value, list):
        return takes.separator.join(input_text(item, _TEXT) for item in value)
    return _json(node)


_TEXT = Input(False, False, False, "")


def _json(node: Node) -> str:
    if isinstance(node.value, dict):
        return "{" + ", ".join(f"{_string(key)}: {_json(child)}" for key, child in node.value.items()) + "}"
    if isinstance(node.value, list):
        return "[" + ", ".join(map(_json, node.value)) + "]"
    if not isinstance(value := untyped(node), str):
        return encode_json(value).decode()
    # Outside quotes, a lone expression keeps its type.
    return value if [is_expression for _, is_expression in split_source(value)] == [True] else _string(value)


def _string(text: str) -> str:
    parts = (
        part if is_expression else _OPENING.sub(r"\\\g<0>", encode_json(part).decode()[1:-1])
        for part, is_expression in split_source(text)
    )
    return f'"{"".join(parts)}"'


def expression(node: Node) -> str:
    """For a variable's value. A number, flag, list or map keeps its type, as do the blanks around quoted text."""
    value = untyped(node)
    if isinstance(value, str):
        if value == value.strip() or not is_constant(value):
            return value
    elif node.value == "":
        raise BadInput(NO_VALUE)
    return f"${{{_term(value)}}}"


def _term(value: Any) -> str:
    """The value as a part of an expression. A part with no `${...}` is JSON, which has no limit on its length."""
    if not _holds_expression(value):
        text = encode_json(_unescaped(value)).decode()
        return text if value is None or isinstance(value, bool) or text.isdecimal() else f"parseJson({_quoted(text)})"
    if isinstance(value, list):
        return f"listOf({', '.join(map(_item, value))})"
    return f"mapOf({', '.join(_item(part) for entry in value.items() for part in entry)})"


def _item(value: Any) -> str:
    if not isinstance(value, str):
        return _term(value)
    parts = [text[2:-1].strip() if is_expression else _quoted(text) for text, is_expression in split_source(value)]
    return f"join(listOf({', '.join(parts)}), '')" if len(parts) > 1 else parts[0] if parts else "''"


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _unescaped(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unescaped, value))
    if isinstance(value, dict):
        return {_unescaped(key): _unescaped(each) for key, each in value.items()}
    return "".join(part for part, _ in split_source(value)) if isinstance(value, str) else value


def _holds_expression(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_holds_expression, [*value, *value.values()] if isinstance(value, dict) else value))
    return isinstance(value, str) and not is_constant(value)
