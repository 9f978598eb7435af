"""Saves a bundle, all or nothing. A PUT of one definition is a bundle of one."""

import asyncio
from typing import Any

from msgspec.structs import replace

from batonflow.engine.plan import Plan
from batonflow.schemas.definitions import Applied, ApplyQuery, Bundle
from batonflow.schemas.differences import Difference
from batonflow.schemas.errors import Forbidden, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.access import rights
from batonflow.services.access.discretion import discreet_problem
from batonflow.services.context import Context
from batonflow.services.definitions.checks import placed, refuse_errors
from batonflow.services.definitions.differences import definition_difference, flow_difference, snippet_difference
from batonflow.services.definitions.flow_places import in_flow
from batonflow.services.definitions.kinds import KINDS, DefinitionKind
from batonflow.services.definitions.origins import Origins
from batonflow.services.definitions.permits import Permits, may_see
from batonflow.services.definitions.pools import pool_warnings
from batonflow.services.definitions.receivers import stored_receivers
from batonflow.services.definitions.references import compile_flows, overridden_dates, possible_parents
from batonflow.services.definitions.snippet_versions import NewVersions
from batonflow.services.definitions.validation import WithBundle, problems_in
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.flows import digest_of_xml, publish, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB, SNIPPET, WEBHOOK, WEBHOOK_KEY, Body, Kind
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.catalog.snippets import add_version, find_snippet
from batonflow.storage.catalog.webhooks import put_new_key


class Saving:
    """`prepare` works out what would change, and `write` puts that in a change."""

    def __init__(self, ctx: Context, bundle: Bundle) -> None:
        self._ctx = ctx
        self._app = ctx.app
        self._tenant = ctx.who.tenant
        self._user = ctx.who.user
        self._bundle = _in_its_own_zone(bundle, ctx.app.settings.timezone)
        self._plans: dict[str, Plan] = {}
        self._problems: list[Problem] = []
        self._changed: dict[tuple[Kind[Any], str], Any] = {}  # by kind and name, as they will be stored
        self._differences: list[Difference] = []
        self._unchanged = 0
        self._origins: Origins | None = None

    async def compile(self) -> None:
        """Call it first, outside the change, since other changes wait for that."""
        self._plans, self._problems = await asyncio.to_thread(compile_flows, self._bundle)
        await self._check_stored_calls()
        for name, job in self._bundle.jobs.items():
            for problem in () if name in self._bundle.flows else await stored_receivers(self._ctx, name, job):
                self._add_problem(problem)

    async def _check_stored_calls(self) -> None:
        """A job's dates may clash with those of a parent or child whose flow is not in the bundle."""
        catalog, tenant, saved = self._app.catalog, self._tenant, self._bundle.jobs
        if not any(job.parameters or job.shared_parameters for job in saved.values()):
            return
        everyone = {
            name: parameters_of(catalog, tenant, saved.get(name, name))
            for name in {*catalog.names(JOB, tenant), *saved}
        }
        parents = possible_parents({name: everyone[name] for name in saved}, everyone)
        for parent in sorted(parents - self._bundle.flows.keys()):
            if rights.on_job(self._ctx, "viewer", parent) and (flow := catalog.get_if_readable(FLOW, tenant, parent)):
                plan = await self._app.plans.get(tenant, parent, flow.version)
                for _, child, cause in overridden_dates(parent, plan, lambda name: everyone.get(name, {})):
                    if changed := next((name for name in (parent, child) if name in saved), None):
                        self._add_problem(Problem(cause, element=f"jobs.{changed}.parameters", severity="warning"))

    async def _check_permits(self, stored: Definitions) -> None:
        """It comes before any other check, whose answer could tell of what the caller may not see."""
        ctx, tenant, bundle = self._ctx, self._tenant, self._bundle
        permits = Permits(ctx, stored, WithBundle(bundle, stored))
        if not permits.are_needed:
            return
        for kind in KINDS:
            for name, body in getattr(bundle, kind.section).items():
                before = stored.get_if_readable(kind.stored, tenant, name)
                # A folder may hold what the whole tenant shares, so long as it changes none of that.
                if not (
                    before
                    and may_see(ctx, kind.stored, name)
                    and encode_json(kind.redacted(before)) == encode_json(body)
                ):
                    await permits.check(kind.stored, name, body)
        for name, snippet in bundle.snippets.items():
            known = stored.get(SNIPPET, tenant, name) if may_see(ctx, SNIPPET, name) else None
            if not (known and find_snippet(stored, tenant, name).text == snippet.text):
                await permits.check(SNIPPET, name, snippet)
        for name, xml in bundle.flows.items():
            current = stored.get_if_readable(FLOW, tenant, name) if may_see(ctx, JOB, name) else None
            if not (current and current.digest == digest_of_xml(xml)):
                await permits.check_flow(name, None)
                if name in self._plans and (found := permits.problems_of(name, self._plans[name])):
                    placed = [in_flow(self._bundle, name, problem) for problem in found]
                    raise Forbidden(str(placed[0]), placed)

    async def prepare(self, stored: Definitions) -> None:
        await self._check_permits(stored)
        for problems in problems_in(self._bundle, self._plans, stored, self._tenant, self._app.settings.timezone):
            self._problems += (discreet_problem(self._ctx, problem) for problem in problems)
            await asyncio.sleep(0)
        refuse_errors(self._problems)
        definitions = WithBundle(self._bundle, stored)
        for job, plan in self._plans.items():
            for warning in pool_warnings(self._app.router.peers, definitions, self._tenant, job, plan):
                self._problems.append(in_flow(self._bundle, job, warning))
        for kind in KINDS:
            for name, body in getattr(self._bundle, kind.section).items():
                self._prepare_one(kind, name, stored.get_if_readable(kind.stored, self._tenant, name), body)
                await asyncio.sleep(0)
        versions = NewVersions(self._bundle, self._plans, stored, self._tenant)
        for problem in versions.problems:
            self._add_problem(problem)
        for name, snippet in self._bundle.snippets.items():
            head = stored.get(SNIPPET, self._tenant, name)
            text = find_snippet(stored, self._tenant, name).text if head else None
            added = versions.texts.get(name)
            if added:  # also if only earlier versions are new
                await Permits(self._ctx, stored).check(SNIPPET, name, snippet)
            self._note(SNIPPET, added, snippet_difference(name, text, snippet.text) if added else None)
        for name, xml in self._bundle.flows.items():
            self._note(FLOW, xml, await self._flow_difference(stored, name, xml))
        refuse_errors(self._problems)

    async def compare_with_folder(self, stored: Definitions, query: ApplyQuery) -> None:
        """Call it after `prepare`, for a bundle that may have been applied before."""
        self._origins = Origins(self._ctx, self._bundle, stored)
        self._problems += self._origins.environment_problems(dry_run=query.dry_run)
        refuse_errors(self._problems)
        self._problems += await self._origins.live_run_problems(self._changed, dry_run=query.dry_run)
        refuse_errors(self._problems)
        if query.prune:
            self._differences += await self._origins.prune(self._plans)

    async def _flow_difference(self, stored: Definitions, job: str, xml: bytes) -> Difference | None:
        current = stored.get_if_readable(FLOW, self._tenant, job)
        if current is None:  # its elements would only repeat the diagram that the caller sent
            return Difference(FLOW.name, job, "create", [])
        if current.digest == digest_of_xml(xml):
            return None
        session = stored.transaction if isinstance(stored, Change) else self._app.database
        before = await read_xml(session, self._tenant, job, current.version)
        return await flow_difference(job, before, xml)

    def _prepare_one(self, kind: DefinitionKind[Any], name: str, before: Any, body: Any) -> None:
        at, places = f"{kind.section}.{name}", self._bundle.places
        after = self._sealed(kind, at, kind.tidied(body), before)
        if isinstance(before, Job) and not before.enabled and at in places and f"{at}.enabled" not in places:
            after = replace(after, enabled=False)  # a routine deployment must not restart what an operator stopped
            cause = say("it stays disabled. Enable it, or write enabled: true")
            self._add_problem(Problem(cause, element=at, severity="warning"))
        differs = encode_json(before) != encode_json(after)
        self._note(kind.stored, after, definition_difference(kind, name, before, after) if differs else None)

    def _note(self, kind: Kind[Any], after: Any, difference: Difference | None) -> None:
        if difference is None:
            self._unchanged += 1
            return
        self._changed[kind, difference.name] = after
        self._differences.append(difference)

    def _sealed(self, kind: DefinitionKind[Any], at: str, body: Any, before: Any) -> Any:
        """With the secrets that it gives encrypted, and the stored ones in place of those that it leaves out."""
        vault = self._app.vault
        kept = {} if before is None else kind.kept_secrets(before, body, vault)
        for field, cause in kind.required_secrets(body).items():
            if not (getattr(body, field) or field in kept or f"{at}.{field}" in self._bundle.withheld):
                self._add_problem(Problem(cause, element=f"{at}.{field}"))
        moved = kept and kind.names_another_server(before, body)

        def seal(field: str, given: str | None) -> str | None:
            old: str | None = kept.get(field)
            if given is not None:
                return (old if old and vault.unseal(old) == given else vault.seal(given)) if given else None
            variable = self._bundle.withheld.get(f"{at}.{field}")
            if old and moved:
                cause = say(
                    "the URL names another server, so give the {name} again, or an empty one to drop it", name=field
                )
                self._add_problem(Problem(cause, element=f"{at}.{field}"))
            elif variable:
                outcome = "so the stored secret is kept" if old else "and the server has no such secret yet"
                cause = say(
                    "the environment variable {variable} is not set, {outcome}", variable=variable, outcome=outcome
                )
                self._add_problem(Problem(cause, element=f"{at}.{field}", severity="warning" if old else "error"))
            return old

        return kind.map_secrets(body, seal)

    def _add_problem(self, problem: Problem) -> None:
        self._problems.append(placed(self._bundle, problem))

    def changed(self, kind: Kind[Body], name: str) -> Body | None:
        """As it will be stored, if it changes."""
        return self._changed.get((kind, name))

    async def write(self, change: Change) -> None:
        tenant, now = self._tenant, self._app.clock.now()
        commit = self._bundle.source.commit if self._bundle.source else ""
        for (kind, name), body in self._changed.items():
            if kind is FLOW:
                await publish(change, tenant, name, body, self._plans[name], self._user, now, commit)
            elif kind is SNIPPET:
                for text in body:
                    add_version(change, tenant, name, text, self._user, now)
            else:
                change.put(kind, tenant, name, body)
            if kind is WEBHOOK and change.get_if_readable(WEBHOOK_KEY, tenant, name) is None:
                put_new_key(change, self._app.vault, tenant, name)
        if self._origins:
            self._origins.write(change)

    def outcome(self, *, dry_run: bool) -> Applied:
        left = self._origins.left() if self._origins else []
        return Applied(dry_run, self._differences, self._unchanged, self._problems, left)


async def apply_bundle(ctx: Context, body: Bundle, query: ApplyQuery) -> Applied:
    """Save all of the definitions or none, and reply with the difference. Only `prune` deletes any."""
    saving = Saving(ctx, body)
    await saving.compile()
    if query.dry_run:
        await saving.prepare(ctx.app.catalog)
        await saving.compare_with_folder(ctx.app.catalog, query)
    else:
        async with ctx.app.catalog.change() as change:
            await saving.prepare(change)
            await saving.compare_with_folder(change, query)
            await saving.write(change)
    return saving.outcome(dry_run=query.dry_run)


def _in_its_own_zone(bundle: Bundle, default: str) -> Bundle:
    """Jobs that come from a server in another zone keep that zone."""
    zone = bundle.timezone or default
    own = {name: job for name, job in bundle.jobs.items() if job.triggers or not job.after}  # followers inherit theirs
    moved = {name: job for name, job in own.items() if job_zone(job, zone) != job_zone(job, default)}
    return replace(bundle, jobs=bundle.jobs | {name: replace(job, timezone=zone) for name, job in moved.items()})
