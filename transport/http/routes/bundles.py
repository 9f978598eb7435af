"""Many definitions at once: applying and exporting them."""

import re

from batonflow.schemas.definitions import Applied, ApplyQuery, Bundle
from batonflow.schemas.operations import Holds
from batonflow.schemas.snippets import Snippet
from batonflow.services.definitions.saving import Saving
from batonflow.services.definitions.secrets import redacted, secrets_in
from batonflow.services.definitions.sections import SECTIONS
from batonflow.services.definitions.snippets import pins
from batonflow.storage.catalog.flows import read_xml
from batonflow.storage.catalog.holds import HOLDS
from batonflow.storage.catalog.kinds import FLOW, SNIPPET
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.catalog.snippets import find_snippet
from batonflow.storage.tables.triggers import paused_triggers
from batonflow.transport.http.routing import Call, route


@route("POST", "/api/v1/apply", "author")
async def apply_bundle(call: Call, body: Bundle, query: ApplyQuery) -> Applied:
    """Save all of the definitions or none, and reply with the difference. Others are left as they are."""
    saving = Saving(call.app, call.who.tenant, call.who.user, body)
    await saving.compile()
    if query.dry_run:
        await saving.prepare(call.app.catalog)
    else:
        async with call.app.catalog.change() as change:
            await saving.prepare(change)
            await saving.write(change)
    return saving.outcome(dry_run=query.dry_run)


@route("GET", "/api/v1/export", "viewer")
async def export_bundle(call: Call) -> Bundle:
    """Every definition, as `apply` takes it. Secrets are left out, and listed in `withheld`."""
    catalog, tenant, bundle = call.app.catalog, call.who.tenant, Bundle()
    variables: set[str] = set()
    for section, kind in SECTIONS.items():
        for name in catalog.names(kind, tenant):
            stored = catalog.need(kind, tenant, name)
            getattr(bundle, section)[name] = redacted(stored)
            for field in secrets_in(stored):
                short = field.removeprefix("parameters.").removesuffix("value")
                bundle.withheld[f"{section}.{name}.{field}"] = _variable_for(f"{kind.name}.{name}.{short}", variables)
    for name in catalog.names(SNIPPET, tenant):
        bundle.snippets[name] = Snippet(find_snippet(catalog, tenant, name).text)
    versions = {job: catalog.need(FLOW, tenant, job).version for job in catalog.names(FLOW, tenant)}
    for job, version in versions.items():
        bundle.flows[job] = await read_xml(call.app.database, tenant, job, version)
    plans = {job: await call.app.plans.get(tenant, job, version) for job, version in versions.items()}
    for name, pinned in sorted({(name, number) for _, name, number in pins(bundle, plans) if name in bundle.snippets}):
        for number in range(1, min(pinned, catalog.need(SNIPPET, tenant, name).version) + 1):
            bundle.snippet_versions[f"{name}@{number}"] = Snippet(
                find_snippet(catalog, tenant, f"{name}@{number}").text
            )
    if any(not job_zone(job, "") for job in bundle.jobs.values()):
        bundle.timezone = call.app.settings.timezone
    bundle.left_behind = await _left_behind(call, bundle)
    return bundle


async def _left_behind(call: Call, bundle: Bundle) -> list[str]:
    tenant = call.who.tenant
    paused = await paused_triggers(call.app.database, tenant)
    notes = []
    for name, job in bundle.jobs.items():
        for key, trigger in job.triggers.items():
            if (name, key) in paused and not trigger.paused:
                notes.append(f"trigger {key} of job {name} is paused here, and would fire on another server")
        for day, nodes in (call.app.catalog.get(HOLDS, tenant, name) or Holds()).by_date.items():
            notes.append(f"job {name} has {', '.join(nodes)} held for {day} here, and not on another server")
    return notes


def _variable_for(words: str, taken: set[str]) -> str:
    """A name that a shell can set, and that no other secret has."""
    stem = variable = re.sub(r"[^A-Z0-9]+", "_", words.upper()).strip("_")
    number = 1
    while variable in taken:
        number += 1
        variable = f"{stem}_{number}"
    taken.add(variable)
    return variable
