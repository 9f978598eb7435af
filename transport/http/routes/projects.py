"""Projects: where jobs' calls go, and which executors run them."""

from aiohttp import web

from batonflow.schemas.definitions import NamesQuery, ProjectItem
from batonflow.schemas.jobs import Project
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.requests import Done, Page
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import PROJECT
from batonflow.transport.http.definitions import PRECONDITIONS, delete, reply_with, save
from batonflow.transport.http.routing import Call, route


def _project(call: Call, name: str) -> Project:
    catalog, tenant = call.app.catalog, call.who.tenant
    if name == ROOT_PROJECT:
        return catalog.get(PROJECT, tenant, name) or Project()
    return catalog.need(PROJECT, tenant, name)


@route("GET", "/api/v1/projects", "viewer")
async def list_projects(call: Call, query: NamesQuery) -> Page[ProjectItem]:
    """Projects, by name. `root` is always among them."""

    def item(name: str) -> ProjectItem:
        it = _project(call, name)
        return ProjectItem(
            name, it.description, it.parent, it.addresses, it.context_path, it.pool, bool(it.signing_key)
        )

    return page_of(sorted({ROOT_PROJECT, *call.app.catalog.names(PROJECT, call.who.tenant)}), query, item)


@route("GET", "/api/v1/projects/{name}", "viewer", Project)
async def read_project(call: Call, name: str) -> web.Response:
    """A project, without its signing key."""
    return reply_with(_project(call, name))


@route("PUT", "/api/v1/projects/{name}", "author", Project, headers=PRECONDITIONS)
async def save_project(call: Call, name: str, body: Project) -> web.Response:
    """Create or replace a project. With no signing key it keeps the one that it has; an empty one drops it."""
    return reply_with(await save(call, "projects", name, body, Project() if name == ROOT_PROJECT else None))


@route("DELETE", "/api/v1/projects/{name}", "author", headers=PRECONDITIONS)
async def delete_project(call: Call, name: str) -> Done:
    """Delete a project that has no jobs and no children."""
    await delete(call, PROJECT, name)
    return Done()
