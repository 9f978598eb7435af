"""A fund's two nights, on the example's own definitions, with a clearing file that is corrected afterwards.

The expected figures are worked out here in decimals, from the files alone.
"""

import contextlib
import csv
import sqlite3
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal

import psutil
import pytest

from examples.stand_ins import fund
from examples.stand_ins.broker import Broker
from tests.acceptance.cluster import Cluster
from tests.support.stacks import eventually

MONDAY, TUESDAY, DATE = 20250929, 20250930, "2025-09-30"
PATIENCE_SECONDS = 90
WRITTEN_TABLES = ["trade", "price", "subscription", "position", "cash", "holding", "fee", "nav", "deal", "closing"]
UNAFFECTED = {"prices", "orders", "price-check"}


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def rounded(amount, places):
    return amount.quantize(Decimal(10) ** -places, ROUND_HALF_UP)


def expected_reports(files_by_day):
    """What each outside party should hold about the last of these days."""
    positions, units = Counter(fund.OPENING_POSITIONS), fund.OPENING_UNITS
    cash, fees = Decimal(fund.OPENING_CASH_CENTS) / 100, 0
    for files in files_by_day.values():
        for trade in rows(files["clearing"]):
            positions[trade["symbol"]] += int(trade["quantity"])
            cash -= int(trade["quantity"]) * Decimal(trade["price"])
        values = {row["symbol"]: positions[row["symbol"]] * Decimal(row["price"]) for row in rows(files["prices"])}
        fee = rounded((cash + sum(values.values())) * Decimal("0.012") / 365, 2)
        net = cash + sum(values.values()) - fee
        per_unit = rounded(net / units, 4)
        orders = {row["investor"]: Decimal(row["amount"]) for row in rows(files["orders"])}
        issued = {investor: int(amount / per_unit) for investor, amount in orders.items()}
        cash, units, fees = cash - fee + sum(orders.values()), units + sum(issued.values()), fees + fee
    largest = max(values, key=values.get)
    return {
        "exchange": (str(net), str(per_unit)),
        "registrar": issued,
        "compliance": f"The largest holding is {largest}, at {rounded(values[largest] / net * 100, 2)}% of net assets.",
        "finance": f"The management fee comes to {fees}.",
        "closing": (cash * 100, units),
    }


@pytest.mark.timeout(300)
async def test_a_corrected_clearing_file_is_redone_once_through_a_crash(cli):
    async with Broker(cli.folder).serving() as broker, Cluster(cli, "2025-09-29 15:00") as cluster:
        night = Night(broker, cluster)
        await night.set_up()
        await night.play("2025-09-29", MONDAY, jobs=13)
        night.forget_effects()
        await night.play(DATE, TUESDAY, jobs=14)
        first, first_effects = expected_reports(fund.FILES), night.effects()
        assert night.reports() == first

        night.forget_effects()
        await night.the_file_is_replaced_and_nothing_runs_unasked()
        await night.redo_while_a_server_dies()
        corrected = {**fund.FILES[TUESDAY], "clearing": fund.CORRECTED_CLEARING}
        second = expected_reports({**fund.FILES, TUESDAY: corrected})
        assert night.reports() == second
        assert all(first[party] != second[party] for party in first)

        once_more = {name: count for name, count in first_effects.items() if name not in ("price", "subscription")}
        del once_more["desk@broker.example"]
        assert night.effects() == once_more | {"trade": len(rows(fund.CORRECTED_CLEARING))}
        assert [once_more[name] for name in once_more if "@" in name or name in ("upload", "nav")] == [1] * 5
        runs = (await cluster.api.get("runs", business_date=DATE))["items"]
        assert Counter(run["job"] for run in runs) == {job: 1 if job in UNAFFECTED else 2 for job in await night.day()}


class Night:
    def __init__(self, broker, cluster):
        self.broker, self.cluster, self.api, self.books = broker, cluster, cluster.api, broker.fund.books

    async def command(self, *arguments):
        return await self.cluster.command(*arguments, env=self.broker.secrets)

    async def day(self, date=DATE):
        return {job["job"]: job for job in (await self.api.get(f"days/{date}"))["jobs"]}

    async def until(self, check, date=DATE):
        async def look():
            return check(await self.day(date))

        await eventually(look, PATIENCE_SECONDS)

    async def set_up(self):
        self.books.execute("create table written (name)")
        for name in WRITTEN_TABLES:
            self.books.execute(
                f"create trigger spy_{name} after insert on {name} begin insert into written values ('{name}'); end"
            )
        await self.command("apply", self.broker.definitions("fund-night"))
        await self.command("mark-done", "dealing", "--business-date", "2025-09-26", "--no-dependants")
        assert (await self.api.get("runs"))["items"] == []

    async def play(self, date, day, jobs):
        self.cluster.set_clock(f"{date} 15:30")
        await self.until(lambda seen: seen["prices"]["run"] and seen["orders"]["run"], date)
        self.cluster.set_clock(f"{date} 18:00")
        self.broker.fund.send(day, **fund.FILES[day])
        await self.until(lambda seen: [job["state"] for job in seen.values()] == ["succeeded"] * jobs, date)

    def forget_effects(self):
        self.books.execute("delete from written")
        self.broker.mail.received.clear()
        self.broker.exchange.uploads = 0

    def effects(self):
        """The rows that were committed to each table, the mails to each address, and the uploads."""
        written = Counter(name for (name,) in self.books.execute("select name from written"))
        mails = Counter(mail["To"] for mail in self.broker.mail.received)
        return dict(written + mails + Counter(upload=self.broker.exchange.uploads))

    def reports(self):
        mails = {mail["To"].partition("@")[0]: mail for mail in self.broker.mail.received}
        [published] = rows((self.broker.exchange.inbox / f"nav_{TUESDAY}.csv").read_text("utf-8-sig"))
        [attached] = mails["registrar"].iter_attachments()
        return {
            "exchange": (published["net_assets"], published["per_unit"]),
            "registrar": {row["investor"]: int(row["units"]) for row in rows(attached.get_content())},
            **{name: mails[name].get_body(["plain"]).get_content().strip() for name in ("compliance", "finance")},
            "closing": self.books.execute("select cash_cents, units from closing where day = ?", TUESDAY)[0],
        }

    async def the_file_is_replaced_and_nothing_runs_unasked(self):
        self.broker.fund.send(TUESDAY, clearing=fund.CORRECTED_CLEARING, prices=fund.FILES[TUESDAY]["prices"])
        await self.until(lambda seen: seen["clearing"]["inputs_changed"])
        assert f"batonflow redo clearing --business-date {DATE}" in await self.command("alerts")
        planned = await self.api.post("jobs/clearing/redo", {"business_date": DATE, "dry_run": True})
        assert {item["job"] for item in planned["items"]} == (await self.day()).keys() - UNAFFECTED
        assert self.effects() == {}

    async def redo_while_a_server_dies(self):
        """The server dies inside the transaction of `nav`, which waits for our lock on the books."""
        await self.command("holds", "add", "nav", DATE, "start")
        await self.command("holds", "add", "fee-invoice", DATE, "add")
        await self.command("redo", "clearing", "--business-date", DATE, "--reason", "corrected", "--yes", "--detach")
        await self.until(lambda seen: seen["nav"]["state"] == seen["fee-invoice"]["state"] == "running")
        with contextlib.closing(sqlite3.connect(self.books.path)) as lock:
            lock.execute("begin immediate")
            await self.command("holds", "release", "nav", DATE, "start")
            await (await eventually(self.server_at_the_books, PATIENCE_SECONDS)).kill()
        await self.until(lambda seen: seen["nav"]["state"] == "succeeded")
        await self.command("holds", "release", "fee-invoice", DATE, "add")
        [redo] = (await self.api.get("redos"))["items"]
        await self.command("redo", "--watch", redo["id"])
        day = await self.day()
        assert {(job["state"], job["inputs_changed"]) for job in day.values()} == {("succeeded", None)}
        [visit] = [each for each in (await self.api.get(f"runs/{day['nav']['run']}"))["nodes"] if each["id"] == "sql"]
        assert len(visit["attempts"]) == 2
        assert (await self.api.get("resources"))["items"][0]["held"] == 0

    def server_at_the_books(self):
        for node in self.cluster.nodes:
            if any(file.path == str(self.books.path) for file in psutil.Process(node.process.pid).open_files()):
                return node
        return None
