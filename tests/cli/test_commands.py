import json
import os
from decimal import Decimal

from tests.cli.support import publish, states
from tests.support.diagrams import chain, each, element, script, task, timer


def test_start_wait_show_and_list(served):
    job = publish(served, "结算", script("greet", 'echo "hello $code"'))
    values = ["-p", "code=000001", "-p", "rate=0.10", "-p", "note=a=\x1b]0;title\x07"]
    run = served.json("start", job, *values, "--key", "k", "--business-date", "2026-03-02", "--wait")
    assert (run["status"], run["business_date"]) == ("succeeded", "2026-03-02")
    assert run["variables"] == {"code": "000001", "rate": Decimal("0.10"), "note": "a=\x1b]0;title\x07"}
    assert served.json("start", job, "--key", "k")["id"] == run["id"]
    later = served.json("start", job, "--at", "2099-01-01T09:00")

    shown = served("show", run["id"]).stdout
    assert '"000001"' in shown and "greet" in shown and "\x1b" not in shown
    assert [each["id"] for each in served.json("runs", "--job", job)["items"]] == [later["id"], run["id"]]
    [_, row] = served("runs", "--job", job, "--status", "pending").stdout.splitlines()
    assert later["id"] in row and "its start time" in row
    assert served("logs", run["id"], "--node", "greet").stdout == "hello 000001\n"
    assert json.loads(served("logs", run["id"], "--json").stdout)["line"] == "hello 000001"

    stopped = served.json("terminate", later["id"], "--reason", "too early")
    assert (stopped["status"], stopped["actions"][0]["reason"]) == ("terminated", "too early")


def test_a_failed_run_is_retried_resumed_and_skipped(served):
    job = publish(served, "mend", *(script(id, f'echo "try $n"; test "$n" = {n}') for n, id in enumerate("abc", 1)))
    run = served.json("start", job, "-p", "n=0", "--wait", exits=1)["id"]
    assert states(served.json("retry", run, "a", "-p", "n=1", "--wait", exits=1))["b"] == "failed"
    assert states(served.json("resume", run, "-p", "n=2", "--wait", exits=1))["c"] == "failed"
    assert "succeeded" in served("skip", run, "c", "--wait").stdout
    assert served("logs", run, "--node", "a").stdout == "try 0\n== a, attempt 2 ==\ntry 1\n"


def test_an_action_reads_values_as_their_declared_types(served):
    declared = "parameters: {code: {type: string}, count: {type: integer}, day: {type: date}, pin: {type: secret}}"
    served.write("typed/typed.yaml", declared)
    served.write("typed/typed.bpmn", chain(element("userTask", "approve")))
    served("apply", "typed")
    run = served.json("start", "typed", "--business-date", "2026-03-02")["id"]
    assert "parameter count" in served("complete", run, "approve", "-p", "count=many", exits=2).stderr
    assert "secret" in served("complete", run, "approve", "-p", "pin=1234", exits=2).stderr
    done = served.json("complete", run, "approve", "-p", "code=600519", "-p", "count=007", "-p", "day=20260227")
    assert done["variables"] == {"code": "600519", "count": 7, "day": "2026-02-27"}


def test_waits_are_completed_fired_held_and_released(served):
    pause = element("intermediateCatchEvent", "pause", timer("PT1H"))
    run = served.json("start", publish(served, "steer", element("userTask", "approve"), pause, task("post")))["id"]
    served("hold", run, "post")
    assert served.json("complete", run, "approve", "-p", "approved=true")["variables"] == {"approved": True}
    assert states(served.json("fire", run, "pause"))["post"] == "held"
    assert "Did you mean post?" in served("release", run, "psot", exits=2).stderr
    served("release", run, "post", "--wait")


def test_follow_prints_each_line_once_while_the_task_runs(served):
    source = f"echo first; until [ -e {served.folder}/go ]; do sleep 0.05; done; seq 100000; printf last"
    run = served.json("start", publish(served, "chatty", script("talk", source)))["id"]
    with served.spawn("logs", run, "--node", "talk", "--follow") as follower:
        first = follower.stdout.readline()
        served.write("go", "")
        rest = follower.stdout.read().split()
    assert (first, rest, follower.returncode) == ("first\n", [*map(str, range(1, 100001)), "last"], 0)

    reading, writing = os.pipe()
    os.close(reading)
    with served.spawn("logs", run, stdout=writing) as process:
        os.close(writing)
        assert process.stderr.read() == ""


def test_bad_input_gets_a_message(served):
    assert "there is no run" in served("show", "../jobs", exits=2).stderr
    assert "absent" in served("start", "absent", exits=2).stderr
    assert "name=value" in served("start", "absent", "-p", "oops", exits=2).stderr
    assert "BATONFLOW_TOKEN" in served("runs", env={"BATONFLOW_TOKEN": "wrong"}, exits=2).stderr


def test_a_long_run_is_counted_paged_and_has_all_its_logs(served):
    early = script("early", "echo first $item", loop=each("few"))
    served.write("long/long.yaml", "parameters: {few: {type: list}, many: {type: list}}")
    served.write("long/long.bpmn", chain(early, element("task", "pass", each("many")), job="long"))
    served("apply", "long")
    run = served.json("start", "long", "-p", "few=[1, 2]", "-p", f"many={[0] * 2500}", "--wait")["id"]

    assert "2,500 succeeded" in served("show", run).stdout
    listed = served.json("visits", run, "--node", "pass", "--limit", "1200")["items"]
    assert [visit["index"] for visit in listed] == list(range(1200))
    assert "pass[5]" in served("visits", run, "--after", str(listed[4]["visit"]), "--limit", "1").stdout
    assert {"first 1", "first 2"} <= set(served("logs", run).stdout.splitlines())
