import pytest

from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.http import HttpInputs
from batonflow.schemas.nodes.mail import MailInputs
from batonflow.schemas.nodes.script import ScriptInputs

HOSTILE = "a&b=c: 'd\" ${x}%41+"
NAMES = {"v": HOSTILE, "map": {"a": "1"}, "to": "b@example.com", "up": "../secret"}
REQUIRED = {
    HttpInputs: {"url": "/"},
    MailInputs: {"to": "a@example.com"},
    ScriptInputs: {"language": "sh", "source": "x"},
}


def read(inputs_type, name, text):
    return getattr(compile_inputs(inputs_type, REQUIRED[inputs_type] | {name: text})(NAMES), name)


@pytest.mark.parametrize(
    ("inputs_type", "name", "text", "expected"),
    [
        (HttpInputs, "query", "?a=1&a=x%20y&b=${v}&c=", {"a": ["1", "x y"], "b": [HOSTILE], "c": [""]}),
        (HttpInputs, "query", "${v == '=' ? null : map}", {"a": "1"}),
        (HttpInputs, "headers", "X-A: ${v}\r\n  Referer: http://a/\n", {"X-A": HOSTILE, "Referer": "http://a/"}),
        (HttpInputs, "headers", "${true ? map : null}", {"a": "1"}),
        (MailInputs, "cc", '["a@example.com", "${to}"]', ["a@example.com", "b@example.com"]),
        (ScriptInputs, "args", '--note=${v} "a b" C:\\in', [f"--note={HOSTILE}", "a b", "C:\\in"]),
        (MailInputs, "cc", "[Ops] <a@example.com>", "[Ops] <a@example.com>"),
        (MailInputs, "attachments", '["a, b.csv", "out/${map.a}.csv"]', ["a, b.csv", "out/1.csv"]),
    ],
)
def test_an_input_is_read_as_people_type_it(inputs_type, name, text, expected):
    assert read(inputs_type, name, text) == expected


@pytest.mark.parametrize(
    ("inputs_type", "name", "text", "cause"),
    [
        (HttpInputs, "headers", "A: 1\nB ${v}", "name:value"),
        (HttpInputs, "query", "a=%00&b=${v}", "NUL"),
        (MailInputs, "attachments", '["out/${up}"]', "out of its folder"),
        (MailInputs, "attachments", '["a.csv", 1]', "list of paths"),
    ],
)
def test_a_shorthand_that_is_wrong_says_why(inputs_type, name, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(inputs_type, name, text)


def test_a_querys_escapes_are_never_replaced():
    build = compile_inputs(HttpInputs, {"url": "/", "query": "firm=%C7%E5%CB%E3"})
    with pytest.raises(BadInput, match="not UTF-8"):
        build({})
