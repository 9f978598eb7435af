import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.durations import parse_duration_ms
from batonflow.schemas.errors import BadInput


@pytest.mark.parametrize(
    ("text", "milliseconds"),
    [
        ("PT0S", 0),
        ("PT0.25S", 250),
        ("PT0.0001S", 1),
        (" pt5m\n", 300_000),
        ("PT1,5H", 5_400_000),
        ("P1DT1S", 86_401_000),
        ("P2W", 14 * 86_400_000),
        ("P0Y0M1D", 86_400_000),
    ],
)
def test_a_duration_is_read_in_milliseconds(text, milliseconds):
    assert parse_duration_ms(text) == milliseconds


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("5m", "write PT5M"),
        ("2 days", "write P2D"),
        ("30", "PT30S for seconds"),
        ("", "for example"),
        ("PT", "for example"),
        ("P5S", "for example"),
        ("P5M", "T before minutes"),
        ("-PT5M", "negative"),
        ("P400000D", "1,000 years"),
        ("PT" + "9" * 40 + "S", "1,000 years"),
    ],
)
def test_a_bad_duration_says_what_to_write(text, advice):
    with pytest.raises(BadInput, match=advice):
        parse_duration_ms(text)


@settings(derandomize=True, max_examples=300)
@given(st.text("PTYMWDHS0159.,-:+ ²", max_size=20))
def test_any_text_gives_a_length_or_a_refusal(text):
    try:
        assert parse_duration_ms("P" + text) >= 0
    except BadInput as refusal:
        assert "duration" in str(refusal)
