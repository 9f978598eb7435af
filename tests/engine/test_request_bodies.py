"""A value in a body that is written as text reaches the service's parser unchanged."""

import csv
import io
from urllib.parse import parse_qs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree, html

from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.http import HttpInputs

FORM = "application/x-www-form-urlencoded"
AWKWARD = st.text("]>]<&-\"' ,;=%+\r\n\ta上", max_size=6)


def body(content_type, text, **scope):
    written = {"url": "/", "body": text, "headers": content_type and "content-type: ${type}"}
    return compile_inputs(HttpInputs, written)({"type": content_type, **scope}).body


@pytest.mark.parametrize(
    "content_type", ["text/xml", "Application/XML; charset=GBK", "application/soap+xml", "text/html", ""]
)
def test_markup_is_escaped(content_type):
    assert body(content_type, "<firm>${name}</firm>", name="Ash & Elm") == "<firm>Ash &amp; Elm</firm>"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(AWKWARD, AWKWARD)
def test_a_value_stays_a_value(a, b):
    text = """<r x="${a}" y='>${b}'><!--${a}${b}--><t>${a}${b}</t><c><![CDATA[<]${a}${b}]>]]></c></r>"""
    root = etree.fromstring(body("text/xml", text, a=a, b=b))
    assert dict(root.attrib) == {"x": a, "y": f">{b}"}
    assert (len(root), root.findtext("t"), root.findtext("c")) == (3, a + b, f"<]{a}{b}]>")
    assert parse_qs(body(FORM, "a=${a}&b=x${b}", a=a, b=b), keep_blank_values=True) == {"a": [a], "b": [f"x{b}"]}
    lines = io.StringIO(body("text/csv", 'a,b\n${a},"to ${b}"', a=a, b=b), newline="")
    assert list(csv.reader(lines)) == [["a", "b"], [a, f"to {b}"]]


def test_html_reads_the_same_escapes():
    link = html.fromstring(body("text/html", "<a title='${v}'>${v}</a>", v="O'Neil <b>"))
    assert link.text == link.get("title") == "O'Neil <b>"


@pytest.mark.parametrize(
    ("content_type", "text", "v", "expected"),
    [
        ("text/xml", "${v}", "<a>&amp;</a>", "<a>&amp;</a>"),
        ("text/xml", "<rows>${raw(v)}</rows>", "<row/>", "<rows><row/></rows>"),
        ("text/xml", "${raw(v)}", "<row/>", "<row/>"),
        ("text/xml", "<${v} n=${v}/>", "a:b", "<a:b n=a:b/>"),
        ("text/xml", "<a>${v}</a>", None, "<a></a>"),
        ("text/plain", "<a>${v}</a>", "&", "<a>&</a>"),
        ("", "note: ${v}", "&", "note: &"),
        (f"{FORM}; charset=GBK", "a=${v}", "上", "a=%C9%CF"),
    ],
)
def test_what_is_written(content_type, text, v, expected):
    assert body(content_type, text, v=v) == expected


@pytest.mark.parametrize(
    ("content_type", "text", "v", "cause"),
    [
        ("text/xml", "<a>${v}</a>", "a\x1b", r"U\+001B"),
        ("text/xml", "<a n=${v}/>", "1 admin=2", "in quotes"),
        ("text/xml", "<a>${v}</a>", [1], "a list"),
        ("text/html", "<script>if (a < 2) go('${v}')</script>", "');x('", "script"),
        ("text/csv", "name\n${v}", "a,b\nc,d", "several fields"),
        (f"{FORM}; charset=ascii", "a=${v}", "上", "charset ascii"),
    ],
)
def test_a_value_that_cannot_be_escaped_is_refused(content_type, text, v, cause):
    with pytest.raises(BadInput, match=f"(?s)input 'body': .*{cause}"):
        body(content_type, text, v=v)
