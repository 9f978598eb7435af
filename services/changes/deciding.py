"""Reading, approving and rejecting the changes that wait."""

import contextlib
import dataclasses
from typing import get_args

from msgspec.structs import asdict, replace

from batonflow.engine.timestamps import iso
from batonflow.schemas.access import Role
from batonflow.schemas.changes import (
    ChangeItem,
    ChangesQuery,
    ChangeState,
    ChangeView,
    Content,
    HeldChange,
    Reach,
)
from batonflow.schemas.errors import BadInput, Conflict, Forbidden, NotFound
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.requests import Page, ReasonRequest
from batonflow.schemas.sentences import say
from batonflow.schemas.values import normalise
from batonflow.services.access import rights
from batonflow.services.access.principals import active_user
from batonflow.services.changes.edits import Outdated, diagrams_in, write_edits
from batonflow.services.context import Context
from batonflow.services.four_eyes import StillWaits
from batonflow.services.held_nodes import act_if_unchanged
from batonflow.services.paging import first_page
from batonflow.services.runs import steer
from batonflow.storage import audit
from batonflow.storage.catalog.tenants import SITE, TENANT, has_four_eyes
from batonflow.storage.databases.database import Session
from batonflow.storage.tables import held_changes

_AFTER_EVERY_ID = "~"


def _has(ctx: Context, role: Role, reach: Reach) -> bool:
    return rights.everywhere(ctx.who, role) or (
        not reach.whole_tenant
        and all(rights.on_job(ctx, role, job) for job in reach.jobs)
        and all(rights.in_project(ctx, role, project) for project in reach.projects)
    )


def _is_own(ctx: Context, held: HeldChange) -> bool:
    return (ctx.who.account, ctx.who.user) == (held.person, held.item.requested_by)


def _may_see(ctx: Context, held: HeldChange) -> bool:
    return _has(ctx, "auditor" if held.reach.role == "admin" else "viewer", held.reach)


def _may_reject(ctx: Context, held: HeldChange) -> bool:
    return _is_own(ctx, held) or _has(ctx, held.reach.role, held.reach)


def _approvals_needed(ctx: Context, held: HeldChange) -> int:
    """Any one approver may be the holder of a token with no owner, so what it asks for needs two."""
    first = held.item.first_approved_by
    if held.item.state != "waiting":
        return 0
    return 1 if held.person or (first and active_user(ctx.app.catalog, first)) else 2


def _why_not_approve(ctx: Context, held: HeldChange) -> str | None:
    who, catalog = ctx.who, ctx.app.catalog
    user = active_user(catalog, who.account) if who.account else None
    if user is None:
        return say("a token that belongs to no one never approves")
    if who.account == held.person:
        return say("you asked for this change, so another person must approve it")
    if who.account == held.item.first_approved_by:
        return say("you have approved it. A token that belongs to no one asked for it, so another person must too")
    if user.tenant != who.tenant and not has_four_eyes(catalog, user.tenant):  # an admin there could make a second user
        return say("a user of tenant {tenant} must approve it", tenant=who.tenant)
    if who.narrowed or not _has(ctx, held.reach.role, held.reach):
        return say("approving it needs the role {role} for all that it changes", role=held.reach.role)
    if held.person and not active_user(catalog, held.person):
        return say("{user}, who asked for it, is disabled or deleted", user=held.person)
    return None


async def list_changes(ctx: Context, query: ChangesQuery) -> Page[ChangeItem]:
    """The changes that wait, or once waited, for a second person, newest first."""
    states, below = [query.state] if query.state else list(get_args(ChangeState)), query.cursor or _AFTER_EVERY_ID
    items: list[ChangeItem] = []
    while len(items) <= query.limit:
        if not (found := await held_changes.newest(ctx.app.database, ctx.who.tenant, list(states), below, 1000)):
            break
        items += (held.item for held in found if _may_see(ctx, held))
        below = found[-1].item.id
    return first_page(items, query.limit, lambda item: item.id)


async def _find(ctx: Context, id: str) -> tuple[Context, HeldChange]:
    """With the caller in the change's tenant, since an admin of tenant default changes others from there."""
    others = [DEFAULT_TENANT, *ctx.app.catalog.names(TENANT, SITE)] if ctx.who.manages_tenants else []
    if found := await held_changes.find(ctx.app.database, [ctx.who.tenant, *others], id):
        ctx = Context(ctx.app, dataclasses.replace(ctx.who, tenant=found[0]))
        if _may_see(ctx, found[1]):
            return ctx, found[1]
    raise NotFound(say("there is no change {id}", id=id))


async def _view(ctx: Context, held: HeldChange) -> ChangeView:
    return ChangeView(
        **asdict(held.item),
        differences=await held_changes.read_differences(ctx.app.database, ctx.who.tenant, held.item.id),
        cannot_approve=_why_not_approve(ctx, held),
        can_reject=_may_reject(ctx, held),
        approvals_needed=_approvals_needed(ctx, held),
    )


async def read_change(ctx: Context, id: str) -> ChangeView:
    """A change with its differences, which hold no secret."""
    return await _view(*await _find(ctx, id))


async def read_diagram(ctx: Context, id: str, job: str) -> bytes:
    ctx, _ = await _find(ctx, id)
    if (xml := diagrams_in(await _content(ctx, id)).get(job)) is None:
        raise NotFound(say("there is no {kind} named {name}", kind=say("flow"), name=job))
    return xml


def _already_decided(id: str) -> Conflict:
    return Conflict(say("change {id} no longer waits", id=id))


async def _content(ctx: Context, id: str) -> Content:
    if (content := await held_changes.read_content(ctx.app.database, ctx.who.tenant, id)) is None:
        raise _already_decided(id)
    return content


async def _close(ctx: Context, session: Session, held: HeldChange, state: ChangeState, reason: str) -> HeldChange:
    decided = {"decided_by": ctx.who.user, "decided_at": iso(ctx.app.clock.now()), "decision_reason": normalise(reason)}
    closed = replace(held, item=replace(held.item, state=state, **decided))
    if not await held_changes.update(session, ctx.who.tenant, closed):
        raise _already_decided(held.item.id)
    return closed


def _note(held: HeldChange, outcome: str) -> None:
    item = held.item
    audit.note(
        f"change {item.id} of {item.requested_by}: {outcome}" + (f". Its reason: {item.reason}" if item.reason else "")
    )


async def explain_change(ctx: Context, id: str, body: ReasonRequest) -> ChangeView:
    """Give the reason for one's own waiting change, if it has none."""
    ctx, held = await _find(ctx, id)
    if not _is_own(ctx, held) or held.item.reason:
        raise Conflict(say("a change gets its reason once, from whoever asked for it"))
    held.item.reason = normalise(body.reason)
    if not await held_changes.update(ctx.app.database, ctx.who.tenant, held, await _content(ctx, id)):
        raise _already_decided(id)
    return await _view(ctx, held)


async def reject_change(ctx: Context, id: str, body: ReasonRequest) -> ChangeView:
    """Reject a waiting change, or withdraw one's own."""
    ctx, held = await _find(ctx, id)
    if not _may_reject(ctx, held):
        raise Forbidden(say("rejecting it needs the role {role} for all that it changes", role=held.reach.role))
    _note(held, "rejected")
    return await _view(ctx, await _close(ctx, ctx.app.database, held, "rejected", body.reason))


async def approve_change(ctx: Context, id: str, body: ReasonRequest) -> ChangeView:
    """Make another person's waiting change, exactly as it is shown. If what it changes has changed since: 409.

    One that a token with no owner asked for needs two people, and the first gets 202.
    """
    ctx, held = await _find(ctx, id)
    content = await _content(ctx, id)
    if refusal := _why_not_approve(ctx, held):
        raise Forbidden(refusal)
    if _approvals_needed(ctx, held) > 1:
        held.item.first_approved_by = ctx.who.account
        if not await held_changes.update(ctx.app.database, ctx.who.tenant, held, content):
            raise _already_decided(id)
        _note(held, "first of two approvals")
        raise StillWaits(id)
    first = held.item.first_approved_by
    _note(held, f"approved, and before that by {first}" if first else "approved")
    for text in held.notes:
        audit.note(text)
    try:
        if content.decisions:
            closed = await _decide_nodes(ctx, held, content, body.reason)
        else:
            async with ctx.app.catalog.change(reviewed=False) as change:
                closed = await _close(ctx, change.transaction, held, "approved", body.reason)
                await write_edits(ctx, change, content)
    except Outdated as error:
        await _close(ctx, ctx.app.database, held, "outdated", str(error))
        raise
    return await _view(ctx, closed)


async def _decide_nodes(ctx: Context, held: HeldChange, content: Content, reason: str) -> HeldChange:
    acts = []
    for decision in content.decisions:
        with contextlib.suppress(NotFound):  # retention has deleted the run
            acts.append(await act_if_unchanged(ctx.app, decision))
    if not any(acts):
        raise Outdated(say("the node has moved on since this change was made"))
    closed, done = await _close(ctx, ctx.app.database, held, "approved", reason), 0
    refusal: Exception | None = None
    try:
        for act in filter(None, acts):
            act.reason = f"{act.reason or held.item.reason} (approved by {ctx.who.user})".lstrip()
            act.audit = audit.current_row()
            try:
                await steer(ctx.app, act)
                done += 1
            except (BadInput, Conflict, Forbidden) as error:
                refusal = error
        if refusal and not done:
            raise refusal
    except Exception:
        await held_changes.update(ctx.app.database, ctx.who.tenant, held, content, was="approved")  # it waits again
        raise
    audit.note(f"runs changed: {done} of {len(content.decisions)}")
    return closed
