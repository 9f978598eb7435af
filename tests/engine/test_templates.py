from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.templates import builtins, compile_template, rendering
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import decode_json

VECTOR_FOLDER = Path(__file__).parents[1] / "vectors"
VECTORS = [decode_json(line) for line in (VECTOR_FOLDER / "freemarker.jsonl").read_bytes().splitlines()]
# More answers of FreeMarker 2.3.31, all recorded with the same data.
RECORDED = [decode_json(line) for line in (VECTOR_FOLDER / "freemarker_more.jsonl").read_bytes().splitlines()]
RECORDED_DATA = decode_json("""{
    "n": 3, "price": 1234.5, "ratio": 0.256, "s": "Li Lei", "ok": true, "xs": ["a", "b", "c"], "none": [],
    "m": {"b": 1, "a": 2}
}""")
VECTORS += [case | {"id": f"more-{line}", "data": RECORDED_DATA} for line, case in enumerate(RECORDED, 1)]
DATA = {"n": 3, "price": Decimal("2.665"), "raw": "<a\n&'b", "xs": ["a", "<"], "user": {"name": "Li"}, "ok": True}


def render(source, *, html=False, **data):
    return compile_template(source).render(DATA | data, html=html)


@pytest.mark.parametrize("case", VECTORS, ids=lambda case: case["id"])
def test_freemarker_vector(case):
    if case.get("error"):
        with pytest.raises(BadInput):
            compile_template(case["template"]).render(case["data"], html=False)
    else:
        assert compile_template(case["template"]).render(case["data"], html=False) == case["output"]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("<p>${raw}</p>", "<p>&lt;a\n&amp;&#39;b</p>"),
        ("${raw?html} ${raw?html?html}", "&lt;a\n&amp;&#39;b &lt;a\n&amp;&#39;b"),
        ("${raw?no_esc}", "<a\n&'b"),
        (r'${raw?html?replace("\n", "<br>")}', "&lt;a<br>&amp;&#39;b"),
        ('${"a"?html?replace("a", xs[1])}', "&lt;"),
        ('${"<hr>"?no_esc + xs[1]}', "<hr>&lt;"),
        ('${xs?join("<br>"?no_esc)}', "a<br>&lt;"),
        ("<#assign cell><b>${xs[1]}</b></#assign>${cell} ${cell?trim}", "<b>&lt;</b> <b>&lt;</b>"),
        ("<#macro b v><b>${v}<#nested></b></#macro><@b xs[1]>${xs[1]}</@b>", "<b>&lt;&lt;</b>"),
    ],
)
def test_html_escapes_each_value_once(source, output):
    assert render(source, html=True) == output


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ('${price?string("0.00")} ${price?string("0.00;; roundingMode=halfUp")}', "2.66 2.67"),
        ("${12345678901234567890.12?c}", "12345678901234567890.12"),
        ('${"2025-03-03T15:04:05"?string("d MMM HH:mm")} ${"20250303"?date?string.iso}', "3 Mar 15:04 2025-03-03"),
        ('${"15:04:05"?time}', "3:04:05 PM"),
        ("  <#if ok>\nx\n  </#if>\n", "x\n"),
    ],
)
def test_values_as_variables_hold_them(source, output):
    assert render(source) == output


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("a\n  <#include 'x'>", "line 2, column 3 of the template: the directive <#include> is not supported"),
        ("<#if false>${n?eval}</#if>", "?eval is not supported"),
        ("${n?uppercase}", "did you mean 'upper_case'"),
        ("${raw?replace('a+', '', 'r')}", "no regular expressions"),
        ("${.now}", ".now is not supported"),
        ("<#setting locale='de'>", "locale is not supported"),
        ("<#if ok>\n<#list xs as x></#if>", "line 2, column 16 of the template: found </#if> where <#list>"),
        ("<#break>", "belongs inside"),
        ("<#if ok>" * 100, "nested more than"),
        ("${" + "(" * 500, "nested more than"),
    ],
    ids=lambda text: text[:30],
)
def test_refused_when_compiled(source, words):
    with pytest.raises(BadInput) as refusal:
        compile_template(source)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\n ${prise}", "line 2, column 2 of the template: prise is null or missing (did you mean 'price'?)"),
        ("<#if n > 2>x</#if>", "gt and gte"),
        ("${raw.__class__}", "is not a map"),
        ("<#list 1.. as i></#list>", "steps"),
        ("${(1..2000000000)?join('')}", "steps"),
        ("<#assign l = [1]><#list 1..99 as i><#assign l = l + l></#list>", "steps"),
        ("<#macro m><@m/></#macro><@m/>", "levels deep"),
        ("<#assign k = 9><#list 1..99 as i><#assign k *= k></#list>", "digits"),
        ("${''?left_pad(2000000000)}", "longer than"),
        ("<#assign s = ''?left_pad(1000000)><#list 1..99 as i>${s}</#list>", "longer than"),
    ],
)
def test_refused_when_rendered(source, words, monkeypatch):
    monkeypatch.setattr(rendering, "MAX_STEPS", 100_000)
    with pytest.raises(BadInput) as refusal:
        render(source)
    assert words in str(refusal.value)


def test_names_leave_out_what_the_template_binds():
    source = "<#macro m p>${p}${a}</#macro><#list b?filter(r -> r.k == c) as x>${x_index}<@m x/>${'${d}'}</#list>"
    assert compile_template(source).names == {"a", "b", "c", "d"}


def test_a_long_table_is_well_within_the_limits(monkeypatch):
    monkeypatch.setattr(rendering, "MAX_STEPS", rendering.MAX_STEPS // 10)
    source = "<#list rows as r><tr><td>${r?counter}/${rows?size}<td>${r.amount?string('#,##0.00')}</#list>"
    output = render(source, html=True, rows=[{"amount": Decimal("1234.5")}] * 10_000)
    assert output.count("<tr>") == 10_000
    assert output.endswith("<td>10,000/10,000<td>1,234.50")


def test_a_long_table_can_be_collected_in_a_variable():
    source = "<#assign t = ''><#list 1..10000 as i><#assign t += ''?left_pad(50)></#list>${t?length}"
    assert render(source) == "500,000"


BUILT_INS = sorted({*builtins.TEXT, *builtins.NUMBER, *builtins.SEQUENCE, *builtins.ANY, *builtins.WITH_FUNCTION})
ATOMS = st.sampled_from([*DATA, "0", "(-1)", "''", "'0.0'", "[]", "(1..3)", "gone", "(gone!)", "('20250303'?date)"])


@settings(derandomize=True, deadline=None, max_examples=600)
@given(ATOMS, st.sampled_from(BUILT_INS), st.lists(ATOMS, max_size=2), st.sampled_from("+-*/%<!"), ATOMS)
def test_any_expression_gives_text_or_bad_input_and_never_a_tag(base, name, arguments, symbol, other):
    for source in (f"{base}?{name}({', '.join(arguments)})", f"{base} {symbol} {other}", f"{base}[{other}]"):
        try:
            output = render("${" + source + "}", html=True)
        except BadInput:
            continue
        assert "<" not in output or name == "no_esc"
