"""Exact numbers within the limit on digits, for expressions and templates alike."""

import decimal
import re
from decimal import Decimal
from fractions import Fraction

from batonflow.engine.expressions.faults import Fault, describe
from batonflow.schemas.limits import MAX_NUMBER_DIGITS

INTEGER_BOUND = 10**MAX_NUMBER_DIGITS
TOO_MANY_DIGITS = f"a number has more than {MAX_NUMBER_DIGITS} digits"
_TENTH = Decimal("0.1")
_DECIMAL_TEXT = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?")


def _context(digits: int) -> decimal.Context:
    traps = (decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow, decimal.Subnormal)
    largest = MAX_NUMBER_DIGITS - 1
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN, -largest, largest, traps=list(traps))


# What these trap is an ArithmeticError, which callers report as TOO_MANY_DIGITS.
EXACT = _context(MAX_NUMBER_DIGITS)
DIVISION = _context(34)


def is_number(value: object) -> bool:
    return type(value) in (int, Decimal, float)


def bounded(number: int) -> int:
    if -INTEGER_BOUND < number < INTEGER_BOUND:
        return number
    raise Fault(TOO_MANY_DIGITS)


def bounded_ratio(ratio: Fraction) -> Fraction | Decimal:
    """A ratio whose terms have grown too long to work with is rounded."""
    if max(abs(ratio.numerator), ratio.denominator) < INTEGER_BOUND:
        return ratio
    return as_fraction(DIVISION.divide(ratio.numerator, ratio.denominator))


def as_fraction(number: Decimal) -> Decimal:
    """Keep a fraction digit, so that the number is still a fraction when it is read back from JSON."""
    if not number:
        number = number.copy_abs()
    return number if int(number.as_tuple().exponent) < 0 else EXACT.quantize(number, _TENTH)


def exact(number: int | float | Decimal) -> Decimal:
    """A double joins as the digits it prints as, so 0.1 is one tenth."""
    result = Decimal(repr(number).removesuffix(".0") if isinstance(number, float) else number)
    if abs(result.adjusted()) >= MAX_NUMBER_DIGITS:
        raise Fault(TOO_MANY_DIGITS)
    return result


def parse_decimal(text: str) -> Decimal:
    if not _DECIMAL_TEXT.fullmatch(text):
        raise Fault(f"{describe(text)} is not a number")
    return exact(Decimal(text))


def rounded(number: Decimal, places: int, rounding: str) -> Decimal:
    if abs(places) >= MAX_NUMBER_DIGITS:
        raise Fault(TOO_MANY_DIGITS)
    return number.quantize(Decimal((0, (1,), -places)), rounding, EXACT)
