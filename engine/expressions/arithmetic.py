"""Exact arithmetic.

Between one operator and the next, a quotient is a Fraction, so that `a / 360 * 90` loses nothing, and a division by
zero is an infinite or NaN float, so that it can be compared. `to_value` turns either into what a variable can hold.
"""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from batonflow.engine.expressions import numbers
from batonflow.engine.expressions.coercion import to_number
from batonflow.engine.expressions.faults import Fault

Binary = Callable[[Any, Any], Any]


def to_value(value: Any) -> Any:
    if type(value) is float:
        raise Fault("it divides by zero")
    return to_comparable(value)


def to_comparable(value: Any) -> Any:
    return (
        numbers.as_fraction(numbers.DIVISION.divide(value.numerator, value.denominator))
        if type(value) is Fraction
        else value
    )


def _operand(value: Any) -> Any:
    if type(value) is Fraction or (type(value) is float and not math.isfinite(value)):
        return value
    if value is None or value == "":
        missing = "null" if value is None else "empty text"
        raise Fault(f"{missing} is not a number. If a missing value means 0, write (empty x ? 0 : x)")
    return to_number(value)


def _arithmetic(plain: Binary, on_decimals: Binary) -> Binary:
    def apply(left: Any, right: Any) -> Any:
        if type(left) is not int or type(right) is not int:
            left, right = _operand(left), _operand(right)
            kinds = type(left), type(right)
            if float in kinds:
                return plain(float(left), float(right))
            if Fraction in kinds:
                return numbers.bounded_ratio(plain(Fraction(left), Fraction(right)))
            if Decimal in kinds:
                return numbers.as_fraction(on_decimals(left, right))
        result = plain(left, right)
        return result if -numbers.INTEGER_BOUND < result < numbers.INTEGER_BOUND else numbers.bounded(result)

    return apply


_add_numbers = _arithmetic(operator.add, numbers.EXACT.add)
subtract = _arithmetic(operator.sub, numbers.EXACT.subtract)
multiply = _arithmetic(operator.mul, numbers.EXACT.multiply)


def add(left: Any, right: Any) -> Any:
    try:
        return _add_numbers(left, right)
    except Fault as fault:
        if any(side and isinstance(side, str) for side in (left, right)):
            raise Fault(f"{fault}. + only adds numbers: join text by writing ${{a}}${{b}}") from None
        raise


def divide(left: Any, right: Any) -> Any:
    dividend, divisor = _operand(left), _operand(right)
    if type(divisor) is float:
        return math.nan
    if type(dividend) is float or not divisor:
        return float(dividend) * (-math.inf if divisor < 0 else math.inf)
    ratio = Fraction(dividend) / Fraction(divisor)
    if (
        numbers.is_number(dividend)
        and numbers.is_number(divisor)
        and (quotient := numbers.DIVISION.divide(dividend, divisor)) == ratio
    ):
        return numbers.as_fraction(quotient)  # which keeps the places of 10.00 / 4
    return numbers.bounded_ratio(ratio)


def _remainder(dividend: Any, divisor: Any) -> Any:
    """With the dividend's sign."""
    return -(-dividend % abs(divisor)) if dividend < 0 else dividend % abs(divisor)


_remainder_of_numbers = _arithmetic(_remainder, numbers.EXACT.remainder)


def remainder(left: Any, right: Any) -> Any:
    if not (divisor := _operand(right)) or type(divisor) is float:
        raise Fault("it divides by zero")
    return _remainder_of_numbers(left, divisor)


def negate(value: Any) -> Any:
    number = _operand(value)
    return numbers.EXACT.minus(number) if type(number) is Decimal else -number


ARITHMETIC: dict[str, Binary] = {"+": add, "-": subtract, "*": multiply, "/": divide, "%": remainder}
