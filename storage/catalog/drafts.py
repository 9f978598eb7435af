"""Each job's one unpublished draft, and the ETags that keep two people from overwriting each other."""

from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import Conflict
from batonflow.schemas.jobs import Job
from batonflow.schemas.sentences import say
from batonflow.schemas.versions import Draft
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.flows import digest_of_xml
from batonflow.storage.catalog.kinds import FLOW, JOB, Kind
from batonflow.storage.databases.database import Session, Table

DRAFT = Kind("draft", Draft, reviewed=False)
_DRAFT_XML = Table("draft", {"tenant": "text", "job": "text", "xml": "bytea"}, 2)

_READ_DRAFT_XML = "SELECT xml FROM draft WHERE tenant = $1 AND job = $2"


def etag(digest: str) -> str:
    return f'"{digest}"'


def matches(if_match: str, digest: str | None) -> bool:
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}  # a proxy may weaken a tag
    return digest is not None and bool(tags & {digest, "*"})


def check_flow_unchanged(definitions: Definitions, tenant: str, job: str, if_match: str | None) -> None:
    published = definitions.get_if_readable(FLOW, tenant, job)
    if if_match is not None and not matches(if_match, published.digest if published else None):
        now = (
            say("is now at version {version}", version=published.version) if published else say("has no published flow")
        )
        raise Conflict(say("job {job} {now}, which is not what you read. Nothing was changed", job=job, now=now))


def check_draft_unchanged(definitions: Definitions, tenant: str, job: str, if_match: str | None) -> None:
    """While there is no draft, the published flow stands in for it."""
    draft = definitions.get(DRAFT, tenant, job)
    if draft is None:
        check_flow_unchanged(definitions, tenant, job, if_match)
    elif if_match is not None and not matches(if_match, draft.digest):
        raise Conflict(
            say(
                "{saved_by} saved another draft of job {job} at {saved_at}, since you read it. Nothing was changed",
                saved_by=draft.saved_by,
                job=job,
                saved_at=draft.saved_at,
            )
        )


def save_draft(change: Change, tenant: str, job: str, xml: bytes, if_match: str | None, user: str, now: int) -> Draft:
    old, published, digest = change.get(DRAFT, tenant, job), change.get(FLOW, tenant, job), digest_of_xml(xml)
    if old and old.digest == digest:
        return old  # a save that is repeated after its reply was lost
    if old and if_match is None:
        raise Conflict(
            say(
                "job {job} has a draft that {saved_by} saved. To replace it, send its ETag as If-Match",
                job=job,
                saved_by=old.saved_by,
            )
        )
    check_draft_unchanged(change, tenant, job, if_match)
    if change.get(JOB, tenant, job) is None:
        change.put(JOB, tenant, job, Job())
    based_on = old.based_on if old else published.version if published else 0
    others = tuple(name for name in (*old.earlier_authors, old.saved_by) if name != user) if old else ()
    draft = Draft(digest, based_on, iso(now), user, others)
    change.put(DRAFT, tenant, job, draft)
    change.batch.put(_DRAFT_XML, (tenant, job, xml))
    return draft


def drop_draft(change: Change, tenant: str, job: str) -> None:
    if change.get(DRAFT, tenant, job):
        change.delete(DRAFT, tenant, job)
        change.batch.delete(_DRAFT_XML, tenant, job)


async def read_draft_xml(session: Session, tenant: str, job: str) -> bytes | None:
    rows = await session.fetch(_READ_DRAFT_XML, tenant, job)
    return bytes(rows[0][0]) if rows else None
