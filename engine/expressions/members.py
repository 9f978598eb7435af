"""Properties and methods of values. These tables are all that an expression can call on a value."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from batonflow.engine.expressions.coercion import (
    join_texts,
    replace_text,
    slice_text,
    strict_decimal,
    strict_integer,
    to_text,
)
from batonflow.engine.expressions.comparison import matches, same
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.expressions.numbers import as_fraction, is_number
from batonflow.schemas.pausing import pausing

Method = Callable[..., Any]
_JAVA_BLANKS = "".join(map(chr, range(33)))


def key_in(entries: Mapping[str, Any], key: Any) -> str | None:
    """The key as the map holds it. Keys are text, so 600519 and 600519.00 find '600519'."""
    if key is None or isinstance(key, str):
        return key
    if not is_number(key) and not isinstance(key, bool):
        raise Fault(f"{describe(key)} cannot be a key")
    written = to_text(key)
    return written if written in entries or "." not in written else written.rstrip("0").removesuffix(".")


def get_member(base: Any, key: Any) -> Any:
    if base is None or key is None:
        return None
    if isinstance(base, Mapping):
        return base.get(key_in(base, key))
    if isinstance(base, list | tuple):
        if key == "" or (isinstance(key, str) and key.isidentifier()):
            raise Fault(f"a list has no property '{key}': use an index such as [0], or size()")
        index = int(key) if isinstance(key, bool) else strict_integer(key)
        return base[index] if 0 <= index < len(base) else None
    raise Fault(f"{describe(base)} has no property '{to_text(key)}'")


def _item(items: Sequence[Any], position: Any) -> Any:
    index = strict_integer(position)
    if not 0 <= index < len(items):
        raise Fault(f"there is no position {index} among {len(items)}")
    return items[index]


def _position(items: Sequence[Any], wanted: Any) -> int:
    return next((index for index, item in enumerate(pausing(items)) if matches(item, wanted)), -1)


_ANY: dict[str, Method] = {"equals": same, "toString": to_text}
_TEXT: dict[str, Method] = _ANY | {
    "length": lambda text: len(text),
    "isEmpty": lambda text: not text,
    "isBlank": lambda text: not text.strip(),
    "charAt": _item,
    "contains": lambda text, part: to_text(part) in text,
    "indexOf": lambda text, part, start=0: text.find(to_text(part), max(strict_integer(start), 0)),
    "lastIndexOf": lambda text, part: text.rfind(to_text(part)),
    "equalsIgnoreCase": lambda text, other: text.lower() == to_text(other).lower(),
    "startsWith": lambda text, part: text.startswith(to_text(part)),
    "endsWith": lambda text, part: text.endswith(to_text(part)),
    "substring": lambda text, start, end=...: slice_text(
        text, strict_integer(start), None if end is ... else strict_integer(end)
    ),
    "concat": lambda text, other: join_texts((text, to_text(other))),
    "replace": lambda text, old, new: replace_text(text, to_text(old), to_text(new)),
    "trim": lambda text: text.strip(_JAVA_BLANKS),
    "toUpperCase": lambda text: text.upper(),
    "toLowerCase": lambda text: text.lower(),
}
_LIST: dict[str, Method] = _ANY | {
    "size": lambda items: len(items),
    "isEmpty": lambda items: not items,
    "get": _item,
    "contains": lambda items, wanted: _position(items, wanted) >= 0,
    "indexOf": _position,
}
_MAP: dict[str, Method] = _ANY | {
    "size": lambda entries: len(entries),
    "isEmpty": lambda entries: not entries,
    "get": get_member,
    "getOrDefault": lambda entries, key, default: entries.get(key_in(entries, key), default),
    "containsKey": lambda entries, key: key_in(entries, key) in entries,
    "containsValue": lambda entries, wanted: any(matches(item, wanted) for item in entries.values()),
    "keySet": lambda entries: list(entries),
    "values": lambda entries: list(entries.values()),
}
_NUMBER: dict[str, Method] = _ANY | {
    "intValue": lambda number: int(number),
    "longValue": lambda number: int(number),
    "doubleValue": lambda number: as_fraction(strict_decimal(number)),
    "toPlainString": to_text,
}
METHOD_NAMES = frozenset({*_TEXT, *_LIST, *_MAP, *_NUMBER})


def argument_range(function: Method) -> tuple[int, int]:
    """The least and the most arguments that a function from one of our tables takes."""
    named, takes_more = function.__code__.co_argcount, function.__code__.co_flags & inspect.CO_VARARGS
    return named - len(function.__defaults__ or ()), sys.maxsize if takes_more else named


def find_method(base: Any, name: str) -> Method:
    if isinstance(base, str):
        methods = _TEXT
    elif isinstance(base, list | tuple):
        methods = _LIST
    elif isinstance(base, Mapping):
        methods = _MAP
    else:
        methods = _NUMBER if is_number(base) else _ANY
    if name not in methods:
        raise Fault(f"{describe(base)} has no method {name}(). It has: {', '.join(sorted(methods))}")
    return methods[name]
