"""What a webhook makes of a delivery, and the forms of signature."""

import base64
import hmac
from decimal import Decimal
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.webhooks.bodies import body_of, text_of
from batonflow.engine.webhooks.headers import Headers
from batonflow.engine.webhooks.mapping import Mapper
from batonflow.engine.webhooks.signatures import check_signature
from batonflow.schemas.errors import BadInput, Forbidden
from batonflow.schemas.webhooks import Sample, Webhook

FORM = "application/x-www-form-urlencoded"
PART = '--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'


def read(content_type, data):
    return body_of(content_type, text_of(content_type, data))


def mapped(body, headers=None, query="", **fields):
    sample = Sample(body=body, headers=headers or {}, query=query)
    return Mapper(Webhook(**{"message": "paid"} | fields)).message_for(sample)


@pytest.mark.parametrize(
    ("content_type", "data"),
    [
        ("application/json", '{"name": "张三"}'.encode()),
        ("Application/JSON; charset=GBK", '{"name": "张三"}'.encode("gbk")),
        ("application/cloudevents+json", '\ufeff{"name": "张三"}\r\n'.encode()),
        ("application/json", '{"name": "张三"}'.encode("utf-16")),
        (FORM, '{"name": "张三"}'.encode()),
        ("text/plain", ' {"name": "张三"}'.encode()),
        ("", '{"name": "张三"}'.encode()),
        (FORM, b"name=%E5%BC%A0%E4%B8%89\n"),
        (f"{FORM}; charset=gbk", b"name=%D5%C5%C8%FD"),
        ("multipart/form-data; boundary=b", (PART % ("name", "张三") + "--b--\r\n").encode()),
    ],
)
def test_each_way_of_sending_gives_the_same_body(content_type, data):
    assert read(content_type, data) == {"name": "张三"}


@pytest.mark.parametrize("text", ["4711", "[INFO] prices ready", '<order id="1"/>'])
def test_text_stays_text_whatever_curl_calls_it(text):
    assert read(FORM, f"{text}\n".encode()) == read("text/plain", text.encode()) == text


@pytest.mark.parametrize(
    ("content_type", "data", "cause"),
    [
        ("application/json", b'{"a": 1', "not valid JSON"),
        (FORM, b'{"a": "x=1"', "not valid JSON"),
        ("application/json", b"[" * 5000, "JSON"),
        ("text/plain", "张三".encode("gbk"), "not text in utf-8"),
        (FORM, b"name=%D5%C5%C8%FD", "not text in utf-8"),
        (FORM, b"a=1&" * 10_001, "at most 10000 fields"),
        ("multipart/form-data; boundary=b", (PART % ("a", "1")).encode(), "cut short"),
    ],
    ids=range(7),
)
def test_an_unreadable_body_is_refused_with_its_cause(content_type, data, cause):
    with pytest.raises(BadInput, match=cause):
        read(content_type, data)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), st.text() | st.lists(st.text(), min_size=2), min_size=1))
def test_any_form_reads_back_as_it_was_sent(fields):
    assert read(FORM, urlencode(fields, doseq=True).encode()) == fields


def test_fields_are_expressions_over_body_headers_and_query():
    message = mapped(
        '{"order": 4711.0, "amount": 0.10, "note": "${body}"}',
        {"x-EVENT": "paid", "Idempotency-Key": "k1"},
        "market=SH",
        message="${headers['X-Event']}",
        key="${query.market}-${body.order}",
        variables={"amount": "${body.amount}", "all": ["${body.note}", 1], "missing": "${body.none}"},
    )
    assert (message.name, message.key, message.id) == ("paid", "SH-4711", "k1")
    assert message.variables == {"amount": Decimal("0.10"), "all": ["${body}", 1], "missing": None}
    assert mapped('{"a": 1}', variables="${body}").variables == {"a": 1}
    assert mapped('{"a": 1}', filter="${body.a == 2}", key="${body.none}") is None


@pytest.mark.parametrize("field", ["message", "key", "id", "business_date"])
@pytest.mark.parametrize("body", ["{}", '{"a": " "}', '{"a": [1]}', '{"a": true}'])
def test_a_missing_part_never_becomes_another_address(field, body):
    with pytest.raises(BadInput, match=f"{field}.*body.a"):
        mapped(body, **{field: "order-${body.a}"})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"message": ""}, "not a valid message name"),
        ({"key": "body.id"}, r"write \$\{body.id\}"),
        ({"key": "${order.id}"}, "there is no order here"),
        ({"filter": "body.a == 1"}, "whole condition"),
        ({"variables": "amount"}, "by name"),
        ({"variables": {"a": "${body.}"}}, "variables"),
    ],
)
def test_a_mistyped_mapping_is_refused_before_any_delivery(fields, cause):
    with pytest.raises(BadInput, match=cause):
        Mapper(Webhook(**{"message": "paid"} | fields))


def signed_forms(key, body, seconds):
    def digest(prefix):
        return hmac.digest(key, prefix.encode() + body, "sha256")

    standard = "v1," + base64.b64encode(digest(f"m1.{seconds}.")).decode()
    return [
        {"X-Hub-Signature-256": f"sha256={digest('').hex()}"},
        {"X-Signature": digest("").hex().upper()},
        {"X-Signature": base64.b64encode(digest("")).decode()},
        {"Batonflow-Signature": f"t={seconds},v1={digest(f'{seconds}.').hex()}"},
        {"Stripe-Signature": f"t={seconds},v1=00,v1={digest(f'{seconds}.').hex()},v0=00"},
        {"Webhook-Signature": f"v1,AAAA {standard}", "Webhook-Id": "m1", "Webhook-Timestamp": str(seconds)},
    ]


@pytest.mark.parametrize("form", range(6))
def test_a_signature_holds_only_for_its_body_secret_and_time(form):
    headers = Headers(signed_forms(b"secret", b"{}", 1000)[form].items())
    check_signature("secret", None, headers, b"{}", 1300)
    for secret, header, body in ("secreT", None, b"{}"), ("secret", None, b"{} "), ("secret", "X-Own", b"{}"):
        with pytest.raises(Forbidden):
            check_signature(secret, header, headers, body, 1000)
    if form >= 3:
        with pytest.raises(Forbidden, match="300 seconds"):
            check_signature("secret", None, headers, b"{}", 1301)


def test_a_standard_secret_is_base64():
    headers = Headers(signed_forms(b"\xff\x00key", b"{}", 1000)[5].items())
    check_signature("whsec_" + base64.b64encode(b"\xff\x00key").decode(), None, headers, b"{}", 1000)
    with pytest.raises(Forbidden):
        check_signature("whsec_AAAA", None, headers, b"{}", 1000)
