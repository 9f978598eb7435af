"""What each run started on, and which runs that has left outdated.

Being outdated is never stored. It is worked out from rows that are committed with the runs that cause it, so it holds
from the moment a rerun is accepted, and no crash can leave it half spread.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from batonflow.storage.databases.database import Row, Session, Table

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
FILE_WATCH = Table("file_watch", {"run": "text", "name": "text", "part": "integer", "body": "bytea"}, 2)
REPLACED_FILE = Table("replaced_file", {"run": "text", "note": "text"})

# A call supersedes only if a person asked for its root, just as a trigger that fires again supersedes nothing.
_SUPERSEDES = """(s.root IS NULL OR EXISTS (
    SELECT 1 FROM run WHERE id = s.root AND (trigger_name IS NULL OR rerun_of IS NOT NULL)
))"""
_SUPERSEDED_INPUTS = f"""
    SELECT i.run, i.job, i.business_date, i.own_date, again.run FROM (
        SELECT business_date, job, root IS NULL AS is_own, max(run) AS run FROM superseding_run AS s
        WHERE tenant = $1 AND business_date = ANY($2) AND {_SUPERSEDES} GROUP BY business_date, job, root IS NULL
    ) AS again CROSS JOIN run_input AS i
    WHERE i.tenant = $1 AND i.business_date = again.business_date AND i.job = again.job AND i.newest < again.run
        AND (again.is_own OR i.calls = 1)
        AND NOT EXISTS (SELECT 1 FROM accepted_run WHERE run = i.run AND up_to >= again.run)
"""
_USERS_AT_ANY_DEPTH = """
    SELECT used, run, business_date = own_date, (SELECT up_to FROM accepted_run WHERE run = i.run)
    FROM run_input AS i WHERE used IN (
        WITH RECURSIVE reached (run) AS (
            SELECT run FROM run_input WHERE run = ANY($1)
            UNION SELECT next.run FROM reached CROSS JOIN run_input AS next
            WHERE next.used = reached.run AND next.business_date = next.own_date
        ) SELECT run FROM reached
    )
"""
_DIRECT_INPUTS = f"""
    SELECT run, used, EXISTS (
        SELECT 1 FROM superseding_run AS s
        WHERE s.tenant = i.tenant AND s.business_date = i.business_date AND s.job = i.job AND s.run > i.newest
            AND (s.root IS NULL OR i.calls = 1) AND {_SUPERSEDES}
    ) FROM run_input AS i
    WHERE run = ANY($1) AND business_date = own_date AND NOT EXISTS (SELECT 1 FROM accepted_run WHERE run = i.run)
"""
_STAMPS = "SELECT stamp FROM date_stamp WHERE tenant = $1 AND business_date = ANY($2)"
_DATES_USED = "SELECT DISTINCT business_date FROM run_input WHERE run = ANY($1)"
_REPLACED_FILES = "SELECT run, note FROM replaced_file WHERE run = ANY($1)"
_NEWEST_SUPERSEDING = "SELECT max(run) FROM superseding_run WHERE tenant = $1 AND business_date = ANY($2)"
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


class Flags(NamedTuple):
    """Why, by run."""

    outdated: dict[str, str]
    inputs_changed: dict[str, str]


async def flags_from(session: Session, tenant: str, dates: Collection[str]) -> Flags:
    """What jobs that ran again for these dates mean for the runs that used them. With none, it is one short query."""
    flags, outdated = Flags({}, {}), []
    for run, job, day, own_date, again in await session.fetch(_SUPERSEDED_INPUTS, tenant, list(dates)):
        reason = f"job {job} ran again for {day}, as run {again}"
        if day == own_date:
            outdated.append((again, run, reason))
        else:
            flags.inputs_changed[run] = max(reason, flags.inputs_changed.get(run, ""))
    users = defaultdict(list)
    for used, *user in await session.fetch(_USERS_AT_ANY_DEPTH, [each[1] for each in outdated]) if outdated else ():
        users[used].append(user)
    # The newest cause goes first, as it reaches all that an older one does.
    for again, first, reason in sorted(outdated, reverse=True):
        reached = [first]
        while reached:
            if (run := reached.pop()) in flags.outdated:
                continue
            flags.outdated[run] = reason
            for user, is_same_date, accepted_up_to in users[run]:
                if again <= (accepted_up_to or ""):
                    continue
                if is_same_date:
                    reached.append(user)
                else:
                    flags.inputs_changed.setdefault(user, reason)
    return flags


async def flags_of(session: Session, tenant: str, run_ids: Collection[str]) -> Flags:
    """The flags of these runs, and perhaps of others."""
    dates = await _dates_used(session, run_ids)
    flags = await flags_from(session, tenant, dates) if dates else Flags({}, {})
    flags.inputs_changed.update((row[0], row[1]) for row in await session.fetch(_REPLACED_FILES, list(run_ids)))
    return flags


async def direct_inputs(session: Session, run_ids: list[str]) -> Sequence[Row]:
    """Rows of (run, a success of its date that it used, whether that is superseded). Accepted runs have none."""
    return await session.fetch(_DIRECT_INPUTS, run_ids)


async def stamps_of(session: Session, tenant: str, business_date: str) -> set[str]:
    return {row[0] for row in await session.fetch(_STAMPS, tenant, [business_date, ANY_DATE])}


async def _dates_used(session: Session, run_ids: Collection[str]) -> list[str]:
    return [row[0] for row in await session.fetch(_DATES_USED, list(run_ids))]


async def newest_superseding(session: Session, tenant: str, run_ids: Collection[str]) -> str:
    """The newest run that could have flagged any of these."""
    rows = await session.fetch(_NEWEST_SUPERSEDING, tenant, await _dates_used(session, run_ids))
    return rows[0][0] or ""


async def newest_accepted(session: Session, tenant: str, business_date: str, since: str) -> str | None:
    """The newest run, from this id on, whose changes to the date a person has accepted."""
    return (await session.fetch(_NEWEST_ACCEPTED, tenant, business_date, since))[0][0] or None


async def uses_of_date(session: Session, tenant: str, business_date: str) -> Sequence[Row]:
    """Rows of (job, the job that used its success for this date, that one's date). A call counts for its caller too."""
    return await session.fetch(_USES_OF_DATE, tenant, business_date)


async def watches_of(session: Session, partitions: list[int]) -> list[bytes]:
    return [row[0] for row in await session.fetch(_WATCHES_OF, partitions)]
