"""Batonflow with default settings, through its public HTTP API, with a token and an idempotency key on each start.

--mode cluster is one server on PostgreSQL and NATS; remote moves its executor into another process; embedded is
one server on SQLite; slow-disk is cluster with 2 ms added to every commit.
"""

import asyncio
import itertools
import os
import secrets
import sys
import time
from pathlib import Path

import harness as h
import msgspec
import nats
from yarl import URL

COMMAND = Path(sys.executable).with_name("batonflow")
SLOW_DISK = ("-c", "commit_delay=2000", "-c", "commit_siblings=0")


class Variables(msgspec.Struct):
    n: int


class Outcome(msgspec.Struct):
    """All that is decoded of a finished run."""

    status: str
    variables: Variables


class Started(msgspec.Struct):
    id: str


class Receipt(msgspec.Struct):
    results: list[msgspec.Raw]


read_receipt = msgspec.json.Decoder(Receipt).decode
read_outcome = msgspec.json.Decoder(Outcome).decode
read_started = msgspec.json.Decoder(Started).decode


def step(id, type="noop", inputs="", loop="", adds="1"):
    extensions = f'<extensionElements>{inputs}<baton:output name="n">${{n + {adds}}}</baton:output></extensionElements>'
    return f'<serviceTask id="{id}" baton:type="{type}">{extensions}{loop}</serviceTask>'


def nodes_of(kind):
    """The flow's nodes by id, in order."""
    ids = [f"step{i}" for i in range(h.STEPS.get(kind, 0))]
    if kind == "fanout":
        passes = f"<loopCardinality>{len(ids)}</loopCardinality>"
        loop = f'<multiInstanceLoopCharacteristics isSequential="false">{passes}</multiInstanceLoopCharacteristics>'
        return {"each": step("each", loop=loop)}
    if kind == "parked":
        return {"before": step("before"), "callback": '<receiveTask id="callback"/>', "after": step("after")}
    if kind == "addressed":
        return {"before": step("before"), "paid": '<receiveTask id="paid" messageRef="m"/>', "after": step("after")}
    if kind == "http":
        call = {
            "url": f"http://{h.HOST}:{os.environ['SINK_PORT']}/",
            "method": "POST",
            "body": '{"job": "bench", "n": 1}',
        }
        inputs = "".join(f'<baton:input name="{name}">{value}</baton:input>' for name, value in call.items())
        return {id: step(id, "http", inputs, adds="result.body.n") for id in ids}
    return {id: step(id) for id in ids}


def bpmn(kind):
    nodes = {"start": '<startEvent id="start"/>', **nodes_of(kind), "end": '<endEvent id="end"/>'}
    flows = (f'<sequenceFlow id="to-{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in itertools.pairwise(nodes))
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn"'
        ' targetNamespace="urn:batonflow:benchmarks"><message id="m" name="paid" baton:key="${order}"/>'
        f'<process id="{kind}" isExecutable="true">{"".join(nodes.values())}{"".join(flows)}</process></definitions>'
    )


class RefusedError(RuntimeError):
    def __init__(self, url, status, reply):
        super().__init__(f"{url}: {status} {reply[:500]!r}")
        self.status = status


def result_of(reply):
    outcome = read_outcome(reply)
    if outcome.status != "succeeded":
        raise RuntimeError(f"the run is {outcome.status}: {bytes(reply)[:2000]!r}")
    return outcome.variables.n


class Batonflow:
    name, packages = "batonflow", ("batonflow",)

    def __init__(self):
        token = secrets.token_urlsafe()
        self.env = {"BATONFLOW_TOKEN": token, "BATONFLOW_SECRET_KEY": secrets.token_urlsafe()}
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.parked = {}
        self.nats = None

    async def start(self, stack):
        # After the kill, the claims of the dead server would otherwise stand for a minute.
        options = ["--claim-timeout", 3] if self.workload == "K" else []
        if self.args.mode != "embedded":
            self.nats = await stack.nats()
            options += ["--nats", self.nats]
            database = ["--database", await stack.postgres(*(SLOW_DISK if self.args.mode == "slow-disk" else ()))]
        if self.args.mode == "remote":
            base = self.serve(stack, "server", *options, *database, "--roles", "api,engine")
            self.serve(stack, "executor", *options, "--roles", "executor")
        elif self.args.mode != "embedded":
            base = self.serve(stack, "server", *options, *database)
        else:
            base = self.serve(stack, "server", *options)
        self.api = f"{base}/api/v1"
        self.message_url = URL(f"{self.api}/messages/paid?wait=60&until=ended&nodes=false")
        self.run_urls = {kind: URL(f"{self.api}/jobs/{kind}/runs?wait=60&nodes=false") for kind in h.STEPS}

        await h.retry(lambda: self.call("GET", f"{base}/readyz"))
        for kind in (*h.STEPS, "addressed"):
            if kind != "http" or stack.sink:
                xml = {**self.headers, "Content-Type": "application/xml"}
                await self.call("PUT", f"{self.api}/jobs/{kind}/flow", bpmn(kind).encode(), xml)
        await h.expect("short", self.run("short", h.new_id()))

    def serve(self, stack, folder, *options):
        address = f"{h.HOST}:{h.free_port()}"
        stack.spawn(COMMAND, "serve", "--data", f"{stack.dir}/{folder}", "--listen", address, *options, env=self.env)
        return f"http://{address}"

    async def call(self, method, url, body=None, headers=None):
        async with h.http().request(method, url, data=body, headers=headers or self.headers) as response:
            reply = await response.read()
        if response.status >= 300:
            raise RefusedError(url, response.status, reply)
        return reply

    def start_run(self, url, key):
        return self.call("POST", url, msgspec.json.encode({"key": key, "variables": {"n": 0}}))

    async def run(self, kind, id):
        return result_of(await self.start_run(self.run_urls[kind], id))

    async def crowd(self, inflight):
        ids = (h.new_id() for _ in range(self.args.others))
        await h.each(ids, self.start_waiting, inflight)
        return self.args.others

    def start_waiting(self, id):
        if self.workload != "W6":
            return self.start_run(f"{self.api}/jobs/parked/runs", id)
        body = msgspec.json.encode({"key": id, "variables": {"n": 0, "order": id}})
        return self.call("POST", f"{self.api}/jobs/addressed/runs", body)

    async def park(self, id):
        self.parked[id] = read_started(await self.start_waiting(id)).id

    async def resume_by_message(self, id):
        run, body = self.parked.pop(id), msgspec.json.encode({"key": id, "id": id})
        results = read_receipt(await self.call("POST", self.message_url, body)).results
        # With none, the message came early and was kept.
        return result_of(results[0]) if results else await self.read_result(run)

    async def resume_by_nats(self, ids, inflight):
        """Each message is acknowledged by JetStream. The time ends with the last run's status event."""
        runs = [self.parked.pop(id) for id in ids]
        live, over, client = set(runs), asyncio.Event(), await nats.connect(self.nats)

        async def note_end(event):
            live.discard(read_started(event.data).id)
            if not live:
                over.set()

        def publish(id):
            return stream.publish("batonflow.in.default.message.paid", msgspec.json.encode({"key": id, "id": id}))

        await client.subscribe("batonflow.events.default.addressed.succeeded", cb=note_end)
        stream, began = client.jetstream(), time.perf_counter()
        await h.each(ids, publish, inflight)
        await over.wait()
        seconds = time.perf_counter() - began
        await client.close()
        await h.each(runs, lambda run: h.expect("parked", self.read_result(run)), inflight)
        return seconds

    async def read_result(self, run):
        return result_of(await self.call("GET", f"{self.api}/runs/{run}?wait=60&nodes=false"))

    async def resume(self, id):
        if self.workload == "W6":
            return await self.resume_by_message(id)
        url = f"{self.api}/runs/{self.parked.pop(id)}/nodes/callback/complete?wait=60"
        deadline = time.monotonic() + 60
        while True:
            try:
                return result_of(await self.call("POST", url, b"{}"))
            except RefusedError as refusal:
                if refusal.status != 409 or time.monotonic() > deadline:  # 409: the token has not arrived yet
                    raise
            await asyncio.sleep(0.05)


if __name__ == "__main__":
    # The caller's settings would change what is measured, and could point at a real database.
    for name in [name for name in os.environ if name.startswith("BATONFLOW_")]:
        del os.environ[name]
    h.main(Batonflow, modes=("cluster", "embedded", "remote", "slow-disk"), workers=1, inflight=256)
