"""Compare a run's folder changing hosts with sending its files over bare NATS. Prints one JSON line.

    python benchmarks/hosts.py [--megabytes N] [--files N] [--repeats N]

A flow makes the files on one executor and waits. It is timed from its signal to the end of an empty script on another.
The bare side is two nats-py processes: one reads and publishes, the other writes, and acknowledges every 2 MiB, with
8 MiB under way. It checks nothing. The sides take turns, and each gives its median. `growth_mb` is the most that
either executor's resident memory rose above its level at the signal.
"""

import argparse
import asyncio
import contextlib
import filecmp
import json
import multiprocessing
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import nats
import psutil
import uvloop

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.diagrams import chain, element, script
from tests.support.servers import Nats, Postgres, Process
from tests.support.stacks import eventually, serving, states

FRAME = 256 * 1024
FRAMES_PER_ACK = 8
ACKS_AHEAD = 4


async def receive(url, folder, ready):
    client, done, files = await nats.connect(url), asyncio.Event(), {}

    async def write(message):
        name = message.subject.partition(".")[2]
        if message.data:
            (files.get(name) or files.setdefault(name, (folder / name).open("wb"))).write(message.data)
        elif name == "end":
            done.set()
        else:
            files.pop(name).close()
        if message.reply:
            await message.respond(b"")

    await client.subscribe("bare.*", cb=write)
    await client.flush()
    ready.set()
    await done.wait()
    await client.drain()


def run_receiver(*arguments):
    uvloop.run(receive(*arguments))


async def bare(url, source, target):
    target.mkdir()
    processes = multiprocessing.get_context("spawn")
    ready = processes.Event()
    receiver = processes.Process(target=run_receiver, args=(url, target, ready), daemon=True)
    receiver.start()
    await eventually(ready.is_set, 60)
    client, room, frames = await nats.connect(url), asyncio.Semaphore(ACKS_AHEAD), 0

    async def acknowledged(message):
        room.release()

    await client.subscribe("ack", cb=acknowledged)
    began = time.perf_counter()
    for file in source.iterdir():
        with file.open("rb") as opened:
            while data := opened.read(FRAME):
                frames += 1
                if asks := frames % FRAMES_PER_ACK == 0:
                    await room.acquire()
                await client.publish(f"bare.{file.name}", data, "ack" if asks else "")
        await client.publish(f"bare.{file.name}")
    await client.request("bare.end", timeout=60)
    seconds = time.perf_counter() - began
    await client.close()
    await asyncio.to_thread(receiver.join)
    check_same(source, target)
    shutil.rmtree(target)
    return seconds


def check_same(source, target):
    assert all(filecmp.cmp(file, target / file.name, shallow=False) for file in source.iterdir())


async def in_a_flow(stack, run, executors):
    processes = [psutil.Process(executor.pid) for executor in executors]
    levels, growth = [process.memory_info().rss for process in processes], 0
    began = time.perf_counter()
    ending = asyncio.create_task(stack.act(run, "complete", "go", wait=600))
    while not (await asyncio.wait([ending], timeout=0.02))[0]:
        growth = max(growth, *(each.memory_info().rss - level for each, level in zip(processes, levels, strict=True)))
    seconds = time.perf_counter() - began
    assert ending.result()["status"] == "succeeded", ending.result()
    return seconds, growth


async def compare(folder, database, url, options):
    size = options.megabytes * 10**6 // options.files
    make = f"for n in $(seq {options.files}); do head -c {size} /dev/urandom > file$n; done"
    flow = chain(script("make", make, pool="a"), element("receiveTask", "go"), script("use", "true", pool="b"))
    serve = [sys.executable, "-m", "batonflow", "serve", "--roles", "executor", "--nats", url, "--grace", 0]
    turns = []
    async with serving(folder, database, url) as stack:
        with contextlib.ExitStack() as running:
            executors = [
                running.enter_context(Process([*serve, "--pool", pool, "--data", folder / pool], folder / "log"))
                for pool in "ab"
            ]
            await stack.play(chain(*(script(pool, "echo warm > up", pool=pool) for pool in "ab")))
            await stack.publish(flow)
            for _ in range(options.repeats):
                run = await stack.start()
                await stack.until(run, lambda seen: "waiting" in states(seen, "go"), 600)
                home = folder / "a" / "runs" / run["id"]
                turns.append((*await in_a_flow(stack, run, executors), await bare(url, home, folder / "bare")))
                check_same(home, folder / "b" / "runs" / f"{run['id']}.copy")
                for each in folder.glob(f"[ab]/runs/{run['id']}*"):
                    shutil.rmtree(each)
    flows, growths, bares = zip(*turns, strict=True)
    flow_seconds, bare_seconds = statistics.median(flows), statistics.median(bares)
    figures = {"flow_seconds": flow_seconds, "bare_seconds": bare_seconds, "ratio": flow_seconds / bare_seconds}
    figures["growth_mb"] = max(growths) / 10**6
    print(json.dumps(vars(options) | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=5)
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres, Nats() as server:
        uvloop.run(compare(Path(scratch), postgres.url, server.url, parser.parse_args()))
