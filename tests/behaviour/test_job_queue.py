"""The rules of overlap, against messages that come twice."""

from batonflow.actors.admission.queue import JobQueue
from batonflow.schemas.messages.runs import RunChanged


def arrival(run_id, at):
    ticket = {"overlap": "replace"}
    return RunChanged("default", "job", run_id, 1, at, "pending", "2025-06-01", gate="place", admission=ticket)


def test_a_replaced_run_whose_message_is_repeated_does_not_replace_its_successor():
    queue = JobQueue()
    for changes in ([arrival("old", 1), arrival("new", 2)], [arrival("old", 1)]):
        for change in changes:
            queue.on_run_changed(change, 3)
        queue.decide([], {}, 3, None)
    assert [(each.run_id, getattr(each, "verdict", None)) for each in queue.outgoing] == [
        ("old", "skip"),
        ("new", "pass"),
    ]
