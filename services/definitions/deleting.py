"""What keeps a definition from being deleted, and what goes with one that is."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from batonflow.engine.plan import Plan
from batonflow.engine.timestamps import iso
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import Conflict
from batonflow.schemas.sentences import joined, say
from batonflow.schemas.versions import Deletion
from batonflow.services.context import Context
from batonflow.services.definitions.kinds import JOBS, KINDS, DefinitionKind, Reference
from batonflow.services.definitions.live_runs import NAMED_IN_FLOWS, live_users, used_by
from batonflow.services.definitions.permits import may_see
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.drafts import drop_draft
from batonflow.storage.catalog.kinds import DELETION, FLOW, JOB, MARKS, Kind
from batonflow.storage.catalog.origins import ORIGIN, origin_name

_USERS_SHOWN = 10


def remove(ctx: Context, change: Change, kind: DefinitionKind[Any], name: str) -> None:
    tenant = ctx.who.tenant
    if kind is JOBS:
        project = change.need(JOB, tenant, name).project
        change.delete(FLOW, tenant, name)
        change.delete(MARKS, tenant, name)
        drop_draft(change, tenant, name)
        change.put(DELETION, tenant, name, Deletion(iso(ctx.app.clock.now()), project))
    kind.delete(change, tenant, name)
    if change.get_if_readable(ORIGIN, tenant, origin := origin_name(kind.stored, name)):
        change.delete(ORIGIN, tenant, origin)  # or a prune would take one that is later made by hand


async def refuse_if_used(
    ctx: Context,
    stored: Definitions,
    leaving: Collection[tuple[Kind[Any], str]],
    saved: Bundle | None = None,
    new_plans: Mapping[str, Plan] = {},
) -> None:
    """By what stays once the bundle is `saved`, or by a live run. A diagram counts if it names it outright."""
    tenant, hidden = ctx.who.tenant, say("a job of another project")
    users: dict[Reference, list[str]] = defaultdict(list)
    for user in sorted(KINDS, key=lambda each: each is not JOBS):  # jobs first
        for each, body in (stored.by_name(user.stored, tenant) | getattr(saved, user.section, {})).items():
            if (user.stored, each) in leaving:
                continue
            awaited = [(JOB, condition.job) for condition in body.job_conditions().values()] if user is JOBS else []
            for used in {*user.references(body), *awaited}.intersection(leaving):
                words = say("{name} {each}", name=say(user.stored.name), each=each)
                users[used].append(words if may_see(ctx, user.stored, each) else hidden)
    in_flows = any(kind in NAMED_IN_FLOWS for kind, _ in leaving)
    for job in sorted({*stored.names(FLOW, tenant), *new_plans}) if in_flows else ():
        if (JOB, job) not in leaving:
            plan = new_plans.get(job) or await ctx.app.plans.get(tenant, job, stored.need(FLOW, tenant, job).version)
            for node, kind, name in used_by(plan):
                if (kind, name) in leaving:
                    words = say("node {id} of job {job}", id=node.id, job=job)
                    users[kind, name].append(words if may_see(ctx, JOB, job) else hidden)
            await asyncio.sleep(0)
    if not users:
        async for used, words in live_users(ctx, stored, leaving, saved.jobs if saved else {}):
            users[used].append(words)
    for (kind, used_name), found in users.items():
        more = say(" and {count} more", count=len(found) - _USERS_SHOWN) if len(found) > _USERS_SHOWN else ""
        raise Conflict(
            say(
                "{kind} {name} is used by {value}{more}",
                kind=say(kind.name),
                name=used_name,
                value=joined(", ", found[:_USERS_SHOWN]),
                more=more,
            )
        )
