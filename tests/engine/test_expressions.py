from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.expressions import compile_condition, compile_text, is_constant, names_in, split_text
from batonflow.engine.expressions.functions import FUNCTIONS
from batonflow.engine.expressions.members import METHOD_NAMES
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import decode_json, encode_json

VECTORS = [decode_json(line) for line in (Path(__file__).parents[1] / "vectors/el.jsonl").read_bytes().splitlines()]
TYPES = {
    bool: "boolean",
    int: "integer",
    Decimal: "float",
    str: "string",
    type(None): "null",
    list: "list",
    dict: "map",
}
SCOPE = decode_json("""{
    "n": 5, "price": 19.5, "cent": 0.01, "s": "abc", "nil": null, "yes": true, "day": "2025-01-31", "items": [1, 2],
    "rows": [{"amount": 0.10}, {"amount": "0.20"}, {"amount": null}], "user": {"name": "Li"}, "vast": 1e999999999
}""")


@pytest.mark.parametrize("case", VECTORS, ids=lambda case: case["id"])
def test_juel_vector(case):
    if case.get("error"):
        with pytest.raises(BadInput):
            compile_text(case["expression"])(case["variables"])
    else:
        value = decode_json(encode_json(compile_text(case["expression"])(case["variables"])))
        assert (value, TYPES[type(value)]) == (case["value"], case["type"])


@pytest.mark.parametrize(
    ("source", "encoded"),
    [
        ("${cent + 0.02}", "0.03"),
        ("${price * 2.0}", "39.00"),
        ("${price / 9.75}", "2.0"),
        ("${price / cent}", "1950.0"),
        ("${cent / 3}", "0." + "00" + "3" * 34),
        ("${-price % 2}", "-1.5"),
        ("${-7 % 3} ${7 % -3}", '"-1 1"'),
        ("${9223372036854775807 + n}", "9223372036854775812"),
        ("${nil.size()}", "null"),
        ("${execution.getVariable('user').name}", '"Li"'),
        ('${execution.getVariable("unset")}', "null"),
        ("${execution.hasVariable('nil') && !execution.hasVariable('unset')}", "true"),
        ("${nil >= nil}", "true"),
        ("${items.contains(true)}", "false"),
        ("${items} ${user} ${1e7}", '"[1, 2] {name=Li} 10000000.0"'),
        ("${addMonths(day, 1)}", '"2025-02-28"'),
        ("${addDays(20241231, 1)}", "20250101"),
        ("${addDays('20240301', -1)}", '"20240229"'),
        ("${addDays('2025-03-03T15:04:05+08:00', 1)}", '"2025-03-04T15:04:05+08:00"'),
        ("${startOfMonth(day)} ${endOfMonth(20240201)}", '"2025-01-01 20240229"'),
        ("${daysBetween(day, 20250303)} ${weekday(day)}", '"31 5"'),
        ("${formatDate(day, 'yy年M月d日 EEE MMMM')}", '"25年1月31日 Fri January"'),
        ("${parseDate('3/Mar/2025', 'd/MMM/yyyy')}", '"2025-03-03"'),
        ("${parseDate('20250303 12:04 AM', 'yyyyMMdd hh:mm a')}", '"2025-03-03T00:04:00"'),
        ("${round(2.675, 2)} ${round(-2.5)} ${round(n, 2)} ${round(-0.001, 2)}", '"2.68 -3 5.00 0.00"'),
        ("${sum(rows, 'amount')}", "0.30"),
        ("${min(items)} ${max(n, price)} ${join(items, '|')} ${abs(-price)}", '"1 19.5 1|2 19.5"'),
        ("${" + " || ".join(f"n == {k}" for k in range(1000, 0, -1)) + "}", "true"),
    ],
    ids=lambda text: text[:40],
)
def test_value(source, encoded):
    assert encode_json(compile_text(source)(SCOPE)).decode() == encoded


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("a ${prise}", "in ${prise}: there is no variable 'prise' (did you mean 'price'?)"),
        ("${s.lenght()}", "did you mean 'length'"),
        ("${adddays(day, 1)}", "did you mean 'addDays'"),
        ("${addDays(day)}", "takes 2 arguments, not 1"),
        ("${s.trim(1)}", "takes 0 arguments"),
        ("${s + 'd'}", "only adds numbers"),
        ("${n = 5}", "compare with =="),
        ("${n} #{n}", "cannot mix"),
        ("${price / 0}", "divides by zero"),
        ("${s.__class__}", "no property '__class__'"),
        ("${addDays(20250230, 1)}", "is not a date"),
        ("${addDays(day, 99999999999)}", "outside the years"),
        ("${formatDate(day, 'YYYYMMdd')}", "the year is yyyy"),
        ("${parseDate('30/02/2025', 'dd/MM/yyyy')}", "not a date of the form"),
        ("${sum(rows, 'amonut')}", "no row has a column 'amonut'"),
        ("${round(nil, 2)}", "null is not a number"),
        ("x${vast}", "more than 1000 digits"),
        ("${" + "9" * 1000 + " + n}", "more than 1000 digits"),
        ("${n + " + "9" * 1000 + "}", "more than 1000 digits"),
        ("${" + "(" * 500 + "n" + ")" * 500 + "}", "100 levels"),
        ("${n" + "+n" * 500 + "}", "100 levels"),
        ("${s" + ".replace('', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa')" * 20 + "}", "longer than"),
    ],
    ids=lambda text: text[:40],
)
def test_an_error_names_its_cause(source, words):
    with pytest.raises(BadInput) as refusal:
        compile_text(source)(SCOPE)
    assert words in str(refusal.value)


def test_a_condition_must_give_a_boolean():
    assert compile_condition("\n  ${n > 3}\n")(SCOPE) is True
    assert compile_condition("${flag}")({"flag": "false"}) is False
    for source in ("${n}", "${nil}", "${s}", "n > 3"):
        with pytest.raises(BadInput, match="not true or false"):
            compile_condition(source)(SCOPE)


def test_text_can_be_inspected():
    assert names_in(r"\${a} ${b.c[d]} ${round(e)}") == {"b", "d", "e"}
    assert is_constant(r"$5 \${a}") and not is_constant("#{a}")
    before, expression = split_text(r"\${a} ${n}")
    assert (before, expression(SCOPE)) == ("${a} ", 5)


def test_a_value_is_never_evaluated():
    assert compile_text("<${a}>")({"a": "${b}", "b": 1}) == "<${b}>"


def _combine(inner):
    arguments = st.lists(inner, max_size=2).map(", ".join)
    return st.one_of(
        st.builds(
            "({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "%", "==", "<", ">=", "&&", "||"]), inner
        ),
        st.builds("({} {})".format, st.sampled_from(["-", "!", "empty"]), inner),
        st.builds("{}[{}]".format, inner, inner),
        st.builds("({}).{}({})".format, inner, st.sampled_from(sorted(METHOD_NAMES)), arguments),
        st.builds("{}({})".format, st.sampled_from(sorted(FUNCTIONS)), arguments),
    )


SCOPE["long"] = 10**400
ATOMS = st.sampled_from([*SCOPE, "0", "0.0", "1e308", "''", "'1e999'", "'2.5'", "(0/0)", "(1/0)"])


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.recursive(ATOMS, _combine, max_leaves=5) | st.text("n1.'\\()[]{}$?:-e ", max_size=12))
def test_any_expression_gives_a_json_value_or_bad_input(body):
    try:
        value = compile_text("${" + body + "}")(SCOPE)
    except BadInput:
        return
    assert (encode_json(value) == b"null") == (value is None)


@pytest.mark.parametrize("arguments", ["", "s", "1", "'a', 'b'"])
def test_a_look_up_needs_its_name_written_out(arguments):
    with pytest.raises(BadInput, match="one name, written in quotes"):
        compile_text(f"${{execution.getVariable({arguments})}}")
