"""Which definitions a caller may see and change, if their rights do not cover the whole tenant.

A change must not give its author a way into another project: by moving something there, by calling or awaiting its
jobs, by using its messages or executors, or by taking the name of its deleted job and so that job's runs.
"""

from collections.abc import Iterator
from typing import Any

from batonflow.engine.machine.reach import called_job
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.access import Role
from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.errors import Forbidden, Problem
from batonflow.schemas.jobs import Job, Project
from batonflow.schemas.names import DEFAULT_POOL, ROOT_PROJECT
from batonflow.schemas.sentences import say
from batonflow.schemas.triggers import MessageTrigger
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.flows import has_versions
from batonflow.storage.catalog.kinds import CONNECTION, DELETION, JOB, PARAMETER, PROJECT, WEBHOOK, Kind
from batonflow.storage.catalog.projects import lineage


def may_see(ctx: Context, kind: Kind[Any], name: str, role: Role = "viewer") -> bool:
    """What belongs to no project is shown to everyone, and what belongs to one is shown to those whom it serves."""
    if rights.everywhere(ctx.who, role):
        return True
    if kind is WEBHOOK:  # it may name any project's messages
        return False
    if kind is JOB:
        return rights.on_job(ctx, role, name)
    if kind is PROJECT:
        return rights.in_project(ctx, role, name)
    return rights.may_use(ctx, role, _owner(kind, ctx.app.catalog.get_if_readable(kind, ctx.who.tenant, name)))


def _owner(kind: Kind[Any], body: Any) -> str | None:
    return body.project if body and kind in (CONNECTION, PARAMETER) else None


def pools_of(definitions: Definitions, tenant: str, project: str | None) -> set[str]:
    """Those that the project and the ones above it name. Every project may use the default one."""
    above = (definitions.get(PROJECT, tenant, name) for name in lineage(definitions, tenant, project))
    return {DEFAULT_POOL, *(each.pool for each in above if each and each.pool)}


def _pool_refusal(pool: str) -> str:
    return say("pool {pool} is not this project's. Only an author of the whole tenant may name it", pool=pool)


def need_pool(ctx: Context, role: Role, pool: str | None) -> None:
    """For trying something on an executor, outside any job."""
    if pool and not rights.everywhere(ctx.who, role):
        catalog, tenant = ctx.app.catalog, ctx.who.tenant
        own = [name for name in (ROOT_PROJECT, *catalog.names(PROJECT, tenant)) if rights.in_project(ctx, role, name)]
        if not any(pool in pools_of(catalog, tenant, name) for name in own):
            raise Forbidden(_pool_refusal(pool))


class Permits:
    """Raises Forbidden for a change that the caller may not make. `after` is the catalog with the change made."""

    def __init__(self, ctx: Context, before: Definitions, after: Definitions | None = None) -> None:
        self._ctx, self._tenant = ctx, ctx.who.tenant
        self._before, self._after = before, after or before
        self.are_needed = not rights.everywhere(ctx.who, "author")

    def _need_stored(self, project: str | None, kind: Kind[Any], name: str) -> None:
        """`project` is where it is now, which the refusal must not give away."""
        if project is None or not rights.in_project(self._ctx, "author", project, self._before):
            raise _not_yours(kind, name)

    def _need_place(self, project: str | None, kind: Kind[Any], name: str) -> None:
        if project is None:
            raise Forbidden(
                say(
                    "{kind} {name} would belong to no project, which needs the role author for the whole tenant",
                    kind=say(kind.name),
                    name=name,
                )
            )
        if not rights.in_project(self._ctx, "author", project, self._after):
            raise Forbidden(
                say(
                    "{kind} {name} would be in project {project}, where you are not an author",
                    kind=say(kind.name),
                    name=name,
                    project=project,
                )
            )

    def check_deletion(self, kind: Kind[Any], name: str) -> None:
        if self.are_needed:
            self._need_stored(_above(kind, self._before.get_if_readable(kind, self._tenant, name)), kind, name)

    async def check(self, kind: Kind[Any], name: str, body: Any) -> None:
        if not self.are_needed:
            return
        stored = self._before.get_if_readable(kind, self._tenant, name)
        if kind is JOB:
            await self._check_job(name, stored, body)
        elif kind is PROJECT:
            self._check_project(name, stored or (Project() if name == ROOT_PROJECT else None), body)
        else:
            if stored:
                self._need_stored(_owner(kind, stored), kind, name)
            self._need_place(_owner(kind, body), kind, name)

    def _check_project(self, name: str, stored: Project | None, project: Project) -> None:
        if stored:
            self._need_stored(name, PROJECT, name)
        if stored is None or stored.parent != project.parent:
            if stored:
                self._need_stored(_above(PROJECT, stored), PROJECT, name)
            elif self._is_in_use(name):
                raise _not_yours(PROJECT, name)
            self._need_place(_above(PROJECT, project), PROJECT, name)
        kept = {None, stored.pool if stored else None, *pools_of(self._after, self._tenant, project.parent)}
        if project.pool and project.pool not in kept:
            raise Forbidden(_pool_refusal(project.pool))

    def _is_in_use(self, project: str) -> bool:
        """A project that does not exist may still have the runs of deleted jobs."""
        return any(each.project == project for each in self._before.by_name(DELETION, self._tenant).values())

    async def _check_job(self, name: str, stored: Job | None, job: Job) -> None:
        if (stored or await self._has_history(name)) and not rights.on_job(self._ctx, "author", name, self._before):
            raise _not_yours(JOB, name)
        if stored is None or stored.project != job.project:
            self._need_place(job.project or ROOT_PROJECT, JOB, name)
        known = {each.job for each in stored.job_conditions().values()} if stored else set()
        for awaited in sorted({each.job for each in job.job_conditions().values()} - known):
            if not self._will_have("viewer", awaited):
                raise Forbidden(say("you may not see a job named {job}, so yours cannot wait for it", job=awaited))
        for message in sorted(_messages_of(job) - _messages_of(stored or Job())):
            if cause := self._message_refusal(message):
                raise Forbidden(cause)

    async def _has_history(self, job: str) -> bool:
        """An earlier version kept no note of a deletion."""
        session = self._before.transaction if isinstance(self._before, Change) else self._ctx.app.database
        return bool(self._before.get(DELETION, self._tenant, job)) or await has_versions(session, self._tenant, job)

    def _will_have(self, role: Role, job: str) -> bool:
        return rights.on_job(self._ctx, role, job, self._after)

    async def check_flow(self, job: str, plan: Plan | None) -> None:
        """With no plan, as for a draft, only that the job may be changed or created."""
        if self.are_needed:
            await self.check(JOB, job, self._after.get(JOB, self._tenant, job) or Job())
            if plan and (problems := self.problems_of(job, plan)):
                raise Forbidden(str(problems[0]), problems)

    def problems_of(self, job: str, plan: Plan) -> list[Problem]:
        if not self.are_needed:
            return []
        found = self._after.get(JOB, self._tenant, job)
        pools = pools_of(self._after, self._tenant, found.project if found else None)
        return [
            Problem(cause, element=node.id, line=node.line)
            for node in plan.nodes.values()
            for cause in self._causes(job, node, pools)
        ]

    def _causes(self, job: str, node: Node, pools: set[str]) -> Iterator[str]:
        if node.task and node.task.pool and node.task.pool not in pools:
            yield _pool_refusal(node.task.pool)
        if node.message and (cause := self._message_refusal(node.message.name)):
            yield cause
        if node.call and not rights.in_project(self._ctx, "operator", ROOT_PROJECT):
            called = called_job(node)
            if called is None:
                yield say("an expression could call any job, which needs the role operator for the whole tenant")
            elif called != job and not self._will_have("operator", called):
                yield say("you may not start a job named {job}, so yours cannot call it", job=called)

    def _message_refusal(self, name: str) -> str | None:
        """Names are the whole tenant's, so with any other a flow could take or forge another project's messages."""
        if not name or rights.owns_message_name(self._ctx.who, "operator", name):
            return None
        return say(
            "you may use only messages whose names begin with your project's and a dot, and not {name}", name=name
        )


def _messages_of(job: Job) -> set[str]:
    uses = (*job.triggers.values(), *job.conditions.values())
    return {each.message for each in uses if isinstance(each, MessageTrigger | MessageCondition)}


def _not_yours(kind: Kind[Any], name: str) -> Forbidden:
    return Forbidden(say("you may not change the {kind} named {name}", kind=say(kind.name), name=name))


def _above(kind: Kind[Any], body: Any) -> str | None:
    """The project whose authors may create and delete it."""
    return ((body and body.parent) or ROOT_PROJECT) if kind is PROJECT else _owner(kind, body)
