"""Tasks in a row and jobs in a row, on Batonflow and then on Airflow. Prints one JSON line for each.

    make bench PEERS=airflow

scripts  one flow of --scripts Python tasks, each printing a line. Batonflow starts an interpreter for each, and Airflow
         runs a PythonOperator, which needs none
jobs     --chain jobs of one empty task, each started by the last: by `after`, and by Airflow's assets

Both run on PostgreSQL with their default settings, so Airflow has its LocalExecutor. A time goes from the first run's
start to the last run's end, as the runs record them, and is the median of --repeats.
"""

import argparse
import asyncio
import base64
import contextlib
import json
import secrets
import shutil
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import aiohttp
import asyncpg
from day import Server, handover, seconds_of
from stack import HOST, Stack, free_port, retry

from tests.support.diagrams import chain, script

DAGS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Asset, chain

with DAG("scripts"):
    chain(*(PythonOperator(task_id=f"step{{n}}", python_callable=lambda: print("posted")) for n in range({scripts})))
for n in range({chain}):
    with DAG(f"link{{n}}", schedule=[Asset(f"done{{n - 1}}")] if n else None):
        EmptyOperator(task_id="work", outlets=[Asset(f"done{{n}}")])
"""
ENDED = "SELECT state, start_date, end_date FROM dag_run WHERE id > $1 AND state IN ('success', 'failed')"


@contextlib.contextmanager
def fresh_stack():
    stack = Stack()
    try:
        yield stack
    finally:
        stack.kill()
        shutil.rmtree(stack.dir)


async def on_batonflow(stack, options):
    async with aiohttp.ClientSession() as session:
        server = Server(stack, session)
        await server.start("cluster")
        flow = chain(*(script(f"step{number}", "print('posted')", "python") for number in range(options.scripts)))
        await server.call("POST", "apply", {"jobs": {"job": {}}, "flows": {"job": base64.b64encode(flow).decode()}})
        runs = [await server.call("POST", "jobs/job/runs?wait=600", {}) for _ in range(options.repeats)]
        assert all(run["status"] == "succeeded" for run in runs)
        times = [seconds_of(run["ended_at"]) - seconds_of(run["started_at"]) for run in runs]
        chained = await handover(server, argparse.Namespace(chain=options.chain, dates=options.repeats))
    return {"scripts": statistics.median(times), "jobs": chained["chain_p50_s"]}


async def on_airflow(stack, options):
    url, port, home = await stack.postgres(), free_port(), Path(stack.dir, "airflow")
    (home / "dags").mkdir(parents=True)
    (home / "dags/bench.py").write_text(DAGS.format(**vars(options)))
    settings = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url.replace("postgresql://", "postgresql+psycopg2://"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
    }

    def airflow(*arguments):
        return stack.spawn(options.airflow, *arguments, env=settings)

    async def finish(*arguments):
        assert await asyncio.to_thread(airflow(*arguments).wait) == 0, arguments

    async def is_ready():
        assert await database.fetchval("SELECT count(*) FROM dag") == options.chain + 1
        (await asyncio.open_connection(HOST, port))[1].close()

    async def seconds_for(first, runs):
        await stack.settle()
        before = await database.fetchval("SELECT coalesce(max(id), 0) FROM dag_run")
        await finish("dags", "trigger", first)
        async with asyncio.timeout(900):
            while len(ended := await database.fetch(ENDED, before)) < runs:
                await asyncio.sleep(1)
        states, starts, ends = zip(*ended, strict=True)
        assert set(states) == {"success"}, states
        return (max(ends) - min(starts)).total_seconds()

    await finish("db", "migrate")
    airflow("api-server", "--host", HOST, "--port", port)
    airflow("dag-processor")
    airflow("scheduler", "--skip-serve-logs")
    database = await asyncpg.connect(url)
    try:
        await retry(is_ready, 300)
        return {
            name: statistics.median([await seconds_for(*what) for _ in range(options.repeats)])
            for name, what in (("scripts", ("scripts", 1)), ("jobs", ("link0", options.chain)))
        }
    finally:
        await database.close()


async def main(options):
    with fresh_stack() as stack:
        ours = await on_batonflow(stack, options)
    with fresh_stack() as stack:
        theirs = await on_airflow(stack, options)
    for name, seconds in ours.items():
        figures = {"batonflow_seconds": seconds, "airflow_seconds": theirs[name], "ratio": theirs[name] / seconds}
        print(json.dumps({"measure": name} | {figure: round(value, 3) for figure, value in figures.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("airflow", type=lambda path: Path(path).absolute(), help="Airflow's command")
    for option, default in {"scripts": 40, "chain": 20, "repeats": 3}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    asyncio.run(main(parser.parse_args()))
