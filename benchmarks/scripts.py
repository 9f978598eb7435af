"""Compare a flow of Python scripts in a row, on a real server, with running them bare. Prints one JSON line.

    python benchmarks/scripts.py [--scripts N] [--repeats N]

The server is embedded, with its default confinement. The two sides take turns, and each gives its median.
The interpreter is python3 from the PATH: one that starts quickly, such as the system's, is the harder test.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil

from batonflow.connectors import interpreters
from batonflow.connectors.base import ConnectorSettings
from tests.support.diagrams import chain, script
from tests.support.embedded import Embedded

SOURCE = "print('posted')"


def used(*processes):
    """The time of day, and the CPU seconds of these processes and of the children that they have waited for."""
    return time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in processes)


def since(before, *processes):
    return [now - then for now, then in zip(used(*processes), before, strict=True)]


def bare(folder, scripts):
    command = [*interpreters.find(ConnectorSettings(folder))["python"].command, folder / "script.py"]
    before = used(psutil.Process())
    for _ in range(scripts):
        subprocess.run(command, env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}, capture_output=True, check=True)
    return since(before, psutil.Process())


async def in_a_flow(server):
    process = psutil.Process(server.process.pid)
    processes = [process, *process.children()]
    before = used(*processes)
    run = await server.start(wait=600)
    assert run["status"] == "succeeded", run
    return since(before, *processes)


async def compare(folder, scripts, repeats):
    (folder / "script.py").write_text(SOURCE)
    async with Embedded(folder) as server:
        assert "cannot be confined" not in server.process.output()
        await server.publish(chain(*(script(f"step{number}", SOURCE, "python") for number in range(scripts))))
        turns = [(*await in_a_flow(server), *bare(folder, scripts)) for _ in range(repeats)]
    flow_s, flow_cpu_s, bare_s, bare_cpu_s = map(statistics.median, zip(*turns, strict=True))
    figures = {"flow_seconds": flow_s, "bare_seconds": bare_s, "ratio": flow_s / bare_s}
    figures |= {"flow_cpu_seconds": flow_cpu_s, "bare_cpu_seconds": bare_cpu_s, "cpu_ratio": flow_cpu_s / bare_cpu_s}
    print(json.dumps({"scripts": scripts} | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scripts", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(compare(Path(scratch), options.scripts, options.repeats))
