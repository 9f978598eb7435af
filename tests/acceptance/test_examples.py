import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from lxml import etree

from batonflow.schemas.nodes import NODE_TYPES
from examples.stand_ins.broker import EXAMPLES
from examples.stand_ins.exchange import clearing_file
from tests.support.servers import Process

# For each node type: variables that its example sets, and words that show what a stand-in received.
OUTCOMES = {
    "noop": ({}, ""),
    "http": ({"price": "1443.99"}, ""),
    "bean": ({"symbol": "600519", "price": "1443.99"}, ""),
    "sql": ({"closed_days": 1}, ""),
    "load": ({"loaded": 5}, ""),
    "ftp": ({"fetched": 1}, ""),
    "mail": ({}, "Mail to operations@broker.example: The books for 2025-09-30 are closed"),
    "chat": ({}, "Chat: The books for 2025-09-30 are closed"),
    "script": ({"archive": "books_20250930.tar.gz"}, ""),
}


def play(cli, *options):
    command = [sys.executable, EXAMPLES / "play.py", "--json", *options]
    done = subprocess.run(command, cwd=cli.folder, env=cli.environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout), done.stderr


def test_every_node_type_has_an_example():
    assert {file.stem for file in (EXAMPLES / "nodes").glob("*.bpmn")} == set(OUTCOMES) == set(NODE_TYPES)


@pytest.mark.parametrize("node_type", OUTCOMES)
def test_a_node_example_does_its_work(cli, node_type):
    variables, delivery = OUTCOMES[node_type]
    run, output = play(cli, "--job", node_type)
    assert (run["status"], run["variables"]) == ("succeeded", variables)
    assert delivery in output


def test_end_of_day_plays_on_an_ordinary_day(cli):
    _, output = play(cli, "--business-date", "2026-03-06")
    assert "The exchange received /in/results_20260306.tar.gz" in output
    assert "Daily settlement of 20260306\n    5 trades settle on 20260309." in output


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda content: b"", "cut short"),
        (lambda content: content[:80], "cut short"),
        (lambda content: content.partition(b"TOTAL")[0], "cut short"),
        (lambda content: content.replace(b"26082.00", b"26082.01"), "trade T20250930002"),
        (lambda content: content.replace(b"4672401.49", b"4672401.50"), "come to 4672401.49"),
    ],
)
def test_a_damaged_clearing_file_is_refused(cli, damage, complaint):
    cli.write("清算_20250930.csv", damage(clearing_file(20250930)))
    command = [sys.executable, EXAMPLES / "end-of-day" / "snippets" / "check-clearing-file.py"]
    env = {"BATONFLOW_INPUT": cli.write("input.json", '{"day": 20250930}')}
    done = subprocess.run(command, cwd=cli.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and complaint in done.stderr


@pytest.mark.parametrize("diagram", sorted(EXAMPLES.rglob("*.bpmn")), ids=lambda path: path.stem)
def test_every_node_and_flow_is_laid_out(diagram):
    tree = etree.parse(diagram)
    assert set(tree.xpath("//*[local-name()='process']/*/@id")) == set(tree.xpath("//*[@id='plane']/*/@bpmnElement"))


def test_the_demo_has_runs_to_explore_and_leaves_nothing_behind(cli):
    with Process([sys.executable, EXAMPLES / "demo.py"], cli.folder / "log", env=cli.environment) as demo:
        demo.wait_until(lambda: "Ctrl-C" in demo.output())
        assert re.search(r"Log in +http://127.0.0.1:\d+/#/setup\?token=", demo.output())
        runs = cli.json("runs", "--job", "end-of-day")["items"]
        assert [(run["business_date"], run["status"]) for run in runs] == [
            ("2025-10-09", "pending"),
            ("2025-09-30", "failed"),
            ("2025-09-29", "succeeded"),
            ("2025-09-26", "succeeded"),
        ]
        cli("retry", runs[1]["id"], "fees", "--wait")
        demo.wait_until(lambda: "input_replaced" in [alert["kind"] for alert in cli.json("alerts")["items"]])
        redo = cli.json(*re.search(r"batonflow (redo .*)", demo.output())[1].split(), "--yes")
        assert [item["status"] for item in redo["items"]] == ["succeeded"] * 11
        assert demo.stop() == 0
    assert "Traceback" not in demo.output()
    assert list(Path(cli.environment["TMPDIR"]).iterdir()) == []
