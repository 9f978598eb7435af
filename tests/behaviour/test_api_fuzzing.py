"""schemathesis, against a server of the test's own."""

import asyncio
import socket
from urllib.parse import urlsplit

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from batonflow.transport.http.openapi import document
from tests.support.diagrams import chain, element
from tests.support.stacks import TOKEN, cluster_only

# These would connect to whatever address the generated input names.
REACHING_OUT = ("/test", "/conditions/check")
EXAMPLES = 4


def failures_of(operation, url, names):
    failures = []

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck), database=None)
    @given(operation.as_strategy(GenerationMode.POSITIVE) | operation.as_strategy(GenerationMode.NEGATIVE))
    def try_one(case):
        generated = dict(case.path_parameters or {})
        if isinstance(case.query, dict):
            case.query.pop("wait", None)
        for parameters in (generated, {name: names.get(name, value) for name, value in generated.items()}):
            case.path_parameters = parameters
            reply = case.call(url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30, allow_redirects=False)
            if reply.status_code >= 500:
                failures.append(f"{reply.status_code} {case.method} {reply.request.url} {case.body!r:.300}")

    try_one()
    return failures[:1]


def confine(monkeypatch, stack):
    """Whatever address a generated definition names, this process connects only to the stack's own servers."""
    ours = {("127.0.0.1", urlsplit(url).port) for url in (stack.url, stack.database, stack.nats) if url}
    connect, look_up = socket.socket.connect, socket.getaddrinfo

    def check(address):
        if tuple(address[:2]) not in ours:
            raise ConnectionRefusedError(f"{address} is outside the test")

    monkeypatch.setattr(socket.socket, "connect", lambda self, address: check(address) or connect(self, address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *where, **how: check(where) or look_up(*where, **how))


@cluster_only  # PostgreSQL refuses more values than SQLite does
async def test_no_generated_request_gets_a_server_error(stack, monkeypatch):
    confine(monkeypatch, stack)
    await stack.restart(roles=("api", "engine"))  # with no executor, nothing that is generated can be run
    await stack.publish(chain(element("userTask", "node"), job="thing"), "thing")
    names = {"job": "thing", "name": "thing", "node": "node", "id": (await stack.start("thing"))["id"]}
    operations = [each.ok() for each in schemathesis.openapi.from_dict(document()).get_all_operations()]
    failures = []
    for operation in sorted(operations, key=lambda each: each.method == "delete"):
        streams = "text/event-stream" in operation.definition.raw["responses"]["200"]["content"]
        if not streams and not operation.path.endswith(REACHING_OUT):
            failures += await asyncio.to_thread(failures_of, operation, stack.url, names)
    assert not failures, "\n".join(failures)
