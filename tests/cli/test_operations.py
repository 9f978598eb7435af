from tests.cli.support import publish, states
from tests.support.diagrams import chain, element, path, script, subprocess, task, timer
from tests.support.web import closed_port


def test_a_failure_is_seen_corrected_resumed_in_bulk_and_rerun(served):
    job = publish(served, "night", task("load"), script("check", 'test "$n" = 2'))
    run = served.json("start", job, "--business-date", "2026-03-02", "--wait", exits=1)["id"]
    assert served.json("set", run, "-p", "n=2")["variables"] == {"n": 2}
    assert run in served("bulk", "resume", "--job", job, "--dry-run").stdout
    assert "no token" in served("bulk", "skip", "end", "--job", job, exits=1).stdout
    assert "done" in served("bulk", "resume", "--job", job, "--reason", "n was missing").stdout
    while served.json("show", run)["status"] != "succeeded":
        pass

    assert "The correction of n is kept" in served("rerun", run, "--dry-run").stdout
    assert "The correction of n is dropped" in served("rerun", run, "--dry-run", "--drop-corrections").stdout
    listed = served("rerun", run, "--from", "check", "--dry-run").stdout
    assert "check" in listed and "load" not in listed
    again = served.json("rerun", run, "--from", "check", "--wait")
    assert (again["rerun_of"], states(again)["load"]) == (run, "skipped")
    assert served("stats", job, "--until", "2026-03-02").stdout.splitlines()[1].split()[:2] == ["2026-03-02", "2"]
    assert run in served("alerts", "--job", job).stdout


def test_holds_are_placed_and_released_for_a_date(served):
    job = publish(served, "pay", task("send"), element("userTask", "wait"))
    served("holds", "add", job, "2026-03-02", "send", "--reason", "audit")
    assert served("holds", "list", job).stdout.splitlines()[1].split() == ["2026-03-02", "send", "admin", "audit"]
    run = served.json("start", job, "--business-date", "2026-03-02")
    assert states(run)["send"] == "held"
    assert f"run {run['id']}: released" in served("holds", "release", job, "2026-03-02", "send").stdout

    while states(served.json("show", run["id"])).get("wait") != "waiting":
        pass
    assert "cannot hold send" in served("holds", "add", job, "2026-03-02", "send", exits=1).stdout
    assert "rejected by admin: no" in served("reject", run["id"], "wait", "--reason", "no").stdout
    assert run["id"] in served("runs", "--failing", "--job", job).stdout
    served("bulk", "resume", "--failing", "--job", job)
    served("approve", run["id"], "wait", "--wait")
    assert "by admin" in served("show", run["id"]).stdout
    assert f"approve wait in run {run['id']} of {job} for 2026-03-02" in served("audit", "--about", job).stdout


def test_channels_are_set_tested_and_deleted(served):
    with closed_port() as url:
        served("channels", "set", "ops", "webhook", "--kind", "deadline", env={"BATONFLOW_CHANNEL_URL": url})
        assert "did not take" in served("channels", "test", "ops", exits=2).stderr
    assert "webhook" in served("channels", "list").stdout
    served("channels", "delete", "ops")
    assert served.json("channels", "list")["items"] == []


def test_a_connection_is_tried_from_a_file_without_being_saved(served):
    with closed_port() as url:
        served.write("unsaved/connections.yaml", f"files:\n  url: {url.replace('http://', 'ftp://ann@')}\n")
        tried = served("connection", "test", "files", "--from", "unsaved/connections.yaml", exits=1)
    assert url.rpartition(":")[2] in tried.stderr
    assert "no connection named other" in served("connection", "test", "other", "--from", "unsaved", exits=2).stderr
    served("connection", "test", "files", exits=2)


def test_the_command_in_a_refused_resume_does_the_work_that_a_timer_cancelled(served):
    late = element("boundaryEvent", "late", timer("PT1H"), attachedToRef="host") + path("late", "tell", "over")
    over = element("endEvent", "over", '<errorEventDefinition errorRef="timeout"/>')
    host = subprocess("host", task("first"), element("userTask", "sign"))
    served("apply", served.write("cut/cut.bpmn", chain(host, extra=late + task("tell") + over, job="cut")))
    run = served.json("start", "cut")["id"]
    while states(served.json("show", run)).get("sign") != "waiting":
        pass
    served("fire", run, "late")
    command = served("resume", run, exits=2).stderr.split("`")[1].split()
    again = served.json(*command[1:])["id"]
    served("approve", again, "sign")
    seen = served.json("show", again)
    assert (seen["status"], states(seen)["first"], "tell" in states(seen)) == ("succeeded", "skipped", False)
