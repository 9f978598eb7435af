"""The routes for definitions. All but those that reply with a diagram are served by a service directly."""

import functools
from typing import Any

from aiohttp import web

from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.definitions import SnippetView
from batonflow.schemas.jobs import Job
from batonflow.schemas.limits import MAX_BUNDLE_BYTES
from batonflow.schemas.requests import Page, VersionQuery
from batonflow.services import resources
from batonflow.services.definitions import calendars, exporting, flows, job_editing, jobs, saving, snippets
from batonflow.services.definitions.editing import Editor
from batonflow.services.definitions.kinds import KINDS, DefinitionKind
from batonflow.storage.catalog import drafts
from batonflow.storage.catalog.flows import digest_of_xml
from batonflow.transport.http.routing import PRECONDITIONS, Call, route

_IF_MATCH = "If-Match"


def _declare(kind: DefinitionKind[Any]) -> None:
    """The kind's ready-made routes, such as GET /api/v1/connections/{name}."""
    editor = Editor(kind)
    every, one, struct = f"/api/v1/{kind.section}", f"/api/v1/{kind.section}/{{name}}", kind.stored.struct
    for verb, summary in kind.routes.items():
        name = f"{verb}_{kind.section if verb == 'list' else kind.stored.name}"
        named = functools.partial(route, name=name, tag=kind.section, summary=summary)
        match verb:
            case "list":
                named("GET", every, "viewer", Page[kind.item_type])(editor.list_items)  # type: ignore[name-defined]
            case "read":
                named("GET", one, "viewer", struct)(editor.read)
            case "save":
                named("PUT", one, "author", struct, headers=PRECONDITIONS, hints={"body": struct})(editor.save)
            case "delete":
                named("DELETE", one, "author", headers=PRECONDITIONS)(editor.delete)


for _kind in KINDS:
    _declare(_kind)

route("GET", "/api/v1/resources", "viewer")(resources.list_resources)
route("GET", "/api/v1/resources/{name}/claims", "viewer")(resources.list_resource_claims)

route("GET", "/api/v1/jobs", "viewer")(jobs.list_jobs)
route("GET", "/api/v1/jobs/{job}", "viewer", Job)(jobs.read_job)
route("PUT", "/api/v1/jobs/{job}", "author", Job, headers=PRECONDITIONS)(jobs.save_job)

route("POST", "/api/v1/jobs/{job}/enable", "operator", tag="job_lifecycle")(jobs.enable_job)
route("POST", "/api/v1/jobs/{job}/disable", "operator", tag="job_lifecycle")(jobs.disable_job)
route("POST", "/api/v1/jobs/{job}/copy", "author", tag="job_lifecycle")(jobs.copy_job)
route("DELETE", "/api/v1/jobs/{job}", "author", tag="job_lifecycle")(jobs.delete_job)

route("POST", "/api/v1/preview/trigger/month", "viewer")(job_editing.preview_month)
route("POST", "/api/v1/preview/condition", "viewer")(job_editing.preview_condition)
route("GET", "/api/v1/jobs/{job}/nodes", "viewer")(job_editing.list_nodes)

route("PUT", "/api/v1/jobs/{job}/flow", "author", headers=(_IF_MATCH,))(flows.publish_flow)
route("POST", "/api/v1/jobs/{job}/flow/check", "viewer", audited=False)(flows.check_flow)
route("POST", "/api/v1/jobs/{job}/flow/compare", "viewer", audited=False)(flows.compare_flow)
route("PUT", "/api/v1/jobs/{job}/draft", "author", headers=(_IF_MATCH,))(flows.save_draft)
route("DELETE", "/api/v1/jobs/{job}/draft", "author", headers=(_IF_MATCH,))(flows.discard_draft)
route("POST", "/api/v1/jobs/{job}/draft/publish", "author", headers=(_IF_MATCH,))(flows.publish_draft)
route("GET", "/api/v1/jobs/{job}/versions", "viewer")(flows.list_flow_versions)
route("POST", "/api/v1/jobs/{job}/rollback", "author", headers=(_IF_MATCH,))(flows.roll_back)

route("GET", "/api/v1/calendars", "viewer")(calendars.list_calendars)
route("GET", "/api/v1/calendars/{name}", "viewer", CalendarDefinition)(calendars.read_calendar)
route("PUT", "/api/v1/calendars/{name}", "author", CalendarDefinition, headers=PRECONDITIONS)(calendars.save_calendar)
route("DELETE", "/api/v1/calendars/{name}", "author", headers=PRECONDITIONS)(calendars.delete_calendar)
route("GET", "/api/v1/calendars/{name}/years/{year}", "viewer")(calendars.read_calendar_year)
route("POST", "/api/v1/calendars/{name}/import", "author")(calendars.import_calendar)

route("GET", "/api/v1/snippets", "viewer")(snippets.list_snippets)
route("GET", "/api/v1/snippets/{name}", "viewer", SnippetView)(snippets.read_snippet)
route("PUT", "/api/v1/snippets/{name}", "author", SnippetView, headers=PRECONDITIONS)(snippets.save_snippet)
route("DELETE", "/api/v1/snippets/{name}", "author", headers=PRECONDITIONS)(snippets.delete_snippet)

route("POST", "/api/v1/apply", "author", most_unpacked=MAX_BUNDLE_BYTES, tag="bundles")(saving.apply_bundle)
route("GET", "/api/v1/export", "viewer", tag="bundles")(exporting.export_bundle)


def _xml_reply(diagram: flows.Diagram) -> web.Response:
    xml, version = diagram
    headers = {
        "Content-Security-Policy": "sandbox",
        "Cache-Control": "no-store",
        "ETag": drafts.etag(digest_of_xml(xml)),
        "Batonflow-Draft": "false" if version else "true",
    }
    if version:
        headers["Batonflow-Version"] = str(version)
    return web.Response(body=xml, content_type="application/xml", headers=headers)


@route("GET", "/api/v1/jobs/{job}/flow", "viewer", "application/xml", tag="flows")
async def read_flow(call: Call, job: str, query: VersionQuery) -> web.Response:
    """The job's diagram, exactly as it was published, with its ETag."""
    return _xml_reply(await flows.read(call, job, query.version))


@route("GET", "/api/v1/jobs/{job}/draft", "viewer", "application/xml", tag="flows")
async def read_draft(call: Call, job: str) -> web.Response:
    """The diagram to edit, with its ETag: the draft, else the published flow. Batonflow-Draft says which."""
    return _xml_reply(await flows.read_for_editing(call, job))
