"""Replies as real services and proxies send them."""

import asyncio
import zlib

import pytest
from aiohttp import web

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.schemas.nodes.bean import BeanInputs
from batonflow.schemas.nodes.chat import ChatInputs
from batonflow.schemas.nodes.http import HttpInputs
from tests.support.tasks import logged, make_task

IN_GBK = '<?xml version="1.0" encoding="GBK"?><firm>清算镕</firm>'
PAGE = '<html><head><meta http-equiv="Content-Type" content="text/html; charset=gb2312"></head>清算</html>'


@pytest.fixture
def run(service, tmp_path):
    async def run(inputs, **assignment):
        connector = load_connector(inputs.node_type, ConnectorSettings(tmp_path))
        run.task = make_task(inputs, tmp_path, addresses=[service.url], **assignment)
        try:
            return await connector.run(run.task)
        finally:
            await connector.close()

    return run


def answer_with_bytes(service, *pieces):
    async def answer(request):
        for piece in pieces:
            request.transport.write(piece)
            await asyncio.sleep(0.001)  # so that they tend to arrive apart
        request.transport.close()
        return web.Response()

    service.handler = answer


@pytest.mark.parametrize(
    ("text", "written_in", "content_type", "encoding"),
    [
        (IN_GBK, "gbk", "text/xml", ""),
        (IN_GBK, "gbk", "text/xml;charset=ISO-8859-1", ""),
        (IN_GBK, "utf-8", "text/xml;charset=UTF-8", ""),
        (PAGE, "gbk", "text/html", ""),
        ('<?xml version="1.0" encoding="utf-16"?><a>清</a>', "utf-8", "text/xml", ""),
        ("清算", "gbk", "text/plain", "gbk"),
        ("清算", "gbk", "text/plain; charset=utf-8", "GB2312"),
        ("清算", "utf-16", "text/plain", ""),
        ("清算", "utf-32", "text/plain", ""),
        ("清算", "utf-8-sig", "text/plain; charset=gbk", ""),
        ("①株", "cp932", "text/plain; charset=Shift_JIS", ""),
        ("héhé", "latin-1", 'text/plain; charset="ISO-8859-1"', ""),
    ],
)
async def test_a_reply_is_decoded_as_declared_or_as_the_node_says(
    run, service, text, written_in, content_type, encoding
):
    service.answer(body=text.encode(written_in), headers={"Content-Type": content_type})
    assert (await run(HttpInputs(url="/", encoding=encoding)))["body"] == text


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        (HttpInputs(url="/"), "http_rejected"),
        (HttpInputs(url="/", body={}), "bad_output"),
        (BeanInputs(), "bad_output"),
    ],
)
async def test_bytes_that_do_not_decode_fail_the_node(run, service, inputs, code):
    service.answer(body='{"paramMap": {"firm": "清算"}}'.encode("gbk"), content_type="application/json")
    with pytest.raises(TaskFailed, match=r"not utf-8 text at byte 23.*`encoding`.*\\xc7\\xe5") as failure:
        await run(inputs)
    assert failure.value.code == code
    assert await run(BeanInputs(encoding="gbk")) == {"firm": "清算"}


async def test_an_xml_body_is_sent_in_the_encoding_that_it_declares(run, service):
    await run(HttpInputs(url="/", body=IN_GBK, headers={"Content-Type": "text/xml"}))
    assert service.requests[0].body == IN_GBK.encode("gbk")
    with pytest.raises(TaskFailed, match="charset gbk"):
        await run(HttpInputs(url="/", body="🙂", headers={"Content-Type": "text/xml; charset=GBK"}))


async def test_a_reply_labelled_json_that_is_not_is_text_with_a_warning(run, service):
    service.answer(text="OK", content_type="application/json")
    assert (await run(HttpInputs(url="/", success="${result.body == 'OK'}")))["body"] == "OK"
    assert "not valid JSON" in logged(run.task)
    service.answer(text="{'code': 200}", content_type="application/json")
    with pytest.raises(TaskFailed, match=r"not valid JSON.*byte 1.*\{'code': 200\}") as failure:
        await run(HttpInputs(url="/", body={}, success="${result.body.code == 200}"))
    assert failure.value.code == "bad_output"


@pytest.mark.parametrize("size", [7, 1000])
@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 200 OK\r\nX-Frame-Options : DENY\r\nContent-Length\t: 9\r\n\r\n",
        b"HTTP/1.1 200\nX-Frame-Options : DENY\n\n",
        b"HTTP/1.1 200 OK\r\nCache Control: no\r\nno colon\r\n: a\r\nX-Frame-Options: DENY\r\n\xc7\xe5: 1\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX-Folded: a\r\n b\r\nX-Frame-Options:DENY\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nX-Frame-Options : DENY\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nContent-Length: 9\r\nX-Frame-Options: DENY\r\n\r\n",
    ],
)
async def test_sloppy_headers_are_read(run, service, head, size):
    reply = head + b"a\n\nb : c\n"
    answer_with_bytes(service, *(reply[start : start + size] for start in range(0, len(reply), size)))
    result = await run(HttpInputs(url="/"))
    assert (result["headers"]["X-Frame-Options"], result["body"]) == ("DENY", "a\n\nb : c\n")


async def test_a_reply_that_cannot_be_read_is_quoted(run, service):
    answer_with_bytes(service, b"HTTP/1.1 200 OK\r\nContent-Length: 12 bytes\r\n\r\n")
    with pytest.raises(OutcomeLost, match=r"not valid HTTP.*Content-Length: 12 bytes"):
        await run(HttpInputs(url="/"))


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "清算"), ("", "ÇåËã")])
async def test_no_byte_of_a_header_is_lost(run, service, encoding, name):
    answer_with_bytes(service, "HTTP/1.1 200 OK\r\nX-Name: 清算\r\n\r\n".encode("gbk"))
    assert (await run(HttpInputs(url="/", encoding=encoding)))["headers"]["X-Name"] == name


@pytest.mark.parametrize("status", [502, 504])
async def test_a_proxys_error_leaves_the_outcome_unknown_except_for_a_get(run, service, status):
    service.answer(status=status, text="<h1>Gateway</h1>")
    for inputs in [
        *(HttpInputs(url="/", method=method) for method in ("POST", "PUT", "PATCH", "DELETE")),
        HttpInputs(url="/", body={}, success="${result.body.code == 200}"),
        HttpInputs(url="/", body={}, mode="async"),
        BeanInputs(http_method="GET"),
        BeanInputs(mode="async"),
        ChatInputs(kind="slack", url=service.url, text="hello"),
    ]:
        with pytest.raises(OutcomeLost, match=f"{status}.*Gateway"):
            await run(inputs, callback_base="http://127.0.0.1:1")
    with pytest.raises(TaskFailed) as failure:
        await run(HttpInputs(url="/"))
    assert failure.value.code == f"http_{status}"


@pytest.mark.parametrize(
    ("text", "other_fields_ok", "named"),
    [
        ('{"status": "failed"}', False, "status"),
        ('{"Success": false}', True, "Success"),
        ('{"success": true, "param_map": {"n": 1}}', False, "param_map"),
        ('{"success": true, "took": 3}', False, None),
        ('{"code": 200}', True, None),
    ],
)
async def test_a_beans_reply_with_fields_of_its_own(run, service, text, other_fields_ok, named):
    service.answer(text=text)
    inputs = BeanInputs(other_fields_ok=other_fields_ok)
    if named is None:
        assert await run(inputs) == {}
    else:
        with pytest.raises(TaskFailed, match=f"field `{named}`"):
            await run(inputs)


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
async def test_a_compressed_body_is_whole_or_an_error(run, service, coding):
    text = "".join(f"{number},paid\n" for number in range(5000))
    packed = zlib.compress(text.encode(), wbits=31 if coding == "gzip" else 15)
    head = f"HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n\r\n".encode()
    answer_with_bytes(service, head + packed)
    assert (await run(HttpInputs(url="/")))["body"] == text
    answer_with_bytes(service, head + packed[:2000])
    with pytest.raises(OutcomeLost, match="cut short"):
        await run(HttpInputs(url="/"))
