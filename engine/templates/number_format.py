"""Java's DecimalFormat patterns, for the locale en_US."""

import decimal
import functools
import re
from decimal import Decimal
from typing import NamedTuple

from batonflow.engine.expressions.faults import Fault
from batonflow.engine.expressions.numbers import EXACT, exact, rounded

_NAMED = {"number": "#,##0.###", "currency": "¤#,##0.00", "percent": "#,##0%"}
_AFFIX = r"(?:'[^']*+'|[^'#0,.;])*+"
_PATTERN = re.compile(
    rf"(?P<prefix>{_AFFIX})(?P<whole>[#,]*+[0,]*+)(?P<fraction>\.0*+#*+)?(?P<suffix>{_AFFIX})"
    rf"(?:;(?P<minus_prefix>{_AFFIX})[#0,.]++(?P<minus_suffix>{_AFFIX}))?"
    r"(?:;;? *roundingMode *= *(?P<rounding>\w+) *)?"
)
_QUOTED = re.compile(r"'([^']*)'")
_ROUNDING = {
    "halfEven": decimal.ROUND_HALF_EVEN,
    "halfUp": decimal.ROUND_HALF_UP,
    "halfDown": decimal.ROUND_HALF_DOWN,
    "up": decimal.ROUND_UP,
    "down": decimal.ROUND_DOWN,
    "ceiling": decimal.ROUND_CEILING,
    "floor": decimal.ROUND_FLOOR,
}
_LONGEST_PATTERN = 200
_MOST_PLACES_OF_A_RATE = 10


class _Format(NamedTuple):
    positive: tuple[str, str]
    negative: tuple[str, str]
    multiplier: int
    group: int
    least_whole: int
    least_fraction: int
    most_fraction: int
    always_point: bool
    rounding: str


def format_number(number: int | float | Decimal, pattern: str) -> str:
    if pattern in ("", "number") and type(number) is int:
        return f"{number:,}"
    if not pattern:
        return _grouped(EXACT.normalize(exact(number) or Decimal(0)))
    if pattern in ("computer", "c"):
        return format(EXACT.normalize(exact(number) or Decimal(0)), "f")
    form = _read_pattern(_NAMED.get(pattern, pattern))
    scaled = EXACT.multiply(exact(number), form.multiplier)
    whole, _, fraction = format(rounded(scaled, form.most_fraction, form.rounding).copy_abs(), "f").partition(".")
    whole = whole.lstrip("0").zfill(form.least_whole)
    fraction = fraction.rstrip("0").ljust(form.least_fraction, "0")
    if form.group:
        whole = ",".join(whole[max(end - form.group, 0) : end] for end in range(len(whole), 0, -form.group)[::-1])
    digits = (whole or ("" if fraction else "0")) + ("." if fraction or form.always_point else "") + fraction
    prefix, suffix = form.negative if number < 0 else form.positive
    return prefix + digits + suffix


def _grouped(number: Decimal) -> str:
    """Every digit of a price or rate. Only the long tail of a quotient is rounded, and never to nothing."""
    if -int(number.as_tuple().exponent) > _MOST_PLACES_OF_A_RATE:
        number = EXACT.normalize(rounded(number, max(3, 2 - number.adjusted()), decimal.ROUND_HALF_EVEN))
    return format(number, ",f")


@functools.lru_cache(256)
def _read_pattern(pattern: str) -> _Format:
    if len(pattern) > _LONGEST_PATTERN:
        raise Fault(f"a number pattern has at most {_LONGEST_PATTERN} characters")
    match = _PATTERN.fullmatch(pattern)
    rounding = match and _ROUNDING.get(match["rounding"] or "halfEven")
    if not match or not rounding or match["whole"].endswith(",") or not (match["whole"] or match["fraction"]):
        raise Fault(f"'{pattern}' is not a supported number pattern, such as #,##0.00")
    whole, fraction = match["whole"], match["fraction"] or ""
    least_whole, least_fraction = whole.count("0"), fraction.count("0")
    if fraction and not least_whole and not least_fraction:  # Java reads #.## as 0.##, and .## as .0#
        least_whole, least_fraction = (1, 0) if whole else (0, min(len(fraction) - 1, 1))
    positive = _affix(match["prefix"]), _affix(match["suffix"])
    negative = _affix(match["minus_prefix"] or ""), _affix(match["minus_suffix"] or "")
    if match["minus_prefix"] is None or negative == positive:
        negative = f"-{positive[0]}", positive[1]
    symbols = _QUOTED.sub("", match["prefix"] + match["suffix"])
    return _Format(
        positive=positive,
        negative=negative,
        multiplier=100 if "%" in symbols else 1000 if "‰" in symbols else 1,
        group=len(whole.rpartition(",")[2]) if "," in whole else 0,
        least_whole=least_whole,
        least_fraction=least_fraction,
        most_fraction=len(fraction[1:]),
        always_point=fraction == ".",
        rounding=rounding,
    )


def _affix(written: str) -> str:
    pieces = enumerate(_QUOTED.split(written))
    return "".join((piece or "'") if index % 2 else piece.replace("¤", "$") for index, piece in pieces)
