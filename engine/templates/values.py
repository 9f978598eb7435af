"""A template's types, how they print, and the operators on them. Unlike expressions, templates never coerce."""

import decimal
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar

from batonflow.engine.expressions.arithmetic import remainder
from batonflow.engine.expressions.coercion import join_texts, slice_text
from batonflow.engine.expressions.comparison import COMPARE_ALIKE, is_numeral
from batonflow.engine.expressions.dates import format_date, in_zone, zone_named, zone_of
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.expressions.members import key_in
from batonflow.engine.expressions.numbers import EXACT, bounded, bounded_ratio, exact, is_number, rounded
from batonflow.engine.templates.number_format import format_number
from batonflow.engine.templates.rendering import Rendering

SEQUENCES = (list, tuple, range)
LONGEST_RANGE = 2**31
_QUOTIENT_PLACES = 12
_ITEMS_COPIED_IN_A_STEP = 64
_STYLES = {  # the date, what comes between, and the time
    "iso": ("yyyy-MM-dd", "'T'", "HH:mm:ss"),
    "short": ("M/d/yy", ", ", "h:mm a"),
    "medium": ("MMM d, yyyy", ", ", "h:mm:ss a"),
    "long": ("MMMM d, yyyy", " 'at' ", "h:mm:ss a"),
    "full": ("EEEE, MMMM d, yyyy", " 'at' ", "h:mm:ss a"),
}


class Markup(str):
    """Text that is HTML already. It exists only while HTML is being rendered."""

    __slots__ = ()


class Nothing(str):
    """What `missing!` gives: it serves as empty text, an empty list and an empty map."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Moment:
    """A date, a time or both."""

    description: ClassVar[str] = "a date"

    when: datetime
    kind: str  # date, time or datetime

    def formatted(self, pattern: str) -> str:
        offset = "XXX" if pattern == "iso" and self.when.tzinfo else ""
        return format_date(self.when, date_pattern(pattern, self.kind) + offset)


def on_the_clock(rendering: Rendering, when: datetime) -> datetime:
    """An instant in the zone that the template sets, or else in the job's."""
    name = rendering.settings["time_zone"]
    return in_zone(when, zone_named(name) if name else zone_of(rendering.data)) if when.tzinfo else when


def date_pattern(pattern_or_style: str, kind: str) -> str:
    if not (style := _STYLES.get(pattern_or_style)):
        return pattern_or_style
    return {"date": style[0], "time": style[2]}.get(kind) or "".join(style)


def escape(rendering: Rendering, text: str) -> str:
    return text if type(text) is Markup else rendering.escape(text)


def printed(rendering: Rendering, value: Any) -> str:
    if isinstance(value, str):
        return value
    if is_number(value):
        return format_number(value, rendering.settings["number_format"])
    if isinstance(value, Moment):
        return value.formatted(rendering.settings[f"{value.kind}_format"])
    if not isinstance(value, bool):
        raise Fault(f"{describe(value)} cannot be printed")
    words = rendering.settings["boolean_format"]
    yes, comma, no = ("true,false" if words == "c" else words).partition(",")
    if not comma:
        raise Fault('a boolean has no text of its own: write ?c or ?string("yes", "no")')
    return yes if value else no


def concatenate(rendering: Rendering, values: Iterable[Any], separator: str = "") -> str:
    texts = [printed(rendering, value) for value in values]
    if type(separator) is Markup or Markup in map(type, texts):
        joined: str = Markup(join_texts((escape(rendering, text) for text in texts), escape(rendering, separator)))
    else:
        joined = join_texts(texts, separator)
    rendering.spend_on_copy(joined)
    return joined


def as_boolean(value: Any) -> bool:
    if value is True or value is False:
        return value
    hint = ". In a tag, write > and >= as gt and gte" if is_number(value) else ""
    raise Fault(f"{describe(value)} is not true or false{hint}")


def as_number(value: Any) -> int | Decimal:
    if not is_number(value):
        raise Fault(f"{describe(value)} is not a number")
    return value if type(value) is int else exact(value)


def as_integer(value: Any) -> int:
    return int(as_number(value))


def as_string(value: Any) -> str:
    if not isinstance(value, str):
        raise Fault(f"{describe(value)} is not text")
    return value


def as_sequence(value: Any) -> Sequence[Any]:
    if not isinstance(value, (*SEQUENCES, Nothing)):
        raise Fault(f"{describe(value)} is not a list")
    return value


def as_map(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Nothing):
        return {}
    if not isinstance(value, Mapping):
        raise Fault(f"{describe(value)} is not a map")
    return value


def comparable(value: Any) -> tuple[str, Any]:
    """A value's kind, which is empty if it cannot be compared, and what to compare it by."""
    if isinstance(value, str):
        return "text", value
    if is_number(value):
        return "number", as_number(value)
    if isinstance(value, Moment):
        return f"{value.kind}{' with an offset' if value.when.tzinfo else ''}", value.when
    return "boolean" if isinstance(value, bool) else "", value


def compare(symbol: str, left: Any, right: Any) -> bool:
    (kind, first), (other_kind, second) = comparable(left), comparable(right)
    if not kind or kind != other_kind or (kind in ("text", "boolean") and symbol not in ("==", "!=")):
        raise Fault(f"{describe(left)} cannot be compared to {describe(right)} with {symbol}")
    return bool(COMPARE_ALIKE[symbol](first, second))


def holds(rendering: Rendering, symbol: str, left: Any, right: Any) -> bool:
    """`compare`, charging for two texts that may have to be read to their ends."""
    if isinstance(left, str) and isinstance(right, str) and len(left) == len(right):
        rendering.spend_on_copy(left)
    return compare(symbol, left, right)


def add(rendering: Rendering, left: Any, right: Any) -> Any:
    if all(is_number(side) or type(side) is Fraction for side in (left, right)):
        return ARITHMETIC["+"](left, right)
    left, right = to_value(left), to_value(right)
    for number, text in ((left, right), (right, left)):
        if is_number(number) and is_numeral(text) and "." in text.strip(" ."):
            raise Fault(f"{describe(text)} would be joined to a number, not added to it. Write ?number after it")
    if isinstance(left, SEQUENCES) and isinstance(right, SEQUENCES):
        rendering.spend(
            sum(len(side) // (1 if type(side) is range else _ITEMS_COPIED_IN_A_STEP) for side in (left, right))
        )
        rendering.spend(len(right))
        return [*left, *right]
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        rendering.spend(len(left) // _ITEMS_COPIED_IN_A_STEP + len(right))
        return {**left, **right}
    return concatenate(rendering, (left, right))


def make_range(symbol: str, first: Any, last: Any) -> range:
    start, limit = as_integer(first), as_integer(last)
    end = start + limit if symbol == "..*" else limit
    if max(abs(start), abs(end)) > LONGEST_RANGE:
        raise Fault(f"a range cannot go beyond {LONGEST_RANGE:,}")
    step = 1 if end >= start else -1
    return range(start, end + step if symbol == ".." else end, step)


def item_of(rendering: Rendering, base: Any, key: Any, *, clip: bool) -> Any:
    """`base[key]`. With `clip`, a range may run past the end."""
    if isinstance(key, str):
        return as_map(base).get(key)
    if isinstance(base, Mapping) and is_number(key):
        return base.get(key_in(base, key))
    items = base if isinstance(base, str) else as_sequence(base)
    if isinstance(key, range):
        if clip and 0 <= key.start <= len(items):
            key = range(key.start, max(min(key.stop, len(items)), -1), key.step)
        if key and not (0 <= key[0] < len(items) and 0 <= key[-1] < len(items)):
            raise Fault(f"positions {key[0]} to {key[-1]} are not all among the {len(items)} that there are")
        if isinstance(items, str) and key.step < 0 and len(key) > 1:
            if len(key) > 2:
                raise Fault("a part of a text cannot run backwards")
            return ""  # text[1..text?length - 1], when the text has one character
        part = items[key.start : key.stop if key.stop >= 0 else None : key.step] if key else items[:0]
        rendering.spend_on(part)
        return Markup(part) if type(items) is Markup else part
    index = as_integer(key)
    if isinstance(items, str) and type(items) is not Nothing:
        return slice_text(items, index, index + 1)
    return items[index] if 0 <= index < len(items) else None


def _ratio(value: Any) -> Fraction:
    return value if type(value) is Fraction else Fraction(as_number(value))


def _exactly(plain: Callable[[Any, Any], Any], precise: Callable[[Any, Any], Decimal]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> int | Decimal | Fraction:
        if type(left) is int and type(right) is int:
            return bounded(plain(left, right))
        if Fraction in (type(left), type(right)):
            return bounded_ratio(plain(_ratio(left), _ratio(right)))
        return precise(as_number(left), as_number(right))

    return apply


def _divide(left: Any, right: Any) -> Decimal | Fraction:
    if not (divisor := _ratio(right)):
        raise Fault("it divides by zero")
    return bounded_ratio(_ratio(left) / divisor)


def to_value(value: Any) -> Any:
    """A quotient stays a ratio until the arithmetic around it is done, and is rounded only if it never ends."""
    if type(value) is not Fraction:
        return value
    quotient = EXACT.divide(value.numerator, value.denominator)
    if quotient == value:
        return quotient
    return rounded(quotient, max(_QUOTIENT_PLACES, 2 - quotient.adjusted()), decimal.ROUND_HALF_UP)


ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": _exactly(operator.add, EXACT.add),
    "-": _exactly(operator.sub, EXACT.subtract),
    "*": _exactly(operator.mul, EXACT.multiply),
    "/": _divide,
    "%": lambda left, right: remainder(as_number(to_value(left)), as_number(to_value(right))),
}
"""Their results need `to_value`."""
