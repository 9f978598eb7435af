"""Arithmetic and comparison. The operands' types pick the kind of number: Decimal, then double, then integer."""

import math
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from engine.expressions.coercion import to_boolean, to_decimal, to_double, to_integer, to_text
from engine.expressions.faults import Fault, describe
from engine.expressions.numbers import DIVISION, EXACT, INTEGER_BOUND, bounded, exact, is_number

Binary = Callable[[Any, Any], Any]
_TENTH = Decimal("0.1")


def _is_double(value: Any) -> bool:
    return type(value) is float or (type(value) is str and ("." in value or "e" in value or "E" in value))


def _is_decimal_pair(left: Any, right: Any) -> bool:
    if type(left) is Decimal:
        return type(right) is not float or math.isfinite(right)
    return type(right) is Decimal and (type(left) is not float or math.isfinite(left))


def _as_fraction(number: Decimal) -> Decimal:
    """Keep a fraction digit, so that the result is still a fraction when it is read back from JSON."""
    if not number:
        number = number.copy_abs()
    return number if int(number.as_tuple().exponent) < 0 else EXACT.quantize(number, _TENTH)


def _arithmetic(plain: Binary, on_decimals: Callable[[Decimal, Decimal], Decimal]) -> Binary:
    def apply(left: Any, right: Any) -> Any:
        if type(left) is int and type(right) is int:
            result = plain(left, right)
            return result if -INTEGER_BOUND < result < INTEGER_BOUND else bounded(result)
        if _is_decimal_pair(left, right):
            return _as_fraction(on_decimals(to_decimal(left), to_decimal(right)))
        if _is_double(left) or _is_double(right):
            result = plain(to_double(left), to_double(right))
            # Only a division by zero may start an infinity.
            if not math.isfinite(result) and all(
                type(side) is not float or math.isfinite(side) for side in (left, right)
            ):
                raise Fault("the result is too large for a double")
            return result
        return bounded(plain(to_integer(left), to_integer(right)))

    return apply


_add_numbers = _arithmetic(operator.add, EXACT.add)


def add(left: Any, right: Any) -> Any:
    try:
        return _add_numbers(left, right)
    except Fault as fault:
        if isinstance(left, str) or isinstance(right, str):
            raise Fault(f"{fault}. + only adds numbers: join text by writing ${{a}}${{b}}") from None
        raise


def divide(left: Any, right: Any) -> Any:
    if left is None and right is None:
        return 0
    if _is_decimal_pair(left, right) and (exact_divisor := to_decimal(right)):
        return _as_fraction(DIVISION.divide(to_decimal(left), exact_divisor))
    dividend, divisor = to_double(left), to_double(right)
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def remainder(left: Any, right: Any) -> Any:
    if left is None and right is None:
        return 0
    if _is_decimal_pair(left, right) and (exact_divisor := to_decimal(right)):
        return _as_fraction(EXACT.remainder(to_decimal(left), exact_divisor))
    if _is_double(left) or _is_double(right) or Decimal in (type(left), type(right)):
        dividend, divisor = to_double(left), to_double(right)
        return math.fmod(dividend, divisor) if divisor and math.isfinite(dividend) else math.nan
    dividend, divisor = to_integer(left), to_integer(right)
    if not divisor:
        raise Fault("it divides by zero")
    return -(-dividend % abs(divisor)) if dividend < 0 else dividend % abs(divisor)


def negate(value: Any) -> Any:
    if type(value) is Decimal:
        return EXACT.minus(value)
    return -to_double(value) if _is_double(value) else -to_integer(value)


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def _as_numbers(left: Any, right: Any) -> tuple[Any, Any]:
    if _is_decimal_pair(left, right):
        return to_decimal(left), to_decimal(right)
    if type(left) is float or type(right) is float:
        return to_double(left), to_double(right)
    return to_integer(left), to_integer(right)


def equal(left: Any, right: Any) -> Any:
    if type(left) is type(right) and type(left) in (str, int, bool):
        return left == right
    if left is None or right is None:
        return left is right
    if is_number(left) or is_number(right):
        return operator.eq(*_as_numbers(left, right))
    if isinstance(left, bool) or isinstance(right, bool):
        return to_boolean(left) == to_boolean(right)
    if isinstance(left, str) or isinstance(right, str):
        return to_text(left) == to_text(right)
    return same(left, right)


def same(left: Any, right: Any) -> bool:
    """Equality without coercion, as Java's `equals`: 1 is neither '1', true nor 1.0."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, float | Decimal) and isinstance(right, float | Decimal):
        return exact(left) == exact(right)
    return type(left) is type(right) and bool(left == right)


def _ordering(holds: Binary) -> Binary:
    def compare(left: Any, right: Any) -> Any:
        if type(left) is type(right) and type(left) in (int, str, Decimal, bool):
            return holds(left, right)
        if left is right and type(left) is not float:
            return holds(0, 0)
        if left is None or right is None:
            return False
        if is_number(left) or is_number(right):
            return holds(*_as_numbers(left, right))
        if isinstance(left, str) or isinstance(right, str):
            return holds(to_text(left), to_text(right))
        raise Fault(f"{describe(left)} and {describe(right)} have no order")

    return compare


BINARY: dict[str, Binary] = {
    "+": add,
    "-": _arithmetic(operator.sub, EXACT.subtract),
    "*": _arithmetic(operator.mul, EXACT.multiply),
    "/": divide,
    "%": remainder,
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
}
UNARY: dict[str, Callable[[Any], Any]] = {"-": negate, "!": lambda value: not to_boolean(value), "empty": is_empty}

COMPARE_ALIKE: dict[str, Binary] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
"""For two integers or two texts, which need no coercion."""
