import posixpath
from decimal import Decimal
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.base import described
from batonflow.schemas.nodes.ftp import FtpInputs
from batonflow.schemas.nodes.http import HttpInputs
from batonflow.schemas.nodes.mail import MailInputs


# Not a NodeInputs, because every subclass of that is offered to users as a node type.
class Sample(msgspec.Struct):
    node_type = "sample"

    text: str = ""
    flag: bool = False
    count: Annotated[int, msgspec.Meta(gt=0)] | None = None
    method: Literal["GET", "POST"] = "GET"
    names: list[str] | None = None
    labels: dict[str, str] = {}
    source: Annotated[str, described("", "literal")] = ""
    url: Annotated[str, described("", "url")] = ""
    body: Annotated[Any, described("", "json")] = None
    path: Annotated[str, described("", "path")] = ""
    paths: Annotated[list[str], described("", "path")] = []

    @classmethod
    def check(cls, written):
        return ()


def value_of(name, text, **scope):
    return getattr(compile_inputs(Sample, {name: text})(scope), name)


def test_every_problem_is_reported_at_once():
    written = {"ulr": "/a", "url": " ", "mode": "later", "body": "${1 +}", "method": "FETCH", "success": "${a b}"}
    with pytest.raises(BadInput) as refusal:
        compile_inputs(HttpInputs, written)
    wanted = ["did you mean 'url'", "'url' is required", "one of async, sync", "input 'body'", "'success'", "FETCH"]
    for words, problem in zip(wanted, refusal.value.problems, strict=True):
        assert words in problem.cause


def test_constant_inputs_share_one_struct():
    build = compile_inputs(HttpInputs, {"url": " /a ", "headers": '{"A": 1}', "mode": ""})
    assert build({}) is build({})
    assert (build({}).url, build({}).headers, build({}).mode) == ("/a", {"A": 1}, "sync")


def test_a_structs_own_check_becomes_bad_input():
    with pytest.raises(BadInput, match="FETCH"):
        compile_inputs(HttpInputs, {"url": "/a", "method": "${m}"})({"m": "fetch"})


def test_an_input_goes_by_its_public_name_and_a_template_is_checked():
    mail = compile_inputs(MailInputs, {"from": "a@x.test", "to": "${to}", "body": " ${n} "})({"to": ["b@x.test"]})
    assert (mail.sender, mail.to, mail.body) == ("a@x.test", ["b@x.test"], " ${n} ")
    with pytest.raises(BadInput, match=r"input 'body'.*include"):
        compile_inputs(MailInputs, {"to": "b@x.test", "body": "<#include 'x'>"})


@pytest.mark.parametrize(
    ("name", "text", "v", "expected"),
    [
        ("text", "${v}", Decimal("1.50"), "1.50"),
        ("text", "${v}", None, ""),
        ("flag", "${v}", "TRUE", True),
        ("count", "${v / 2}", 6, 3),
        ("count", "${v}", None, None),
        ("method", "${v}", "post", "POST"),
        ("names", "${v}", '["a", 1]', ["a", "1"]),
        ("names", '["${v}"]', '","', ['","']),
        ("labels", "${v}", {"a": True}, {"a": "true"}),
        ("source", " echo ${v}\n", 1, " echo ${v}\n"),
        ("url", "${v}/fees", "https://a.test/api/", "https://a.test/api/fees"),
        ("url", "${v}", "https://a.test/x?k=1", "https://a.test/x?k=1"),
        ("url", "${v}&q=${'a/b'}", "https://a.test/x?k=1", "https://a.test/x?k=1&q=a%2Fb"),
        ("url", "${v}/fees", "a?b", "a%3Fb/fees"),
        ("url", "http://${v}/x", "a.test:80", "http://a.test:80/x"),
        ("url", "http://api${v}.a.test", ".eu", "http://api.eu.a.test"),
        ("url", "http://me:${v}@a.test", "p@/", "http://me:p%40%2F@a.test"),
        ("url", "/a/${v}?q=${v}", "上 /&", "/a/%E4%B8%8A%20%2F%26?q=%E4%B8%8A%20%2F%26"),
        ("url", "/a?q=${v}", None, "/a?q="),
        ("body", "${v}", [1], [1]),
        ("body", "a=${v}", 1, "a=1"),
        ("body", '{"a": ${v}, "b": "${v}", "k${v}": [1.10]}', 7, {"a": 7, "b": "7", "k7": [Decimal("1.10")]}),
        ("body", '{"a": ${v / 4}, "b": ${"}"}}', 1, {"a": Decimal("0.25"), "b": "}"}),
        ("body", r'["C:\\${v}", "\${v}", "\"${v}"]', "x", ["C:\\x", "${v}", '"x']),
        ("body", r'["C:\\${v}"]', "x", ["C:\\x"]),
        ("path", "${v}/a.csv", "/data", "/data/a.csv"),
        ("path", "../in/${v}.csv", "2025/a..b", "../in/2025/a..b.csv"),
        ("path", r"C:\in\${v}", 20250303, r"C:\in\20250303"),
        ("paths", "a.csv\r\n\n  out/${v}.csv \n${v}", "b", ["a.csv", "out/b.csv", "b"]),
        ("paths", "${v}", ["/a", "b"], ["/a", "b"]),
        ("path", "out/report${v}.csv", "", "out/report.csv"),
        ("path", "out/${v}", "ann/", "out/ann/"),
        ("path", "${v}/a.csv", ".", "./a.csv"),
    ],
)
def test_value(name, text, v, expected):
    assert value_of(name, text, v=v) == expected


@pytest.mark.parametrize(
    ("name", "text", "v"),
    [
        ("text", "${w}", 1),
        ("flag", "${v}", "maybe"),
        ("count", "${v}", Decimal("1.5")),
        ("count", "${v}", 0),
        ("names", "${v}", None),
        ("names", "${v}", "a, b"),
        ("url", "/a/${v}/b", ".."),
        ("url", "/a/.${v}", "."),
        ("url", "/accounts/${v}", ""),
        ("url", "/accounts/${v}", None),
        ("url", "${v}/b", "/a/%2e%2e"),
        ("url", "http://${v}.a.test/", "b.test/"),
        ("url", "http://a.test${v}", "@b.test"),
        ("url", "http://a.test${v}", ".b.test"),
        ("body", '{"a": 1${v}}', 1),
        ("body", '{"admin": false, "${v}": true}', "admin"),
        ("path", "/in/${v}", "a/../../b"),
        ("path", "/in/${v}", "/b"),
        ("path", "/in/${v}", "..\\b"),
        ("path", "/in/${v}", ".. "),
        ("path", "/in/${v}", "a\0"),
        ("path", "/in/${v}", None),
        ("path", "/in/${v}${v}/b", "."),
        ("path", "/in/${v}/../b", ""),
        ("path", "${v}/b", ""),
        ("path", "${v}/b", " "),
        ("path", "${v}", ""),
        ("path", "/out/${v}", ""),
        ("path", "/out/${v}", "\u3000"),
        ("path", "/out/${v}", "./"),
        ("path", "/out/${v}${v}/b.csv", ""),
        ("path", r"C:\out\${v}", ""),
        ("paths", "a.csv\nout/${v}/", ""),
        ("paths", '["out/${v}"]', "."),
        ("path", "${v}", "/in/../b"),
        ("paths", "${v}", ["a", "../b"]),
        ("paths", "out/${v}", "a\n/b"),
    ],
)
def test_a_refusal_names_the_input(name, text, v):
    with pytest.raises(BadInput, match=f"input '{name}': "):
        value_of(name, text, v=v)


@pytest.mark.parametrize("text", ["out/${v}", "out/${v}/*.pdf", "out/${v}*.pdf", "*${v}*"])
def test_an_empty_value_widens_no_pattern(text):
    builders = [
        compile_inputs(MailInputs, {"to": "a@x.test", "attachments": text}),
        compile_inputs(FtpInputs, {"connection": "c", "action": "download", "remote": text}),
        compile_inputs(FtpInputs, {"connection": "c", "action": "upload", "local": text}),
    ]
    for build in builders:
        with pytest.raises(BadInput, match="empty"):
            build({"v": ""})


AWKWARD = st.text("./\\a \n\"'%?#&=${}上", max_size=6)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(AWKWARD, AWKWARD)
def test_a_value_stays_a_value(a, b):
    assert value_of("body", '{"a": ${a}, "b": "<${b}>"}', a=a, b=b) == {"a": a, "b": f"<{b}>"}
    url = urlsplit(value_of("url", "http://a.test/x${a}/y?q=${b}", a=a, b=b))
    assert [unquote(segment) for segment in url.path.split("/")] == ["", f"x{a}", "y"]
    assert parse_qs(url.query, keep_blank_values=True) == {"q": [b]}
    try:
        path = value_of("path", "/in/${a}${b}", a=a, b=b)
    except BadInput:
        return
    assert f"{posixpath.normpath(path)}/".startswith("/in/")
