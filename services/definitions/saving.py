"""Saves a bundle, all or nothing. A PUT of one definition is a bundle of one."""

import asyncio
from typing import Any

from msgspec.structs import replace

from batonflow.engine.parameters import convert_plain
from batonflow.engine.plan import Plan
from batonflow.schemas.alerts import Channel
from batonflow.schemas.connections import Connection
from batonflow.schemas.definitions import Applied, Bundle, Difference, FieldChange
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.values import encode_json
from batonflow.services.app import App
from batonflow.services.definitions.checks import Checks
from batonflow.services.definitions.diagrams import compile_flows
from batonflow.services.definitions.differences import changed_fields
from batonflow.services.definitions.overridden_dates import overridden_dates, possible_parents
from batonflow.services.definitions.secrets import map_secrets, secrets_in
from batonflow.services.definitions.sections import SECTIONS, entries, placed
from batonflow.services.definitions.snippets import NewVersions
from batonflow.services.definitions.urls import destination, without_password
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.flows import digest_of_xml, publish
from batonflow.storage.catalog.kinds import FLOW, JOB, SNIPPET
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.catalog.snippets import add_version, find_snippet

_PROBLEMS_IN_MESSAGE = 5


def refuse_errors(problems: list[Problem]) -> None:
    if errors := [problem for problem in problems if problem.severity == "error"]:
        more = len(errors) - _PROBLEMS_IN_MESSAGE
        shown = "; ".join(map(str, errors[:_PROBLEMS_IN_MESSAGE]))
        raise BadInput(shown + (f"; and {more} more" if more > 0 else ""), problems)


class Saving:
    """`prepare` works out what would change, and `write` puts that in a change."""

    def __init__(self, app: App, tenant: str, user: str, bundle: Bundle) -> None:
        self._app = app
        self._tenant = tenant
        self._user = user
        self._bundle = _in_its_own_zone(bundle, app.settings.timezone)
        self._plans: dict[str, Plan] = {}
        self._problems: list[Problem] = []
        self._changed: dict[tuple[str, str], Any] = {}  # by section and name, as they will be stored
        self._differences: list[Difference] = []
        self._unchanged = 0

    async def compile(self) -> None:
        """Call it first, outside the change, since other changes wait for that."""
        self._plans, self._problems = await asyncio.to_thread(compile_flows, self._bundle)
        await self._check_stored_calls()

    async def _check_stored_calls(self) -> None:
        """A job's dates may clash with those of a parent or child whose flow is not in the bundle."""
        catalog, tenant, saved = self._app.catalog, self._tenant, self._bundle.jobs
        if not any(job.parameters or job.shared_parameters for job in saved.values()):
            return
        everyone = {
            name: parameters_of(catalog, tenant, saved.get(name, name))
            for name in {*catalog.names(JOB, tenant), *saved}
        }
        for parent in sorted(
            possible_parents({name: everyone[name] for name in saved}, everyone) - self._bundle.flows.keys()
        ):
            if flow := catalog.get(FLOW, tenant, parent):
                plan = await self._app.plans.get(tenant, parent, flow.version)
                for _, child, cause in overridden_dates(parent, plan, lambda name: everyone.get(name, {})):
                    if changed := next((name for name in (parent, child) if name in saved), None):
                        self._report(Problem(cause, element=f"jobs.{changed}.parameters", severity="warning"))

    async def prepare(self, stored: Definitions) -> None:
        checks = Checks(self._bundle, stored, self._tenant, self._app.settings.timezone)
        for problems in checks.in_steps(self._plans):
            self._problems += problems
            await asyncio.sleep(0)
        refuse_errors(self._problems)
        for section, name, body in entries(self._bundle):
            before = stored.get(SECTIONS[section], self._tenant, name)
            after = self._sealed(f"{section}.{name}", _tidied(body), before)
            if isinstance(before, Job) and not before.enabled and self._file_omits(f"jobs.{name}", "enabled"):
                after = replace(after, enabled=False)  # a routine deployment must not restart what an operator stopped
                cause = "it stays disabled. Enable it, or write enabled: true"
                self._report(Problem(cause, element=f"jobs.{name}", severity="warning"))
            differs = encode_json(before) != encode_json(after)
            self._note(section, name, before, after, changed_fields(before, after) if differs else None)
            await asyncio.sleep(0)
        versions = NewVersions(self._bundle, self._plans, stored, self._tenant)
        for problem in versions.problems:
            self._report(problem)
        for name, snippet in self._bundle.snippets.items():
            head = stored.get(SNIPPET, self._tenant, name)
            text = head and find_snippet(stored, self._tenant, name).text
            added = versions.texts.get(name)
            self._note("snippets", name, head, added, [FieldChange("text", text, snippet.text)] if added else None)
        for name, xml in self._bundle.flows.items():
            current = stored.get(FLOW, self._tenant, name)
            same = current and current.digest == digest_of_xml(xml)
            self._note("flows", name, current, xml, None if same else [])
        refuse_errors(self._problems)

    def _file_omits(self, element: str, field: str) -> bool:
        return element in self._bundle.places and f"{element}.{field}" not in self._bundle.places

    def _note(self, section: str, name: str, before: Any, after: Any, fields: list[FieldChange] | None) -> None:
        if fields is None:
            self._unchanged += 1
            return
        self._changed[section, name] = after
        kind = section.removesuffix("s")
        self._differences.append(Difference(kind, name, "create" if before is None else "update", fields))

    def _sealed(self, at: str, body: Any, before: Any) -> Any:
        vault, kept = self._app.vault, secrets_in(before)
        if isinstance(body, Channel):
            same_address = body.url is None or ("url" in kept and vault.unseal(kept["url"]) == body.url)
            if not (before and before.type == body.type and same_address):
                kept = {}  # its secret belongs to its address
            if body.type != "mail" and not (body.url or "url" in kept or f"{at}.url" in self._bundle.withheld):
                self._report(Problem(f"a {body.type} channel needs its address", element=f"{at}.url"))
        moved = kept and isinstance(body, Connection) and destination(body.url) != destination(before.url)

        def seal(field: str, given: str | None) -> str | None:
            old: str | None = kept.get(field)
            if given is not None:
                return (old if old and vault.unseal(old) == given else vault.seal(given)) if given else None
            variable = self._bundle.withheld.get(f"{at}.{field}")
            if old and moved:
                cause = f"the URL names another server, so give the {field} again, or an empty one to drop it"
                self._report(Problem(cause, element=f"{at}.{field}"))
            elif variable:
                outcome = "so the stored secret is kept" if old else "and the server has no such secret yet"
                cause = f"the environment variable {variable} is not set, {outcome}"
                self._report(Problem(cause, element=f"{at}.{field}", severity="warning" if old else "error"))
            return old

        return map_secrets(body, seal)

    def _report(self, problem: Problem) -> None:
        self._problems.append(placed(self._bundle, problem))

    async def write(self, change: Change) -> None:
        tenant, now = self._tenant, self._app.clock.now()
        for (section, name), body in self._changed.items():
            if section == "flows":
                await publish(change, tenant, name, body, self._plans[name], self._user, now)
            elif section == "snippets":
                for text in body:
                    add_version(change, tenant, name, text, self._user, now)
            else:
                change.put(SECTIONS[section], tenant, name, body)

    def outcome(self, *, dry_run: bool) -> Applied:
        return Applied(dry_run, self._differences, self._unchanged, self._problems)


def _in_its_own_zone(bundle: Bundle, default: str) -> Bundle:
    """Jobs that come from a server in another zone keep that zone."""
    zone = bundle.timezone or default
    moved = {name: job for name, job in bundle.jobs.items() if job_zone(job, zone) != job_zone(job, default)}
    return replace(bundle, jobs=bundle.jobs | {name: replace(job, timezone=zone) for name, job in moved.items()})


def _tidied(body: Any) -> Any:
    """A checked definition in the form that is stored."""
    match body:
        case Connection():
            url, typed = without_password(body.url)
            return replace(body, url=url, password=typed or body.password)
        case Parameter() if body.value is not None:
            return replace(body, value=convert_plain(body.type, body.value))
        case Job():
            return replace(body, parameters={name: _tidied(each) for name, each in body.parameters.items()})
    return body
