"""What the fuzzers have found, with the right answers."""

import pytest

from engine.templates import compile_template
from schemas.errors import BadInput


def test_two_escapes_make_one_character():
    assert compile_template(r'${"\xD83D\xDE00 \x6E05"}').render({}, html=False) == "😀 清"


@pytest.mark.parametrize("text", [r"\xD83D", r"\xDE00\xD83D", r"\xD83D${1}\xDE00", r"${'\\xD83D'}"])
def test_half_a_character_is_refused(text):
    with pytest.raises(BadInput, match="half of a character"):
        compile_template(f'${{"{text}"}}')
