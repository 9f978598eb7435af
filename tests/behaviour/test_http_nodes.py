"""HTTP nodes and their callbacks, through a whole server."""

import asyncio
import json

import nats
import pytest
from aiohttp import web

from tests.support.diagrams import chain, task
from tests.support.stacks import cluster_only, embedded_only, eventually, states, visit_of


def call(service, outputs=None, inputs=None, **options):
    return chain(
        task("call", "http", {"url": f"{service.url}/work", "method": "POST", **(inputs or {})}, outputs, **options)
    )


def async_call(service, **options):
    return call(service, inputs={"mode": "async"}, **options)


def callback_path(request):
    return "/callbacks/" + request.headers["Batonflow-Callback"].rpartition("/")[2]


def keys(service):
    return [request.headers["Idempotency-Key"] for request in service.requests]


async def hang_up(request):
    request.transport.abort()
    return web.Response()


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE", "PATCH"])
@embedded_only
async def test_each_method_is_sent_once_and_its_reply_read(stack, service, method):
    service.answer(text='{"total": 7}', content_type="application/json")
    run = await stack.play(call(service, {"fee": "${result.body.total}"}, {"method": method}))
    assert ([request.method for request in service.requests], run["variables"]) == ([method], {"fee": 7})


async def test_an_async_call_holds_no_slot_and_its_callback_survives_a_restart(stack, service):
    await stack.publish(async_call(service, outputs={"doubled": "${result.n * 2}"}))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    assert stack.server.router.me.busy == 0
    assert service.requests[0].headers["Batonflow-Callback"].startswith(stack.url)

    await stack.restart()
    for n in (4, 5):
        await stack.post(callback_path(service.requests[0]), {"variables": {"n": n}})
    run = await stack.run(run, wait=10)
    assert (run["status"], run["variables"]) == ("succeeded", {"n": 4, "doubled": 8})


async def test_a_callback_may_come_before_the_reply(stack, service):
    async def call_back_first(request):
        await stack.post(callback_path(request), {"variables": {"early": True}})
        return web.Response(status=500)

    service.handler = call_back_first
    run = await stack.play(async_call(service, retries=3))
    assert (run["status"], run["variables"], states(run, "end")) == ("succeeded", {"early": True}, ["succeeded"])
    assert len(service.requests) == 1


async def test_an_old_attempts_callback_is_recorded_and_completes_nothing(stack, service):
    await stack.publish(async_call(service, timeout="PT10M"))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    stack.advance(601)
    await stack.reaches(run, "call", "unknown")
    await stack.act(run, "retry", "call")
    await stack.reaches(run, "call", "waiting")

    await stack.post(callback_path(service.requests[0]), {"variables": {"from": 1}, "message": "slow"})
    run = await stack.run(run)
    assert (states(run, "call"), run["variables"]) == (["waiting"], {})
    assert visit_of(run, "call")["attempts"][0]["late_result"] == "succeeded: slow"

    await stack.post(callback_path(service.requests[1]), {"variables": {"from": 2}})
    assert (await stack.run(run, wait=10))["variables"] == {"from": 2}


async def test_an_unknown_token_gets_404(stack, service):
    await stack.publish(async_call(service))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    real = callback_path(service.requests[0])
    for path in ("/callbacks/nonsense", real[:-32] + "0" * 32, f"/callbacks/{'0' * 24}-1-0-{'0' * 32}"):
        await stack.post(path, status=404)
    assert states(await stack.run(run), "call") == ["waiting"]


async def test_a_late_callback_settles_an_unknown_node(stack, service):
    await stack.publish(async_call(service))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    stack.advance(3601)
    run = await stack.reaches(run, "call", "unknown")
    assert (run["status"], run["needs_decision"]) == ("running", True)
    await stack.post(callback_path(service.requests[0]))
    run = await stack.run(run, wait=10)
    assert (run["status"], run["needs_decision"], visit_of(run, "call")["error"]) == ("succeeded", False, None)


async def test_a_reported_failure_is_retried_once_under_a_new_key(stack, service):
    await stack.publish(async_call(service, retries=1, retryDelay="PT0S"))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    for _ in range(2):
        await stack.post(callback_path(service.requests[0]), {"success": False, "message": "ledger is locked"})
    await service.received(2)
    await stack.post(callback_path(service.requests[1]), {"success": False, "message": "still locked"})
    run = await stack.run(run, wait=10)
    assert run["status"] == "failed" and "still locked" in run["error"]
    assert len(set(keys(service))) == len(service.requests) == 2


@pytest.mark.parametrize("method", ["POST", "GET"])
async def test_a_lost_reply_is_unknown_and_is_not_sent_again(stack, service, method):
    service.handler = hang_up
    await stack.publish(call(service, inputs={"method": method}, retries=3, retryDelay="PT0S"))
    run = await stack.reaches(await stack.start(), "call", "unknown")
    stack.advance(86_400)
    await stack.idle()
    assert (await stack.run(run))["status"] == "running"
    assert len(service.requests) == 1


async def test_an_idempotent_node_gets_three_more_attempts_under_the_same_key(stack, service):
    service.handler = hang_up
    await stack.publish(call(service, idempotent="true"))
    run = await stack.start()
    await stack.until(run, lambda seen: stack.advance(5) or states(seen, "call") == ["unknown"])
    assert len(service.requests) == 4 and len(set(keys(service))) == 1


async def test_a_timeout_after_sending_is_unknown_or_fails_without_a_retry(stack, service):
    service.handler = lambda request: asyncio.sleep(60)
    run = await stack.play(call(service, timeout="PT1S", retries=3, retryDelay="PT0S", onUnknown="fail"))
    assert run["status"] == "failed" and "timed out" in run["error"] and "may or may not" in run["error"]
    assert len(service.requests) == 1


async def test_a_slow_call_outlasts_the_claim_timeout(stack, service):
    async def slow(request):
        await asyncio.sleep(3)
        return web.Response()

    service.handler = slow
    await stack.restart(claim_timeout=2)
    assert (await stack.play(call(service, timeout="PT10M")))["status"] == "succeeded"


async def test_a_bad_reply_fails_the_node_with_its_status_and_body(stack, service):
    service.answer(status=500, body=b"ledger \x00\xff closed")
    run = await stack.play(call(service))
    assert run["status"] == "failed" and "500" in run["error"] and "closed" in run["error"]
    assert "closed" in (await stack.get("runs"))["items"][0]["error"]

    service.answer(text='{"code": 500}', content_type="application/json")
    assert (await stack.play(call(service, inputs={"success": "${result.body.code == 200}"})))["status"] == "failed"


@embedded_only
async def test_text_arrives_as_utf8_and_stays_a_json_value(stack, service):
    service.answer(body="对账完成".encode("gb2312"), headers={"Content-Type": "text/plain; charset=gb2312"})
    hostile = 'héhé 清算 ", "admin": true, "x": "${y}'
    body = {"body": '{"note": "re: ${note}", "whole": ${note}}'}
    run = await stack.play(call(service, {"reply": "${result.body}"}, body), {"note": hostile})
    assert json.loads(service.requests[0].body.decode()) == {"note": f"re: {hostile}", "whole": hostile}
    assert run["variables"]["reply"] == "对账完成"


async def test_a_broken_output_is_retried_without_calling_again(stack, service):
    service.answer(text='{"total": 7}', content_type="application/json")
    run = await stack.play(call(service, {"fee": "${result.body.total * rate}"}, retries=2))
    assert run["status"] == "failed" and "rate" in run["error"]
    await stack.restart()
    run = await stack.act(run, "resume", variables={"rate": 2}, wait=10)
    assert (run["variables"]["fee"], len(service.requests)) == (14, 1)


async def test_a_callback_that_is_not_understood_is_refused_and_logged(stack, service):
    await stack.put("jobs/job", {"parameters": {"count": {"type": "integer"}}})
    await stack.publish(async_call(service))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    path = callback_path(service.requests[0])
    signal = {"baseExecutionParam": {"actInstId": path.rpartition("/")[2], "actId": "call"}}
    refused = [
        ("`status`", path, {"status": "failed"}),
        ("`Success`", path, {"Success": False}),
        ("`outcome`", f"{path}?outcome=failed", None),
        ("not a form", path, b"success=false"),
        ("count", path, {"variables": {"count": "many"}}),
        ("`sucess`", "/api/signal", signal | {"taskResult": {"sucess": False}}),
        ("`taskresult`", "/api/signal", signal | {"taskresult": {"success": False}}),
    ]
    for cause, to, body in refused * 2:
        assert cause in (await stack.post(to, body, status=422))["detail"]
    assert states(await stack.run(run), "call") == ["waiting"]
    lines = (await stack.get(f"runs/{run['id']}/logs", node="call")).splitlines()
    assert all(cause in line and "goes on waiting" in line for (cause, _, _), line in zip(refused, lines, strict=True))
    await stack.post(path, {"variables": {"count": 3}})
    assert (await stack.run(run, wait=10))["variables"] == {"count": 3}


@cluster_only
async def test_a_signal_over_nats_that_is_not_understood_is_logged(stack, service):
    await stack.publish(async_call(service))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    async with await nats.connect(stack.nats) as client:
        await client.jetstream().publish(f"batonflow.in.default.signal.{run['id']}.call", b'{"success": false}')
    assert "`success`" in await eventually(lambda: stack.get(f"runs/{run['id']}/logs"))
    assert states(await stack.run(run), "call") == ["waiting"]


@embedded_only
async def test_no_change_ignores_a_part_of_its_request(stack):
    await stack.publish(chain(task("n")))
    assert "dry_run" in (await stack.call("DELETE", "jobs/job", status=422, dry_run="true"))["detail"]
    assert "until" in (await stack.post("jobs/job/disable", {"until": "2030-01-01"}, status=422))["detail"]
    order = {"jobName": "job", "starttime": stack.clock.now() + 60_000}
    assert "starttime" in (await stack.post("/api/dispatch/delay", order, status=422))["detail"]
    assert (await stack.start(wait=10))["status"] == "succeeded"


async def test_a_post_that_a_proxy_answers_is_unknown_and_keeps_its_key(stack, service):
    service.answer(status=504)
    await stack.publish(call(service, retries=3, retryDelay="PT0S"))
    run = await stack.reaches(await stack.start(), "call", "unknown")
    service.answer(status=200)
    assert (await stack.act(run, "retry", "call", wait=10))["status"] == "succeeded"
    assert len(service.requests) == 2 and len(set(keys(service))) == 1


@embedded_only
async def test_an_idempotent_post_that_a_proxy_answers_is_sent_again_under_its_key(stack, service):
    async def second_time_lucky(request):
        return web.Response(status=502 if len(service.requests) == 1 else 200)

    service.handler = second_time_lucky
    assert (await stack.play(call(service, idempotent="true")))["status"] == "succeeded"
    assert len(service.requests) == 2 and len(set(keys(service))) == 1


@embedded_only
async def test_a_body_that_cannot_be_read_fails_only_a_node_that_reads_it(stack, service):
    service.answer(body="成功".encode("gbk"))
    assert (await stack.play(call(service, {"status": "${result.status}"})))["variables"] == {"status": 200}
    run = await stack.play(call(service, {"reply": "${result.body}"}, retries=2, retryDelay="PT0S"))
    assert "`encoding`" in run["error"] and len(service.requests) == 2

    service.answer(text='{"code": 200,}', content_type="application/json")
    assert "not valid JSON" in (await stack.play(call(service, {"code": "${result.body.code}"})))["error"]
