"""What a caller may do where. Every route, list and stream asks here, and all of it reads memory only."""

import functools
from collections.abc import Callable

from batonflow.schemas.access import INCLUDES, Role, TokenAction
from batonflow.schemas.errors import Forbidden, NotFound
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.sentences import say
from batonflow.services.context import Context, Principal
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import DELETION, JOB
from batonflow.storage.catalog.ownership import serves
from batonflow.storage.catalog.projects import home_of, lineage


def everywhere(who: Principal, role: Role) -> bool:
    """It has the role for all that the tenant has, so nothing need be left out."""
    return role in INCLUDES[who.role] and who.jobs is None


def anywhere(who: Principal, role: Role) -> bool:
    return role in INCLUDES[who.role] or any(role in INCLUDES[grant.role] for grant in who.grants)


def _granted(definitions: Definitions, who: Principal, role: Role, project: str) -> bool:
    if role in INCLUDES[who.role]:
        return True
    line = lineage(definitions, who.tenant, project)
    return any(grant.project in line and role in INCLUDES[grant.role] for grant in who.grants)


def in_project(ctx: Context, role: Role, project: str, definitions: Definitions | None = None) -> bool:
    """For the project itself and what belongs to it. A token for certain jobs has no right to those."""
    return ctx.who.jobs is None and _granted(definitions or ctx.app.catalog, ctx.who, role, project)


def on_job(ctx: Context, role: Role, job: str, definitions: Definitions | None = None) -> bool:
    """For a job with its runs, alerts and history, also after it is deleted."""
    who, catalog = ctx.who, definitions or ctx.app.catalog
    if who.jobs is not None and job not in who.jobs:
        return False
    return role in INCLUDES[who.role] or _granted(catalog, who, role, home_of(catalog, who.tenant, job))


def jobs_with(ctx: Context, role: Role = "viewer") -> frozenset[str] | None:
    """The jobs for which it has the role, deleted ones too. None stands for all."""
    who, catalog = ctx.who, ctx.app.catalog
    if everywhere(who, role):
        return None
    names = (*catalog.names(JOB, who.tenant), *catalog.names(DELETION, who.tenant)) if who.jobs is None else who.jobs
    is_granted = functools.cache(functools.partial(_granted, catalog, who, role))
    return frozenset(name for name in names if is_granted(home_of(catalog, who.tenant, name)))


def job_filter(ctx: Context, role: Role = "viewer") -> Callable[[str], bool]:
    """`on_job`, for asking about many."""
    jobs = jobs_with(ctx, role)
    return (lambda _: True) if jobs is None else jobs.__contains__


def need_job(ctx: Context, role: Role, job: str) -> None:
    """A job that the caller may not see is refused in the same words as one that does not exist."""
    if on_job(ctx, role, job):
        return
    if ctx.who.jobs is not None and job not in ctx.who.jobs:
        raise Forbidden(say("this token is not for job {job}", job=job))
    if not on_job(ctx, "viewer", job):
        raise NotFound(say("there is no {kind} named {name}", kind=say("job"), name=job))
    raise Forbidden(say("this needs the role {role} for job {job}", role=role, job=job))


def need_action(who: Principal, *actions: TokenAction) -> None:
    """Any one of them will do."""
    if who.actions is not None and who.actions.isdisjoint(actions):
        raise Forbidden(say("this token lacks the action {action}", action=actions[0]))


def need_message(who: Principal, name: str) -> None:
    if who.messages is not None and name not in who.messages:
        raise Forbidden(say("this token is not for message {name}", name=name))


def may_use(ctx: Context, role: Role, owner: str | None) -> bool:
    """Whether it has the role in some project that is served by what belongs to `owner`."""
    who, catalog = ctx.who, ctx.app.catalog
    if owner and in_project(ctx, role, owner):
        return True
    return any(serves(catalog, who.tenant, owner, project) for project in projects_with(who, role))


def projects_with(who: Principal, role: Role) -> list[str]:
    """The tops of the trees in which it has the role."""
    if who.jobs is not None:
        return []
    granted = [grant.project for grant in who.grants if role in INCLUDES[grant.role]]
    return [ROOT_PROJECT] if role in INCLUDES[who.role] else granted


def owns_message_name(who: Principal, role: Role, name: str) -> bool:
    """Only a project that a grant names will do, since an author chooses the names of those below it."""
    granted = projects_with(who, role)
    return ROOT_PROJECT in granted or any(name.startswith(f"{project}.") for project in granted)
