"""All of a tenant's definitions as a bundle, with no secret in it."""

import re

from batonflow.schemas.definitions import Bundle
from batonflow.schemas.operations import Holds
from batonflow.schemas.snippets import Snippet
from batonflow.services.context import Context
from batonflow.services.definitions.kinds import KINDS
from batonflow.services.definitions.permits import may_see
from batonflow.services.definitions.snippet_versions import pins
from batonflow.storage.catalog.flows import read_xml
from batonflow.storage.catalog.kinds import FLOW, HOLDS, SNIPPET
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.catalog.snippets import find_snippet
from batonflow.storage.tables.triggers import paused_triggers


async def export_bundle(ctx: Context) -> Bundle:
    """Every definition that the caller may see, as `apply` takes it. Secrets are left out, and listed in `withheld`."""
    catalog, tenant, bundle = ctx.app.catalog, ctx.who.tenant, Bundle()
    variables: set[str] = set()
    for kind in KINDS:
        for name, stored in catalog.by_name(kind.stored, tenant).items():
            if not may_see(ctx, kind.stored, name):
                continue
            getattr(bundle, kind.section)[name] = kind.redacted(stored)
            for field in kind.secrets_in(stored):
                short = field.removeprefix("parameters.").removesuffix("value")
                variable = _variable_for(f"{kind.stored.name}.{name}.{short}", variables)
                bundle.withheld[f"{kind.section}.{name}.{field}"] = variable
    for name in catalog.names(SNIPPET, tenant):
        if may_see(ctx, SNIPPET, name):
            bundle.snippets[name] = Snippet(find_snippet(catalog, tenant, name).text)
    versions = {job: flow.version for job, flow in catalog.by_name(FLOW, tenant).items() if job in bundle.jobs}
    for job, version in versions.items():
        bundle.flows[job] = await read_xml(ctx.app.database, tenant, job, version)
    plans = {job: await ctx.app.plans.get(tenant, job, version) for job, version in versions.items()}
    for name, pinned in sorted({(name, number) for _, name, number in pins(bundle, plans) if name in bundle.snippets}):
        for number in range(1, min(pinned, catalog.need(SNIPPET, tenant, name).version) + 1):
            reference = f"{name}@{number}"
            bundle.snippet_versions[reference] = Snippet(find_snippet(catalog, tenant, reference).text)
    if any(not job_zone(job, "") for job in bundle.jobs.values()):
        bundle.timezone = ctx.app.settings.timezone
    bundle.left_behind = await _left_behind(ctx, bundle)
    return bundle


async def _left_behind(ctx: Context, bundle: Bundle) -> list[str]:
    tenant = ctx.who.tenant
    paused = await paused_triggers(ctx.app.database, tenant)
    notes = []
    for name, job in bundle.jobs.items():
        for key, trigger in job.triggers.items():
            if (name, key) in paused and not trigger.paused:
                notes.append(f"trigger {key} of job {name} is paused here, and would fire on another server")
        for day, nodes in (ctx.app.catalog.get(HOLDS, tenant, name) or Holds()).by_date.items():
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
