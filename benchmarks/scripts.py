"""Compare a flow of Python scripts in a row, on a real server, with running them bare. Prints one JSON line.

    python benchmarks/scripts.py [--scripts N] [--repeats N]

The server is embedded, with its default confinement. The two sides take turns, and each gives its median.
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

from batonflow.connectors import interpreters
from batonflow.connectors.base import ConnectorSettings
from tests.support.diagrams import chain, script
from tests.support.embedded import Embedded

SOURCE = "print('posted')"


def bare(folder, scripts):
    command = [*interpreters.find(ConnectorSettings(folder))["python"].command, folder / "script.py"]
    began = time.perf_counter()
    for _ in range(scripts):
        subprocess.run(command, env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}, capture_output=True, check=True)
    return time.perf_counter() - began


async def in_a_flow(server):
    began = time.perf_counter()
    run = await server.start(wait=600)
    assert run["status"] == "succeeded", run
    return time.perf_counter() - began


async def compare(folder, scripts, repeats):
    (folder / "script.py").write_text(SOURCE)
    async with Embedded(folder) as server:
        assert "cannot be confined" not in server.process.output()
        await server.publish(chain(*(script(f"step{number}", SOURCE, "python") for number in range(scripts))))
        turns = [(await in_a_flow(server), bare(folder, scripts)) for _ in range(repeats)]
    flow_seconds, bare_seconds = map(statistics.median, zip(*turns, strict=True))
    figures = {"flow_seconds": flow_seconds, "bare_seconds": bare_seconds, "ratio": flow_seconds / bare_seconds}
    print(json.dumps({"scripts": scripts} | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scripts", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(compare(Path(scratch), options.scripts, options.repeats))
