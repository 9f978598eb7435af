"""The commands for messages."""

import json

from tests.support.diagrams import chain, task
from tests.support.messages import receive, with_message


def test_a_message_is_sent_listed_and_discarded(served):
    settings = {
        "triggers": {"on": {"type": "message", "message": "paid"}},
        "conditions": {"prices": {"type": "message", "message": "ready", "key": "${run.business_date}"}},
    }
    served.write("defs/jobs/settle.bpmn", chain(task("work"), job="settle"))
    served.write("defs/jobs/settle.yaml", json.dumps(settings))
    served("apply", "defs")
    assert "For each message named paid" in served("triggers", "list").stdout
    sending = ("send", "paid", "--key", "007", "--id", "a", "-p", "amount=5")
    assert "has reached run" in served(*sending).stdout
    assert "had come before" in served(*sending).stdout
    assert "trigger on of settle" in served("messages", "list", "--key", "007").stdout
    typo = served.json("send", "piad")["message"]
    assert "no trigger, condition or run waits" in served("messages", "list", "--state", "kept").stdout
    served("messages", "discard", typo)
    assert served.json("messages", "list", "--name", "piad")["items"][0]["state"] == "discarded"
    assert served.json("messages", "waiting")["items"] == []


def test_a_rerun_or_redo_lists_old_and_later_messages_and_needs_a_choice(served):
    served.write("defs/jobs/book.bpmn", with_message(chain(receive(), job="book"), "priced", "7"))
    served("apply", "defs")
    old, later = (served.json("send", "priced", "--key", "7", "-p", f"n={n}")["message"] for n in (1, 2))
    run = served.json("start", "book", "--business-date", "2027-01-04", "--wait")["id"]
    for command in (("rerun", run, "--wait"), ("redo", "book", "--business-date", "2027-01-04")):
        listed = served(*command, "--dry-run").stdout
        assert old in listed and later in listed and "--same-messages" in listed
        assert later in served(*command, exits=2).stderr
        assert served.json(*command, "--same-messages")["status"] == "succeeded"


def test_a_rerun_from_a_node_tells_of_a_corrected_condition_before_it_acts(served):
    served.write(
        "priced/priced.yaml", "conditions: {rates: {type: message, message: rates}}\nsteps: [{id: a, set: {x: 1}}]"
    )
    served("apply", "priced")
    day = "--business-date", "2026-03-02"
    served("send", "rates", *day, "-p", "rate=2")
    run = served.json("start", "priced", *day, "--wait")["id"]
    later = served.json("send", "rates", *day, "-p", "rate=3")["message"]
    assert later in served("rerun", run, "--from", "a", "--dry-run").stdout
    assert "--same-messages" in served("rerun", run, "--from", "a", exits=2).stderr
    assert served.json("rerun", run, "--from", "a", "--same-messages", "--wait")["variables"]["rate"] == 2


def test_a_run_whose_key_came_again_on_another_date_needs_a_choice(served):
    served.write("defs/jobs/pay.yaml", "triggers: {t: {type: message, message: due}}\nsteps: [{bash: 'exit $code'}]")
    served("apply", "defs")
    [old] = served.json("send", "due", "--key", "7", "-p", "code=1", "--business-date", "2020-01-01")["runs"]
    served("logs", old, "--follow")
    [later] = served.json("send", "due", "--key", "7", "-p", "code=0")["runs"]
    assert later in served("resume", old, exits=2).stderr
    assert later in served("redo", "pay", "--business-date", "2020-01-01", "--dry-run").stdout
    assert later in served("bulk", "resume", "--job", "pay", "--status", "failed", exits=1).stdout
    assert served.json("resume", old, "-p", "code=0", "--same-messages", "--wait")["status"] == "succeeded"
