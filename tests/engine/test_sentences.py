"""Sentences keep their code and values wherever they go, and each has its Chinese."""

import ast
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.sentences import PLACEHOLDER, catalogue, joined, say, translated, wording_of
from batonflow.schemas.sentences.validation import CODES, say_invalid
from batonflow.schemas.values import encode_json, normalise

ROOT = Path(__file__).parents[2]
PARTS = ("actors", "batonflow", "connectors", "engine", "schemas", "services", "storage", "transport")


@pytest.fixture(scope="module")
def calls():
    """The place, code and value names of each say("...") in the source."""
    return [
        (f"{path.relative_to(ROOT)}:{node.lineno}", node.args[0].value, {each.arg for each in node.keywords})
        for part in PARTS
        for path in (ROOT / part).rglob("*.py")
        if "batonflow.schemas.sentences import" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "say" and type(node.args[0]) is ast.Constant
    ]


def names(template):
    return set(PLACEHOLDER.findall(template))


def test_every_sentence_has_chinese(calls):
    codes = {code: place for place, code, _ in calls} | dict.fromkeys(CODES, "validation.py")
    worded = {code: place for code, place in codes.items() if any(map(str.isalpha, PLACEHOLDER.sub("", code)))}
    lacking = [f"{place}: {code}" for code, place in worded.items() if code not in catalogue("zh")]
    assert not lacking, "Add these to schemas/sentences/zh.json:\n" + "\n".join(lacking)


def test_every_value_has_its_place_and_no_translation_invents_one(calls):
    assert [place for place, code, given in calls if given - names(code) - {None}] == []
    for language in ("en", "zh"):
        assert [code for code, text in catalogue(language).items() if names(text) - names(code)] == []


@given(st.text())
def test_a_users_text_stays_as_it_is_through_an_error_and_json(name):
    inner = BadInput(say("there is no published job named {job}", job=name + "{job}"))
    sent = Problem(joined("; ", [say("{error}", error=inner), "Remove one"]))
    received = msgspec.json.decode(encode_json(sent), type=Problem)
    assert received.cause == f"there is no published job named {name}{{job}}; Remove one"
    assert translated(received.cause, "zh") == f"没有名为 {name}{{job}} 的已发布作业; Remove one"
    assert type(normalise(received.cause)) is str


def test_a_sentence_with_no_chinese_stays_english():
    assert translated(say("{count} geese", count=3), "zh") == "3 geese"


def test_a_text_that_is_replaced_loses_its_values():
    problem = Problem(say("there is no published job named {job}", job="a secret"))
    assert b"secret" not in encode_json(
        msgspec.structs.replace(problem, cause="there is no published job named ******")
    )


class Form(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=8, max_length=9, pattern="^a")]
    count: Annotated[int, msgspec.Meta(ge=1, le=5)] | None = None
    kind: Literal["a"] = "a"
    names: list[str] = []


@pytest.mark.parametrize(
    "change",
    [{"name": each} for each in ("a", "a" * 10, "b" * 8, 1)]
    + [{"count": each} for each in (0, 6, "x")]
    + [{"kind": "b"}, {"names": "x"}, {"names": [1]}, {"other": 1}],
)
def test_what_msgspec_says_is_kept_for_the_api_and_reworded_for_a_form(change):
    with pytest.raises(msgspec.ValidationError) as raised:
        msgspec.convert({"name": "a" * 8} | change, Form)
    sentence = say_invalid(raised.value)
    assert sentence == str(raised.value)
    for language in ("en", "zh"):
        assert not {"`", "$"} & set(wording_of(sentence).text(catalogue(language)))
