"""A secret reaches the nodes that name it, and nowhere else."""

import json
import logging

import asyncpg
import msgspec
import nats

from batonflow.storage.catalog.kinds import CONNECTION
from tests.support.diagrams import chain, element, script, task
from tests.support.mail_server import PASSWORD, MailServer
from tests.support.stacks import embedded_only

OWN, SHARED, GIVEN, SIGNING = (f"{kind}-Zq7x9" for kind in ("own", "shared", "given", "signing"))


async def stored_bytes(stack):
    data = b"".join(file.read_bytes() for file in stack.folder.rglob("*") if file.is_file())
    if stack.database:
        session = await asyncpg.connect(stack.database)
        for (table,) in await session.fetch("select tablename from pg_tables where schemaname = current_schema()"):
            data += repr([tuple(row) for row in await session.fetch(f'select * from "{table}"')]).encode()
        await session.close()
        client = await nats.connect(stack.nats)
        streams = client.jetstream()
        for stream in await streams.streams_info():
            for sequence in range(stream.state.first_seq, stream.state.last_seq + 1) if stream.state.messages else ():
                data += (await streams.get_msg(stream.config.name, sequence)).data or b""
        await client.close()
    return data.decode(errors="replace")


async def test_no_secret_is_in_the_store_the_logs_or_any_reply(stack, service, caplog):
    caplog.set_level(logging.INFO)
    service.answer(text=json.dumps({"errcode": 0, "echo": OWN}), content_type="application/json")
    parameters = {"own": {"type": "secret", "value": OWN}, "given": {"type": "secret"}}
    flow = chain(
        task(
            "http", "http", {"url": "/a", "method": "POST", "headers": '{"X-Key": "${own}"}'}, {"got": "${result.body}"}
        ),
        task(
            "sql",
            "sql",
            {"connection": "books", "sql": "select :given, length(:given) n", "shape": "row"},
            {"row": "${result}"},
        ),
        task("mail", "mail", {"to": "a@example.com", "body": "${shared}"}),
        script(
            "named",
            'echo "$given $shared"; echo "copy=$given" > "$BATONFLOW_OUTPUT"',
            inputs={"secrets": "given, shared"},
        ),
        script("unnamed", 'env; cat "$BATONFLOW_INPUT"'),
        element("callActivity", "call", calledElement="child"),
    )
    with MailServer() as mail:
        connection = msgspec.to_builtins(mail.connection())
        replies = [
            await stack.put("connections/mail", connection),
            await stack.put("connections/typed", {"url": f"ftp://me:{PASSWORD}@host"}),
            await stack.put("connections/option", {"url": f"postgresql://host/db?password={PASSWORD}"}),
            await stack.put("connections/books", {"url": f"sqlite://{stack.folder}/books.db?mode=rwc"}),
            await stack.put("projects/root", {"addresses": [service.url], "signing_key": SIGNING}),
            await stack.put("parameters/shared", {"type": "secret", "value": SHARED}),
            await stack.put("jobs/job", {"parameters": parameters, "shared_parameters": ["shared"]}),
            await stack.put("jobs/child", {"parameters": {"given": {"type": "secret"}}}),
            await stack.publish(
                chain(script("fails", 'echo "$given" >&2; exit 3', inputs={"secrets": "given"})), "child"
            ),
            await stack.post("apply", {"parameters": {"shared": {"type": "secret", "value": OWN}}}, dry_run="true"),
        ]
        run = await stack.play(flow, {"given": GIVEN, "plain": "visible-Zq7x8"})
    assert "***" in run["error"] and run["variables"]["row"]["n"] == len(GIVEN)
    assert service.requests[0].headers["X-Key"] == OWN and service.requests[0].headers["Batonflow-Signature"]
    assert json.loads(service.requests[0].body) == {"plain": "visible-Zq7x8"}
    assert SHARED in mail.received[0].body()

    lists = ["jobs", "connections", "projects", "parameters"]
    paths = ["export", "audit", "runs", *lists]
    paths += [f"{kind}/{item['name']}" for kind in lists for item in (await stack.get(kind))["items"]]
    paths += [f"runs/{id}{part}" for id in (run["id"], *run["children"]) for part in ("", "/logs")]
    shown = str([run, replies, [await stack.get(path) for path in paths]])
    assert "gAAAA" not in shown  # nor is a sealed one shown
    for text in (shown, await stored_bytes(stack)):
        assert "visible-Zq7x8" in text
        assert "Zq7x9" not in text + caplog.text and PASSWORD not in text + caplog.text


@embedded_only
async def test_a_secret_is_kept_by_a_save_without_it_and_read_when_the_task_is_claimed(stack, service):
    call = task("call", "http", {"url": service.url, "headers": '{"X-Key": "${key}"}'})
    await stack.publish(chain(element("userTask", "approve"), call))
    await stack.put("jobs/job", {"parameters": {"key": {"type": "secret", "value": "first"}}})
    run = await stack.start()
    shown = await stack.put("jobs/job", {"parameters": {"key": {"type": "secret", "value": "second"}}})
    await stack.put("jobs/job", shown | {"description": "edited"})
    await stack.act(run, "complete", "approve", wait=30)
    assert service.requests[0].headers["X-Key"] == "second"


@embedded_only
async def test_a_password_does_not_follow_a_connection_to_another_server(stack):
    def password():
        app = stack.server.app
        sealed = app.catalog.need(CONNECTION, "default", "books").password
        return sealed and app.vault.unseal(sealed)

    assert (await stack.put("connections/books", {"url": "postgresql://me:p%40s@s@db/a"}))[
        "url"
    ] == "postgresql://me@db/a"
    await stack.put("connections/books", {"url": "postgresql://me@DB/b", "timeout": 5})
    for url in ("postgresql://me@other/b", "postgresql://me@db:1/b", "ftp://me@db", "postgresql://me@db/b?host=other"):
        assert "password again" in (await stack.put("connections/books", {"url": url}, status=422))["detail"]
    assert password() == "p@s@s"
    await stack.put("connections/books", {"url": "postgresql://me@other/b", "password": ""})
    assert password() is None


@embedded_only
async def test_data_that_happens_to_hold_a_connections_password_stays_whole(stack, postgres_url):
    await stack.put("connections/books", {"url": postgres_url, "password": "123456"})
    query = task(
        "read",
        "sql",
        {"connection": "books", "sql": "select '62123456789'", "shape": "value"},
        {"account": "${result}"},
    )
    assert (await stack.play(chain(query)))["variables"] == {"account": "62123456789"}


@embedded_only
async def test_an_operator_cannot_put_a_secret_into_a_runs_variables(stack):
    await stack.put("jobs/job", {"parameters": {"own": {"type": "secret", "value": OWN}}})
    await stack.publish(chain(element("userTask", "wait")))
    await stack.act(await stack.start(), "complete", "wait", variables={"own": GIVEN}, status=422)
    assert GIVEN not in await stored_bytes(stack)
