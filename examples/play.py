"""Runs an example to its end against the stand-ins. Other options, such as --json, go to `batonflow run`."""

import argparse
import asyncio
import signal
import sys
import tempfile
import textwrap
from datetime import date
from pathlib import Path

from stand_ins.broker import EXAMPLES, Broker

NODES = sorted(file.stem for file in (EXAMPLES / "nodes").glob("*.bpmn"))


def deliveries(broker):
    for file in sorted(broker.exchange.inbox.iterdir()):
        yield f"The exchange received /in/{file.name}"
    for mail in broker.mail.received:
        yield f"Mail to {mail['To']}: {mail['Subject']}"
        lines = [*mail.get_body(["plain"]).get_content().splitlines()]
        lines += [f"Attached: {part.get_filename()}" for part in mail.iter_attachments()]
        yield textwrap.indent("\n".join(filter(None, lines)), "    ")
    for text in broker.services.chat:
        yield f"Chat: {text}"


async def play(job, day, options):
    with tempfile.TemporaryDirectory(prefix="batonflow-example-") as folder:
        async with Broker(Path(folder)).serving() as broker:
            broker.close_day(int(f"{day:%Y%m%d}"))
            definitions = broker.definitions("nodes" if job in NODES else job)
            run = await broker.batonflow("run", definitions, "--job", job, "--business-date", str(day), *options)
            for stop in (signal.SIGINT, signal.SIGTERM):  # the stand-ins stay until the run has stopped
                signal.signal(stop, lambda *_: run.terminate())
            await run.wait()
            if lines := list(deliveries(broker)):
                print("", *lines, sep="\n", file=sys.stderr if "--json" in options else sys.stdout)
            return run.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--job", choices=["end-of-day", *NODES], default="end-of-day")
    parser.add_argument("--business-date", type=date.fromisoformat, default="2025-09-30", metavar="DATE")
    arguments, others = parser.parse_known_args()
    sys.exit(asyncio.run(play(arguments.job, arguments.business_date, others)))
