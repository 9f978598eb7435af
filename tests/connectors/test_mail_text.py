import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.mail.addresses import Mailbox, read_mailboxes
from batonflow.connectors.mail.plain_text import plain_text
from batonflow.schemas.nodes.mail import MailInputs

SPELLINGS = {
    "a@example.com": Mailbox("a@example.com"),
    "<o'neil+x@relay>": Mailbox("o'neil+x@relay"),
    "Li Na <a@example.com>": Mailbox("a@example.com", "Li Na"),
    '"Li, Na; \\"Ops\\" <x>" <a@example.com>': Mailbox("a@example.com", 'Li, Na; "Ops" <x>'),
    "“李，娜”＜ａ＠example。com＞": Mailbox("a@example.com", "李，娜"),
    "a@example.com (Li, Na)": Mailbox("a@example.com", "Li, Na"),
    "李娜（清算） <a@example.com>": Mailbox("a@example.com", "李娜（清算）"),
    "a@example.com<a@example.com>": Mailbox("a@example.com", "a@example.com"),
    "\u200bmailto:a@例子.example": Mailbox("a@xn--fsqu00a.example"),
}


@given(
    st.lists(
        st.tuples(st.sampled_from(list(SPELLINGS)), st.sampled_from([",", "; ", "，", "；", "、", "\r\n", " ,, "]))
    )
)
def test_any_spellings_with_any_separators_give_the_same_mailboxes(entries):
    expected = [SPELLINGS[spelling] for spelling, _ in entries]
    assert read_mailboxes("".join(map("".join, entries)), "to") == expected
    assert read_mailboxes([spelling for spelling, _ in entries], "to") == expected


def test_spaces_separate_bare_addresses():
    assert read_mailboxes("a@x\u3000b@x c@x", "to") == [Mailbox("a@x"), Mailbox("b@x"), Mailbox("c@x")]


@pytest.mark.parametrize(
    "text", ["ops", "a@", "a@b@c", "a@x..com", "Li, Na <a@x>", "a@x <b@x>", "a@x Li <b@x>", "<a@x> <b@x>", "a@x (b@x)"]
)
def test_what_is_not_clearly_an_address_is_refused(text):
    with pytest.raises(TaskFailed, match=r"`to` holds .* not a mail address"):
        read_mailboxes(text, "to")


def test_plain_text_keeps_words_rows_and_links():
    html = """<html><head><title>T</title><style>p {}</style></head><h1>Totals</h1>
        <table><tr><th>Market</th> <th>Note</th> <th>Fee</th></tr>
        <tr><td> SH </td><td></td><td>1&lt;2</td></tr></table>
        <p>See <a href="https://example.com/r">the <b>run</b></a>.<br>Bye</p><pre>a\n  b</pre>"""
    assert plain_text(html) == (
        "Totals\n\nMarket\tNote\tFee\nSH\t\t1<2\n\nSee the run (https://example.com/r).\nBye\n\na\n  b\n"
    )


def test_the_inputs_as_written():
    inputs = msgspec.convert({"from": "a@x", "to": ["b@x"]}, MailInputs)
    assert (inputs.sender, inputs.connection_name(), inputs.safe_to_repeat()) == ("a@x", "mail", False)
    assert [MailInputs.touches_files(written) for written in ({}, {"attachments": "a.csv"})] == [False, True]
    assert [len(list(MailInputs.check(written))) for written in ({"to": " "}, {"bcc": "${who}"})] == [1, 0]
