"""Times a node and its bare library in turn, each measurement in a fresh process, and prints one JSON line."""

import asyncio
import json
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TARGET_RATIO = 1.3


def _measure(work, warm_up, arguments):
    asyncio.run(work(*warm_up))
    started = time.perf_counter()
    asyncio.run(work(*arguments))
    seconds = time.perf_counter() - started
    # Unlike ru_maxrss, this peak is not inherited from the parent process.
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(peak_kib) / 1024


def compare(facts, with_node, with_library, *, warm_up, arguments, repeats):
    runs = {with_node: [], with_library: []}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for _ in range(repeats):
            for work, results in runs.items():
                results.append(fresh.submit(_measure, work, warm_up, arguments).result())
    node, bare = ([statistics.median(column) for column in zip(*results, strict=True)] for results in runs.values())
    figures = {
        "node_seconds": round(node[0], 3),
        "bare_seconds": round(bare[0], 3),
        "ratio": round(node[0] / bare[0], 2),
        "target": TARGET_RATIO,
        "node_peak_mib": round(node[1]),
        "bare_peak_mib": round(bare[1]),
    }
    print(json.dumps(facts | figures), flush=True)
