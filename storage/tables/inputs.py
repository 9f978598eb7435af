"""What each run started on, and which runs that has left flagged.

A flag is never stored. It is worked out from rows that are committed with the runs that cause it, so it holds
from the moment a rerun is accepted, and no crash can leave it half spread.
"""

from collections.abc import Collection, Sequence

from batonflow.engine.flags import Cause, Flags, spread
from batonflow.engine.timestamps import id_prefix
from batonflow.storage.databases.database import Batch, Row, Session, Table

RUN_INPUT = Table(
    "run_input",
    {
        "run": "text",
        "job": "text",
        "business_date": "text",
        "number": "integer",
        "used": "text",
        "newest": "text",
        "calls": "integer",
        "last_end": "bigint",
        "tenant": "text",
        "own_date": "text",
    },
    4,
)
SUPERSEDING_RUN = Table(
    "superseding_run", {"run": "text", "tenant": "text", "business_date": "text", "job": "text", "root": "text"}
)
ACCEPTED_RUN = Table("accepted_run", {"run": "text", "up_to": "text"})
DATE_STAMP = Table("date_stamp", {"tenant": "text", "business_date": "text", "part": "integer", "stamp": "text"}, 3)
ANY_DATE = ""
_EVER = "g"  # sorts after every id
FILE_WATCH = Table("file_watch", {"run": "text", "name": "text", "part": "integer", "body": "bytea"}, 2)
REPLACED_FILE = Table("replaced_file", {"run": "text", "note": "text", "cause": "text"})

# A call supersedes only if a person or a message's key started its root. A trigger that fires again supersedes nothing.
_SUPERSEDES = """(s.root IS NULL OR EXISTS (
    SELECT 1 FROM run WHERE id = s.root AND (trigger_name IS NULL OR rerun_of IS NOT NULL OR message_key IS NOT NULL)
))"""
_SUPERSEDED_INPUTS = f"""
    SELECT i.run, i.job, i.business_date, i.own_date, i.used, again.run AS again, CAST(0 AS BIGINT) FROM (
        SELECT business_date, job, root IS NULL AS is_own, max(run) AS run FROM superseding_run AS s
        WHERE tenant = $1 AND business_date = ANY($2) AND run < $3 AND {_SUPERSEDES}
        GROUP BY business_date, job, root IS NULL
    ) AS again CROSS JOIN run_input AS i
    WHERE i.tenant = $1 AND i.business_date = again.business_date AND i.job = again.job AND i.newest < again.run
        AND (again.is_own OR i.calls = 1) AND i.used <> ''
"""
# After a mark or a waiver any success is news. Otherwise only one of a run that was there, as when it is resumed.
# A new run that a person asked for counts from its id, like any superseding run, and the others from their end.
_LATE_SUCCESSES = """
    SELECT i.run, i.job, i.business_date, i.own_date, i.used, late.id,
        CASE WHEN late.id > i.newest AND EXISTS (SELECT 1 FROM superseding_run WHERE run = late.id) THEN 0
        ELSE {ended_at} END
    FROM (
        SELECT DISTINCT business_date, job FROM run_input
        WHERE tenant = $1 AND business_date = ANY($2) AND last_end IS NOT NULL
    ) AS awaited CROSS JOIN {table} AS late CROSS JOIN run_input AS i
    WHERE late.tenant = $1 AND late.job = awaited.job AND late.status = 'succeeded'
        AND late.business_date = awaited.business_date
        AND i.tenant = $1 AND i.business_date = awaited.business_date AND i.job = awaited.job
        AND i.last_end IS NOT NULL AND i.last_end < {ended_at} AND (late.parent IS NULL OR i.calls = 1)
        AND (i.used = '' OR i.used > i.newest OR late.id <= i.newest)
        AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = late.id)
"""
_CHANGED_INPUTS = f"""
    SELECT changed.*, (SELECT up_to FROM accepted_run WHERE run = changed.run) FROM (
        {_SUPERSEDED_INPUTS}
        UNION ALL {_LATE_SUCCESSES.format(table="run", ended_at="late.ended_at")}
        UNION ALL {_LATE_SUCCESSES.format(table="deleted_run", ended_at="1")}
    ) AS changed
"""
_USERS = """
    SELECT used, run, business_date = own_date, (SELECT up_to FROM accepted_run WHERE run = i.run)
    FROM run_input AS i WHERE used IN (
        WITH RECURSIVE reached (run) AS (
            SELECT run FROM run_input WHERE run = ANY($1) UNION SELECT run FROM replaced_file WHERE run = ANY($1)
            UNION SELECT next.run FROM reached CROSS JOIN run_input AS next WHERE next.used = reached.run AND {test}
        ) SELECT run FROM reached
    )
"""
_USERS_AT_ANY_DEPTH = _USERS.format(test="next.business_date = next.own_date")
# The `||` keeps the search on the index of `used`.
_USERS_ON_DATES = _USERS.format(test="next.own_date || '' = ANY($2)")
_DATED_USERS = """
    WITH RECURSIVE reached (run) AS (
        SELECT run FROM run_input WHERE used = ANY($1)
        UNION SELECT next.run FROM reached CROSS JOIN run_input AS next WHERE next.used = reached.run
    ) SELECT DISTINCT job, business_date FROM reached CROSS JOIN run WHERE id = reached.run
    ORDER BY business_date, job LIMIT $2
"""
_DIRECT_INPUTS = f"""
    SELECT run, used, EXISTS (
        SELECT 1 FROM superseding_run AS s
        WHERE s.tenant = i.tenant AND s.business_date = i.business_date AND s.job = i.job AND s.run > i.newest
            AND i.used <> '' AND (s.root IS NULL OR i.calls = 1) AND {_SUPERSEDES}
    ) FROM run_input AS i
    WHERE run = ANY($1) AND business_date = own_date AND NOT EXISTS (SELECT 1 FROM accepted_run WHERE run = i.run)
"""
_STAMPS = "SELECT stamp FROM date_stamp WHERE tenant = $1 AND business_date = ANY($2)"
_DATES_USED_AT_ANY_DEPTH = """
    WITH RECURSIVE dates (day) AS (
        SELECT business_date FROM run_input WHERE run = ANY($2)
        UNION SELECT i.business_date FROM dates CROSS JOIN run_input AS i
        WHERE i.tenant = $1 AND i.own_date = dates.day AND i.own_date <> i.business_date
    ) SELECT day FROM dates
"""
_INPUTS_OF = "SELECT DISTINCT job, business_date FROM run_input WHERE run = ANY($1)"
_REPLACED_FILES = """
    SELECT f.run, note, cause, job, business_date FROM replaced_file AS f CROSS JOIN run
    WHERE id = f.run AND tenant || '' = $1
"""
_NEWEST_ACCEPTED = """
    SELECT max(up_to) FROM accepted_run AS a
    WHERE up_to >= $3 AND EXISTS (SELECT 1 FROM run_input WHERE run = a.run AND tenant = $1 AND business_date = $2)
"""
_USES_OF_DATE = """
    SELECT DISTINCT coalesce(used.job, i.job), own.job, i.own_date
    FROM run_input AS i JOIN run AS own ON own.id = i.run LEFT JOIN run AS used ON used.id = i.used
    WHERE i.tenant = $1 AND i.business_date = $2 AND (i.calls = 1 OR i.own_date <> i.business_date)
    UNION SELECT i.job, own.job, i.own_date FROM run_input AS i JOIN run AS own ON own.id = i.run
    WHERE i.tenant = $1 AND i.business_date = $2
"""
_WATCHES_OF = "SELECT body FROM file_watch WHERE part = ANY($1)"


def note_replaced(batch: Batch, run_id: str, note: str, now: int) -> None:
    """A file or a message that the run started on has come again."""
    batch.put(REPLACED_FILE, (run_id, note, f"{id_prefix(now)}~"))


async def with_replaced_input(session: Session, tenant: str, day: str) -> list[str]:
    """Any run may be among them, whatever its job waits for."""
    return [row[0] for row in await session.fetch(_REPLACED_FILES, tenant) if row[4] == day]


async def _changed_inputs(session: Session, tenant: str, dates: Collection[str], before: str = _EVER) -> list[Cause]:
    causes, rows = [], await session.fetch(_CHANGED_INPUTS, tenant, list(dates), before) if dates else ()
    for run, job, day, own_date, used, again, ended_at, accepted_up_to in rows:
        id = max(again, f"{id_prefix(ended_at)}~")
        if before > id > (accepted_up_to or ""):
            what = "ran again" if used else "was waived, and has since succeeded"
            causes.append(Cause(id, run, f"job {job} {what} for {day}, as run {again}", bool(used) and day == own_date))
    return causes


async def outdated_on(session: Session, tenant: str, dates: Collection[str], before: str = _EVER) -> dict[str, str]:
    """Why, for each run of these dates that was outdated before that id. With none, it is one short query."""
    causes = [cause for cause in await _changed_inputs(session, tenant, dates, before) if cause.outdates]
    uses = await session.fetch(_USERS_AT_ANY_DEPTH, [cause.run for cause in causes]) if causes else ()
    return spread(causes, uses).outdated


async def flags_of(session: Session, tenant: str, run_ids: Collection[str]) -> Flags:
    """The flags of these runs. What it says of others is incomplete."""
    dates = {row[0] for row in await session.fetch(_DATES_USED_AT_ANY_DEPTH, tenant, list(run_ids))}
    causes, asked, own_notes = await _changed_inputs(session, tenant, dates), set(run_ids), {}
    for run, note, id, job, day in await session.fetch(_REPLACED_FILES, tenant):
        if run in asked or day in dates:
            causes.append(Cause(id, run, f"job {job} had an input replaced for {day}: {note}", False))
            own_notes[run] = note
    uses = await session.fetch(_USERS_ON_DATES, list({cause.run for cause in causes}), list(dates)) if causes else ()
    flags = spread(causes, uses)
    flags.inputs_changed.update(own_notes)
    return flags


async def dated_users(session: Session, run_ids: Collection[str], limit: int) -> Sequence[Row]:
    """Rows of (job, business date) for the runs that used these, at any depth. The earliest dates come first."""
    return await session.fetch(_DATED_USERS, list(run_ids), limit)


async def inputs_of(session: Session, run_ids: Collection[str]) -> Sequence[Row]:
    """Rows of (job, business date) that these runs awaited."""
    return await session.fetch(_INPUTS_OF, list(run_ids))


async def direct_inputs(session: Session, run_ids: list[str]) -> Sequence[Row]:
    """Rows of (run, a success of its date that it used, whether that is superseded). Accepted runs have none."""
    return await session.fetch(_DIRECT_INPUTS, run_ids)


async def stamps_of(session: Session, tenant: str, business_date: str) -> set[str]:
    return {row[0] for row in await session.fetch(_STAMPS, tenant, [business_date, ANY_DATE])}


async def newest_accepted(session: Session, tenant: str, business_date: str, since: str) -> str | None:
    """The newest run, from this id on, whose changes to the date a person has accepted."""
    return (await session.fetch(_NEWEST_ACCEPTED, tenant, business_date, since))[0][0] or None


async def uses_of_date(session: Session, tenant: str, business_date: str) -> Sequence[Row]:
    """Rows of (job, the job that used its success for this date, that one's date). A call counts for its caller too."""
    return await session.fetch(_USES_OF_DATE, tenant, business_date)


async def watches_of(session: Session, partitions: list[int]) -> list[bytes]:
    return [row[0] for row in await session.fetch(_WATCHES_OF, partitions)]
