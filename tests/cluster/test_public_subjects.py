import asyncio
import base64
import contextlib
import json

import nats
import pytest

from batonflow.schemas import limits
from batonflow.storage.tables.message_ids import Labelled, first_identities
from tests.support.callers import bearer, new_user
from tests.support.diagrams import call, chain, element, task
from tests.support.stacks import TOKEN, cluster_only, eventually
from tests.support.web import closed_port

pytestmark = cluster_only
START = "batonflow.in.default.start.job"
WAITING = chain(element("userTask", "first"), element("userTask", "second"))


@pytest.fixture
async def client(nats_url):
    client = await nats.connect(nats_url, max_reconnect_attempts=-1, reconnect_time_wait=0.05)
    yield client
    await client.close()


async def send(client, subject, body=b""):
    await client.jetstream().publish(subject, body if isinstance(body, bytes) else json.dumps(body).encode())


async def count(client, stream):
    try:
        return (await client.jetstream(timeout=1).stream_info(f"BATONFLOW_{stream}")).state.messages
    except (nats.errors.Error, TimeoutError):
        return -1


async def drained(client):
    async def empty():
        return await count(client, "IN") == 0

    await eventually(empty)


async def stored(client, stream, least):
    async def enough():
        return await count(client, stream) >= least

    await eventually(enough)
    numbers = range(1, await count(client, stream) + 1)
    messages = [await client.jetstream().get_msg(f"BATONFLOW_{stream}", number) for number in numbers]
    return [(message.subject, json.loads(message.data)) for message in messages]


async def runs(stack):
    return (await stack.get("runs", limit=1000))["items"]


async def test_a_start_waits_for_a_server_and_a_key_is_shared_with_http(stack, client):
    await stack.publish(chain(task("a"), job="清算"), "清算")
    await stack.stop_server(stack.server)
    body = b'\xef\xbb\xbf{"key": "k", "business_date": "2027-01-04", "variables": {"fee": 0.10000000000000000001}}'
    for _ in range(3):
        await send(client, "batonflow.in.default.start.清算", body)
    await stack.restart()
    await drained(client)
    [run] = await runs(stack)
    again = await stack.start("清算", key="k", wait=10)
    assert (again["id"], again["status"], again["business_date"]) == (run["id"], "succeeded", "2027-01-04")
    assert str(again["variables"]["fee"]) == "0.10000000000000000001"


async def test_a_redelivery_starts_no_second_run(stack, client, monkeypatch):
    await stack.publish(chain(task("a")))
    reader, deliveries = stack.server.intake._reader, []
    acknowledge = reader.acknowledge

    def lose_the_first_acknowledgement(delivery, done):
        deliveries.append(delivery)
        acknowledge(delivery, done=len(deliveries) > 1)

    monkeypatch.setattr(reader, "acknowledge", lose_the_first_acknowledgement)
    await send(client, START)
    await drained(client)
    assert len(deliveries) == 2 and len(await runs(stack)) == 1


async def test_a_start_is_not_acknowledged_before_its_commit(stack, client):
    await stack.publish(chain(task("a")))
    blocked = "SELECT 1 FROM pg_locks WHERE relation = 'journal'::regclass AND NOT granted"
    async with stack.server.app.database.transaction() as transaction:
        await transaction.fetch("LOCK TABLE journal IN SHARE MODE")
        await send(client, START)
        await eventually(lambda: transaction.fetch(blocked))
        assert await count(client, "IN") == 1
    await drained(client)
    assert len(await runs(stack)) == 1


async def test_many_starts_across_two_engines_each_make_one_run(stack, client):
    await stack.publish(chain(task("a")))
    await stack.add_server()
    await asyncio.gather(*(send(client, START) for _ in range(700)))
    await drained(client)
    assert len(await runs(stack)) == 700


async def test_signals_complete_a_node_and_are_held_for_one_not_yet_reached(stack, client):
    await stack.publish(WAITING)
    run = await stack.start()
    for _ in range(2):
        await send(client, f"batonflow.in.default.signal.{run['id']}.second", {"variables": {"b": 2}, "key": "k"})
    await drained(client)
    await stack.post(f"runs/{run['id']}/signals/second", {"variables": {"b": 2}, "key": "k"})
    await send(client, f"batonflow.in.default.signal.{run['id']}.first", {"variables": {"a": 1}, "key": "k"})
    run = await stack.run(run, wait=10)
    assert (run["status"], run["variables"], len(run["actions"])) == ("succeeded", {"a": 1, "b": 2}, 2)


async def test_a_signal_cannot_change_what_a_called_run_approved(stack, client):
    bob = await new_user(stack, "bob", "operator")
    await stack.publish(chain(element("userTask", "sign", **{"baton:approvers": "bob"}), job="child"), "child")
    await stack.publish(chain(call("first"), element("receiveTask", "confirm")))
    run = await stack.start("job", {"amount": 1})

    async def asked():
        return (await stack.get("alerts", kind="approval"))["items"]

    await bob.act({"id": (await eventually(asked))[0]["run"]}, "approve", "sign")
    await stack.reaches(run, "confirm", "waiting")
    subject = f"batonflow.in.default.signal.{run['id']}.confirm"
    await send(client, subject, {"variables": {"amount": 9}})
    [(_, letter)] = await stored(client, "DEAD", 1)
    assert "needs an approver of child/sign" in letter["reason"]
    await send(client, subject, {"variables": {"receipt": "r1"}})
    assert (await stack.run(run, wait=30))["variables"] == {"amount": 1, "receipt": "r1"}


async def test_unusable_messages_become_dead_letters_and_block_nothing(stack, client):
    await stack.publish(WAITING)
    run = await stack.start()
    cases = [
        (START, b"{", "not valid"),
        (START, b'{"varaibles": {}}', "varaibles"),
        (START, b'{"business_date": "soon"}', "date"),
        (START, b'{"variables": {"a": ' + b"[" * 100_000, "nested"),
        (START, '{"key": "清算"}'.encode("gbk"), "not valid"),
        (START, b"\x01" * 1_000_000, "not valid"),
        ("batonflow.in.default.start.nothing", b"", "no published job"),
        ("batonflow.in.default.stop.job", b"", "the subject must be"),
        ("batonflow.in.a+b.start.job", b"", "tenant name"),
        ("batonflow.in.default.signal.123.first", b"", "no run"),
        (f"batonflow.in.default.signal.{run['id']}.frist", b"", "no node"),
        (f"batonflow.in.other.signal.{run['id']}.first", b"", "no run"),
    ]
    for number, (subject, body, _) in enumerate(cases, 1):
        await send(client, subject, body)
        await stored(client, "DEAD", number)
    await send(client, START)
    await drained(client)
    letters = await stored(client, "DEAD", len(cases))
    for (subject, _, reason), (_, letter) in zip(cases, letters, strict=True):
        assert letter["subject"] == subject and reason in letter["reason"]
    assert {subject.rpartition(".")[2] for subject, _ in letters} == {"default", "other", "~"}
    assert letters[0][1]["body"] == "{" and letters[5][1]["truncated"]
    assert base64.b64decode(letters[4][1]["body_base64"]) == cases[4][1]
    assert len(await runs(stack)) == 2


async def test_a_dead_letter_hides_secrets(stack, client, caplog):
    await stack.publish(WAITING)
    secret = {"type": "secret", "value": "stored-one"}
    await stack.put("parameters/密码", secret)
    await stack.put("jobs/job", {"parameters": {"pin": secret}})
    run = await stack.start()
    cases = [
        (START, {"variables": {"pin": 'a"hunter2', "spin": "kept"}, "business_date": "soon"}),
        (START, {"variables": {"pin": ["hunter2"]}}),
        (START, b'{"variables": {"pin": "hunter2",}}'),
        (START, b'{"variables": {"pin": "hunter2'),
        (START, b"{'variables': {'pin': 'a,hunter2'}}"),
        (START, b"{variables: {pin: hunter2}}"),
        (START + "x", {"variables": {"密码": "hunter2"}}),
        (START + "x", '{"variables": {"密码": "hunter2"}}'.encode()),
        (f"batonflow.in.default.signal.{run['id']}.first", {"variables": {"pin": "hunter2"}}),
    ]
    for number, (subject, body) in enumerate(cases, 1):
        await send(client, subject, body)
        letters = [letter for _, letter in await stored(client, "DEAD", number)]
    assert "hunter2" not in f"{letters} {caplog.text}" and all(letter["masked"] for letter in letters)
    assert json.loads(letters[0]["body"])["variables"] == {"pin": "******", "spin": "kept"}


async def test_a_subject_in_another_encoding_blocks_nothing(stack, client):
    await stack.publish(WAITING)
    await stack.server.router.bus.client.publish_many([("batonflow.in.default.start.清算".encode("gbk"), b"{}")])
    [(_, letter)] = await stored(client, "DEAD", 1)
    assert "UTF-8" in letter["reason"]
    await send(client, START)
    await eventually(lambda: runs(stack))


async def test_no_event_shows_a_secret_url(stack, client):
    with closed_port() as down:
        await stack.put("jobs/job", {"parameters": {"k": {"type": "secret", "value": f"{down}/hook/Zq7x?key=Wv3y"}}})
        await stack.play(chain(task("post", "http", {"url": "${k}"})))
    events = str(await stored(client, "EVENTS", 2))
    assert "connection refused" in events and "Zq7x" not in events and "Wv3y" not in events


async def test_every_change_of_status_is_an_event_and_its_row_then_goes(stack, client):
    await stack.publish(WAITING)
    started = await asyncio.gather(*(stack.start() for _ in range(20)))
    await asyncio.gather(*(stack.act(run, "terminate", reason="line\nbreak") for run in started))
    events = await stored(client, "EVENTS", 40)
    assert sorted((body["id"], body["sequence"], subject) for subject, body in events) == [
        (run_id, sequence, f"batonflow.events.default.job.{status}")
        for run_id in sorted(run["id"] for run in started)
        for sequence, status in ((1, "running"), (2, "terminated"))
    ]
    assert events[-1][1]["error"].endswith("line\nbreak")

    async def no_rows():
        return not await stack.server.app.database.fetch("SELECT 1 FROM status_event")

    await eventually(no_rows)


@pytest.mark.parametrize("crash", [True, False])
async def test_events_outlive_a_wipe_and_a_crash(stack, client, nats_server, crash, monkeypatch):
    monkeypatch.setattr("batonflow.actors.runs.status_events._MOST_HELD_BYTES", 500)
    monkeypatch.setattr("batonflow.actors.runs.status_events._PAGE_ROWS", 2)
    await stack.publish(chain(task("a")))
    nats_server.wipe()
    started = [await stack.start(wait=10) for _ in range(5)]
    if crash:
        await stack.stop_server(stack.server, crash=True)
    nats_server.start()
    if crash:
        await stack.restart()
    events = await stored(client, "EVENTS", 10)
    assert {(body["id"], body["status"]) for _, body in events} == {
        (run["id"], status) for run in started for status in ("running", "succeeded")
    }


async def test_a_sequence_used_again_after_a_wipe_is_a_new_start(stack, client, nats_server):
    async def is_taken():
        with contextlib.suppress(nats.js.errors.NoStreamResponseError):  # a new stream is listed before it listens
            await send(client, START)
            return True

    await stack.publish(chain(task("a")))
    for expected in (1, 2):
        await drained(client)
        await eventually(is_taken)
        await drained(client)
        assert len(await runs(stack)) == expected
        nats_server.wipe()
        nats_server.start()


async def test_a_key_is_for_one_job(stack, client):
    for job in ("job", "other"):
        await stack.publish(chain(task("a"), job=job), job)
        await send(client, f"batonflow.in.default.start.{job}", {"key": "2027-01-04"})
    await drained(client)
    assert sorted(run["job"] for run in await runs(stack)) == ["job", "other"]


async def send_with_id(client, subject, id):
    """Again and again, until the stream's own short memory of the id has passed."""

    async def is_stored():
        return not (await client.jetstream().publish(subject, headers={"Nats-Msg-Id": id})).duplicate

    await eventually(is_stored, 10)
    await drained(client)


async def test_a_message_id_is_for_one_subject_even_on_a_stream_with_the_default_window(stack, client):
    for job in ("job", "other"):
        await stack.publish(chain(task("a"), job=job), job)
    config = (await client.jetstream().stream_info("BATONFLOW_IN")).config
    await client.jetstream().update_stream(config, duplicate_window=120, max_bytes=10**7)
    for job in ("job", "other", "job"):
        await stack.restart()
        await send_with_id(client, f"batonflow.in.default.start.{job}", "2027-01-04")
    assert sorted(run["job"] for run in await runs(stack)) == ["job", "other"]
    assert (await client.jetstream().stream_info("BATONFLOW_IN")).config.max_bytes == 10**7


async def test_a_signal_that_repeats_a_message_id_acts_once(stack, client):
    await stack.publish(chain(element("userTask", "first"), element("userTask", "second")))
    run = await stack.start()
    for node in ("first", "first", "second"):
        await send_with_id(client, f"batonflow.in.default.signal.{run['id']}.{node}", "one")
    assert (await stack.run(run, wait=10))["status"] == "succeeded" and await count(client, "DEAD") == 0


async def test_a_message_id_can_be_used_again_after_two_minutes(stack):
    seconds = {"first": 0, "repeat": 119, "anew": 121, "its repeat": 125}
    messages = [Labelled(b"subject", b"id", name, at * 1000) for name, at in seconds.items()]
    for _ in range(2):  # the second time, they are redelivered
        assert await first_identities(stack.server.app.database, messages) == ["first", "first", "anew", "anew"]


@pytest.mark.parametrize("body", [{}, {"at": "2020-01-06T09:00"}], ids=["refused by the run's owner", "by the reader"])
@pytest.mark.parametrize("over", ["nats", "http"])
async def test_a_server_that_missed_a_change_refuses_no_valid_start(stack, client, monkeypatch, body, over):
    monkeypatch.setattr("batonflow.server.FOLLOW_SECONDS", 600)
    monkeypatch.setattr("batonflow.services.shared_catalog.RENEW_SECONDS", 600)
    await stack.restart()
    informed = await stack.add_server(roles=("api",))

    async def lose(message):
        return [stack.server.router.me.server]

    monkeypatch.setattr(informed.router, "ask_everyone", lose)
    await bearer(stack, TOKEN).at(informed).publish(chain(task("a")))
    await (send(client, START, body) if over == "nats" else stack.start(**body))
    await drained(client)
    assert (len(await runs(stack)), await count(client, "DEAD")) == (1, 0)


async def test_a_message_acts_once_and_one_that_cannot_be_kept_holds_up_no_other(stack, client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEPT_MESSAGES", 0)
    await stack.publish(chain(task("a")))
    await stack.put("jobs/job", {"triggers": {"on": {"type": "message", "message": "order.paid in full"}}})
    await send(client, "batonflow.in.default.message.unwanted", {"key": 1})
    await send(client, "batonflow.in.nobody.message.paid", {"key": 1})
    for body in ({"id": "a"}, {"id": "a"}, {"variables": {"n": 1}}):
        await send(client, "batonflow.in.default.message.order.paid%20in%20full", body)
    await drained(client)
    await eventually(lambda: _has_runs(stack, 2))
    assert [each["sender"] for each in (await stack.get("messages"))["items"]] == ["nats"] * 2
    reasons = {subject: letter["reason"] for subject, letter in await stored(client, "DEAD", 2)}
    assert "its limit" in reasons["batonflow.dead.default"] and "nobody" in reasons["batonflow.dead.nobody"]


async def _has_runs(stack, count):
    return len(await runs(stack)) == count
