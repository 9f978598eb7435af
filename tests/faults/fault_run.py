"""Runs under load while faults strike, judged by what the called service received."""

import asyncio
import contextlib
import itertools
import random
import time
from collections import Counter
from datetime import datetime

from aiohttp import web
from yarl import URL

from tests.faults.deployment import EVERY_ROLE, PATIENCE_SECONDS
from tests.support.diagrams import chain, script, task
from tests.support.servers import HOST

CLUSTER = (EVERY_ROLE, EVERY_ROLE, "api,engine", "executor")
_MOST_OPEN_REQUESTS = 400


class Ledger:
    """The called service. It counts each call, and calls back where it is asked to."""

    def __init__(self, api):
        self._api = api
        self.calls = Counter()
        self.callbacks = []

    async def _handle(self, request):
        _, key, node = request.path.split("/")
        self.calls[key, node] += 1
        if url := request.headers.get("Batonflow-Callback"):
            self.callbacks.append(asyncio.create_task(self._api.post(URL(url).path, {})))
        await asyncio.sleep(0.03)  # so that a fault finds calls under way
        return web.Response(text="ok")

    @contextlib.asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, HOST, 0, backlog=2048).start()
        try:
            yield f"http://{HOST}:{runner.addresses[0][1]}"
        finally:
            for callback in self.callbacks:
                callback.cancel()
            await runner.cleanup()


def _flows(url, tally):
    def call(id, mode="sync", **options):
        inputs = {"url": f"{url}/${{key}}/{id}", "method": "POST", "body": "{}", "mode": mode}
        return task(id, "http", inputs, retries=5, retryDelay="PT0.1S", **options)

    return {
        "direct": chain(call("post"), call("read", idempotent="true"), job="direct"),
        "called_back": chain(call("post", "async"), call("read", idempotent="true"), job="called_back"),
        "scripted": chain(
            script(
                "write",
                f'echo "$key" >> {tally}; echo one; sleep 0.3; echo two; echo "said=$key" > "$BATONFLOW_OUTPUT"',
            ),
            call("post"),
            call("read", idempotent="true"),
            job="scripted",
        ),
    }


class Faults:
    """Each public method is one fault, and ends with everything running again."""

    def __init__(self, deployment, seed, longest):
        self._deployment = deployment
        self._random = random.Random(seed)
        self._longest = longest
        self.kills = []  # the times at which a process with an executor was killed

    async def _a_while(self, least=0.1):
        await asyncio.sleep(self._random.uniform(least, max(least, self._longest)))

    def _node(self, role):
        nodes = self._deployment.nodes
        return self._random.choice(
            [node for node in nodes if role in node.roles and (role == "api") == ("api" in node.roles)]
        )

    async def _kill_node(self, node):
        await node.kill(descendants=False)
        if "executor" in node.roles:
            self.kills.append(time.time())
        await self._a_while()
        await node.start()

    async def _kill(self, server):
        await asyncio.to_thread(server.kill)
        await self._a_while()
        await asyncio.to_thread(server.start)

    async def _freeze(self, process, least=0.1):
        process.pause()
        try:
            await self._a_while(least)
        finally:
            process.resume()

    async def kill_server(self):
        await self._kill_node(self._node("api"))

    async def freeze_server(self):
        await self._freeze(self._node("api").process, least=4)  # past its lease

    async def kill_executor(self):
        await self._kill_node(self._node("executor"))

    async def freeze_executor(self):
        await self._freeze(self._node("executor").process)

    async def kill_postgres(self):
        await self._kill(self._deployment.postgres)

    async def freeze_postgres(self):
        await self._freeze(self._deployment.postgres)

    async def kill_nats(self):
        await self._kill(self._random.choice(self._deployment.nats))

    async def freeze_nats(self):
        await self._freeze(self._random.choice(self._deployment.nats))

    async def wipe_jetstream(self):
        for step in ("wipe", "start"):
            await asyncio.gather(*(asyncio.to_thread(getattr(nats, step)) for nats in self._deployment.nats))

    async def rolling_restart(self):
        for node in self._deployment.nodes:
            await node.stop()
            await node.start()


EVERY_FAULT = [name for name in vars(Faults) if not name.startswith("_")]


class FaultRun:
    def __init__(self, deployment, seed, longest_fault, say=lambda text: None):
        self._deployment = deployment
        self._api = deployment.api
        self._random = random.Random(seed)
        self._say = say
        self._faults = Faults(deployment, seed, longest_fault)
        self._ledger = Ledger(self._api)
        self._open_requests = asyncio.Semaphore(_MOST_OPEN_REQUESTS)
        self._tally = deployment.folder / "scripts-started"
        self._scripted = {}
        self._keys = itertools.count()
        self._acknowledged = {}
        self._decisions = Counter()
        self._lost = {}  # by executor, when each attempt that ended unknown began

    async def play(self, kinds, faults, runs, seconds_each):
        """Raise AssertionError if a guarantee is broken, or else return what was counted."""
        began = time.monotonic()
        rounds = [self._random.sample(kinds, len(kinds)) for _ in range(faults)]
        plan = list(itertools.chain.from_iterable(rounds))[:faults]
        async with self._ledger.serving() as url:
            for job, xml in _flows(url, self._tally).items():
                await self._api.publish(xml, job)
            async with asyncio.TaskGroup() as starts:
                for number, kind in enumerate(plan):
                    share = runs * (number + 1) // faults - runs * number // faults
                    load = starts.create_task(self._offer(starts, share, seconds_each))
                    await asyncio.sleep(self._random.uniform(0.05, 0.4) * min(seconds_each, 1))
                    await getattr(self._faults, kind)()
                    await load
                    self._say(f"{time.monotonic() - began:.0f} s: {kind}, {len(self._acknowledged)} runs accepted")
            await self._see_out()
            await asyncio.gather(*self._ledger.callbacks)
            await self._check(runs)
        return {
            "faults": dict(Counter(plan)),
            "runs": runs,
            "calls": self._ledger.calls.total(),
            "callbacks": len(self._ledger.callbacks),
            "scripts": len(self._scripted),
            "unknown": dict(self._decisions),
            "seconds": round(time.monotonic() - began),
        }

    async def _offer(self, starts, count, seconds):
        began = time.monotonic()
        for number in range(count):
            if (early := began + seconds * number / count - time.monotonic()) > 0:
                await asyncio.sleep(early)
            starts.create_task(self._start(next(self._keys)))

    async def _start(self, number):
        key = f"k{number}"
        job = "scripted" if number % 10 == 1 else "direct" if number % 5 else "called_back"
        async with self._open_requests:
            run = await self._api.start(job, {"key": key}, key=key)
        if job == "scripted":
            self._scripted[run["id"]] = key
        self._acknowledged[run["id"]] = key

    async def _listed(self, status=""):
        runs, cursor = [], ""
        while cursor is not None:
            page = await self._api.get(f"runs?status={status}&limit=1000&cursor={cursor}")
            runs, cursor = runs + page["items"], page["next"]
        return runs

    async def _see_out(self):
        """Only runs that ask for a decision are read, as reading would wake one that is stuck."""
        fewest, progress_at = None, time.monotonic()
        while live := await self._listed(status="running"):
            if fewest is None or len(live) < fewest:
                fewest, progress_at = len(live), time.monotonic()
            assert time.monotonic() < progress_at + PATIENCE_SECONDS, f"stuck: {await self._api.run(live[0])}"
            for run in live:
                if run["needs_decision"]:
                    await self._decide(await self._api.run(run))
            await asyncio.sleep(0.25)

    async def _decide(self, run):
        """As an operator would: ask the service whether the call came."""
        for visit in run["nodes"]:
            if visit["state"] == "unknown" and visit["id"] != "write":  # a script's late result must settle it
                came = self._ledger.calls[run["variables"]["key"], visit["id"]]
                action = "complete" if came else "retry"
                status, _ = await self._api.act(run, action, visit["id"], status=None)
                if status == 200:  # or else a late result has settled it
                    self._decisions["had happened" if came else "had not happened"] += 1
                    attempt = visit["attempts"][-1]
                    started = datetime.fromisoformat(attempt["started_at"]).timestamp()
                    self._lost.setdefault(attempt["executor"], []).append(started)

    async def _check_scripts(self):
        assert sorted(self._tally.read_text().split()) == sorted(self._scripted.values()), "not started exactly once"
        for id, key in self._scripted.items():
            assert (await self._api.get(f"runs/{id}"))["variables"]["said"] == key
            log = await self._api.get(f"runs/{id}/logs", node="write")
            assert [line for line in log.splitlines() if line in ("one", "two")] == ["one", "two"], log
        alerts = [line for node in self._deployment.nodes for line in node.process.output().splitlines()]
        assert not [line for line in alerts if "unknown_outcome" in line and "node write" in line], "a script was lost"

    async def _check(self, count):
        runs = await self._listed()
        assert len(self._acknowledged) == count, "two keys were given one run"
        assert sorted(run["id"] for run in runs) == sorted(self._acknowledged), "a run was lost, or made twice"
        unsuccessful = [run for run in runs if run["status"] != "succeeded"]
        assert not unsuccessful, unsuccessful[:3]
        calls = self._ledger.calls
        wrong = {key: calls[key, "post"] for key in self._acknowledged.values() if calls[key, "post"] != 1}
        assert not wrong, f"not posted exactly once: {wrong}"
        assert all(calls[key, "read"] for key in self._acknowledged.values()), "a step was left out"
        await self._check_scripts()
        # Only a kill takes an outcome with it, and each kill ends one executor.
        kills = list(self._faults.kills)
        for executor, starts in sorted(self._lost.items(), key=lambda lost: min(lost[1])):
            kills = [at for at in kills if at > min(starts) - 1]
            assert kills, f"no kill accounts for the {len(starts)} unknown outcomes of {executor}"
            del kills[0]
        for node in self._deployment.nodes:
            assert node.process.running, node.process.output()[-4000:]
