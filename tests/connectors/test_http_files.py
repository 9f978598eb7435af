"""The HTTP node: files that are streamed in and out."""

import asyncio
import email
import email.policy
import gzip
import hmac
import random
import tracemalloc

import pytest
from aiohttp import web

from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.protection import Protection
from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MIB
from batonflow.schemas.nodes.http import HttpInputs
from tests.connectors import test_http
from tests.support.tasks import make_task
from tests.support.transfers import write_tree

http, call = test_http.http, test_http.call
CONTENT = random.Random(1).randbytes(300_000)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run-1"


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_large_files_pass_both_ways_in_little_memory(call, service, folder):
    async def handle(request):
        size = 0
        while chunk := await request.content.readany():
            size += len(chunk)
        reply = web.StreamResponse(headers={"Size": f"{size} of {request.content_length}"})
        await reply.prepare(request)
        for _ in range(200):
            await reply.write(CONTENT)
        return reply

    service._runner.server.request_handler = handle  # which keeps no copy of the body
    tracemalloc.start()
    saved = await call(save_to="in/big.bin")
    sent = await call(body_file="in/*.bin", save_to="again.bin")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (saved["file"], saved["size"], sent["headers"]["Size"]) == ("in/big.bin", 60_000_000, "60000000 of 60000000")
    assert peak < 16 * MIB
    assert (folder / "in/big.bin").read_bytes() == CONTENT * 200


@pytest.mark.parametrize(("name", "unpacked"), [("a.csv", True), ("a.csv.gz", False)])
async def test_a_gzipped_reply_is_saved_as_its_name_says(call, service, folder, name, unpacked):
    service.answer(body=(packed := gzip.compress(CONTENT)), headers={"Content-Encoding": "gzip"})
    await call(save_to=name)
    assert tree(folder) == {name: CONTENT if unpacked else packed}


async def test_a_gz_file_is_checked_and_not_left_packed_twice(call, service, folder):
    packed = gzip.compress(CONTENT)
    service.answer(body=gzip.compress(packed), headers={"Content-Encoding": "gzip"})
    assert (await call(save_to="a.csv.gz"))["size"] == len(packed)
    service.answer(body=packed[:-9], headers={"Content-Encoding": "gzip"})
    with pytest.raises(OutcomeLost, match="cut short"):
        await call(save_to="a.csv.gz")
    assert tree(folder) == {"a.csv.gz": packed}


async def test_a_rule_or_output_sees_the_saved_body(call, service, folder, monkeypatch):
    rule = "${result.body.state != 'pending'}"
    service.answer(text='{"state": "pending"}')
    with pytest.raises(TaskFailed, match=r"does not meet the success rule .*: .*pending"):
        await call(save_to="a", success=rule)
    service.answer(body=CONTENT)
    with pytest.raises(TaskFailed, match=r"cannot be applied .*not utf-8 text"):
        await call(save_to="a", success=rule)
    assert tree(folder) == {}
    await call(save_to="a", success="${result.status == 200 || result.body.state == 'none'}")
    assert tree(folder) == {"a": CONTENT}

    service.answer(text='{"state": "ready"}')
    assert "body" not in await call(save_to="a", success=rule)
    assert (await call(save_to="a", assignment={"result_reads": ("body",)}))["body"] == {"state": "ready"}
    assert tree(folder) == {"a": b'{"state": "ready"}'}
    monkeypatch.setattr("batonflow.connectors.http_downloads.MAX_RESULT_BYTES", 5)
    with pytest.raises(TaskFailed, match="can only be saved"):
        await call(save_to="a", success=rule)


async def test_only_a_whole_and_accepted_reply_replaces_the_file(call, service, folder):
    write_tree(folder, {"a.csv": b"old"})
    service.answer(status=404, text="not yet")
    with pytest.raises(TaskFailed, match="404: not yet"):
        await call(save_to="a.csv")
    result = await call(save_to="a.csv", success="${result.status == 404}")
    assert (result["file"], result["body"]) == (None, "not yet")
    service.answer(body=b"")
    with pytest.raises(TaskFailed, match="success rule"):
        await call(save_to="a.csv", success="${result.size > 0}")
    service.answer(body=gzip.compress(CONTENT)[:-9], headers={"Content-Encoding": "gzip"})
    with pytest.raises(OutcomeLost, match="cut short"):
        await call(save_to="a.csv")

    begun, let_go = asyncio.Event(), asyncio.Event()

    async def half(request):
        reply = web.StreamResponse(headers={"Content-Length": "600000"})
        await reply.prepare(request)
        await reply.write(CONTENT)
        begun.set()
        await let_go.wait()
        request.transport.close()
        return reply

    service.handler = half
    stopped = asyncio.create_task(call(save_to="a.csv"))
    await begun.wait()
    stopped.cancel()
    await asyncio.wait([stopped])
    let_go.set()
    with pytest.raises(OutcomeLost, match="cut short"):
        await call(save_to="a.csv")
    assert tree(folder) == {"a.csv": b"old"}


@pytest.mark.parametrize("content", [CONTENT, b""], ids=["bytes", "empty"])
async def test_a_file_is_the_signed_body(call, service, folder, content):
    write_tree(folder, {"a.csv": content})
    await call(body_file="a.csv", assignment={"signing_key": "key", "variables": {"n": 1}})
    [request] = service.requests
    assert (request.method, request.body, request.headers["Content-Type"]) == ("POST", content, "text/csv")
    seconds, digest = request.headers["Batonflow-Signature"].removeprefix("t=").split(",v1=")
    assert digest == hmac.digest(b"key", f"{seconds}.".encode() + content, "sha256").hex()


async def test_files_and_fields_make_a_form(call, service, folder):
    write_tree(folder, {'out/对账 "1".csv': CONTENT, "out/b.csv": b"", "sum.sig": b"\r\n--"})
    await call(files=["out/*.csv", "sum.sig"], file_fields="data[], proof", body={"day": "九月"})
    [request] = service.requests
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
    assert [
        (part["Content-Disposition"].params["name"], part.get_filename(), part.get_payload(decode=True))
        for part in parts
    ] == [
        ("day", None, "九月".encode()),
        ("data[]", "b.csv", b""),
        ("data[]", "对账 %221%22.csv", CONTENT),
        ("proof", "sum.sig", b"\r\n--"),
    ]


@pytest.mark.parametrize("early_answer", [False, True])
async def test_a_file_that_was_not_sent_whole_is_no_success(call, service, folder, early_answer):
    write_tree(folder, {"a.bin": bytes(40 * MIB)})

    async def handle(request):
        if not early_answer:
            with (folder / "a.bin").open("ab") as file:
                file.write(b"more")
            while await request.content.readany():
                pass
        return web.Response()

    service._runner.server.request_handler = handle
    with pytest.raises(OutcomeLost, match="before it had taken" if early_answer else "changed while"):
        await call(body_file="a.bin")


async def test_bad_paths_fail_before_anything_is_sent(call, service, folder):
    write_tree(folder, {"a.csv": b"1", "b.csv": b"2"})
    for cause, inputs in [
        ("no file matches", {"body_file": "c.csv"}),
        ("2 match", {"body_file": "*.csv"}),
        ("no file matches", {"files": ["a.csv", "*.txt"]}),
        ("came out empty", {"files": []}),
        ("one name", {"files": ["a.csv"], "file_fields": "a,b"}),
        ("JSON object", {"files": ["a.csv"], "body": "text"}),
        ("cannot write", {"save_to": "a.csv/x"}),
        ("is a folder", {"save_to": "in/"}),
    ]:
        with pytest.raises(TaskFailed, match=cause):
            await call(**inputs)
    for name in ("save_to", "body_file", "files"):
        with pytest.raises(BadInput, match="out of its folder"):
            compile_inputs(HttpInputs, {"url": "/", name: "out/${name}"})({"name": "../../x"})
    with pytest.raises(BadInput, match="whole body"):
        compile_inputs(HttpInputs, {"url": "/", "body": "a", "body_file": "a.csv"})
    assert not service.requests


@pytest.mark.parametrize("inputs", [{"save_to": "link"}, {"body_file": "link"}, {"files": ["l*"]}])
async def test_the_servers_own_files_are_out_of_reach(http, service, tmp_path, folder, inputs):
    (key := tmp_path / "key").write_text("hush")
    folder.mkdir()
    (folder / "link").symlink_to(key)
    task = make_task(HttpInputs(url=service.url, **inputs), tmp_path)
    task.settings = ConnectorSettings(tmp_path, protection=Protection(secret_paths=(key,)))
    with pytest.raises(TaskFailed, match="belongs to the server"):
        await http.run(task)
    assert not service.requests and key.read_text() == "hush"


@pytest.mark.parametrize("inputs", [{}, {"save_to": "a.csv"}], ids=["body", "file"])
async def test_a_part_of_the_body_is_taken_only_if_it_was_asked_for(call, service, folder, inputs):
    for headers in ({"Content-Range": "bytes 0-3/10"}, {"Content-Range": "bytes 0-9/10"}, {}):
        service.answer(status=206, body=b"id,a", headers=headers)
        for more, code in (
            ({}, "http_rejected"),
            ({"success": "${result.status < 300}"}, "http_rejected"),
            ({"method": "POST"}, "bad_output"),
        ):
            with pytest.raises(TaskFailed, match="206, which is only a part of the body") as failure:
                await call(**inputs, **more)
            assert failure.value.code == code and tree(folder) == {}
    await call(**inputs, headers={"range": "bytes=0-3"})
    await call(**inputs, success="${result.status == 206}")
    service.answer(status=206, body=b"id,a", headers={"Content-Range": "bytes 0-3/4"})
    assert (await call(**inputs))["status"] == 206
