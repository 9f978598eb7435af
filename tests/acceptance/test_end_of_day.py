"""A broker's worst quarter end, on the example's own definitions.

Tuesday 2025-09-30 ends a quarter. Sunday the 28th is a make-up working day on which the exchange stays shut, as it does
from 1 to 8 October. People act through the command line; the test watches through the API and the stand-ins.
"""

import asyncio
import csv
import json
import re
import tarfile
from datetime import datetime

import pytest

from examples.stand_ins.broker import Broker
from examples.stand_ins.exchange import clearing_file
from tests.acceptance.cluster import SHANGHAI, Cluster
from tests.support.callers import PASSWORD, new_user
from tests.support.stacks import TOKEN, eventually, states, visit_of

JOB, DATE, DAY = "end-of-day", "2025-09-30", 20250930
TRADES = 5
PATIENCE_SECONDS = 60


@pytest.mark.timeout(300)
async def test_a_quarter_end_night(cli):
    async with Broker(cli.folder).serving() as broker, Cluster(cli, "2025-09-28 09:00") as cluster:
        night = Night(broker, cluster)
        await night.set_up()
        await night.the_trigger_follows_the_exchange()
        await night.one_run_awaits_its_inputs()
        await night.fees_fail_while_settlement_carries_on()
        await night.everything_dies_while_settlement_waits()
        await night.the_held_upload_misses_the_deadline()
        await night.the_upload_is_killed_after_midnight()
        await night.the_report_is_right()
        await night.a_rerun_leaves_both_histories()
        await night.a_backfill_makes_up_two_days()
        await night.the_next_fire_is_after_the_holiday()
        await night.an_auditor_sees_it_all()


def in_shanghai(moment):
    return f"{datetime.fromisoformat(moment).astimezone(SHANGHAI):%Y-%m-%d %H:%M}"


def attempts(run, node):
    return [attempt["state"] for visit in run["nodes"] if visit["id"] == node for attempt in visit["attempts"]]


def text_of(mail):
    return mail.get_body(["plain"]).get_content()


class Night:
    def __init__(self, broker, cluster):
        self.broker, self.cluster, self.api = broker, cluster, cluster.api
        self.exchange, self.services = broker.exchange, broker.services

    async def command(self, *arguments, token=TOKEN):
        return await self.cluster.command(*arguments, env={"BATONFLOW_TOKEN": token, **self.broker.secrets})

    async def operate(self, *arguments):
        return await self.command(*arguments, token=self.operator_token)

    async def until(self, check):
        self.run = await self.api.until(self.run, check, PATIENCE_SECONDS)

    async def runs(self, **filters):
        return (await self.api.get("runs", job=JOB, **filters))["items"]

    async def first_fire(self, **trigger):
        preview = await self.api.post("preview/trigger", {"trigger": {**trigger, "timezone": "Asia/Shanghai"}})
        return in_shanghai(preview["next"][0])

    def mails_to(self, name):
        return [mail for mail in self.broker.mail.received if f"{name}@broker.example" in mail["To"]]

    async def alert_mail(self, number):
        await eventually(lambda: len(self.mails_to("on-call")) >= number, PATIENCE_SECONDS)
        assert len(self.mails_to("on-call")) == number
        return text_of(self.mails_to("on-call")[-1])

    def rows_ever_loaded(self):
        return self.broker.books.execute("select count(*) from loaded where day = ?", DAY)[0][0]

    async def hire(self, name, role):
        user = await new_user(self.api.at(self.cluster.nodes[0]), name, role)
        return user, (await user.post("tokens", {"name": "desk"}))["token"]

    async def set_up(self):
        books = self.broker.books
        books.execute("create table loaded (day)")
        books.execute("create trigger spy after insert on trade begin insert into loaded values (new.day); end")
        await self.command("apply", self.broker.definitions(JOB))
        await self.command("channels", "set", "on-call", "mail", "--to", "on-call@broker.example")
        _, self.operator_token = await self.hire("li", "operator")

    async def the_trigger_follows_the_exchange(self):
        [trigger] = (await self.api.get(f"jobs/{JOB}/triggers", count=3))["items"]
        assert list(map(in_shanghai, trigger["next"])) == ["2025-09-29 15:30", "2025-09-30 15:30", "2025-10-09 15:30"]
        assert await self.first_fire(type="cron", expression="30 15 * * *", calendar="CN") == "2025-09-28 15:30"
        last_of_quarter = {"type": "calendar_offset", "unit": "quarter", "reversed": True, "time_of_day": "15:30"}
        assert await self.first_fire(**last_of_quarter, calendar="XSHG") == "2025-09-30 15:30"

        # Sunday's 15:30 passes with the trigger active. Monday is sat out, which leaves it to the backfill.
        self.cluster.set_clock("2025-09-28 15:30")
        await asyncio.sleep(0.5)
        await self.operate("triggers", "pause", JOB, "--reason", "the books are being moved")
        self.cluster.set_clock("2025-09-29 18:00")
        assert "2025-09-29" in await self.alert_mail(1)
        self.cluster.set_clock("2025-09-30 15:00")
        await self.operate("triggers", "resume", JOB)
        await self.operate("holds", "add", JOB, DATE, "upload", "--reason", "quarter-end review")
        assert await self.runs() == []

        self.cluster.set_clock("2025-09-30 15:30")
        [self.run] = await eventually(self.runs, PATIENCE_SECONDS)
        assert (self.run["business_date"], in_shanghai(self.run["scheduled_at"])) == (DATE, "2025-09-30 15:30")
        await self.until(lambda run: run["awaited"])
        dates = {"day": DAY, "previous_day": 20250929, "value_day": 20251009, "quarter_end": DAY}
        assert self.run["variables"] == dates

    async def one_run_awaits_its_inputs(self):
        async def conditions():
            return {item["name"]: item for item in (await self.api.get(f"runs/{self.run['id']}/conditions"))["items"]}

        async def only_the_file_is_awaited():
            seen = await conditions()
            unmet = [name for name in seen if seen[name]["state"] != "met"]
            return unmet == ["clearing_file"] and "still changing" in seen["clearing_file"]["seen"]

        await self.until(lambda run: len(run["awaited"]) == 3)
        shown = await self.operate("show", self.run["id"])
        assert "pending" in shown
        assert re.search(r"(?m)^books_closed +waiting .*closed_day", shown)
        assert re.search(r"(?m)^clearing_file +waiting .*/out/清算_20250930.csv", shown)
        assert re.search(r"(?m)^risk_sign_off +waiting .*/flags/risk_20250930.ok", shown)

        self.services.fees_down_for.add(DAY)
        self.services.calls_back = False
        content = clearing_file(DAY)
        with self.broker.clearing_path(DAY).open("wb", buffering=0) as file:

            async def trickle():
                for byte in content:
                    file.write(bytes([byte]))
                    await asyncio.sleep(0.2)

            upload = asyncio.create_task(trickle())
            self.broker.close_books(DAY)
            self.broker.sign_off_risk(DAY)
            await eventually(only_the_file_is_awaited, PATIENCE_SECONDS)
            await asyncio.sleep(3)  # longer than the file must stand still
            run = await self.api.run(self.run)
            assert (run["status"], run["nodes"]) == ("pending", [])
            upload.cancel()
            file.write(content[file.tell() :])

    async def fees_fail_while_settlement_carries_on(self):
        await self.until(lambda run: states(run, "fees") == ["failed"] and states(run, "settle") == ["waiting"])
        assert self.run["status"] == "running"
        assert self.services.fee_requests == [DAY] * 3
        alert = await self.alert_mail(2)
        assert "fees" in alert and "the fee schedule is locked" in alert

        self.services.fees_down_for.clear()
        await self.operate("retry", self.run["id"], "fees", "--reason", "the fee schedule is unlocked")
        await self.until(lambda run: states(run, "fees") == ["succeeded"])
        assert attempts(self.run, "fees") == ["failed", "failed", "failed", "succeeded"]
        assert self.rows_ever_loaded() == TRADES

    async def everything_dies_while_settlement_waits(self):
        await self.cluster.kill_and_restart_everything()
        assert states(await self.api.run(self.run), "settle") == ["waiting"]
        [order] = self.services.settlement_requests
        assert (order["day"], order["opening_day"], order["value_day"]) == (DAY, 20250929, 20251009)
        await asyncio.gather(self.services.settle(order), self.services.settle(order))
        await self.until(lambda run: states(run, "upload") == ["held"])
        await self.services.settle(order)  # and once more, long after
        assert (await self.api.run(self.run))["nodes"] == self.run["nodes"]
        assert attempts(self.run, "settle") == attempts(self.run, "reconcile") == ["succeeded"]
        assert self.services.settlement_requests == [order]

    async def the_held_upload_misses_the_deadline(self):
        self.cluster.set_clock("2025-09-30 18:00")
        alert = await self.alert_mail(3)
        assert "upload" in alert and "held" in alert and DATE in alert
        assert list(self.exchange.inbox.iterdir()) == []

    async def the_upload_is_killed_after_midnight(self):
        inbox = self.exchange.inbox
        self.cluster.set_clock("2025-10-01 00:20")
        self.exchange.stalls_uploads = True
        await self.operate("holds", "release", JOB, DATE, "upload", "--reason", "the review is done")
        await eventually(lambda: any(file.stat().st_size for file in inbox.iterdir()), PATIENCE_SECONDS)

        def sole_client():
            """For a moment, the other server may be checking whether the clearing file was replaced."""
            clients = [node for node in self.cluster.nodes if node.talks_to(self.exchange.port)]
            return len(clients) == 1 and clients[0]

        uploader = await eventually(sole_client, PATIENCE_SECONDS)
        await uploader.kill()
        self.exchange.stalls_uploads = False
        assert [file.name for file in inbox.iterdir() if not file.name.startswith(".")] == []

        await self.until(lambda run: run["status"] != "running")  # the other server finishes the night
        assert self.run["status"] == "succeeded"
        assert attempts(self.run, "upload") == ["lost", "succeeded"]
        retry = visit_of(self.run, "upload")["attempts"][-1]
        assert in_shanghai(retry["started_at"]).startswith("2025-10-01 00:2")
        assert [file.name for file in inbox.iterdir()] == ["results_20250930.tar.gz"]
        with tarfile.open(inbox / "results_20250930.tar.gz") as archive:
            assert archive.getnames() == ["清算_20250930.csv", "结算报告_20250930.csv"]
            assert archive.extractfile("清算_20250930.csv").read() == clearing_file(DAY)
        await uploader.start()

    async def the_report_is_right(self):
        [mail] = self.mails_to("finance")
        assert mail["Subject"] == "Quarter-end settlement of 20250930"
        assert "Amount: 4,672,401.49" in text_of(mail) and "Fees: 1,168.10" in text_of(mail)
        [attachment] = mail.iter_attachments()
        assert attachment.get_filename() == "结算报告_20250930.csv"
        assert list(csv.reader(attachment.get_payload(decode=True).decode("utf-8-sig").splitlines())) == [
            ["账户", "笔数", "金额", "费用"],
            ["A1001", "2", "170481.00", "42.62"],
            ["A1002", "2", "510826.84", "127.71"],
            ["A1003", "1", "3991093.65", "997.77"],
        ]
        assert self.rows_ever_loaded() == TRADES

    async def a_rerun_leaves_both_histories(self):
        self.services.calls_back = True
        rerun = ("rerun", self.run["id"], "--from", "download")
        preview = json.loads(await self.operate(*rerun, "--dry-run", "--json"))
        repeated = {repeat["node"] for repeat in preview["repeats"]}
        assert repeated == {visit["id"] for visit in self.run["nodes"] if visit["attempts"]}
        assert {"download", "load", "fees", "settle", "upload", "report"} <= repeated
        assert len(await self.runs()) == 1

        await self.operate(*rerun, "--wait", "--reason", "the exchange sent the file again")
        second, first = [await self.api.run(run) for run in await self.runs()]
        assert (first["id"], first["nodes"]) == (self.run["id"], self.run["nodes"])
        assert (second["rerun_of"], second["business_date"], second["status"]) == (first["id"], DATE, "succeeded")
        assert all(attempts(second, node) == ["succeeded"] for node in repeated)
        assert self.broker.books.execute("select count(*) from trade") == [(TRADES,)]

    async def a_backfill_makes_up_two_days(self):
        for day in range(20250926, 20250930):
            self.broker.close_day(day)
        self.services.settles_short_on.add(20250929)
        await self.operate("backfill", JOB, "--from", "2025-09-26", "--to", "2025-09-29", "--reason", "catching up")
        monday, friday = [await self.api.run(run) for run in await self.runs() if run["business_date"] != DATE]
        assert (friday["business_date"], monday["business_date"]) == ("2025-09-26", "2025-09-29")
        assert friday["ended_at"] <= monday["started_at"]
        assert [run["variables"]["day"] for run in (friday, monday)] == [20250926, 20250929]
        assert visit_of(friday, "done") and visit_of(monday, "escalated") and not states(monday, "upload")
        assert [mail["Subject"] for mail in self.mails_to("operations")] == ["Settlement of 20250929 has breaks"]

    async def the_next_fire_is_after_the_holiday(self):
        self.cluster.set_clock("2025-10-09 15:30")
        await eventually(lambda: self.runs(business_date="2025-10-09"), PATIENCE_SECONDS)
        dates = [run["business_date"] for run in reversed(await self.runs())]
        assert dates == [DATE, DATE, "2025-09-26", "2025-09-29", "2025-10-09"]
        alerts = (await self.api.get("alerts"))["items"]
        assert [alert["kind"] for alert in reversed(alerts)] == ["deadline", "failure", "deadline"]
        assert len(self.mails_to("on-call")) == len(alerts)

    async def an_auditor_sees_it_all(self):
        auditor, token = await self.hire("wang", "auditor")
        audit = await self.command("audit", "--json", token=token)
        entries = list(reversed(json.loads(audit)["items"]))
        assert [(entry["user"], entry["reason"]) for entry in entries if entry["reason"]] == [
            ("li", "the books are being moved"),
            ("li", "quarter-end review"),
            ("li", "the fee schedule is unlocked"),
            ("li", "the review is done"),  # for the date
            ("li", "the review is done"),  # and for the run that it released
            ("li", "the exchange sent the file again"),
            ("li", "catching up"),
        ]
        [retry] = [entry for entry in entries if entry["reason"] == "the fee schedule is unlocked"]
        assert retry["request"].endswith(f"/runs/{self.run['id']}/nodes/fees/retry")

        run = await auditor.run(self.run)
        assert [(action["user"], action["action"], action["node"]) for action in run["actions"]] == [
            ("li", "retry", "fees"),
            ("li", "release", "upload"),
            ("li", "rerun", "download"),
        ]
        read = [await auditor.get(path) for path in ("connections", "export", "alerts", f"runs/{run['id']}/logs")]
        logs = [node.process.output() for node in self.cluster.nodes]
        everything = repr([audit, run, read, logs])
        assert "exchange" in everything
        for secret in (self.exchange.password, PASSWORD, self.operator_token):
            assert secret not in everything
