"""The `?name` built-ins that work on values, in one table for each type of value."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from batonflow.engine.expressions.coercion import join_texts, replace_text, slice_text
from batonflow.engine.expressions.comparison import extreme, is_numeral, matches, order_keys
from batonflow.engine.expressions.dates import parse_date, read_date
from batonflow.engine.expressions.faults import Fault, check_length, describe
from batonflow.engine.expressions.numbers import EXACT, exact, is_number, parse_decimal
from batonflow.engine.templates.number_format import format_number
from batonflow.engine.templates.rendering import Pass, Rendering
from batonflow.engine.templates.values import (
    SEQUENCES,
    Markup,
    Moment,
    Nothing,
    as_boolean,
    as_integer,
    as_map,
    as_number,
    as_sequence,
    as_string,
    comparable,
    compare,
    concatenate,
    date_pattern,
    escape,
    on_the_clock,
    printed,
)
from batonflow.schemas.values import encode_json

Table = dict[str, Callable[..., Any]]
_WORD = re.compile(r"\S+")
_FIRST_LETTER = re.compile(r"\S")
_SPLIT_FOR_SORTING = re.compile(r"[\s-]")


def _padding(text: str, width: Any, filler: Any) -> str:
    """The filler, repeated to the full width."""
    width = max(as_integer(width), len(text))
    check_length(width)
    if not as_string(filler):
        raise Fault("the padding cannot be empty")
    return as_string(filler * (width // len(filler) + 1))[:width]


def _left_pad(text: str, width: Any, filler: Any = " ") -> str:
    padding = _padding(text, width, filler)
    return padding[: len(padding) - len(text)] + text


def check_replace_flags(flags: Any) -> None:
    if as_string(flags).strip("fi"):
        raise Fault("?replace supports only the flags f and i, and no regular expressions")


def _folded(text: str) -> str:
    """In lower case, at the same length, and with one form of sigma."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


def _replace(text: str, old: Any, new: Any, flags: Any = "") -> str:
    check_replace_flags(flags)
    count = 1 if "f" in flags else -1
    if not as_string(old) or "i" not in flags:
        return replace_text(text, old, as_string(new), count)
    lengths = map(len, _folded(text).split(_folded(old), count))
    starts = itertools.accumulate(lengths, lambda start, length: start + length + len(old), initial=0)
    return join_texts((text[start : end - len(old)] for start, end in itertools.pairwise(starts)), as_string(new))


def _cut(text: str, separator: Any, *, last: bool) -> tuple[str, str]:
    """What comes before and after the separator. Without one, all of the text comes before."""
    index = text.rfind(as_string(separator)) if last else text.find(as_string(separator))
    return (text, "") if index < 0 else (text[:index], text[index + len(separator) :])


def _to_boolean(text: str) -> bool:
    if text not in ("true", "false"):
        raise Fault(f"{describe(text)} is not true or false")
    return text == "true"


TEXT: Table = {
    "length": lambda text: len(text),
    "upper_case": lambda text: text.upper(),
    "lower_case": lambda text: text.lower(),
    "cap_first": lambda text: _FIRST_LETTER.sub(lambda letter: letter[0].upper(), text, 1),
    "uncap_first": lambda text: _FIRST_LETTER.sub(lambda letter: letter[0].lower(), text, 1),
    "capitalize": lambda text: _WORD.sub(lambda word: word[0].capitalize(), text),
    "trim": lambda text: text.strip(" \t\r\n\f\v"),
    "chop_linebreak": lambda text: text.removesuffix("\n").removesuffix("\r"),
    "contains": lambda text, part: as_string(part) in text,
    "starts_with": lambda text, part: text.startswith(as_string(part)),
    "ends_with": lambda text, part: text.endswith(as_string(part)),
    "index_of": lambda text, part, start=0: text.find(as_string(part), max(as_integer(start), 0)),
    "last_index_of": lambda text, part: text.rfind(as_string(part)),
    "substring": lambda text, start, end=None: slice_text(
        text, as_integer(start), None if end is None else as_integer(end)
    ),
    "keep_before": lambda text, part: _cut(text, part, last=False)[0],
    "keep_after": lambda text, part: _cut(text, part, last=False)[1],
    "keep_before_last": lambda text, part: _cut(text, part, last=True)[0],
    "keep_after_last": lambda text, part: _cut(text, part, last=True)[1],
    "remove_beginning": lambda text, part: text.removeprefix(as_string(part)),
    "remove_ending": lambda text, part: text.removesuffix(as_string(part)),
    "ensure_starts_with": lambda text, part: text if text.startswith(as_string(part)) else part + text,
    "ensure_ends_with": lambda text, part: text if text.endswith(as_string(part)) else text + part,
    "left_pad": _left_pad,
    "right_pad": lambda text, width, filler=" ": text + _padding(text, width, filler)[len(text) :],
    "replace": _replace,
    "split": lambda text, separator: text.split(separator) if as_string(separator) else list(text),
    "word_list": lambda text: text.split(),
    "boolean": _to_boolean,
    "url": lambda text: quote(text, safe="!'()*", errors="replace"),
    "url_path": lambda text: quote(text, safe="!'()*/", errors="replace"),
    "json_string": lambda text: (
        encode_json(text.encode(errors="replace").decode()).decode()[1:-1].replace("</", "<\\/")
    ),
}


NUMBER: Table = {
    "abs": lambda number: EXACT.abs(number),
    "round": lambda number: math.floor(exact(EXACT.add(number, Decimal("0.5")))),
    "floor": lambda number: math.floor(exact(number)),
    "ceiling": lambda number: math.ceil(exact(number)),
    "int": lambda number: int(number),
    "long": lambda number: int(number),
}


def _positions(items: Sequence[Any], wanted: Any) -> list[int]:
    key = comparable(wanted)
    return [index for index, item in enumerate(items) if key[0] and (comparable(item) == key or matches(item, wanted))]


def _collation_key(text: str) -> tuple[Any, ...]:
    """Numbers come first. Then, as in a dictionary, blanks, hyphens and case only break ties, with lower case first."""
    if is_numeral(text):
        return 0, parse_decimal(text.strip())
    return 1, _SPLIT_FOR_SORTING.sub("", text).casefold(), text.swapcase()


def _sort_by(rendering: Rendering, items: Any, path: Any) -> list[Any]:
    values = list(as_sequence(items))
    for name in [path] if isinstance(path, str) else map(as_string, as_sequence(path)):
        values = [as_map(value).get(name) for value in values]
    order = order_keys(values, rendering.data) or _order_within_a_kind(values)
    return [items[index] for index in sorted(range(len(items)), key=order.__getitem__)]


def _order_within_a_kind(values: list[Any]) -> list[Any]:
    keys = list(map(comparable, values))
    for (kind, _), value in zip(keys, values, strict=True):
        if not kind or kind != keys[0][0]:
            raise Fault(f"a list cannot be sorted by both {describe(values[0])} and {describe(value)}")
    collated = functools.cache(_collation_key)  # a list may hold one long text many times
    return [collated(key) if kind == "text" else key for kind, key in keys]


def _extreme(rendering: Rendering, items: Any, symbol: str) -> Any:
    present = [item for item in as_sequence(items) if item is not None]
    if order_keys(present, rendering.data) is not None:
        return extreme(min if symbol == "<" else max, present, rendering.data)
    return functools.reduce(lambda best, item: item if compare(symbol, item, best) else best, present)


def _chunk(items: Sequence[Any], size: Any) -> list[Sequence[Any]]:
    if (width := as_integer(size)) < 1:
        raise Fault("?chunk needs a size of at least 1")
    return [items[start : start + width] for start in range(0, len(items), width)]


SEQUENCE: Table = {
    "first": lambda items: items[0] if items else None,
    "last": lambda items: items[-1] if items else None,
    "reverse": lambda items: items[::-1],
    "seq_contains": lambda items, wanted: bool(_positions(items, wanted)),
    "seq_index_of": lambda items, wanted: next(iter(_positions(items, wanted)), -1),
    "seq_last_index_of": lambda items, wanted: max(_positions(items, wanted), default=-1),
    "chunk": _chunk,
    "sequence": lambda items: items,
}

WITH_FUNCTION: dict[str, Callable[[Callable[[Any], Any], Sequence[Any]], Any]] = {
    "map": map,
    "filter": lambda test, items: (item for item in items if as_boolean(test(item))),
    "take_while": lambda test, items: itertools.takewhile(lambda item: as_boolean(test(item)), items),
    "drop_while": lambda test, items: itertools.dropwhile(lambda item: as_boolean(test(item)), items),
}

LOOP: dict[str, Callable[[Pass], Any]] = {
    "index": lambda at: at.index,
    "counter": lambda at: at.index + 1,
    "has_next": lambda at: at.index + 1 < at.count,
    "is_first": lambda at: at.index == 0,
    "is_last": lambda at: at.index + 1 == at.count,
    "is_odd_item": lambda at: at.index % 2 == 0,
    "is_even_item": lambda at: at.index % 2 == 1,
    "item_parity": lambda at: ("odd", "even")[at.index % 2],
    "item_parity_cap": lambda at: ("Odd", "Even")[at.index % 2],
}


def has_content(value: Any) -> bool:
    return bool(value) if isinstance(value, (str, Mapping, *SEQUENCES)) else value is not None


def _string(rendering: Rendering, value: Any, first: Any = None, second: Any = None) -> str:
    if isinstance(value, bool):
        if first is None:
            return printed(rendering, value) if rendering.settings["boolean_format"] else _computer(rendering, value)
        if second is None:
            raise Fault('?string on a boolean takes two texts, as in ?string("yes", "no")')
        return as_string(first if value else second)
    if first is None:
        return printed(rendering, value)
    if second is not None:
        raise Fault(f"?string takes two texts only for a boolean, not for {describe(value)}")
    if is_number(value):
        return format_number(value, as_string(first))
    # Variables hold dates as text.
    moment = value if isinstance(value, Moment) else Moment(on_the_clock(rendering, read_date(value)), "datetime")
    return moment.formatted(as_string(first))


def _computer(rendering: Rendering, value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else format_number(as_number(value), "computer")


def _moment(kind: str) -> Callable[..., Moment]:
    def read(rendering: Rendering, value: Any, pattern: Any = None) -> Moment:
        setting = rendering.settings[f"{kind}_format"]
        if isinstance(value, Moment):
            when = value.when
        elif pattern not in (None, "iso"):
            when = parse_date(
                str(value) if type(value) is int else as_string(value), date_pattern(as_string(pattern), kind)
            )
        else:
            try:
                when = read_date(f"1970-01-01T{value}" if kind == "time" and ":" in str(value)[:3] else value)
            except Fault:
                if pattern or not isinstance(value, str):
                    raise
                when = parse_date(value, date_pattern(setting, kind))
        if kind != "time" or when.year != 1970:  # a time of day alone has no date by which to find the zone's offset
            when = on_the_clock(rendering, when)
        return Moment(datetime(when.year, when.month, when.day) if kind == "date" else when, kind)

    return read


def _join(rendering: Rendering, items: Any, separator: Any, if_empty: Any = "", ending: Any = "") -> str:
    present = [item for item in as_sequence(items) if item is not None]
    if not present:
        return as_string(if_empty)
    return concatenate(rendering, (concatenate(rendering, present, as_string(separator)), as_string(ending)))


def _escaped(rendering: Rendering, value: Any) -> str:
    text = escape(rendering, printed(rendering, value))
    return Markup(text) if rendering.html else text


ANY: Table = {
    "string": _string,
    "c": _computer,
    "number": lambda _, value: value if is_number(value) else parse_decimal(as_string(value)),
    "date": _moment("date"),
    "time": _moment("time"),
    "datetime": _moment("datetime"),
    "size": lambda _, value: len(value if isinstance(value, Mapping) else as_sequence(value)),
    "keys": lambda _, value: list(as_map(value)),
    "values": lambda _, value: list(as_map(value).values()),
    "join": _join,
    "sort": lambda rendering, items: _sort_by(rendering, items, []),
    "sort_by": _sort_by,
    "min": lambda rendering, items: _extreme(rendering, items, "<"),
    "max": lambda rendering, items: _extreme(rendering, items, ">"),
    "html": _escaped,
    "xhtml": _escaped,
    "esc": _escaped,
    "no_esc": lambda rendering, value: (Markup if rendering.html else str)(printed(rendering, value)),
    "is_string": lambda _, value: isinstance(value, str),
    "is_number": lambda _, value: is_number(value),
    "is_boolean": lambda _, value: isinstance(value, bool),
    "is_date": lambda _, value: isinstance(value, Moment),
    "is_date_like": lambda _, value: isinstance(value, Moment),
    "is_sequence": lambda _, value: isinstance(value, (*SEQUENCES, Nothing)),
    "is_enumerable": lambda _, value: isinstance(value, (*SEQUENCES, Nothing)),
    "is_hash": lambda _, value: isinstance(value, Mapping | Nothing),
}
"""These also get the rendering, and check the value's type themselves."""

TAKES_CONSTANT_TIME = frozenset({"size", "length", "first", "last", *(name for name in ANY if name.startswith("is_"))})
