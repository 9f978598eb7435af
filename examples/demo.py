"""Serves the two nights and their stand-ins until Ctrl-C, with a few runs to explore. Nothing is kept."""

import argparse
import asyncio
import functools
import re
import secrets
import signal
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

from stand_ins import fund
from stand_ins.broker import Broker

JOB = "end-of-day"
WELCOME = """
  Console   {url}
  Log in    {link}

  A broker's night, the job end-of-day:
  2025-09-26  succeeded
  2025-09-29  found a break, and mailed operations
  2025-09-30  failed, as the fee service was down. It is back: retry "Charge fees"
  2025-10-09  waits for its conditions. Press Enter here to meet them

  A fund's night, the 14 jobs of the project fund:
  2025-09-29  succeeded
  2025-09-30  succeeded, and then a corrected clearing file came. Redo what it affects:
              batonflow redo clearing --business-date 2025-09-30

Commands such as `batonflow runs` find this server. Ctrl-C stops it and deletes its data.
"""


async def greeting(server, log):
    """The server's address, and its link for making the first user."""
    while server.returncode is None:
        if found := re.search(r"(http://\S+)/#/setup\S+(?=\n)", log.read_text("utf-8")):
            return found[1], found[0]
        await asyncio.sleep(0.05)
    raise RuntimeError(log.read_text("utf-8"))


async def run_command(broker, env, *arguments, exits=0):
    process = await broker.batonflow(*arguments, env=env, stdout=DEVNULL, stderr=PIPE)
    _, errors = await process.communicate()
    if process.returncode != exits:
        raise RuntimeError(f"batonflow {arguments[0]} ended with {process.returncode}: {errors.decode()}")


async def make_history(broker, env):
    command = functools.partial(run_command, broker, env)
    for example in (JOB, "fund-night"):
        await command("apply", broker.definitions(example))
    await command("channels", "set", "on-call", "mail", "--to", "on-call@broker.example")
    await asyncio.gather(play_settlement(broker, command), play_fund(broker, command))


async def play_fund(broker, command):
    await command("mark-done", "dealing", "--business-date", "2025-09-26", "--no-dependants", "--reason", "Opening day")
    for day, files in fund.FILES.items():
        broker.fund.send(day, **files)
    dates = "--from", "2025-09-29", "--to", "2025-09-30"
    triggered = "clearing", "prices", "orders", "fee-invoice"
    await asyncio.gather(*(command("backfill", job, *dates, "--dependants") for job in triggered))
    while not (broker.exchange.inbox / "nav_20250930.csv").exists():
        await asyncio.sleep(0.2)
    broker.fund.send(20250930, clearing=fund.CORRECTED_CLEARING)


async def play_settlement(broker, command):
    for day in (20250926, 20250929, 20250930):
        broker.close_day(day)
    broker.services.settles_short_on.add(20250929)
    broker.services.fees_down_for.add(20250930)
    await command("backfill", JOB, "--from", "2025-09-26", "--to", "2025-09-30", exits=1)
    broker.services.fees_down_for.clear()
    await command("start", JOB, "--business-date", "2025-10-09")


def close_day_on_enter(broker):
    loop = asyncio.get_running_loop()

    def on_input():
        loop.remove_reader(sys.stdin)
        if sys.stdin.readline():
            broker.close_day(20251009)
            print("The books are closed, and the clearing file and the risk flag are there.", flush=True)

    if sys.stdin.isatty():
        loop.add_reader(sys.stdin, on_input)


async def serve(broker, listen):
    log, env = broker.folder / "server.log", {"BATONFLOW_TOKEN": secrets.token_hex(24)}
    options = ["--data", broker.folder / "data", "--listen", listen, "--grace", "0"]
    with log.open("wb") as output:
        server = await broker.batonflow("serve", *options, env=env, stdin=DEVNULL, stdout=output, stderr=output)
    try:
        url, link = await greeting(server, log)
        print("Playing a broker's and a fund's nights...", flush=True)
        await make_history(broker, env | {"BATONFLOW_URL": url})
        print(WELCOME.format(url=url, link=link), flush=True)
        close_day_on_enter(broker)
        if await server.wait():
            raise RuntimeError(log.read_text("utf-8"))
    finally:
        if server.returncode is None:
            server.terminate()
            await server.wait()


async def main(listen):
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(stop, asyncio.current_task().cancel)
    with tempfile.TemporaryDirectory(prefix="batonflow-demo-") as folder:
        async with Broker(Path(folder)).serving() as broker:
            try:
                await serve(broker, listen)
            except RuntimeError as error:
                return str(error).strip()
            except asyncio.CancelledError:
                return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listen", default="127.0.0.1:0", metavar="HOST:PORT", help="by default, a free loopback port")
    sys.exit(asyncio.run(main(parser.parse_args().listen)))
