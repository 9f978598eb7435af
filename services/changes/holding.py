"""Stores a change that must wait."""

import hashlib
import secrets

import msgspec

from batonflow.engine.timestamps import id_prefix, iso
from batonflow.schemas.access import Role
from batonflow.schemas.changes import ChangeItem, Content, HeldChange, Reach, Waiting
from batonflow.schemas.errors import Conflict
from batonflow.schemas.limits import MAX_WAITING_CHANGES
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json, normalise
from batonflow.services.changes.edits import content_of, differences_of, reach_of, timeless
from batonflow.services.context import Context
from batonflow.services.four_eyes import MustWait
from batonflow.storage import audit
from batonflow.storage.tables import held_changes

_IN_SUMMARY = 5


async def hold(ctx: Context, held: MustWait, role: Role, intent: audit.Intent) -> Waiting:
    """`role` is what the request needed, and so what its approver needs. Asking again gives the same change."""
    app, who, tenant, now = ctx.app, ctx.who, held.tenant, ctx.app.clock.now()
    if held.decisions:
        content, reach = Content(decisions=[each for each, _ in held.decisions]), Reach(role, held.jobs)
        differences = [each for _, each in held.decisions]
    else:
        content, reach = content_of(held.touched, held.batch), reach_of(held.touched, role)
        differences = await differences_of(app, held.touched, content)
    seen = [each.seen for each in content.decisions]
    digest = hashlib.sha256(
        msgspec.msgpack.encode([who.user, who.account, timeless(content), seen, encode_json(differences)])
    ).hexdigest()
    summary = [f"{each.action} {each.kind} {each.name}" for each in differences]
    item = ChangeItem(
        id=id_prefix(now) + secrets.token_hex(6),
        state="waiting",
        summary=summary[:_IN_SUMMARY],
        count=len(summary),
        reason=normalise(intent.reason),
        requested_by=who.user,
        requested_at=iso(now),
    )
    record = HeldChange(item, who.account, reach, intent.notes)
    async with app.database.transaction() as transaction:
        waiting = await held_changes.waiting(transaction, tenant)
        if same := next((id for other, id in waiting if other == digest), None):
            item.id = same
        elif len(waiting) >= MAX_WAITING_CHANGES:
            raise Conflict(say("{most} changes wait already. Approve or reject some", most=MAX_WAITING_CHANGES))
        else:
            await held_changes.add(transaction, tenant, digest, record, differences, content)
        await audit.record(transaction, intent, [f"change {item.id}: waits for approval", *summary])
    intent.unconfirmed = None
    await app.router.ask(_notice(tenant, record))  # if this fails, asking again finds the change and sends it
    return Waiting(item.id)


def _notice(tenant: str, held: HeldChange) -> RaiseAlert:
    """Any viewer can read an alert, so it does not describe a change that only auditors and admins may see."""
    item, what = held.item, "; ".join(held.item.summary)
    if held.reach.role == "admin":
        text = say("Change {id} waits for an admin's approval", id=item.id)
    else:
        more = say(" and {count} more", count=item.count - _IN_SUMMARY) if item.count > _IN_SUMMARY else ""
        asked = say(
            "Change {id} of {user} waits for approval: {what}{more}",
            id=item.id,
            user=item.requested_by,
            what=what,
            more=more,
        )
        text = say("{asked}. Its reason: {reason}", asked=asked, reason=item.reason) if item.reason else asked
    return RaiseAlert(tenant, "", "change", item.id, text)
