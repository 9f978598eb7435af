"""Runs one fuzzer in a worker process under caps, and starts another if an input hangs or kills it."""

import argparse
import ctypes
import json
import multiprocessing
import os
import resource
import signal
import sys
import time
from pathlib import Path

from tests.fuzzing.search import SECONDS_PER_INPUT, Search
from tests.fuzzing.targets import TARGETS

MEMORY_BYTES = 1024**3


def _save(folder, kind, text, details):
    """Keeps the shortest input of each kind of fault."""
    file = folder / f"{kind}.input"
    if not file.exists() or len(text) < file.stat().st_size:
        file.write_bytes(text)
        file.with_suffix(".txt").write_text(details, "utf-8", "backslashreplace")


def _work(target, seed, seconds, folder, current, inputs, edges, stopped):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    search, seeds, parent = Search(target, seed), target.seeds(), os.getppid()
    while time.process_time() < seconds and os.getppid() == parent and not stopped.value:
        text = seeds.pop() if seeds else search.next_input()
        encoded = text.encode()
        current.raw = len(encoded).to_bytes(4) + encoded
        # This signal ends the process even inside a library's C code, where no Python handler runs.
        signal.setitimer(signal.ITIMER_VIRTUAL, 2 * SECONDS_PER_INPUT)
        if fault := search.attempt(text):
            _save(folder, fault[0], encoded, fault[1])
        inputs.value += 1
        edges.value = search.edges


def _spent():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzzing")
    parser.add_argument("name", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path, default=Path("build/fuzzing"), help="gets a folder for each fuzzer")
    options = parser.parse_args()
    folder = options.output / options.name
    folder.mkdir(parents=True, exist_ok=True)

    processes = multiprocessing.get_context("fork")
    current = processes.RawArray(ctypes.c_char, 1024**2)
    inputs, edges = processes.RawValue(ctypes.c_long), processes.RawValue(ctypes.c_long)
    stopped = processes.RawValue(ctypes.c_bool)
    for number in (signal.SIGINT, signal.SIGTERM):  # stopped early, it still gives its summary
        signal.signal(number, lambda *_: setattr(stopped, "value", True))
    seed, began, began_at = options.seed, _spent(), time.monotonic()
    while not stopped.value and (left := options.seconds - (_spent() - began)) > 0:
        worker = processes.Process(
            target=_work, args=(TARGETS[options.name], seed, left, folder, current, inputs, edges, stopped)
        )
        worker.start()
        worker.join()
        if worker.exitcode == 0:
            break
        text = current[4 : 4 + int.from_bytes(current[:4])]
        _save(folder, f"Died-{seed}", text, f"The worker ended with code {worker.exitcode}")
        seed += 1

    findings = sorted(file.stem for file in folder.glob("*.input"))
    times = {"wall_seconds": round(time.monotonic() - began_at), "cpu_seconds": round(_spent() - began)}
    counts = {**times, "inputs": inputs.value, "edges": edges.value}
    summary = json.dumps({"name": options.name, "seed": options.seed, **counts, "findings": findings})
    (folder / "summary.json").write_text(summary + "\n")
    print(summary)
    return bool(findings)


sys.exit(main())
