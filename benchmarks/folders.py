"""Time `validate` and `apply` of a folder of jobs that are written as steps. Prints one JSON line for each command.

    python benchmarks/folders.py [--jobs N] [--repeats N]

Each job has its own trigger, parameter and texts, and five tasks within an `if`, a `parallel` and a `for_each`.
Each repeat has a fresh embedded server. A time is the median for the whole command, and its CPU includes the server's.
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil

from tests.support.embedded import Embedded

CONNECTIONS = "books: {url: 'sqlite:///books.db'}\nmail: {url: 'smtp://127.0.0.1', sender: batch@example.com}\n"
JOB = """\
description: Settle book NUMBER
parameters: {clients: {type: list, value: [aNUMBER, b]}}
triggers: {close: {type: cron, expression: MINUTE 18 * * *, start: 2099-01-01, calendar: weekdays}}
steps:
  - {id: count, sql: "select count(*) from breaks_NUMBER", connection: books, shape: value, set: {breaks: "${result}"}}
  - if: ${breaks > NUMBER}
    then:
      - {id: warn, type: mail, to: ops@example.com, subject: "${breaks} breaks in NUMBER", body: Look at NUMBER.}
    else:
      - parallel:
          - [{id: fees, type: http, url: /fees/NUMBER, method: POST, retries: RETRIES}]
          - [{id: pack, bash: "tar czf NUMBER.tgz *.csv"}]
      - {for_each: clients, as: client, width: 5, steps: [{id: report, call: job-0}]}
"""


def write_jobs(folder, jobs, retries):
    folder.mkdir(exist_ok=True)
    (folder / "connections.yaml").write_text(CONNECTIONS)
    for number in range(jobs):
        text = JOB.replace("NUMBER", str(number)).replace("MINUTE", str(number % 60))
        (folder / f"job-{number}.yaml").write_text(text.replace("RETRIES", str(retries)))


async def timed(server, arguments, expected):
    def used():
        return sum(psutil.Process().cpu_times()[2:4]), sum(psutil.Process(server.process.pid).cpu_times()[:2])

    environment = server.environment | {"BATONFLOW_URL": server.url, "BATONFLOW_TOKEN": server.token}
    before, start = used(), time.perf_counter()
    command = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "batonflow", *arguments, env=environment, stdout=asyncio.subprocess.PIPE
    )
    output = (await command.communicate())[0].decode()
    assert output.splitlines()[-1].startswith(expected), output[-2000:]
    return time.perf_counter() - start, *(now - then for now, then in zip(used(), before, strict=True))


async def measure(jobs, repeats):
    figures = defaultdict(list)
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "jobs")
            write_jobs(folder, jobs, retries=2)
            async with Embedded(Path(scratch)) as server:
                figures["validate"].append(await timed(server, ["validate", folder], "0 errors, 0 warnings"))
                figures["apply, all new"].append(await timed(server, ["apply", folder], f"{2 * jobs + 2} changed"))
                figures["apply, none changed"].append(await timed(server, ["apply", folder], "0 changed"))
                write_jobs(folder, jobs, retries=3)
                figures["apply, every flow changed"].append(await timed(server, ["apply", folder], f"{jobs} changed"))
    for command, turns in figures.items():
        medians = (round(statistics.median(each), 2) for each in zip(*turns, strict=True))
        names = ("seconds", "command_cpu_seconds", "server_cpu_seconds")
        print(json.dumps({"command": command, "jobs": jobs} | dict(zip(names, medians, strict=True))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    asyncio.run(measure(options.jobs, options.repeats))
