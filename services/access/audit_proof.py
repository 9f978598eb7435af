"""Exporting the audit log, and showing whether an entry was altered or removed."""

from collections.abc import AsyncIterator

import msgspec

from batonflow.engine.audit_walk import Walk
from batonflow.engine.timestamps import iso
from batonflow.schemas.audit_chain import AuditCheck, ExportEnd, ExportLine, Link, VerifyQuery
from batonflow.schemas.sentences import say
from batonflow.services.context import Context
from batonflow.storage.audit import is_filed_rightly
from batonflow.storage.audit_chain import Seal


async def _seal_now(ctx: Context) -> tuple[Seal, Link]:
    chain, now = ctx.app.audit_chain, ctx.app.clock.now()
    await chain.seal(now)
    seal = await chain.checked_seal(now)
    return seal, seal.ends.get(ctx.who.tenant, Link())


async def export_lines(ctx: Context) -> AsyncIterator[bytes]:
    """JSON Lines, some at a time. The last line has the checkpoint, so that a file that is cut short shows it."""
    _, end = await _seal_now(ctx)
    encode = msgspec.json.Encoder().encode_lines
    async for page in ctx.app.audit_chain.pages(ctx.who.tenant, end.number):
        yield encode([ExportLine(each.number, each.digest, msgspec.Raw(each.columns[6])) for each in page])
    yield encode([ExportEnd(str(end))])


async def verify_audit_log(ctx: Context, query: VerifyQuery) -> AuditCheck:
    """Read the tenant's whole audit log, and report each entry that was altered or removed."""
    chain, tenant = ctx.app.audit_chain, ctx.who.tenant
    (seal, end), walk = await _seal_now(ctx), Walk(query.checkpoint)
    for at in seal.broken_at:
        walk.report(say("at {at}, the seal was found forged, missing or older than before", at=iso(at)))
    async for page in chain.pages(tenant, end.number):
        for each in page:
            walk.step(each.number, each.digest, each.columns[6], is_filed_rightly(each.columns))
    walk.finish(str(end))
    if added := await chain.count_outside(tenant):
        walk.report(say("{count} entries are outside the sealed chain", count=added))
    return AuditCheck(not walk.problems, walk.entries, str(end), iso(seal.since), ctx.app.vault.has_key, walk.problems)
