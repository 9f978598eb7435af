"""Versions of jobs' flows: publishing them, and keeping their plans compiled."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence

from batonflow.engine.bpmn import read_plan
from batonflow.engine.bpmn.reader import read_new_plan
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.errors import BadInput, NotFound, Problem
from batonflow.schemas.jobs import Job, Published
from batonflow.schemas.names import DEFAULT_POOL
from batonflow.schemas.sentences import say
from batonflow.schemas.values import normalise
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Change, Definitions, Unreadable
from batonflow.storage.catalog.kinds import FLOW, JOB, RESOURCE, Kind
from batonflow.storage.catalog.projects import project_of
from batonflow.storage.catalog.tenants import check_pool
from batonflow.storage.databases.database import Row, Session, Table

FLOW_TABLE = Table(
    "flow",
    {
        "tenant": "text",
        "job": "text",
        "version": "integer",
        "xml": "bytea",
        "created_at": "bigint",
        "created_by": "text",
        "git_commit": "text",
        "reason": "text",
    },
    3,
)
_APPROVERS_NAMED = Kind("approvers named", bool, audited=False)  # spares other tenants the search for approvals
_NODES_KEPT = 100_000
_LARGE_DIAGRAM_BYTES = 50_000

_NEXT_VERSION = "SELECT coalesce(max(version), 0) + 1 FROM flow WHERE tenant = $1 AND job = $2"
_READ_XML = "SELECT xml FROM flow WHERE tenant = $1 AND job = $2 AND version = $3"
_LIST_VERSIONS = """
    SELECT version, created_at, created_by, git_commit, reason FROM flow
    WHERE tenant = $1 AND job = $2 AND version < $3 ORDER BY version DESC LIMIT $4
"""


def digest_of_xml(xml: bytes) -> str:
    return hashlib.sha256(xml).hexdigest()


async def compile_flow(xml: bytes, job: str, *, stored: bool = False) -> Plan:
    read = read_plan if stored else read_new_plan
    if len(xml) > _LARGE_DIAGRAM_BYTES:
        return await asyncio.to_thread(read, xml, job)
    return read(xml, job)


def unmet_needs(definitions: Definitions, tenant: str, job: str, plan: Plan) -> list[Problem]:
    """What keeps a flow that compiles from being published."""
    return _unknown_resources(definitions, tenant, plan) + _forbidden_pools(definitions, tenant, job, plan)


def pools_named(definitions: Definitions, tenant: str, job: str, plan: Plan) -> Iterator[tuple[Node, bool, str | None]]:
    """Each task's node, whether it uses the host, and the pool that it or the job's project names."""
    try:
        project = project_of(definitions, tenant, job)
    except Unreadable:  # the job's runs say so
        project = None
    for node in plan.nodes.values():
        if node.task:
            yield node, node.task.touches_files, node.task.pool or (project and project.pool) or None


def _forbidden_pools(definitions: Definitions, tenant: str, job: str, plan: Plan) -> list[Problem]:
    """No executor would ever be given such a task."""
    problems = []
    for node, uses_host, pool in pools_named(definitions, tenant, job, plan):
        try:
            check_pool(definitions, tenant, pool or DEFAULT_POOL, uses_host)
        except BadInput as refusal:
            problems.append(Problem(refusal.args[0], element=node.id, line=node.line))
    return problems


def _unknown_resources(definitions: Definitions, tenant: str, plan: Plan) -> list[Problem]:
    """Unlike a missing connection, this is an error: a limit that is mistyped would otherwise be no limit."""
    return [
        Problem(say("there is no resource named {name}", name=name), say("Define it first"), node.id, node.line)
        for node in plan.nodes.values()
        for name in (node.task.resources if node.task else ())
        if definitions.get(RESOURCE, tenant, name) is None
    ]


async def publish(
    change: Change, tenant: str, job: str, xml: bytes, plan: Plan, user: str, now: int, commit: str = ""
) -> Published:
    """Make `xml` the job's flow, creating the job if needed. The same bytes again make no new version."""
    if problems := unmet_needs(change, tenant, job, plan):
        raise BadInput(str(problems[0]), problems)
    if change.get(JOB, tenant, job) is None:
        change.put(JOB, tenant, job, Job())
    digest = digest_of_xml(xml)
    current = change.get_if_readable(FLOW, tenant, job)
    if current and current.digest == digest:
        return current
    published = Published((await change.transaction.fetch(_NEXT_VERSION, tenant, job))[0][0], plan.name, digest)
    reason = normalise(intent.reason).replace("\0", "") if (intent := audit.current_intent()) else ""
    change.batch.insert(FLOW_TABLE, (tenant, job, published.version, xml, now, user, commit, reason))
    change.put(FLOW, tenant, job, published)
    if plan.approval_steps:
        change.put(_APPROVERS_NAMED, tenant, "", True)
    return published


def names_approvers(definitions: Definitions, tenant: str) -> bool:
    """Whether any flow of the tenant ever has."""
    return bool(definitions.get(_APPROVERS_NAMED, tenant, ""))


async def read_xml(session: Session, tenant: str, job: str, version: int) -> bytes:
    rows = await session.fetch(_READ_XML, tenant, job, version)
    if not rows:
        raise NotFound(say("job {job} has no version {version}", job=job, version=version))
    return bytes(rows[0][0])


async def has_versions(session: Session, tenant: str, job: str) -> bool:
    return bool((await session.fetch(_NEXT_VERSION, tenant, job))[0][0] > 1)


async def list_versions(session: Session, tenant: str, job: str, below: int, limit: int) -> Sequence[Row]:
    """Each version with when it was made, by whom, from which commit and why, newest first."""
    return await session.fetch(_LIST_VERSIONS, tenant, job, below, limit)


class Plans:
    """The compiled plans of published flows. It keeps those that were used most recently."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._plans: OrderedDict[tuple[str, str, int], Plan] = OrderedDict()  # the least recently used first
        self._nodes = 0

    def forget(self) -> None:
        """A database that has gone back may give a version's number to another diagram."""
        self._plans.clear()
        self._nodes = 0

    async def get(self, tenant: str, job: str, version: int) -> Plan:
        key = (tenant, job, version)
        if key not in self._plans:
            plan = await compile_flow(await read_xml(self._session, *key), job, stored=True)
            if self._plans.setdefault(key, plan) is plan:  # another caller may have loaded it meanwhile
                self._nodes += len(plan.nodes)
                while self._nodes > _NODES_KEPT and len(self._plans) > 1:
                    self._nodes -= len(self._plans.popitem(last=False)[1].nodes)
        self._plans.move_to_end(key)
        return self._plans[key]
