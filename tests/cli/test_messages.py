"""The commands for messages."""

import json

from tests.support.diagrams import chain, task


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
