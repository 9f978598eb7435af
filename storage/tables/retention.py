"""Deleting what is old, a small batch at a time. Run ids begin with their time, so age is a range of ids."""

from batonflow.engine.timestamps import id_prefix
from batonflow.storage.databases.database import Database, Session

_RUNS_AT_A_TIME = 200
_ROWS_AT_A_TIME = 2000
_FINAL = "('succeeded', 'terminated', 'skipped')"

_PAGE_OF_OLD_RUNS = f"SELECT id FROM run WHERE id > $1 AND id < $2 ORDER BY id LIMIT {_RUNS_AT_A_TIME}"
_DELETABLE_ROOTS = f"""
    SELECT id FROM run AS top WHERE id = ANY($1) AND root IS NULL AND status IN {_FINAL} AND ended_at < $2
    AND NOT EXISTS (SELECT 1 FROM run WHERE root = top.id AND (status NOT IN {_FINAL} OR ended_at >= $2))
    AND NOT EXISTS (SELECT 1 FROM run WHERE rerun_of = top.id)  -- a rerun may need its files
    -- Without its rerun, a failed run would count as failed again.
    AND NOT EXISTS (SELECT 1 FROM run WHERE id = top.rerun_of AND status = 'failed')
    AND NOT EXISTS (SELECT 1 FROM run AS child JOIN run ON run.rerun_of = child.id WHERE child.root = top.id)
"""
_PAGE_OF_CHILDREN = f"SELECT id FROM run WHERE root = ANY($1) LIMIT {_RUNS_AT_A_TIME}"
_DELETE_LOGS = "DELETE FROM log WHERE run = ANY($1)"
_DELETE_JOURNALS = (
    "DELETE FROM journal WHERE run = ANY($1)",
    "DELETE FROM snapshot WHERE run = ANY($1)",
    "DELETE FROM past_visits WHERE run = ANY($1)",
    "DELETE FROM message_watch WHERE run = ANY($1)",
    "DELETE FROM reply_watch WHERE run = ANY($1)",
    "DELETE FROM large_value WHERE root = ANY($1)",
)
_REMEMBER_DELETED_RUNS = """
    INSERT INTO deleted_run
    SELECT id, tenant, job, business_date, status, trigger_name, rerun_of, parent, message_key, date_named,
        message_work, message_digest
    FROM run WHERE id = ANY($1) ON CONFLICT DO NOTHING
"""
_PAGE_OF_OLD_MESSAGES = f"SELECT id FROM message WHERE id > $1 AND id < $2 ORDER BY id LIMIT {_RUNS_AT_A_TIME}"
_DELETABLE_MESSAGES = """
    SELECT id FROM message WHERE id = ANY($1) AND state <> 'kept' AND expires_at < $2
    AND NOT EXISTS (SELECT 1 FROM missed_message AS missed WHERE missed.message = message.id) AND NOT EXISTS (
        SELECT 1 FROM message_match AS used WHERE used.message = message.id  -- a rerun may need it
        AND (pending IS NOT NULL OR EXISTS (SELECT 1 FROM run WHERE run.id = used.run))
    )
"""
_DELETE_MESSAGES = (
    "DELETE FROM message_match WHERE message = ANY($1)",
    "DELETE FROM message_variables WHERE message = ANY($1)",
    "DELETE FROM message WHERE id = ANY($1)",
)
_PAGE_OF_SUBSCRIPTIONS = f"SELECT address FROM subscription WHERE address > $1 ORDER BY address LIMIT {_ROWS_AT_A_TIME}"
_DELETE_STALE_SUBSCRIPTIONS = f"""
    DELETE FROM subscription WHERE address > $1 AND address <= $2 AND since < $3
    AND NOT EXISTS (SELECT 1 FROM run WHERE id = subscription.run AND status NOT IN {_FINAL})
"""
_DELETE_RUNS = "DELETE FROM run WHERE id = ANY($1)"
_PAGE_OF_CAUSES = f"SELECT digest, run FROM cause WHERE digest > $1 ORDER BY digest LIMIT {_ROWS_AT_A_TIME}"
_DELETE_CAUSES = "DELETE FROM cause WHERE digest = ANY($1) AND NOT EXISTS (SELECT 1 FROM run WHERE id = cause.run)"
_FORGET_DELETED_RUNS = f"""
    DELETE FROM deleted_run WHERE id IN (SELECT id FROM deleted_run WHERE id < $1 LIMIT {_ROWS_AT_A_TIME})
    RETURNING 1
"""
_FORGET_MISSED_MESSAGES = f"""
    DELETE FROM missed_message
    WHERE message IN (SELECT message FROM missed_message WHERE message < $1 LIMIT {_ROWS_AT_A_TIME}) RETURNING 1
"""
_DELETE_OLD_ONCE_RECORDS = f"""
    DELETE FROM once WHERE (tenant, job, business_date) IN
    (SELECT tenant, job, business_date FROM once WHERE succeeded_at < $1 LIMIT {_ROWS_AT_A_TIME}) RETURNING 1
"""
_DELETE_OLD_ALERTS = f"""
    DELETE FROM alert WHERE (tenant, id) IN (
        SELECT tenant, id FROM alert WHERE raised_at < $1 AND id NOT IN (SELECT alert FROM delivery)
        LIMIT {_ROWS_AT_A_TIME}
    ) RETURNING 1
"""
_DELETE_OLD_MISSES = f"""
    DELETE FROM trigger_miss WHERE (tenant, job, first_at, name) IN
    (SELECT tenant, job, first_at, name FROM trigger_miss WHERE last_at < $1 LIMIT {_ROWS_AT_A_TIME}) RETURNING 1
"""
_DELETE_OLD_DELIVERIES = f"""
    DELETE FROM webhook_delivery WHERE (tenant, webhook, id) IN
    (SELECT tenant, webhook, id FROM webhook_delivery WHERE received_at < $1 LIMIT {_ROWS_AT_A_TIME}) RETURNING 1
"""
_DELETE_OLD_BACKFILLS = f"""
    DELETE FROM backfill WHERE id IN
    (SELECT id FROM backfill WHERE id < $1 AND status <> 'running' LIMIT {_RUNS_AT_A_TIME}) RETURNING 1
"""
_DELETE_OLD_REDOS = """
    DELETE FROM redo WHERE id IN (SELECT id FROM redo WHERE id < $1 AND unfinished = 0 LIMIT 10) RETURNING 1
"""
_DELETE_OLD_STAMPS = f"""
    DELETE FROM date_stamp WHERE stamp IN (SELECT stamp FROM date_stamp WHERE stamp < $1 LIMIT {_ROWS_AT_A_TIME})
    RETURNING 1
"""
# These stay for as long as a deleted run's success counts, so that an outdated one never comes to count again.
_DELETE_OLD_FACTS_OF_RUNS = [
    f"DELETE FROM {table} WHERE run IN (SELECT run FROM {table} WHERE run < $1 LIMIT {_ROWS_AT_A_TIME}) RETURNING 1"
    for table in ("run_input", "superseding_run", "accepted_run", "replaced_file")
]
_EXISTING_RUNS = "SELECT id FROM run WHERE id = ANY($1)"


async def delete_old_runs(database: Database, before_ms: int, after_id: str) -> str | None:
    """Delete whole trees of final runs that ended before then. Return where to go on, or None at the end."""
    page = [row[0] for row in await database.fetch(_PAGE_OF_OLD_RUNS, after_id, id_prefix(before_ms))]
    if not page:
        return None
    if roots := [row[0] for row in await database.fetch(_DELETABLE_ROOTS, page, before_ms)]:
        # Children first: if this is cut short, the root is still there to be found again.
        while children := [row[0] for row in await database.fetch(_PAGE_OF_CHILDREN, roots)]:
            await _delete_runs(database, children)
        await _delete_runs(database, roots)
    return str(page[-1])


async def _delete_runs(database: Database, ids: list[str]) -> None:
    await database.fetch(_DELETE_LOGS, ids)
    async with database.transaction() as transaction:
        for statement in _DELETE_JOURNALS:
            await transaction.fetch(statement, ids)
        await transaction.fetch(_REMEMBER_DELETED_RUNS, ids)
        await transaction.fetch(_DELETE_RUNS, ids)


async def delete_old_messages(database: Database, before_ms: int, after_id: str) -> str | None:
    """Those that expired before then, and whose runs are gone. Return where to go on, or None at the end."""
    page = [row[0] for row in await database.fetch(_PAGE_OF_OLD_MESSAGES, after_id, id_prefix(before_ms))]
    if page and (ids := [row[0] for row in await database.fetch(_DELETABLE_MESSAGES, page, before_ms)]):
        async with database.transaction() as transaction:
            for statement in _DELETE_MESSAGES:
                await transaction.fetch(statement, ids)
    return page[-1] if page else None


async def delete_stale_subscriptions(session: Session, before_ms: int, after: bytes) -> bytes | None:
    """One stays behind if its end overtakes its start. Return where to go on, or None at the end."""
    page = await session.fetch(_PAGE_OF_SUBSCRIPTIONS, after)
    if page:
        await session.fetch(_DELETE_STALE_SUBSCRIPTIONS, after, page[-1][0], before_ms)
    return page[-1][0] if page else None


async def delete_old_causes(session: Session, before_ms: int, after: bytes) -> bytes | None:
    """A cause stays while its run does. Return where to go on, or None at the end."""
    page = await session.fetch(_PAGE_OF_CAUSES, after)
    if old := [digest for digest, run in page if run < id_prefix(before_ms)]:
        await session.fetch(_DELETE_CAUSES, old)
    return page[-1][0] if page else None


async def delete_old_records(session: Session, before_ms: int, position: int) -> int | None:
    """The other kinds of record, in turn from position 0. Return where to go on, or None at the end."""
    deletions = (
        (_FORGET_DELETED_RUNS, id_prefix(before_ms)),
        (_FORGET_MISSED_MESSAGES, id_prefix(before_ms)),
        (_DELETE_OLD_ONCE_RECORDS, before_ms),
        (_DELETE_OLD_ALERTS, before_ms),
        (_DELETE_OLD_MISSES, before_ms),
        (_DELETE_OLD_DELIVERIES, before_ms),
        (_DELETE_OLD_BACKFILLS, id_prefix(before_ms)),
        (_DELETE_OLD_REDOS, id_prefix(before_ms)),
        (_DELETE_OLD_STAMPS, id_prefix(before_ms)),
        *((sql, id_prefix(before_ms)) for sql in _DELETE_OLD_FACTS_OF_RUNS),
    )
    if await session.fetch(*deletions[position]):
        return position
    return position + 1 if position + 1 < len(deletions) else None


async def deleted_among(session: Session, run_ids: list[str], before_ms: int) -> list[str]:
    """Those that are old enough to have been deleted, and are gone."""
    old = [id for id in run_ids if id < id_prefix(before_ms)]
    kept = {row[0] for row in await session.fetch(_EXISTING_RUNS, old)}
    return [id for id in old if id not in kept]
