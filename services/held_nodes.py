"""Skipping and completing nodes by hand, in a tenant where that waits for a second person too."""

from decimal import Decimal
from typing import Any

import msgspec

from batonflow.engine.plan import Kind
from batonflow.schemas.changes import NodeDecision
from batonflow.schemas.differences import Difference, FieldChange
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.messages.runs import Act, ReadRun
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.app import App
from batonflow.services.four_eyes import MustWait
from batonflow.storage.catalog.tenants import SITE, TENANT

_decode_act = msgspec.json.Decoder(Act, float_hook=Decimal).decode


def may_wait(app: App, tenant: str, action: str) -> bool:
    record = app.catalog.get(TENANT, SITE, tenant) if action in ("skip", "complete", "signal") else None
    return bool(record and record.four_eyes and record.four_eyes_on_nodes)


async def _read(app: App, act: Act) -> Any:
    return decode_json(bytes(await app.router.ask(ReadRun(act.run_id, act.tenant))))


def _seen(visit: Any) -> tuple[str, int]:
    return visit["state"], len(visit["attempts"])


async def add_decision(app: App, held: MustWait, act: Act) -> None:
    """Tie the action to one visit as it is now. A signal that a node is there to receive is left out."""
    run = await _read(app, act)
    if act.action == "signal":
        node = (await app.plans.get(act.tenant, run["job"], run["version"])).nodes.get(act.node or "")
        if node is None or node.kind is not Kind.TASK:
            return
        act.action = "complete"
    visits = [each for each in run["nodes"] if each["id"] == act.node and act.visit in (None, each["visit"])]
    visits = [each for each in visits if act.action in each.get("allowed_actions", ())]
    if not visits:
        raise Conflict(say("cannot {action} {node}: no token there allows it", action=say(act.action), node=act.node))
    spec = (await app.journals.read_specs([act.run_id]))[act.run_id]
    if secret := next((name for name in spec.secrets if name in act.variables), None):
        raise BadInput(
            say("{secret} is a secret, which a run never stores. Change the job's parameter instead", secret=secret)
        )
    visit = min(visits, key=lambda each: each["state"] not in ("failed", "unknown"))
    act.visit, act.wait, act.audit = visit["visit"], 0, None
    fields = [
        FieldChange("state", visit["state"], "skipped" if act.action == "skip" else "succeeded"),
        *(FieldChange(f"variables.{name}", run["variables"].get(name), new) for name, new in act.variables.items()),
    ]
    if act.same_messages:
        fields.append(FieldChange("same_messages", False, True))
    place = " ".join(filter(None, [f"{run['job']}/{act.node}", visit.get("item"), run["business_date"], run["id"]]))
    held.decisions.append((NodeDecision(encode_json(act), _seen(visit)), Difference("node", place, "update", fields)))
    held.jobs.add(run["job"])


async def act_if_unchanged(app: App, decision: NodeDecision) -> Act | None:
    """None if the visit has moved on, even if only to fail again."""
    act = _decode_act(decision.act)
    visits = (await _read(app, act))["nodes"]
    return act if any(each["visit"] == act.visit and _seen(each) == decision.seen for each in visits) else None
