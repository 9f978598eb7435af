"""Webhooks turn other systems' requests into messages."""

import asyncio
import gzip
import hmac
from decimal import Decimal
from urllib.parse import urlsplit

import msgspec

from batonflow.definitions import read_folder, write_folder
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.limits import DELIVERIES_KEPT, MAX_DELIVERY_BYTES
from tests.support.callers import Caller, granted, new_user, within
from tests.support.messages import define_waiting, start_waiting
from tests.support.stacks import cluster_only, embedded_only, eventually

BANK = {"message": "paid", "key": "${body.order}", "id": "${body.event}", "variables": {"amount": "${body.amount}"}}
PAID = b'{"event": "e-1", "order": 4711, "amount": 12345678901234567.10}'


async def deliver(server, url, body=PAID, status=200, headers=None, query=""):
    """As a sender that has no token. The URL's port changes with each restart."""
    async with server.session.post(server.url + urlsplit(url).path + query, data=body, headers=headers) as reply:
        answer = await reply.json(content_type=None)
    assert reply.status == status, answer
    return answer.get("outcome") or answer["detail"]


async def deliveries(caller, name="bank"):
    return (await caller.get(f"webhooks/{name}/deliveries", limit=1000))["items"]


def signed(body, secret=b"s3cret"):
    return {"X-Hub-Signature-256": "sha256=" + hmac.digest(secret, body, "sha256").hex()}


async def test_a_delivery_reaches_its_run_once_across_a_crash(stack):
    await define_waiting(stack)
    url = (await stack.put("webhooks/bank", BANK | {"filter": "${query.test != 'yes'}"}))["url"]
    assert url.startswith(stack.url)
    run, other = await start_waiting(stack, 4711), await start_waiting(stack, 4711)
    assert await deliver(stack, url, query="?test=yes&tenant=other") == "filtered"
    outcomes = await asyncio.gather(*(deliver(stack, url) for _ in range(3)))
    assert sorted(outcomes) == ["accepted", "repeated", "repeated"]
    await stack.restart(crash=True)
    assert await deliver(stack, url, gzip.compress(PAID), headers={"Content-Encoding": "gzip"}) == "repeated"

    assert (await stack.run(run, wait=20))["variables"]["amount"] == Decimal("12345678901234567.10")
    assert (await stack.run(other))["status"] == "running"
    latest, *_, first = await deliveries(stack)
    assert (first["outcome"], first["result"], first["sample"]["query"]) == ("filtered", None, "test=yes&tenant=other")
    assert [match["run"] for match in latest["result"]["matches"]] == [run["id"]]
    assert latest["result"]["sender"] == "webhook:bank"


async def test_a_refused_delivery_says_why_and_stores_nothing(stack):
    url = (await stack.put("webhooks/bank", BANK | {"secret": "s3cret"}))["url"]
    cut, unfit, large = PAID[:-1], b'{"event": 1}', b" " * (MAX_DELIVERY_BYTES + 1)
    json = {"Content-Type": "application/json"}
    causes = [
        await deliver(stack, url, status=403),
        await deliver(stack, url, status=403, headers=signed(PAID, b"a guess")),
        await deliver(stack, url, cut, 422, signed(cut) | json),
        await deliver(stack, url, unfit, 422, signed(unfit)),
        await deliver(stack, url, gzip.compress(large), 413, signed(large) | {"Content-Encoding": "gzip"}),
    ]
    expected = ["not signed", "signature in x-hub", "not valid JSON", "no value for ${body.order}", "1 MiB"]
    assert all(part in cause for part, cause in zip(expected, causes, strict=True)), causes
    listed = (await deliveries(stack))[::-1]
    assert [each["cause"] for each in listed] == causes
    assert [each["sample"] and each["sample"]["body"] for each in listed[:2]] == [None, None]
    assert (await stack.get("messages"))["items"] == []
    assert not await stack.server.app.database.fetch("SELECT 1 FROM webhook_delivery")

    private = {"Authorization": "Basic hunter2", "Cookie": "session=hunter2"}
    assert await deliver(stack, url, headers=signed(PAID) | private) == "accepted"
    sample = (await deliveries(stack))[0]["sample"]
    assert sample["body"] == PAID.decode() and "hunter2" not in str(sample) and "sha256=" not in str(sample)
    assert b"4711" not in (await stack.server.app.database.fetch("SELECT body FROM webhook_delivery"))[0][0][-300:]


async def test_a_url_lasts_until_it_is_replaced_and_belongs_to_one_tenant(stack):
    saved = await stack.put("webhooks/bank", BANK | {"secret": "s3cret"})
    assert "secret" not in saved and await stack.put("webhooks/bank", saved) == saved
    await deliver(stack, saved["url"], status=403)
    url = (await stack.put("webhooks/bank", BANK | {"secret": "", "url": "http://127.0.0.1:1"}))["url"]
    assert url == saved["url"] and await deliver(stack, url) == "accepted"

    await stack.put("tenants/other", {})
    theirs = (await stack.put("webhooks/bank", BANK, headers=within("other")))["url"]
    new = (await stack.post("webhooks/bank/url"))["url"]
    wrong = [url, new[:-1], new.replace("/default/", "/other/"), new.replace("/bank/", "/none/")]
    assert len({await deliver(stack, each, status=404) for each in wrong}) == 1
    assert (await deliver(stack, new), await deliver(stack, theirs)) == ("repeated", "accepted")
    await stack.put("tenants/other", {"enabled": False})
    await deliver(stack, theirs, status=404)

    await stack.call("DELETE", "webhooks/bank")
    await deliver(stack, new, status=404)
    assert (await stack.put("webhooks/bank", BANK))["url"] != new
    assert new.rpartition("/")[2] not in str(await stack.get("audit"))


@embedded_only
async def test_only_an_author_for_the_whole_tenant_sees_the_url_and_samples(stack):
    await deliver(stack, (await stack.put("webhooks/bank", BANK))["url"])
    operator = await new_user(stack, "olga", "operator")
    assert "url" not in await operator.get("webhooks/bank")
    assert [(each["outcome"], each["sample"]) for each in await deliveries(operator)] == [("accepted", None)]
    await stack.put("projects/fees", {})
    author = await granted(stack, "ann", "author:fees")
    await author.get("webhooks/bank", status=403)
    await author.put("webhooks/mine", BANK, status=403)
    await author.post("apply", {"webhooks": {"mine": BANK}}, status=403)
    assert "bank" not in str(await author.get("export"))


@embedded_only
async def test_a_folder_holds_webhooks_without_their_urls_or_secrets(stack, tmp_path, monkeypatch):
    url = (await stack.put("webhooks/bank", BANK | {"secret": "s3cret", "variables": "${body}"}))["url"]
    write_folder(msgspec.convert(await stack.get("export"), Bundle), tmp_path / "jobs")
    text = (tmp_path / "jobs/webhooks.yaml").read_text()
    assert "${WEBHOOK_BANK_SECRET}" in text and "s3cret" not in text and "url" not in text
    monkeypatch.setenv("WEBHOOK_BANK_SECRET", "s3cret")
    assert (await stack.post("apply", read_folder(tmp_path / "jobs")))["changes"] == []
    assert await deliver(stack, url, headers=signed(PAID)) == "accepted"

    await stack.post("apply", {"webhooks": {"shop": {"message": "sold", "key": "${body}"}}})
    assert await deliver(stack, (await stack.get("webhooks/shop"))["url"], b"4711\n") == "accepted"
    assert (await stack.get("messages", name="sold"))["items"][0]["key"] == "4711"


@embedded_only
async def test_a_mapping_is_checked_on_saving_and_can_be_tried(stack):
    for fields in {"key": "body.order"}, {"signature_header": "X-Mac"}, {"message": " "}:
        refusal = await stack.put("webhooks/bank", BANK | fields, status=422)
        assert refusal["problems"][0]["element"] == next(iter(fields)).replace("signature_header", "secret")
    trial = {
        "webhook": BANK | {"business_date": "${query.day}"},
        "sample": {"body": PAID.decode(), "query": "day=20270104"},
    }
    message = (await stack.post("preview/webhook", trial))["message"]
    assert (message["key"], message["id"], message["business_date"]) == ("4711", "e-1", "2027-01-04")
    assert (await stack.get("messages"))["items"] == []


async def test_only_the_latest_deliveries_are_kept(stack):
    url = (await stack.put("webhooks/bank", BANK | {"filter": "${false}"}))["url"]
    await asyncio.gather(*(deliver(stack, url, b"old") for _ in range(DELIVERIES_KEPT)))
    await deliver(stack, url, b"new")
    assert (await deliveries(stack))[0]["sample"]["body"] == "new"
    assert len(await stack.server.app.database.fetch("SELECT 1 FROM webhook_delivery")) == DELIVERIES_KEPT


@cluster_only
async def test_any_server_lists_what_another_refused(stack):
    url = (await stack.put("webhooks/bank", BANK))["url"]
    other = Caller(stack).at(await stack.add_server())
    cause = await deliver(other, url, b"{}", 422)
    assert [each["cause"] for each in await eventually(lambda: deliveries(stack))] == [cause]
