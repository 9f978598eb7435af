"""The workloads and load generator shared by the bench_*.py scripts.

A peer is a class with: name, packages, start(stack), run(kind, id), park(id), resume(id).
The harness sets its `args` (the command line) and `workload` (the one being measured).
"""

import argparse
import asyncio
import contextlib
import functools
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import time
import uuid
import zlib
from importlib.metadata import version

import aiohttp
import psutil
import uvloop
from aiohttp import web
from stack import HOST, Stack, free_port, retry

STEPS = {"chain": 10, "http": 5, "fanout": 100, "short": 3, "parked": 2}
NAMES = {"W1": "chain", "W2": "http", "W3": "fanout", "W4": "short", "W5": "parked", "W6": "parked", "K": "kill9"}
_sessions = {}


def http():
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        _sessions[loop] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),  # running() bounds the whole workload
            cookie_jar=aiohttp.DummyCookieJar(),
        )
    return _sessions[loop]


async def post(port, path, body=None):
    async with http().post(f"http://{HOST}:{port}{path}", json=body) as r:
        text = await r.text()
        if r.status >= 300:
            raise RuntimeError(f"{path}: {r.status} {text[:300]}")
        return json.loads(text) if text else None


async def call_sink():
    """The body of one W2 step."""
    return (await post(os.environ["SINK_PORT"], "/", {"job": "bench", "n": 1}))["n"]


def loopback_only():
    """Re-run this script in its own network namespace, for peers that call out by themselves."""
    if "BENCH_NETNS" not in os.environ:
        os.environ.update(BENCH_NETNS="1", DO_NOT_TRACK="1")
        os.execvp(
            "unshare",
            [
                "unshare",
                "-n" if os.geteuid() == 0 else "-cn",
                "--keep-caps",
                "sh",
                "-c",
                'ip link set lo up && exec "$@"',
                "sh",
                sys.executable,
                *sys.argv,
            ],
        )


async def serve(port, handler):
    server = web.Server(handler, access_log=None)
    await (await asyncio.get_running_loop().create_server(server, HOST, port, backlog=1024)).serve_forever()


class Embedded:
    """A library peer: `workers` processes, each behind a minimal HTTP front (see front())."""

    async def start_workers(self, stack, script, env):
        self.ports = [free_port() for _ in range(self.args.workers)]
        for i, port in enumerate(self.ports):  # one at a time: the first creates the schema
            stack.spawn(sys.executable, os.path.abspath(script), "--worker", port, i, env=env)
            await retry(functools.partial(post, port, "/ping/-"))

    def call(self, op, id):
        return post(self.ports[zlib.crc32(id.encode()) % len(self.ports)], f"/{op}/{id}")

    def run(self, kind, id):
        return self.call(kind, id)

    def park(self, id):
        return self.call("park", id)

    def resume(self, id):
        return self.call("resume", id)


async def front(run, park, resume):
    async def handle(request):
        _, op, id = request.path.split("/")
        if op == "ping":
            return web.json_response(0)
        return web.json_response(await (park(id) if op == "park" else resume(id) if op == "resume" else run(op, id)))

    await serve(int(sys.argv[2]), handle)


def new_id():
    return uuid.uuid4().hex


async def expect(kind, flow):
    """Every flow returns the sum of its steps' results, each of which is 1."""
    result = await flow
    assert result == STEPS[kind], f"{kind} returned {result!r}"


async def each(ids, fn, inflight):
    ids, t0 = iter(ids), time.perf_counter()

    async def lane():
        for id in ids:
            await fn(id)

    await asyncio.gather(*(lane() for _ in range(inflight)))
    return time.perf_counter() - t0


async def throughput(peer, stack, kind, seconds, inflight):
    count, end = 0, time.perf_counter() + seconds

    def ids():
        nonlocal count
        while time.perf_counter() < end:
            count += 1
            yield new_id()

    cpu = stack.cpu()
    took = await each(ids(), lambda id: expect(kind, peer.run(kind, id)), inflight)
    steps = count * STEPS[kind]
    return {
        "flows_per_s": count / took,
        "steps_per_s": steps / took,
        "cpu_s_per_1k_steps": (stack.cpu() - cpu) / steps * 1000,
        "inflight": inflight,
        "seconds": took,
    }


async def latency(peer, n):
    ms = sorted([await each([new_id()], lambda id: expect("short", peer.run("short", id)), 1) * 1000 for _ in range(n)])
    return {"p50_ms": ms[n // 2], "p99_ms": ms[-(-n * 99 // 100) - 1], "n": n}


async def parked(peer, stack, n, inflight):
    """A peer with `crowd` first leaves that many other flows waiting."""

    def resume(id):
        return expect("parked", peer.resume(id))

    warm, ids = [new_id() for _ in range(inflight)], [new_id() for _ in range(n)]
    await each(warm, peer.park, inflight)
    await each(warm, resume, inflight)
    await stack.settle(5)
    (rss0, pss0), server0 = stack.memory(), server_memory(stack)
    others = await peer.crowd(inflight) if hasattr(peer, "crowd") else 0
    await each(ids, peer.park, inflight)
    settled = await stack.settle()
    rss1, pss1 = stack.memory()
    waiting, cpu = n + others, stack.cpu()
    figures = {
        "n": n,
        "waiting": waiting,
        "idle_rss_mb": rss0 / 2**20,
        "idle_pss_mb": pss0 / 2**20,
        "settled": int(settled),
        "rss_kb_per_flow": (rss1 - rss0) / waiting / 1024,
        "pss_kb_per_flow": (pss1 - pss0) / waiting / 1024,
        "server_growth_mb": (server_memory(stack) - server0) / 2**20,
        "resumes_per_s": n / await each(ids, resume, inflight),
        "cpu_ms_per_resume": (stack.cpu() - cpu) / n * 1000,
    }
    figures["nats_resumes_per_s"] = figures["resumes_per_s"]  # an engine with no NATS is compared as it is
    if peer.workload == "W6" and getattr(peer, "nats", None):
        ids = [new_id() for _ in range(n)]
        await each(ids, peer.park, inflight)
        await stack.settle()
        figures["nats_resumes_per_s"] = n / await peer.resume_by_nats(ids, inflight)
    return figures


def server_memory(stack):
    """Of the last process to be started, which is never a database with its cache."""
    return psutil.Process(stack.procs[-1].pid).memory_info().rss


async def kill9(peer, stack):
    ids = [new_id() for _ in range(20)]
    await each(ids, peer.park, 20)
    stack.kill()
    await peer.start(stack)
    results = await asyncio.gather(*(peer.resume(id) for id in ids), return_exceptions=True)
    return {"acknowledged": len(ids), "survived": results.count(STEPS["parked"])}


@contextlib.asynccontextmanager
async def running(peer, sink=False):
    stack = Stack()
    try:
        async with asyncio.timeout(
            180 + peer.args.seconds * peer.args.repeats + (peer.args.parked + peer.args.others) / 100
        ):
            if sink:
                port = os.environ["SINK_PORT"] = str(free_port())
                stack.sink = subprocess.Popen([sys.executable, __file__, port])
                await retry(call_sink)
            await peer.start(stack)
            yield stack
    finally:
        stack.kill()
        if stack.sink:
            stack.sink.kill()
            stack.sink.wait()
        shutil.rmtree(stack.dir)


async def measure(peer, w, a):
    kind, runs = NAMES[w], []
    if w in ("W5", "W6", "K"):  # a fresh stack for each repeat
        for _ in range(1 if w == "K" else a.repeats):
            async with running(peer) as stack:
                runs.append(await (kill9(peer, stack) if w == "K" else parked(peer, stack, a.parked, a.inflight)))
        return runs
    inflight = {"W3": a.fanout_inflight, "W4": 1}.get(w, a.inflight)
    async with running(peer, sink=w == "W2") as stack:
        await throughput(peer, stack, kind, 1, inflight)  # warm-up
        for _ in range(a.repeats):
            busy, mine, t0 = sum(psutil.cpu_times()[:3]), own_cpu(stack), time.monotonic()
            run = await (latency(peer, a.samples) if w == "W4" else throughput(peer, stack, kind, a.seconds, inflight))
            other = sum(psutil.cpu_times()[:3]) - busy - (own_cpu(stack) - mine)
            runs.append({**run, "other_load_cores": max(0, other) / (time.monotonic() - t0)})
    return runs


def own_cpu(stack):
    sink = sum(psutil.Process(stack.sink.pid).cpu_times()[:2]) if stack.sink else 0
    return stack.cpu() + time.process_time() + sink


def main(cls, modes=("default",), workloads=tuple(NAMES), **defaults):
    p = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    p.add_argument("workloads", nargs="*", default=list(workloads), help=" ".join(workloads))
    p.add_argument("--mode", choices=modes, default=modes[0])
    options = {
        "seconds": 10,
        "repeats": 3,
        "inflight": 64,
        "fanout_inflight": 8,
        "samples": 200,
        "parked": 10000,
        "others": 0,
        "workers": 2,
    }
    for key, value in {**options, **defaults}.items():
        p.add_argument("--" + key.replace("_", "-"), type=int, default=value)
    peer = cls()
    a = peer.args = p.parse_args()

    async def go():
        try:
            for w in a.workloads:
                peer.workload = w
                runs = await measure(peer, w, a)
                print(
                    json.dumps(
                        {
                            "peer": peer.name,
                            "mode": a.mode,
                            "workload": w,
                            **{k: round(statistics.median(r[k] for r in runs), 3) for k in runs[0]},
                            "runs": [{k: round(v, 3) for k, v in r.items()} for r in runs],
                            "workers": a.workers,
                            "versions": {"python": platform.python_version(), **{k: version(k) for k in peer.packages}},
                            "cores": os.cpu_count(),
                            "arch": platform.machine(),
                        }
                    ),
                    flush=True,
                )
        finally:
            await http().close()

    uvloop.run(go())


if __name__ == "__main__":  # the W2 sink

    async def sink(request):
        return web.json_response({"n": (await request.json())["n"]})

    uvloop.run(serve(int(sys.argv[1]), sink))
