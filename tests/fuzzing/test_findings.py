"""What the fuzzers have found, with the right answers."""

import pytest

from batonflow.engine.templates import compile_template
from batonflow.schemas.errors import BadInput


def test_two_escapes_make_one_character():
    assert compile_template(r'${"\xD83D\xDE00 \x6E05"}').render({}, html=False) == "😀 清"


@pytest.mark.parametrize("text", [r"\xD83D", r"\xDE00\xD83D", r"\xD83D${1}\xDE00", r"${'\\xD83D'}"])
def test_half_a_character_is_refused(text):
    with pytest.raises(BadInput, match="half of a character"):
        compile_template(f'${{"{text}"}}')


LONG_TEXTS = '<#assign a = ""?left_pad(800000) b = ""?left_pad(800000) xs = [a]>'


@pytest.mark.parametrize(
    "step",
    [
        "<#if a == b></#if>",
        "<#switch a><#case b></#switch>",
        "${a?switch(b, 1)}",
        "${xs?seq_index_of(b)}",
        "<#assign xs += xs>${xs?sort?size}",
    ],
)
def test_going_through_long_texts_counts_as_steps(step, monkeypatch):
    monkeypatch.setattr("batonflow.engine.templates.rendering.MAX_STEPS", 102_000)  # the texts themselves take 100,000
    compile_template(f"{LONG_TEXTS}<#list 1..20 as i><#if a == ''></#if></#list>").render({}, html=False)
    with pytest.raises(BadInput, match="steps"):
        compile_template(f"{LONG_TEXTS}<#list 1..20 as i>{step}</#list>").render({}, html=False)


def test_a_sorts_path_is_checked_even_for_an_empty_list():
    with pytest.raises(BadInput, match="the number 1 is not text"):
        compile_template("${[]?sort_by(1..2000000000)?size}").render({}, html=False)


@pytest.mark.parametrize(
    ("text", "old", "flags", "replaced"),
    [
        ("İxAb-aB-AB", "ab", "i", "İx_-_-_"),
        ("İxAb-aB", "AB", "if", "İx_-aB"),
        ("ΟΔΟΣ Σ", "σ", "i", "ΟΔΟ_ _"),
        ("ab", "", "i", "_a_b_"),
        ("A" * 1_000_000, "a" * 100_000 + "b", "i", "A" * 1_000_000),  # a regular expression would take minutes
    ],
    ids=range(5),
)
def test_replacing_in_any_case(text, old, flags, replaced):
    template = compile_template('${text?replace(old, "_", flags)}')
    assert template.render({"text": text, "old": old, "flags": flags}, html=False) == replaced
