"""Compare the load node with each database's own tools. Prints one JSON line for each case.

    python benchmarks/load.py [--rows N] [--repeats N] [--case NAME]...

It starts its own PostgreSQL, MariaDB and server. A load is timed from the request that starts its run to the reply, and
the table's contents are then compared with the other tool's. `other_run_ms` is how long a run of one step takes while
the load goes on. The case `pgloader` needs Debian's package of that name, and `xlsx` needs pandas.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(ROOT := Path(__file__).resolve().parents[1]))

import psutil
import xlsxwriter

from benchmarks.stack import free_port
from tests.support.diagrams import chain, task
from tests.support.loads import dbf_header, padded
from tests.support.mariadb import MariaDB
from tests.support.servers import HOST, Postgres, Process

# The most that the node may take, as a share of the other tool's time.
TARGETS = {"csv": 2, "pgloader": 0.2, "fixed": 3, "dbf": 3, "mariadb": 2, "query": 1.5, "xlsx": 0.5}
TABLE = """create table {} (id bigint, account varchar(12), name varchar(20), symbol varchar(6), quantity int,
    amount decimal(16,2), day date)"""
FIELDS = [("id", "N", 10), ("account", "C", 12), ("name", "C", 20), ("symbol", "C", 6), ("quantity", "N", 8)]
FIELDS += [("amount", "N", 16), ("day", "C", 10)]
CONTENTS = "select count(*), sum(id), sum(amount), sum(quantity), max(name), min(symbol), max(day) from trade"
NAMES = ["平安银行", "贵州茅台", "宁德时代", "招商银行股份"]
PANDAS = """
import io, subprocess, sys, pandas
rows = pandas.read_excel(sys.argv[1], dtype={"symbol": str}).to_csv(index=False).encode()
subprocess.run(["psql", "-Xq", sys.argv[2], "-c", "copy trade from stdin csv header"], input=rows, check=True)
"""
PGLOADER = """load csv from '{}' with encoding gbk into {}?sslmode=disable target table trade
    with skip header = 1, fields terminated by ',';"""
MOST_XLSX_ROWS = 200_000


def rows(count):
    for n in range(count):
        amount = f"{n * 7919 % 10**7}.{n % 100:02}"
        yield [str(n), f"A{n * 31 % 10**9:09}", NAMES[n % 4], f"{n % 5000:06}", str(n % 9900), amount, "2025-09-30"]


def write(path, count):
    if path.exists():
        return path
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, [name for name, *_ in FIELDS])
            for n, row in enumerate(rows(count), 1):
                sheet.write_row(n, 0, [float(c) if f[1] == "N" else c for c, f in zip(row, FIELDS, strict=True)])
        return path
    with path.open("wb") as file:
        if path.suffix == ".csv":
            file.write(",".join(name for name, *_ in FIELDS).encode() + b"\n")
            file.writelines((",".join(row) + "\n").encode("gbk") for row in rows(count))
        elif path.suffix == ".dbf":
            file.write(dbf_header(FIELDS, count))
            file.writelines(b" " + padded(row, FIELDS) for row in rows(count))
        else:
            file.writelines(padded(row, FIELDS) + b"\r\n" for row in rows(count))
    return path


class Server:
    def __init__(self, folder):
        port = free_port()
        self._url = f"http://{HOST}:{port}/api/v1/"
        command = [sys.executable, "-m", "batonflow", "serve", "--listen", f"{HOST}:{port}", "--data", folder / "data"]
        environment = os.environ | {"BATONFLOW_TOKEN": "benchmark-token-0123456789", "PYTHONPATH": str(ROOT)}
        self._headers = {"Authorization": f"Bearer {environment['BATONFLOW_TOKEN']}"}
        self.process = Process(command, folder / "log", env=environment)
        self.process.wait_for_port(port)
        self.usage = psutil.Process(self.process.pid)

    def call(self, method, path, body):
        kind, data = ("xml", body) if isinstance(body, bytes) else ("json", json.dumps(body).encode())
        headers = self._headers | {"Content-Type": f"application/{kind}"}
        with urllib.request.urlopen(urllib.request.Request(self._url + path, data, headers, method=method)) as reply:
            return json.load(reply)

    def run(self, job):
        began = time.perf_counter()
        run = self.call("POST", f"jobs/{job}/runs?wait=600", {})
        assert run["status"] == "succeeded", run
        return time.perf_counter() - began

    def load(self):
        """Its seconds, the server's CPU seconds, and the seconds of each other run meanwhile."""
        others, cpu = [], sum(self.usage.cpu_times()[:2])
        with ThreadPoolExecutor(1) as thread:
            loading = thread.submit(self.run, "load")
            while not loading.done():
                others.append(self.run("other"))
                time.sleep(0.1)
        return loading.result(), sum(self.usage.cpu_times()[:2]) - cpu, others


def cpu_seconds(pid, *, living=True):
    """Of a process, with the children that have ended and, if `living`, the others."""
    root = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in [root, *(root.children() if living else ())])


def prepare(case, count, folder, postgres, mariadb):
    """The node's inputs, and the other tool's command."""
    psql, url = f"psql -Xq -v ON_ERROR_STOP=1 {postgres.url} -c", postgres.url
    if case == "xlsx":
        path = write(folder / "trades.xlsx", count)
        return {"file": str(path)}, [sys.executable, "-c", PANDAS, path, url]
    csv = write(folder / "trades.csv", count)
    inputs = {"file": str(csv), "encoding": "gbk"}
    command = f"""{psql} "\\copy trade from '{csv}' csv header encoding 'gbk'" """
    if case == "fixed":
        ends = [sum(size for *_, size in FIELDS[: at + 1]) for at in range(len(FIELDS))]
        ranges = {name: f"bytes {end - size + 1}-{end}" for (name, _, size), end in zip(FIELDS, ends, strict=True)}
        inputs |= {"file": str(write(folder / "trades.txt", count)), "columns": json.dumps(ranges)}
    elif case == "dbf":
        inputs = {"file": str(write(folder / "trades.dbf", count))}
    elif case == "pgloader":
        (folder / "trades.load").write_text(PGLOADER.format(csv, url))
        return inputs, ["pgloader", "--quiet", "--root-dir", folder, folder / "trades.load"]
    elif case == "mariadb":
        load = (
            f"load data local infile '{csv}' into table trade character set gbk fields terminated by ',' ignore 1 lines"
        )
        client = ["mariadb", "--no-defaults", "-uroot", f"-h{HOST}", f"-P{mariadb.port}", "--local-infile"]
        return inputs | {"connection": "mariadb"}, [*client, "books", "-e", load]
    elif case == "query":
        postgres.sql(TABLE.format("origin"))
        subprocess.run(command.replace("copy trade", "copy origin"), shell=True, check=True)
        postgres.sql("vacuum origin")
        inputs = {"source": "postgres", "query": "select * from origin"}
        command = f"{psql} 'copy origin to stdout' | {psql} 'copy trade from stdin'"
    return inputs, ["sh", "-c", command]


def measure(case, options, folder, postgres, mariadb):
    count = min(options.rows, MOST_XLSX_ROWS) if case == "xlsx" else options.rows
    inputs, command = prepare(case, count, folder, postgres, mariadb)
    sql = (lambda text: mariadb.sql(f"use books; {text}")) if case == "mariadb" else postgres.sql
    with contextlib.ExitStack() as stack:
        server = Server(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(server.process.stop)
        server.call("PUT", "connections/postgres", {"url": postgres.url})
        if mariadb:
            server.call("PUT", "connections/mariadb", {"url": f"mysql://root@{HOST}:{mariadb.port}/books"})
        server.call("PUT", "jobs/other/flow", chain(task("a")))
        warm_up = {"connection": "postgres", "table": "trade", "source": "postgres", "query": "select 1 as id"}
        server.call("PUT", "jobs/load/flow", chain(task("a", "load", warm_up)))
        server.run("load")
        alone = [server.run("other") for _ in range(20)]
        inputs = {"connection": "postgres", "table": "trade", "expect_rows": str(count)} | inputs
        server.call("PUT", "jobs/load/flow", chain(task("a", "load", inputs)))
        loads, tools, node_cpu, tool_cpu = [], [], [], []
        database = (mariadb if case == "mariadb" else postgres).process.pid

        def spent():
            time.sleep(0.2)  # for a session that has just ended to be counted
            return cpu_seconds(database) + cpu_seconds(os.getpid(), living=False)

        for _ in range(options.repeats):
            sql("truncate trade")
            before, began = spent(), time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            tools.append(time.perf_counter() - began)
            tool_cpu.append(spent() - before)
            expected = sql(CONTENTS)
            sql("truncate trade")
            before = spent()
            loads.append(server.load())
            node_cpu.append(spent() - before)
            assert sql(CONTENTS) == expected, (sql(CONTENTS), expected)
        peak_kib = Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    node, tool = statistics.median(each[0] for each in loads), statistics.median(tools)
    others = [seconds for each in loads for seconds in each[2]]
    times = {"alone": statistics.median(alone), "median": statistics.median(others), "worst": max(others)}
    return {
        "case": case,
        "rows": count,
        "node_seconds": round(node, 2),
        "tool_seconds": round(tool, 2),
        "ratio": round(node / tool, 2),
        "target": TARGETS[case],
        "server_cpu_seconds": round(statistics.median(each[1] for each in loads), 2),
        "database_cpu_seconds": round(statistics.median(node_cpu), 2),
        "tool_and_database_cpu_seconds": round(statistics.median(tool_cpu), 2),
        "server_peak_mib": int(peak_kib) // 1024,
        "other_run_ms": {name: round(seconds * 1000) for name, seconds in times.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--case", action="append", choices=TARGETS)
    options = parser.parse_args()
    cases = options.case or list(TARGETS)
    lacking = {"pgloader": not shutil.which("pgloader"), "xlsx": not find_spec("pandas")}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(max_wal_size="8GB"))
        postgres.sql(TABLE.format("trade"))
        if mariadb := stack.enter_context(MariaDB()) if "mariadb" in cases else None:
            mariadb.sql(f"create database books; use books; {TABLE.format('trade')}")
        for case in cases:
            skipped = {"case": case, "skipped": "its other tool is not installed"}
            print(
                json.dumps(skipped if lacking.get(case) else measure(case, options, folder, postgres, mariadb)),
                flush=True,
            )


if __name__ == "__main__":
    main()
