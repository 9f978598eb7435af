"""The commands of the look-up pages, run as written except for addresses, folders and placeholders."""

import asyncio
import contextlib
import json
import re
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.acceptance.manual import DOCS, PAGES, code_in
from tests.cli.support import BATONFLOW, states
from tests.support.diagrams import chain, element, task
from tests.support.programs import require
from tests.support.servers import HOST, Process, free_port
from tests.support.stacks import SECRET_KEY, TOKEN

EVERYDAY_PAGES = [
    "definitions",
    "versions",
    "cli",
    "api",
    "calendars",
    "alerts",
    "backfill",
    "resources",
    "messages",
    "audit",
    "webhooks",
]
PAGES_ABOUT_RUNS = ["conditions", "dependencies", "day", "redo", "operations"]
TRIED_ELSEWHERE = {
    "README": "test_tutorial.py",
    "tutorial": "test_tutorial.py",
    "testing": "tests/testing/test_page.py",
    "sign-in": "tests/cli/test_login.py, which has a directory",
    "attemper": "tests/attemper, which has exports to import",
}
COMMAND = re.compile(r"(?m)^(?:\$ )?((?:\w+=\S+ )*batonflow .*|curl .*(?:/api/v1/|webhooks).*|export BATONFLOW.*)")
JOB = "triggers:\n  close: {type: cron, expression: 30 15 * * *, calendar: weekdays, end: 2025-12-31}"


def blocks_of(page):
    return [code.text for code in code_in(page) if code.language in ("sh", "console", "")]


def commands_of(name):
    return [command for block in blocks_of(DOCS / f"{name}.md") for command in COMMAND.findall(block)]


class Reader:
    """Someone at a shell, who puts their own addresses in place of the manual's."""

    def __init__(self, cli, stack):
        self.cli, self._stack = cli, stack
        self.address = f"{HOST}:{free_port()}"
        self.own = {"127.0.0.1:5210": self.address}
        path = [BATONFLOW.parent, Path(require("nats-server")).parent, cli.environment["PATH"]]
        cli.environment |= {"PATH": ":".join(map(str, path)), "no_proxy": "*"}
        cli.environment |= {"BATONFLOW_LISTEN": self.address, "BATONFLOW_URL": f"http://{self.address}"}

    def _shell(self, text):
        for theirs, ours in self.own.items():
            text = text.replace(theirs, ours)
        assert set(re.findall(r"://(?:[^@\n]*@)?([\w.-]+)", text)) <= {HOST}, text
        return [require("bash"), "-e", "-c", text]

    def run(self, *commands):
        output = ""
        for command in commands:
            options = {"cwd": self.cli.folder, "env": self.cli.environment, "input": "a good password\n", "timeout": 60}
            done = subprocess.run(self._shell(command), capture_output=True, encoding="utf-8", **options)
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
            output += done.stdout
        return output

    def serve(self, text, servers=1):
        log = self.cli.folder / f"{free_port()}.log"
        shell = Process(self._shell(text), log, cwd=self.cli.folder, env=self.cli.environment)
        self._stack.callback(shell.kill)
        shell.wait_until(lambda: shell.output().count("serving as") == servers)
        return shell


@pytest.fixture
def reader(cli):
    with contextlib.ExitStack() as stack:
        yield Reader(cli, stack)


def test_no_page_is_left_out():
    with_commands = {page.stem for page in PAGES if any(map(COMMAND.search, blocks_of(page)))}
    assert with_commands <= {
        *EVERYDAY_PAGES,
        *PAGES_ABOUT_RUNS,
        "security",
        "four-eyes",
        "rights",
        "backup",
        "deployment",
        *TRIED_ELSEWHERE,
    }


async def test_everyday_commands(reader, service):
    service.answer(text="ok")
    cli, flow = reader.cli, chain(task("pay"), task("notify"), job="settle")
    cli.write("settle.bpmn", flow)
    cli.write("jobs/settle.bpmn", flow)
    cli.write("jobs/settle.yaml", JOB)
    cli.write("jobs/connections.yaml", f"mail: {{url: 'smtp://{HOST}:{free_port()}', sender: batch@example.com}}")
    cli.write("sample.json", '{"event": "e-2", "order": {"id": 4712}}')
    cli.write("holidays.csv", "2027-01-01")
    cli.environment["BATONFLOW_TOKEN"] = TOKEN
    reader.own |= {"https://chat.example.com": service.url, "[--job settle]": "--job settle"}
    reader.serve("batonflow serve")

    commands = [command for page in EVERYDAY_PAGES for command in commands_of(page)]
    output = await asyncio.to_thread(reader.run, *commands)
    assert "paid 4711" in output and '"key":"4712"' in output
    assert '"openapi"' in output and "3 runs: 3 succeeded" in output
    assert [request.path for request in service.requests] == ["/hook"]
    assert (cli.folder / "backup/jobs/settle.bpmn").read_bytes() == flow


def test_commands_that_act_on_runs(reader):
    cli, day = reader.cli, ("--business-date", "2027-01-04")
    cli.write("jobs/settle.bpmn", chain(task("pay"), task("notify"), job="settle"))
    cli.write("jobs/payout.bpmn", chain(element("userTask", "sign"), task("send"), job="payout"))
    cli.write("jobs/payout.yaml", "overlap: allow")
    for job in ("prices", "nav", "clearing", "client-mail"):
        cli.write(f"jobs/{job}.bpmn", chain(task("work"), job=job))
    cli.write("jobs/nav.yaml", f"after: [prices]\nconditions: {{feed: {{type: local_file, path: {cli.folder}/typo}}}}")
    cli.write("jobs/client-mail.yaml", "after: [clearing]")
    reader.serve("batonflow serve")
    reader.run("batonflow apply jobs/")
    cli("start", "clearing", *day, "--wait")

    def at_the_approval():
        run = cli.json("start", "payout", "--business-date", "2027-01-05")["id"]
        while states(cli.json("show", run)).get("sign") != "waiting":
            pass
        return run

    waiting, approved, rejected = cli.json("start", "nav", *day)["id"], at_the_approval(), at_the_approval()
    cli.write("jobs/nav.yaml", "after: [prices]")
    reader.run("batonflow apply jobs/")
    runs = {"update-conditions": waiting, "waive": waiting, "approve": approved, "visits": approved}
    runs |= {"reject": rejected, "terminate": rejected}
    reader.own |= {f"{command} RUN": f"{command} {run}" for command, run in runs.items()}

    output = reader.run(*(command for page in PAGES_ABOUT_RUNS for command in commands_of(page)))
    assert "no longer waits for prices" in output
    assert [cli.json("show", run)["status"] for run in (approved, rejected)] == ["succeeded", "terminated"]
    assert [run["status"] for run in cli.json("runs", "--job", "clearing")["items"]] == ["succeeded"] * 2


def test_users_tokens_and_tenants(reader):
    reader.serve("batonflow serve")
    reader.own["revoke ID"] = "revoke " + reader.cli.json("tokens", "create", "old")["id"]
    commands = [command for command in commands_of("security") if "--database" not in command]
    output = reader.run(*sorted(commands, key=lambda command: "users set" in command))  # ann is added first
    assert "nightly-deploy" in output and "Added li" in output
    assert "on leave" in reader.run("batonflow audit")


def test_four_eyes(reader):
    cli, tokens = reader.cli, {}
    cli.write("jobs/settle.bpmn", chain(task("pay"), job="settle"))
    reader.serve("batonflow serve")
    for name in ("ann", "bob"):
        reader.run(f"batonflow users add {name} --role admin")
        opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
        for path, body in (("login", {"name": name, "password": "a good password"}), ("tokens", {"name": "shell"})):
            url, headers = f"http://{reader.address}/api/v1/{path}", {"Batonflow-CSRF": "1"}
            tokens[name] = json.load(opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)))
    turn_on, apply, listing, show, approve, lift = commands_of("four-eyes")
    reader.own["/var/lib/batonflow"] = "batonflow-data"
    cli.environment["BATONFLOW_TOKEN"] = tokens["ann"]["token"]
    assert "Nothing has changed yet" in reader.run(
        turn_on, f"{apply} || test $? = 3 && ! batonflow apply jobs/ --dry-run"
    )
    assert cli("apply", "jobs", "--json", exits=3).stdout.count("change") == 1
    [change] = cli.json("changes", "list")["items"]
    reader.own["CHANGE"] = change["id"]
    assert "another person" in cli("changes", "approve", change["id"], exits=2).stderr
    cli.environment["BATONFLOW_TOKEN"] = tokens["bob"]["token"]
    assert "add serviceTask pay" in reader.run(listing, show, approve, "batonflow start settle --wait")
    assert "Four eyes is off" in reader.run(lift)


def test_grants_and_narrowed_tokens(reader):
    reader.serve("batonflow serve")
    reader.cli.write("jobs/projects.yaml", "cash: {}\nfunds: {}")
    reader.cli.write("jobs/settle.bpmn", chain(task("pay"), job="settle"))
    output = reader.run("batonflow apply jobs", *commands_of("rights"), "batonflow tokens list")
    assert "the role none and the grants author:cash, viewer:funds" in output
    assert "the role viewer and the grants operator:cash" in output and "jobs settle; actions start" in output
    narrowed = {"BATONFLOW_TOKEN": re.findall(r"bf_\S+", output)[0]}
    assert "succeeded" in reader.cli("start", "settle", "--wait", env=narrowed).stdout
    assert "lacks the action" in reader.cli("jobs", "disable", "settle", env=narrowed, exits=2).stderr


def test_moving_backing_up_restoring_and_rotating(reader, postgres, postgres_url, nats_url):
    restored, cli = postgres.create_database(), reader.cli
    reader.own |= {"/var/lib/batonflow": "data", "nats://nats:4222": nats_url}
    reader.own |= {"postgresql://batonflow@db/batonflow": postgres_url, "postgresql://batonflow@db/restored": restored}
    embedded = reader.serve("exec batonflow serve --data data")
    cli.write("settle.bpmn", chain(task("pay"), job="settle"))
    reader.run("batonflow apply settle.bpmn", "batonflow start settle --wait")
    assert embedded.stop() == 0
    key = (cli.folder / "data/secret-key").read_text().strip()
    reader.own["=..."] = f"={key}"

    embedded_backup, *others, copy, export, serve = commands_of("backup")
    reader.run(embedded_backup, copy)
    reader.serve(f"{export}\n{serve}")
    assert reader.run(*others).count("Restored 1 runs") == 2

    cli.environment |= {"OLD": key, "NEW": SECRET_KEY, "URL": restored}
    reader.run(*(command for command in commands_of("security") if "--database" in command))
    reader.run('BATONFLOW_SECRET_KEY=$NEW batonflow backup rotated.backup --database "$URL" --with-key')


def test_a_first_cluster(reader, postgres_url):
    reader.own |= {"postgresql://batonflow:PASSWORD@127.0.0.1/batonflow": postgres_url}
    reader.own |= {"4222": str(free_port()), "127.0.0.1:5211": f"{HOST}:{free_port()}"}
    write, start = (block for block in blocks_of(DOCS / "deployment.md") if "cluster.env" in block)
    reader.run(write)
    shell = reader.serve(f"{start}\nwait", servers=2)
    halves = re.compile(r"api,engine,executor +\S+ +32 ")
    shell.wait_until(lambda: len(halves.findall(reader.run(". ./cluster.env; batonflow cluster"))) == 2)
