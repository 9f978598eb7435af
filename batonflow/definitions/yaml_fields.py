"""Reads a YAML tree as a struct. Each scalar is read as the type of the field that it goes into."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from batonflow.definitions.yaml_tree import Node
from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.expressions.faults import suggestion
from batonflow.engine.inputs.conversion import alternatives
from batonflow.engine.parameters import convert_plain
from batonflow.engine.typed_text import typed_from_text
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.parameters import Parameter

_CAPITALISED = {"True": True, "TRUE": True, "False": False, "FALSE": False}


class _Field(NamedTuple):
    annotation: Any
    info: inspect.Type
    required: bool
    attribute: str
    as_written: bool  # it gets its tree
    is_text: bool  # any text will do


@functools.cache
def _fields(struct: type[msgspec.Struct]) -> dict[str, _Field]:
    fields = {}
    for each in msgspec.structs.fields(struct):
        info = inspect.type_info(each.type)
        as_written = isinstance(info, inspect.Metadata) and "as_written" in (info.extra or {})
        fields[each.encode_name] = _Field(
            each.type, info, each.required, each.name, as_written, alternatives(info) == [inspect.StrType()]
        )
    return fields


class FieldReader:
    """Reads one file, and notes every problem and where each element is."""

    def __init__(self, file: str, problems: list[Problem], places: dict[str, tuple[str, int | None]]) -> None:
        self._file = file
        self.problems = problems
        self._places = places

    def report(self, line: int, element: str, cause: str, file: str = "") -> None:
        self.problems.append(Problem(cause, element=element, line=line, file=file or self._file))

    def report_at(self, node: Node, element: str, cause: str) -> None:
        self.report(node.line, element, cause, node.file)

    def entries(self, node: Node, element: str) -> dict[str, Node]:
        if not isinstance(node.value, dict):
            if isinstance(node.value, list):
                self.report_at(node, element, "this is a list. Write `name: value` lines here, with no - before them")
            elif not node.is_null:
                self.report_at(node, element, "write `name: value` lines here, with a plain colon and a space")
            return {}
        for name, child in node.value.items():
            self._places.setdefault(
                f"{element}.{name}", (child.file or self._file, node.key_lines.get(name, child.line))
            )
        return node.value

    def known(self, node: Node, names: Collection[str], element: str, also: str | None = None) -> dict[str, Node]:
        """The entries that have these names. Any other is a problem."""
        given = self.entries(node, element)
        for name, child in given.items():
            if name not in names and name != also:
                hint = suggestion(name, names) or f" (the fields are {', '.join(dict.fromkeys(names))})"
                line = node.key_lines.get(name, child.line)
                self.report(line, f"{element}.{name}", f"there is no such field{hint}", child.file)
        return {name: child for name, child in given.items() if name in names}

    def struct(self, node: Node, struct: type[msgspec.Struct], element: str, beside: Collection[str] = ()) -> Any:
        """None if it has a problem. The caller reads the fields that are `beside` the struct's."""
        before, fields = len(self.problems), _fields(struct)
        values: dict[str, Any] = {}
        names = [*fields, *beside] if beside else fields
        for name, child in self.known(node, names, element, struct.__struct_config__.tag_field).items():
            if name in beside or child.is_null:
                continue
            field, at, line = fields[name], f"{element}.{name}", node.key_lines.get(name, child.line)
            if field.as_written:
                values[field.attribute] = child
            elif isinstance(child.value, str) and (field.is_text or (struct is Parameter and name == "value")):
                values[field.attribute] = child.value
            else:
                values[field.attribute] = self._field(child, field, at, line)
        for name, field in fields.items():
            if field.required and field.attribute not in values:
                self.report_at(node, element, f"`{name}` is missing")
        return struct(**values) if len(self.problems) == before else None

    def _field(self, node: Node, field: _Field, element: str, line: int) -> Any:
        before = len(self.problems)
        value = self._value(node, field.info, element)
        try:
            return msgspec.convert(value, field.annotation) if len(self.problems) == before else None
        except msgspec.ValidationError as error:
            return self.report(line, element, str(error), node.file)

    def _value(self, node: Node, info: inspect.Type, element: str) -> Any:
        options = [option for option in alternatives(info) if not isinstance(option, inspect.NoneType)]
        if isinstance(options[0], inspect.DictType) and isinstance(node.value, str):
            options = options[1:] or options  # a map, or one text in its place
        match options[0]:
            case inspect.AnyType():
                return untyped(node)
            case inspect.StructType(cls=struct, tag=None):
                return self.struct(node, struct, element)
            case inspect.StructType():
                return self._tagged(node, options, element)
            case inspect.DictType(value_type=held):
                entries = self.entries(node, element).items()
                return {name: self._value(child, held, f"{element}.{name}") for name, child in entries}
            case inspect.ListType(item_type=held) | inspect.VarTupleType(item_type=held):
                return [self._value(item, held, element) for item in _items(node, held) if not item.is_null]
        try:
            return _scalar(node, options[0])
        except BadInput as error:
            return self.report_at(node, element, str(error))

    def _tagged(self, node: Node, options: list[inspect.Type], element: str) -> Any:
        structs = {str(option.tag): option.cls for option in options if isinstance(option, inspect.StructType)}
        tag = node.value.get("type") if isinstance(node.value, dict) else None
        struct = structs.get(str(tag.value).lower()) if tag else None
        if struct is None:
            return self.report_at(tag or node, element, f"it needs a `type`, one of {', '.join(structs)}")
        return self.struct(node, struct, element)


def _items(node: Node, held: inspect.Type) -> list[Node]:
    """A lone value is a list of one. Fixed words hold no comma, so `MON, TUE` needs no brackets."""
    if isinstance(node.value, str) and isinstance(held, inspect.LiteralType):
        return [Node(word.strip(), node.line) for word in node.value.split(",")]
    return node.value if isinstance(node.value, list) else [node]


def _scalar(node: Node, info: inspect.Type) -> Any:
    text = node.value
    if not isinstance(text, str):
        raise BadInput("it takes one value, not a list or a map. Put quotes around text that starts with [ or {")
    match info:
        case inspect.BoolType():
            return convert_plain("boolean", text)
        case inspect.IntType():
            return convert_plain("integer", text)
        case inspect.DateType():
            return parse_date(text)
        case inspect.LiteralType(values=values):
            choices = {str(choice).lower(): choice for choice in values}
            if text.lower() not in choices:
                raise BadInput(f"{text[:60]!r} is not one of {', '.join(map(str, values))}")
            return choices[text.lower()]
    return text


def untyped(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {name: untyped(child) for name, child in node.value.items()}
    if isinstance(node.value, list):
        return list(map(untyped, node.value))
    if node.quoted:
        return node.value
    return None if node.is_null else _CAPITALISED.get(node.value, typed_from_text(node.value))
