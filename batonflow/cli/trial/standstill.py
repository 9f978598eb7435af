"""Tells a run that is waiting from one that nothing on a throwaway server can move again."""

import time
from datetime import datetime

from batonflow.cli.client import api_path
from batonflow.cli.progress import Followed, is_gateway
from batonflow.cli.trial.server import TrialServer
from batonflow.cli.wording import View
from batonflow.engine.plan import Kind
from batonflow.schemas.errors import BadInput
from batonflow.schemas.runs import LIVE

_LONGEST_WAIT_FOR_BOUNDARY_MS = 5 * 60_000
_TIME_TO_FIRE_MS = 2000
_EVENTS = ("intermediateCatchEvent", "eventBasedGateway")
_NO_EXECUTOR = "; there is none"
_NO_CAPACITY = ", whose capacity is 0"
_ON_A_SERVER = "Run the job on a server (`batonflow serve`) and use"


def why_stuck(root: Followed, server: TrialServer) -> list[str]:
    """One reason for each node that holds the run up. There are none while anything can still move."""
    if root.run["waiting_for"] == "conditions":
        conditions = server.endpoint.call("GET", api_path("jobs", root.run["job"]))["conditions"]
        return [
            f"condition {name} waits for job {condition['job']}, which does not run here. Try --no-conditions"
            for name, condition in conditions.items()
            if condition["type"] == "job"
        ]
    reasons = []
    live = {followed.run["id"]: followed for followed in root.tree() if followed.run["status"] in LIVE}
    for followed in live.values():
        if followed.run["status"] == "pending":
            return []
        for label, visit in followed.open_visits():
            if reason := _reason(visit):
                reasons.append(f"{label} {reason}")
            elif not _waits_for_others(visit) and visit.get("child") not in live:
                return []
    visits = ((followed.run, visit) for followed in live.values() for _, visit in followed.open_visits())
    if any(_may_be_sending(followed.run, server) for followed in root.tree()):
        return []
    return [] if reasons and any(_times_out_soon(run, visit, server) for run, visit in visits) else reasons


def _may_be_sending(run: View, server: TrialServer) -> bool:
    """A flow can send a message to itself or to a job that it calls, which takes a moment to come."""
    sends = any(node.kind is Kind.SEND for node in server.plan(run["job"], run["version"]).nodes.values())
    return sends and any(time.time() * 1000 - _ms(visit["started_at"]) < _TIME_TO_FIRE_MS for visit in run["nodes"])


def _ms(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp() * 1000)


def _reason(visit: View) -> str | None:
    state, waiting_for = visit["state"], visit.get("waiting_for", "")
    if state == "unknown":
        return f"may or may not have done its work: {visit['error']}. Check before you run it again"
    if state == "held":
        return f"is held. {_ON_A_SERVER} `batonflow release`"
    if state == "waiting" and visit["type"] in ("userTask", "receiveTask"):
        return f"waits for {waiting_for}, and none can come here. {_ON_A_SERVER} `batonflow complete`"
    if state == "waiting" and visit["type"] in _EVENTS and not visit.get("due_at"):
        return f"waits for {waiting_for}, and none can come here. {_ON_A_SERVER} `batonflow send`"
    if state == "queued" and _NO_CAPACITY in waiting_for:
        return f"waits for {waiting_for}. Give it a capacity in resources.yaml"
    if state == "queued" and waiting_for.endswith(_NO_EXECUTOR):
        return (
            f"needs {waiting_for}. Install the interpreter or name it with --interpreter, or serve the pool with --pool"
        )
    return None


def _waits_for_others(visit: View) -> bool:
    return visit["state"] == "failed" or visit["type"] == "subProcess" or is_gateway(visit)


def _times_out_soon(run: View, visit: View, server: TrialServer) -> bool:
    """Only a timer's first fire counts, or a reminder that repeats would keep the run for ever."""
    plan, now_ms = server.plan(run["job"], run["version"]), time.time() * 1000
    node = plan.nodes[visit["id"]]
    events = [(each, visit) for each in node.listeners] + [(each.start, run) for each in plan.start.handlers]
    events += [(each.start, visit) for each in (node.start.handlers if node.start else ())]
    for event, since in events:
        if not (event and event.timer):
            continue
        started_ms = _ms(since["started_at"])
        try:
            due_ms = event.timer.due({**run["variables"], "run": run}, started_ms, 0, server.timezone)
        except BadInput:  # it is computed from names that only the node sees
            due_ms = started_ms + _LONGEST_WAIT_FOR_BOUNDARY_MS
        if due_ms and -_TIME_TO_FIRE_MS < max(due_ms, started_ms) - now_ms <= _LONGEST_WAIT_FOR_BOUNDARY_MS:
            return True
    return False
