"""A condition with one run's values filled in. Runs whose checks are equal share a poll."""

import asyncio
from typing import NamedTuple

from batonflow.actors.admission.probing import Prober, Secrets, internal_error
from batonflow.actors.admission.upstream import Upstream
from batonflow.engine.conditions import BOUND_NAME, resolve_paths
from batonflow.engine.observations import Observation, observe_files, observe_rows
from batonflow.engine.sql.dialects import DIALECTS
from batonflow.schemas.conditions import Condition, FtpFileCondition, JobCondition, SqlCondition
from batonflow.schemas.errors import BadInput, Refusal
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.values import Variables, decode_json, encode_json
from batonflow.services.app import App
from batonflow.services.definitions.urls import scheme_of
from batonflow.storage.catalog.kinds import CONNECTION, FLOW
from batonflow.storage.databases.database import StoreDown

_MOST_JUDGED_ROWS = 1000


class SqlCheck(NamedTuple):
    tenant: str
    pool: str
    connection: str
    sql: str
    names: bytes  # JSON
    secrets: Secrets | None


class FileCheck(NamedTuple):
    tenant: str
    pool: str
    connection: str | None  # None for the executors' disks
    host: str | None  # None for any
    path: str
    flag: str | None


class JobCheck(NamedTuple):
    tenant: str
    job: str
    business_date: str


class BrokenCheck(NamedTuple):
    cause: str


Check = SqlCheck | FileCheck | JobCheck | BrokenCheck


def bound_names(sql: str, names: Variables) -> Variables:
    """Only the variables and the fields of `run` that the statement mentions, and the zone that it runs in."""
    bound: Variables = {"run": {"timezone": names["run"]["timezone"]}}
    for name, field in BOUND_NAME.findall(sql):
        if name == "run":
            bound["run"].update({key: value for key, value in names["run"].items() if field in (key, "")})
        elif name in names:
            bound[name] = names[name]
    return bound


def bound_secrets(sql: str, job: str, secrets: dict[str, str | None]) -> Secrets | None:
    """None if it binds none, so that other jobs can share the poll."""
    named = SqlInputs(connection="", sql=sql).secret_names() if secrets else []
    given = tuple((name, secrets[name]) for name in named if name in secrets)
    return Secrets(job, given) if given else None


def check_for(
    condition: Condition, names: Variables, secrets: dict[str, str | None], pool: str, host: str | None
) -> Check:
    tenant = names["run"]["tenant"]
    if isinstance(condition, JobCondition):
        return JobCheck(tenant, condition.job, names["run"]["business_date"])
    if isinstance(condition, SqlCondition):
        sql, job = condition.sql, names["run"]["job"]
        bound = encode_json(bound_names(sql, names)), bound_secrets(sql, job, secrets)
        return SqlCheck(tenant, pool, condition.connection, sql, *bound)
    try:
        paths = resolve_paths(condition, names)
    except BadInput as error:
        return BrokenCheck(str(error))
    if isinstance(condition, FtpFileCondition):
        return FileCheck(tenant, pool, condition.connection, None, *paths)
    return FileCheck(tenant, pool, None, host, *paths)


class Checker:
    def __init__(self, app: App) -> None:
        self._app = app
        self.prober = Prober(app)

    async def look(self, check: Check, before: dict[str, Observation]) -> dict[str, Observation]:
        """What each host sees. Only local files depend on the host; anything else is under ""."""
        hosts = [""]
        if isinstance(check, FileCheck) and check.connection is None:
            hosts = [check.host] if check.host else await self.prober.hosts(check.pool) or hosts
        observations = await asyncio.gather(*(self._look_on(host, check, before.get(host)) for host in hosts))
        return dict(zip(hosts, observations, strict=True))

    async def _look_on(self, host: str, check: Check, before: Observation | None) -> Observation:
        try:
            if isinstance(check, SqlCheck):
                return await self._look_at_rows(check)
            if isinstance(check, FileCheck):
                files = await self.prober.files(
                    check.tenant, check.pool, check.connection, host, check.path, check.flag
                )
                return observe_files(files, before, self._app.clock.now())
            if isinstance(check, JobCheck):
                return await self._look_at_job(check)
            return Observation("error", check.cause)
        except Refusal as refusal:
            return Observation("error", str(refusal))
        except StoreDown:
            raise
        except Exception as error:
            return Observation("error", str(internal_error(error)))

    async def _look_at_rows(self, check: SqlCheck) -> Observation:
        from batonflow.engine.query_shapes import value_query  # sqlglot is slow to import

        connection = self._app.catalog.need(CONNECTION, check.tenant, check.connection)
        dialect = DIALECTS.get(scheme_of(connection.url))  # the prober refuses a connection that has none
        query = value_query(check.sql, dialect) if dialect else None
        limit = _MOST_JUDGED_ROWS if query else 1
        rows = await self.prober.rows(*check[:4], decode_json(check.names), check.secrets, limit=limit)
        return observe_rows(rows, query)

    async def _look_at_job(self, check: JobCheck) -> Observation:
        if outcome := await Upstream(self._app, *check).deciding_outcome():
            return Observation("met" if outcome.succeeded else "waiting", outcome.seen)
        if self._app.catalog.get(FLOW, check.tenant, check.job) is None:
            return Observation("error", f"there is no published job named {check.job}")
        return Observation("waiting", "no run for this date")
