"""Reads a value as the type of the field that it goes into."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import inspect

from batonflow.engine.expressions.coercion import join_texts, strict_decimal, strict_integer
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.sentences.validation import say_invalid
from batonflow.schemas.values import as_text, decode_json, normalise

Parts = list[str | Evaluate]  # the author's texts, and the expressions among them
Convert = Callable[[Any], Any]
_ALREADY_PLAIN = (str, int, bool, list, dict, type(None))
_HOLDS: dict[type, type[inspect.Type]] = {
    str: inspect.StrType,
    int: inspect.IntType,
    bool: inspect.BoolType,
    list: inspect.ListType,
    dict: inspect.DictType,
}


def plain(value: Any) -> Any:
    """An expression's result as a variable would hold it. Lists and maps are not copied."""
    return value if type(value) in _ALREADY_PLAIN else normalise(value)


def plain_text(value: Any) -> str:
    return as_text(plain(value))


def filled(parts: Parts, scope: Scope) -> str:
    return join_texts(part if isinstance(part, str) else plain_text(part(scope)) for part in parts)


def alternatives(info: inspect.Type) -> list[inspect.Type]:
    if isinstance(info, inspect.Metadata):
        return alternatives(info.type)
    if isinstance(info, inspect.UnionType):
        return [option for member in info.types for option in alternatives(member)]
    return [info]


def converter(annotation: Any, *, required: bool) -> Convert:
    info = inspect.type_info(annotation)
    coerce = _coercer(info)
    options = alternatives(info)
    if options == [inspect.AnyType()]:
        return plain
    free_text = inspect.StrType() in options

    def convert(value: Any) -> Any:
        if required and (value is None or value == ""):
            raise Fault(say("it is required, but came out empty"))
        if free_text and type(value) is str:
            return value
        try:
            return msgspec.convert(coerce(value), annotation, strict=False)
        except msgspec.ValidationError as error:
            raise Fault(say("{value} does not fit: {error}", value=describe(value), error=say_invalid(error))) from None

    return convert


def _coercer(info: inspect.Type) -> Convert:
    by_kind = {type(option): _coercer_of_one(option) for option in alternatives(info)}
    nullable = by_kind.pop(inspect.NoneType, None) is not None
    first = by_kind.get(inspect.StrType) or next(iter(by_kind.values()))

    def coerce(value: Any) -> Any:
        value = plain(value)
        # A list that is missing is not the same as no list: a batch of rows would run once instead.
        if value is None and nullable and inspect.ListType not in by_kind:
            return None
        return by_kind.get(_HOLDS.get(type(value), inspect.AnyType), first)(value)

    return coerce


def _coercer_of_one(option: inspect.Type) -> Convert:
    match option:
        case inspect.StrType():
            return as_text
        case inspect.BoolType():
            return lambda value: _choose(value, {"true": True, "false": False})
        case inspect.LiteralType(values=values):
            choices = {as_text(choice): choice for choice in values}
            return lambda value: _choose(value, choices)
        case inspect.IntType():
            return strict_integer
        case inspect.FloatType():
            return lambda value: float(strict_decimal(value))
        case inspect.DecimalType():
            return strict_decimal
        case inspect.ListType(item_type=item_type):
            item = _coercer(item_type)
            return lambda value: list(map(item, _container(value, list, say("a list, such as [1, 2]"))))
        case inspect.DictType(value_type=value_type):
            entry = _coercer(value_type)
            return lambda value: {
                key: entry(held)
                for key, held in _container(
                    {} if value is None else value, dict, say('a map, such as {"a": 1}')
                ).items()
            }
    return plain


def _choose(value: Any, choices: Mapping[str, Any]) -> Any:
    wanted = as_text(value).strip().lower()
    for name, choice in choices.items():
        if name.lower() == wanted:
            return choice
    raise Fault(say("{value} is not one of {choices}", value=describe(value), choices=", ".join(choices)))


def _container(value: Any, kind: type, wanted: str) -> Any:
    try:
        read = normalise(decode_json(value)) if isinstance(value, str) else value
    except BadInput as error:
        raise Fault(
            say("{value} is not {wanted}: {error}", value=describe(value), wanted=wanted, error=error)
        ) from None
    if not isinstance(read, kind):
        raise Fault(say("{value} is not {wanted}", value=describe(value), wanted=wanted))
    return read
