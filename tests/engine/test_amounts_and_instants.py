"""Amounts stay exact and instants are read on the job's clock, in expressions and in templates."""

from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.expressions import compile_text
from batonflow.engine.parameters import convert_plain
from batonflow.engine.templates import compile_template
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, decode_json, encode_json, normalise

SCOPE = decode_json("""{
    "run": {"timezone": "Asia/Shanghai"}, "at": "2027-01-03T16:30:00+00:00", "nil": null, "code": 600519,
    "prices": {"600519": 1688.50}, "rate": 0.00000015, "parts": [1000, 1], "reply": "{\\"fee\\": [0.10, 1e3]}",
    "rows": [{"amount": "9.50"}, {"amount": "10000.00"}, {"amount": "-20"}], "codes": ["600519", "AAPL", "700"],
    "times": ["2027-01-04T00:30:00+08:00", "2027-01-03T20:00:00Z"], "grouped": ["9,000.00", "10,000.00"],
    "gaps": ["9.50", "N/A"], "trade": {"fee": null}
}""") | {"amount": convert_plain("decimal", "1001")}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("round(number('1001') * 0.015, 2)", "15.02"),
        ("round(sum(parts) * 0.015, 2)", "15.02"),
        ("round(amount * 0.015, 2)", "15.02"),
        ("round('1001' * '0.015', 2)", "15.02"),
        ("round(amount * 15 / 1000, 2)", "15.02"),
        ("round(1 / 3 * 1.5)", "1"),
        ("1 / 3 * 3 == 1", "true"),
        ("12345678901234567890 / 10", "1234567890123456789.0"),
        ("10000000 * 1.5", "15000000.0"),
        ("rate", "0.00000015"),
        ("max(rows, 'amount')", "10000.00"),
        ("min(rows, 'amount')", "-20"),
        ("max('9.50', 10)", "10"),
        ("max('ann', 'bob')", "bob"),
        ("rows[0].amount < rows[1].amount", "true"),
        ("rows[1].amount > 9", "true"),
        ("'' == 0", "false"),
        ("prices[code] * 2", "3377.00"),
        ("prices[code * 1.0]", "1688.50"),
        ("prices.containsKey(code) && codes.contains(code)", "true"),
        ("prices.getOrDefault(code, 0)", "1688.50"),
        ("'Y' ? 1 : 2", "1"),
        ("execution.getVariable('tries') + 1", "1"),
        ("1 + execution.getVariable('tries')", "1"),
        ("nil + amount - trade.fee - trade['fee']", "1001"),
        ("'20270104' < '202702' && '20270104' < '2028' && '20270104153000' < '20270105'", "true"),
        ("max('20270104153000123', '20270105')", "20270105"),
        ("'9500' < '20270104' && '2050' < '200001'", "true"),
        ("parseJson(reply).fee", "[0.10,1000]"),
        ("formatDate(at, 'yyyyMMdd')", "20270104"),
        ("formatDate('2027-01-04 00:30+08', 'yyyyMMdd HH:mm XXX')", "20270104 00:30 +08:00"),
        ("formatDate('2027-01-03T23:30:00', 'yyyyMMdd')", "20270103"),
        ("formatDate(at, 'yyyyMMdd HH', 'America/New_York')", "20270103 11"),
        ("formatDate('9999-12-31T23:59:59Z', 'yyyyMMdd')", "99991231"),
        ("weekday(at)", "1"),
        ("daysBetween(at, 20270104)", "0"),
        ("addDays(at, 1)", "2027-01-05T00:30:00+08:00"),
        ("endOfMonth('2027-01-31T16:30:00Z')", "2027-02-28T00:30:00+08:00"),
        ("max(times)", "2027-01-03T20:00:00Z"),
        ("at >= '2027-01-04' && '20270103' < '2027-01-04'", "true"),
    ],
)
def test_expression(source, text):
    value = compile_text("${" + source + "}")(SCOPE)
    assert as_text(value) == as_text(decode_json(encode_json(value))) == text


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("prices['600520'] * 100", "null is not a number"),
        ("amount + ''", "empty text is not a number"),
        ("-nil", "null is not a number"),
        ("amount + prices['600520']", "null is not a number"),
        ("amount - nil.fee", "null is not a number"),
        ("amount * nil", "null is not a number"),
        ("1 / 0", "divides by zero"),
        ("1 / (1 / 0)", "divides by zero"),
        ("(0 / 0).toString()", "divides by zero"),
        ("max(gaps)", "'N/A' is not a number"),
        ("max(grouped)", "remove its separators"),
        ("max(nil, 'amount')", "null is not a list"),
        ("parts[0.5]", "not a whole number"),
        ("'maybe' ? 1 : 2", "not true or false"),
        ("parseJson('<html>')", "the text '<html>' cannot be read: this is not valid JSON"),
        ("parseJson(prices)", "takes text, not a map"),
        ("formatDate(at, 'yyyy-mm-dd')", "the month is MM"),
        ("formatDate(at, 'yyyyMMDD')", "the day of the month is dd"),
        ("formatDate(at, 'yyyy', 'Shanghai')", "not a time zone"),
    ],
)
def test_refused_expression(source, words):
    with pytest.raises(BadInput, match=words):
        compile_text("is ${" + source + "}")(SCOPE)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('${(amount * 0.015)?string("0.00")} ${(amount / 3 * 0.045)?c} ${((1 / 3) * 3)?c}', "15.02 15.015 1"),
        ("${rate} ${1.2345} ${1 / 3} ${1 / 30000}", "0.00000015 1.2345 0.333 0.0000333"),
        ('<#list rows?sort_by("amount") as row>${row.amount} </#list>', "-20 9.50 10000.00 "),
        ("${rows?map(row -> row.amount)?max} ${codes?sort?join(' ')}", "10000.00 700 600519 AAPL"),
        ("${prices[code]} ${codes?seq_contains(code)?c}", "1,688.5 true"),
        (
            '${at?string("yyyyMMdd")} ${at?date?string.iso} ${at?datetime?string.iso} ${at?time}',
            "20270104 2027-01-04 2027-01-04T00:30:00+08:00 12:30:00 AM",
        ),
        ('<#setting time_zone="UTC">${at?string("yyyyMMdd")}', "20270103"),
        ("${times?sort?last}", "2027-01-03T20:00:00Z"),
    ],
)
def test_template(source, text):
    assert compile_template(source).render(SCOPE, html=False) == text


def test_a_template_does_not_join_an_amount_to_a_total():
    with pytest.raises(BadInput, match="Write \\?number"):
        compile_template("${0 + rows[0].amount}").render(SCOPE, html=False)


def test_json_has_no_exponent_and_no_null_for_what_is_not_a_number():
    numbers = [Decimal("0E-8"), Decimal("1.5E-7"), Decimal("1.5E+3"), Decimal("NaN")]
    assert encode_json(numbers) == b'[0.00000000,0.00000015,1500,"NaN"]'
    assert encode_json(normalise([1e22, float("inf")])) == b'[10000000000000000000000,"Infinity"]'


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 10**12), st.integers(0, 2), st.integers(1, 9999), st.integers(1, 366), st.booleans())
def test_interest_is_the_exact_value_rounded_once(digits, places, points, days, as_words):
    principal = normalise(Decimal(digits).scaleb(-places))
    scope = {"principal": as_text(principal) if as_words else principal, "days": days}
    cents = Fraction(principal) * Fraction(points, 10_000) / 360 * days * 100
    result = compile_text(f"${{round(principal * 0.{points:04} / 360 * days, 2)}}")(scope)
    assert result == (Decimal(int(cents * 2)) / 200).quantize(Decimal("0.01"), ROUND_HALF_UP)
