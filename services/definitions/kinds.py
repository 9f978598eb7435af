"""The kinds of definition, each with all that is particular to it.

To add one, write its struct, give `Bundle` a field for it, and add a class here and a line to `KINDS`.
Its routes, YAML file, apply, export and key rotation follow from the class.
"""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Generic, Literal

from msgspec.structs import replace

from batonflow.engine.calendars import Calendar, calendar_from
from batonflow.engine.connection_options import option_problems
from batonflow.engine.names import check_name
from batonflow.engine.parameters import DATED, check_value, convert_plain
from batonflow.engine.schedules import compile_schedule
from batonflow.engine.schedules.business_days import business_days
from batonflow.engine.schedules.closed_weekdays import closed_weekday_warning
from batonflow.engine.schedules.fields import parse_time, parse_zone
from batonflow.engine.urls import check_address, destination, is_web_address, without_password
from batonflow.engine.webhooks.mapping import check_new_webhook
from batonflow.schemas.alerts import Channel
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.conditions import Condition, JobCondition
from batonflow.schemas.connections import MAIL_SCHEMES, SECRET_FIELDS, SQL_SCHEMES, Connection
from batonflow.schemas.definitions import ConnectionItem, ParameterItem, ProjectItem
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job, Project
from batonflow.schemas.limits import MAX_NAME_LENGTH
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.nodes.script import encoding_problems
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.resources import Resource
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.snippets import SnippetHead
from batonflow.schemas.triggers import Trigger
from batonflow.schemas.values import normalise
from batonflow.schemas.webhooks import Webhook, WebhookItem, WebhookKey
from batonflow.services.access.records import USER
from batonflow.services.conditions import check_condition, kind_of
from batonflow.services.definitions.checks import Checks
from batonflow.storage.catalog.catalog import Change
from batonflow.storage.catalog.kinds import (
    CALENDAR,
    CHANNEL,
    CONNECTION,
    JOB,
    PARAMETER,
    PROJECT,
    RESOURCE,
    SNIPPET,
    WEBHOOK,
    WEBHOOK_KEY,
    Body,
    Kind,
)
from batonflow.storage.catalog.parameters import check_shared, parameters_of
from batonflow.storage.catalog.schedules import judging_zone, zone_conflict
from batonflow.storage.catalog.snippets import delete_versions, split_reference
from batonflow.storage.catalog.tenants import SITE, check_pool
from batonflow.storage.vault import Vault

Verb = Literal["list", "read", "save", "delete"]
Reference = tuple[Kind[Any], str | None]
ChangeSecret = Callable[[str, Any], Any]
_VARIABLE = re.compile(rf"[^\W\d]\w{{0,{MAX_NAME_LENGTH - 1}}}")
_RESERVED = ("run", "result")
_OPTIONS = {"format": (*DATED, "time"), "calendar": DATED, "connection": ("sql",), "shape": ("sql",)}


class DefinitionKind(ABC, Generic[Body]):
    """How one kind of definition is checked, stored and served."""

    stored: Kind[Body]
    section: str  # its field in a bundle, its YAML file and its path in the API
    routes: ClassVar[dict[Verb, str]]  # those that it takes ready-made, each with its summary
    item_type: Any = None  # of what `item` returns, for the ready-made list
    secret_fields: tuple[str, ...] = ()
    built_in: Mapping[str, Body] = {}  # those that exist before anyone saves them

    @abstractmethod
    def check(self, checks: Checks, at: str, name: str, body: Body, /) -> None:
        """Note its problems in `checks`. `at` is its element, such as jobs.payroll."""

    def check_name(self, checks: Checks, within: str, name: str) -> str:
        """Returns its element."""
        return checks.named(within, name, self.stored.name)

    def references(self, body: Body, /) -> Iterator[Reference]:
        """The definitions that it uses, which therefore cannot be deleted."""
        return iter(())

    def tidied(self, body: Body, /) -> Body:
        """A checked definition in the form that is stored."""
        return body

    def item(self, name: str, body: Body, /) -> object:
        return name

    def delete(self, change: Change, tenant: str, name: str) -> None:
        change.delete(self.stored, tenant, name)

    def map_secrets(self, body: Any, change: ChangeSecret, /) -> Any:
        """A copy in which each place for a secret holds `change(field, value)`. Fields are dotted, as in elements."""
        return replace(body, **{field: change(field, getattr(body, field)) for field in self.secret_fields})

    def secrets_in(self, body: Body | None) -> dict[str, Any]:
        """Those that are set, by field."""
        found: dict[str, Any] = {}
        if body is not None:
            self.map_secrets(body, found.setdefault)
        return {field: value for field, value in found.items() if value}

    def redacted(self, body: Body) -> Any:
        """As it may be shown. Saving this again keeps the secrets."""
        return self.map_secrets(body, lambda field, value: None)

    def kept_secrets(self, before: Body, body: Body, vault: Vault, /) -> dict[str, Any]:
        """The stored secrets that stay if `body` leaves them out."""
        return self.secrets_in(before)

    def required_secrets(self, body: Body, /) -> dict[str, str]:
        """By field, with what to say if it is missing."""
        return {}

    def names_another_server(self, before: Body, body: Body, /) -> bool:
        """If so, its secrets must be given again, or an edit could send them anywhere."""
        return False


class CalendarKind(DefinitionKind[CalendarDefinition]):
    """Open and closed days. It has routes of its own, which also serve the built-in calendars."""

    stored = CALENDAR
    section = "calendars"
    routes: ClassVar = {}

    def check(self, checks: Checks, at: str, name: str, calendar: CalendarDefinition) -> None:
        with checks.at(at):
            calendar_from(name, calendar)
        with checks.at(f"{at}.included_dates"):
            if both := set(calendar.included_dates) & set(calendar.excluded_dates):
                raise BadInput(say("{both} is listed as both open and closed. Keep it in one list", both=min(both)))


class ResourceKind(DefinitionKind[Resource]):
    """A limit on how many tasks are at work at once."""

    stored = RESOURCE
    section = "resources"
    routes: ClassVar = {
        "read": "A resource.",
        "save": "Create or replace a resource. A lower capacity stops no task that holds it.",
        "delete": "Delete a resource that no job, connection or published flow names.",
    }

    def check(self, checks: Checks, at: str, name: str, resource: Resource) -> None:
        """Its type says all."""


class ConnectionKind(DefinitionKind[Connection]):
    """The way to a database, file server or mail server."""

    stored = CONNECTION
    section = "connections"
    routes: ClassVar = {
        "list": "Connections, by name.",
        "read": "A connection, without its secrets.",
        "save": "Create or replace a connection. With no password it keeps the one that it has, unless the server"
        " changes.",
        "delete": "Delete a connection that nothing uses.",
    }
    item_type = ConnectionItem
    secret_fields = SECRET_FIELDS

    def check(self, checks: Checks, at: str, name: str, connection: Connection) -> None:
        with checks.at(f"{at}.url"):
            url, typed = without_password(connection.url)
            if "${" in url:
                raise BadInput(say("it holds ${...}. In a folder, a name in capitals comes from the environment"))
            if typed and connection.password not in (None, typed):
                raise BadInput(say("it holds a password, and the `password` field holds another. Keep one"))
        with checks.at(f"{at}.encoding"):
            for problem in encoding_problems(connection.encoding):
                raise BadInput(problem)
        for field, problem in option_problems(connection):
            with checks.at(f"{at}.{field}"):
                raise BadInput(problem)
        checks.find_resources(at, connection.resources)
        checks.find_owner(at, connection.project)

    def references(self, connection: Connection) -> Iterator[Reference]:
        yield PROJECT, connection.project
        yield from ((RESOURCE, name) for name in connection.resources)

    def tidied(self, connection: Connection) -> Connection:
        url, typed = without_password(connection.url)
        return replace(connection, url=url, password=typed or connection.password)

    def item(self, name: str, connection: Connection) -> ConnectionItem:
        has_secrets = bool(connection.password), bool(connection.private_key)
        has_others = bool(connection.refresh_token), bool(connection.proxy_password)
        return ConnectionItem(
            name, connection.url, *has_secrets, connection.description, *has_others, connection.project
        )

    def names_another_server(self, before: Connection, connection: Connection) -> bool:
        old, new = ((destination(each.url), each.token_url or "", each.proxy or "") for each in (before, connection))
        return old != new


class ProjectKind(DefinitionKind[Project]):
    """Where jobs' calls go, and which executors run them."""

    stored = PROJECT
    section = "projects"
    routes: ClassVar = {
        "list": "Projects, by name. `root` is always among them.",
        "read": "A project, without its signing key.",
        "save": "Create or replace a project. With no signing key it keeps the one that it has; an empty one drops it.",
        "delete": "Delete a project that has no jobs and no children.",
    }
    item_type = ProjectItem
    secret_fields = ("signing_key",)
    built_in: Mapping[str, Project] = {ROOT_PROJECT: Project()}

    def check(self, checks: Checks, at: str, name: str, project: Project) -> None:
        for index, address in enumerate(project.addresses):
            with checks.at(f"{at}.addresses.{index}"):
                check_address(address)
        with checks.at(f"{at}.context_path"):
            if re.search(r"[?#\s]|://", project.context_path):
                raise BadInput(say("it is a plain path, such as /settlement"))
        with checks.at(f"{at}.pool"):
            if project.pool:
                check_name(project.pool, "pool")
                check_pool(checks.definitions, checks.tenant, project.pool, False)
        with checks.at(f"{at}.parent"):
            if project.parent and name == ROOT_PROJECT:
                raise BadInput(
                    say("{root_project} is the top of the tree, and has no parent", root_project=ROOT_PROJECT)
                )
            lineage, parent = {name: None}, project.parent
            while parent:
                if parent in lineage:
                    raise BadInput(
                        say("the projects would form a circle: {value}", value=" > ".join([*lineage, parent]))
                    )
                lineage[parent] = None
                parent = checks.find_project(parent).parent

    def references(self, project: Project) -> Iterator[Reference]:
        yield PROJECT, project.parent

    def delete(self, change: Change, tenant: str, name: str) -> None:
        """Its grants go with it, or they would hold for the next project of this name."""
        for user_name, user in change.by_name(USER, SITE).items():
            kept = tuple(grant for grant in user.grants if grant.project != name)
            if user.tenant == tenant and kept != user.grants:
                change.put(USER, SITE, user_name, replace(user, grants=kept))
        super().delete(change, tenant, name)

    def item(self, name: str, it: Project) -> ProjectItem:
        has_key = bool(it.signing_key)
        return ProjectItem(name, it.description, it.parent, it.addresses, it.context_path, it.pool, has_key)


class ParameterKind(DefinitionKind[Parameter]):
    """A parameter that a tenant's jobs share. A job's own parameters follow the same rules."""

    stored = PARAMETER
    section = "parameters"
    routes: ClassVar = {
        "list": "Shared parameters, by name.",
        "read": "A shared parameter. A secret comes without its value.",
        "save": "Create or replace a shared parameter. A secret with no value keeps the one that it has.",
        "delete": "Delete a shared parameter that no job lists.",
    }
    item_type = ParameterItem

    def check_name(self, checks: Checks, within: str, name: str) -> str:
        with checks.at(at := f"{within}.{name}"):
            if not _VARIABLE.fullmatch(name) or name in _RESERVED:
                raise BadInput(
                    say(
                        "{name} is not a valid parameter name. Use up to {most} letters, digits and _, starting with "
                        "no digit. {reserved} are taken",
                        name=repr(name[:100]),
                        most=MAX_NAME_LENGTH,
                        reserved=" and ".join(_RESERVED),
                    )
                )
        return at

    def check(self, checks: Checks, at: str, name: str, parameter: Parameter) -> None:
        checks.find_owner(at, parameter.project)
        self.check_for_project(checks, at, parameter, parameter.project)

    def check_for_project(self, checks: Checks, at: str, parameter: Parameter, project: str | None) -> None:
        for option, kinds in _OPTIONS.items():
            with checks.at(f"{at}.{option}"):
                if getattr(parameter, option) and parameter.type not in kinds:
                    raise BadInput(say("a {type} parameter takes no {option}", type=parameter.type, option=option))
        with checks.at(f"{at}.calendar"):
            if parameter.calendar:
                checks.find_calendar(parameter.calendar)
        with checks.at(f"{at}.connection"):
            if parameter.type == "sql":
                checks.find_connection(parameter.connection, SQL_SCHEMES, project)
        before = len(checks.problems)
        with checks.at(f"{at}.format"):
            if parameter.format and parameter.type in _OPTIONS["format"]:
                check_value(parameter, "00:00" if parameter.type == "time" else "T")
        with checks.at(f"{at}.value"):
            if len(checks.problems) == before:
                self._check_default(checks, parameter)

    def _check_default(self, checks: Checks, parameter: Parameter) -> None:
        if parameter.type == "sql":
            from batonflow.engine.sql import check_sql

            query = convert_plain("string", parameter.value)
            if not query.strip():
                raise BadInput(say("write the query here"))
            check_sql(query)
        elif parameter.type == "snippet" and parameter.value is not None:
            checks.find_snippet(convert_plain("string", parameter.value))
        else:
            check_value(parameter, parameter.value)

    def references(self, parameter: Parameter) -> Iterator[Reference]:
        yield PROJECT, parameter.project
        yield CALENDAR, parameter.calendar
        yield CONNECTION, parameter.connection
        if parameter.type == "snippet" and parameter.value:
            yield SNIPPET, split_reference(parameter.value)[0]

    def tidied(self, it: Parameter) -> Parameter:
        return it if it.value is None else replace(it, value=convert_plain(it.type, it.value))

    def item(self, name: str, it: Parameter) -> ParameterItem:
        return ParameterItem(name, it.type, self.redacted(it).value, it.description, it.value is not None, it.project)

    def map_secrets(self, parameter: Parameter, change: ChangeSecret, field: str = "value") -> Parameter:
        return replace(parameter, value=change(field, parameter.value)) if parameter.type == "secret" else parameter


class ChannelKind(DefinitionKind[Channel]):
    """Where alerts are sent."""

    stored = CHANNEL
    section = "channels"
    routes: ClassVar = {
        "read": "A channel, without its address or secret.",
        "save": "Create or replace a channel. With no `url` it keeps the address and secret that it has.",
        "delete": "Delete a channel that no job names.",
    }
    secret_fields = ("url", "secret")

    def check(self, checks: Checks, at: str, name: str, channel: Channel) -> None:
        """It may lack a URL, to keep the one that is stored."""
        with checks.at(at):
            if channel.type == "mail" and not channel.to:
                raise BadInput(at_field("to", say("a mail channel needs recipients")))
            if channel.type != "mail" and channel.url is not None and not is_web_address(channel.url):
                raise BadInput(at_field("url", say("write the whole address, starting with https:// or http://")))
        for field, parse in (("timezone", parse_zone), ("summary_at", parse_time)):
            with checks.at(f"{at}.{field}"):
                if getattr(channel, field):
                    parse(getattr(channel, field))
        with checks.at(f"{at}.connection"):
            if channel.type == "mail":
                checks.find_connection(channel.connection, MAIL_SCHEMES, None)

    def references(self, channel: Channel) -> Iterator[Reference]:
        if channel.type == "mail":
            yield CONNECTION, channel.connection

    def kept_secrets(self, before: Channel, channel: Channel, vault: Vault) -> dict[str, Any]:
        """Its secret belongs to its address."""
        same_address = channel.url is None or (before.url and vault.unseal(before.url) == channel.url)
        return self.secrets_in(before) if before.type == channel.type and same_address else {}

    def required_secrets(self, channel: Channel) -> dict[str, str]:
        return {} if channel.type == "mail" else {"url": f"a {channel.type} channel needs its address"}


class WebhookKind(DefinitionKind[Webhook]):
    """A URL that turns another system's requests into messages. Reading and saving one also give that URL."""

    stored = WEBHOOK
    section = "webhooks"
    routes: ClassVar = {"list": "Webhooks, by name.", "delete": "Delete a webhook. Its URL stops working."}
    item_type = WebhookItem
    secret_fields = ("secret",)

    def check(self, checks: Checks, at: str, name: str, webhook: Webhook) -> None:
        with checks.at(at):
            check_new_webhook(webhook)

    def tidied(self, webhook: Webhook) -> Webhook:
        return replace(webhook, url=None)

    def required_secrets(self, webhook: Webhook) -> dict[str, str]:
        return {"secret": say("a signature cannot be checked without its secret")} if webhook.signature_header else {}

    def item(self, name: str, webhook: Webhook) -> WebhookItem:
        return WebhookItem(name, webhook.message, bool(webhook.secret), webhook.description)

    def delete(self, change: Change, tenant: str, name: str) -> None:
        change.delete(WEBHOOK_KEY, tenant, name)
        super().delete(change, tenant, name)


class WebhookKeyKind(DefinitionKind[WebhookKey]):
    """The key in a webhook's URL. It is not in `KINDS`, since no bundle holds it."""

    stored = WEBHOOK_KEY
    secret_fields = ("key",)

    def check(self, checks: Checks, at: str, name: str, key: WebhookKey) -> None:
        """Only the server makes one."""


class JobKind(DefinitionKind[Job]):
    """All of a job but its flow. It has routes of its own, and a YAML file for each job."""

    stored = JOB
    section = "jobs"
    routes: ClassVar = {}

    def check(self, checks: Checks, at: str, job_name: str, job: Job) -> None:
        with checks.at(f"{at}.project"):
            checks.find_project(job.project or ROOT_PROJECT)
        for field, parse in (("timezone", parse_zone), ("deadline", parse_time), ("day_starts", parse_time)):
            with checks.at(f"{at}.{field}"):
                if getattr(job, field):
                    parse(getattr(job, field))
        for channel in job.alerts or ():
            with checks.at(f"{at}.alerts"):
                checks.find(CHANNEL, channel, "alert channel")
        checks.find_resources(at, job.resources)
        for name in job.shared_parameters:
            with checks.at(f"{at}.shared_parameters"):
                checks.find(PARAMETER, name, "shared parameter")
        with checks.at(f"{at}.shared_parameters"):
            check_shared(checks.definitions, checks.tenant, job)
        for name, parameter in job.parameters.items():
            within = PARAMETERS.check_name(checks, f"{at}.parameters", name)
            PARAMETERS.check_for_project(checks, within, parameter, job.project)
            with checks.at(f"{within}.project"):
                if parameter.project:
                    raise BadInput(say("only a shared parameter names a project. A job's own is in the job's"))
        parameters = parameters_of(checks.definitions, checks.tenant, job)
        named = (trigger.timezone for trigger in job.triggers.values() if trigger.timezone)
        with checks.at(f"{at}.timezone"):
            if conflict := zone_conflict(job, checks.timezone or next(named, "UTC")):
                raise BadInput(conflict)
        for name, trigger in job.triggers.items():
            self._check_trigger(checks, checks.named(f"{at}.triggers", name, "trigger"), trigger, job, parameters)
        for name in job.after:
            with checks.at(f"{at}.after"):
                check_name(name, "job")
                if name in job.conditions:
                    raise BadInput(say("{name} is also the name of a condition. Rename the condition", name=name))
                checks.references.refuse_cycle(job_name, name)
        for name, condition in job.conditions.items():
            self._check_condition(checks, checks.named(f"{at}.conditions", name, "condition"), job_name, job, condition)
        if not any(problem.severity == "error" for problem in checks.problems):
            for element, cause in checks.references.of_job(job):
                checks.warn(f"{at}.{element}", cause)

    def _check_trigger(
        self, checks: Checks, at: str, trigger: Trigger, job: Job, parameters: dict[str, Parameter]
    ) -> None:
        calendar, days = Calendar(""), business_days("UTC", None)
        with contextlib.suppress(BadInput):  # reported at its own field
            days = business_days(judging_zone(job, trigger, checks.timezone or "UTC"), job.day_starts)
        with checks.at(f"{at}.calendar"):
            if trigger.calendar:
                calendar = checks.find_calendar(trigger.calendar)
        with checks.at(at):
            schedule = compile_schedule(trigger, calendar if trigger.calendar else None, days.zone.key, days)
            if warning := closed_weekday_warning(schedule):
                checks.warn(at, warning)
        for name, value in trigger.variables.items():
            with checks.at(f"{at}.variables.{name}"):
                normalise(value)
                if name in parameters and parameters[name].type == "secret":
                    raise BadInput(say("a trigger cannot give a secret, since its variables are stored in clear"))
                if name in parameters:
                    check_value(parameters[name], value)

    def _check_condition(self, checks: Checks, at: str, job_name: str, job: Job, condition: Condition) -> None:
        with checks.at(at):
            check_condition(condition)
        if isinstance(condition, JobCondition):
            with checks.at(f"{at}.job"):
                if condition.is_same_date:
                    checks.references.refuse_cycle(job_name, condition.job)
            with checks.at(f"{at}.calendar"):
                if condition.calendar:
                    checks.find_calendar(condition.calendar)
        with checks.at(f"{at}.connection"):
            if (kind := kind_of(condition)).connection is not None:
                checks.find_connection(kind.connection, kind.connection_schemes, job.project)

    def references(self, job: Job) -> Iterator[Reference]:
        yield PROJECT, job.project or ROOT_PROJECT
        yield from ((PARAMETER, name) for name in job.shared_parameters)
        yield from ((RESOURCE, name) for name in job.resources)
        yield from ((CHANNEL, name) for name in job.alerts or ())
        yield from ((CALENDAR, trigger.calendar) for trigger in job.triggers.values())
        yield from ((CALENDAR, getattr(each, "calendar", None)) for each in job.conditions.values())
        yield from ((CONNECTION, getattr(each, "connection", None)) for each in job.conditions.values())
        for parameter in job.parameters.values():
            yield from PARAMETERS.references(parameter)

    def tidied(self, job: Job) -> Job:
        return replace(job, parameters={name: PARAMETERS.tidied(each) for name, each in job.parameters.items()})

    def map_secrets(self, job: Job, change: ChangeSecret) -> Job:
        own = job.parameters.items()
        mapped = {name: PARAMETERS.map_secrets(each, change, f"parameters.{name}.value") for name, each in own}
        return replace(job, parameters=mapped)


class SnippetKind(DefinitionKind[SnippetHead]):
    """A text with versions. It is not in `KINDS`, since a bundle adds versions to it and never replaces it."""

    stored = SNIPPET
    section = "snippets"

    def check(self, checks: Checks, at: str, name: str, head: SnippetHead) -> None:
        """Any text will do."""

    def delete(self, change: Change, tenant: str, name: str) -> None:
        delete_versions(change, tenant, name)
        super().delete(change, tenant, name)


CALENDARS, PARAMETERS, JOBS, SNIPPETS = CalendarKind(), ParameterKind(), JobKind(), SnippetKind()
CONNECTIONS, WEBHOOKS = ConnectionKind(), WebhookKind()
KINDS: tuple[DefinitionKind[Any], ...] = (
    CALENDARS,
    ResourceKind(),
    CONNECTIONS,
    ProjectKind(),
    PARAMETERS,
    ChannelKind(),
    WEBHOOKS,
    JOBS,
)
SEALED_KINDS = (*KINDS, WebhookKeyKind())  # all that a key rotation encrypts again
