"""The one validation of definitions, for a PUT, an apply and a check with no server."""

import contextlib
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from msgspec.structs import replace

from batonflow.engine.calendars import Calendar, calendar_from
from batonflow.engine.conditions import check_condition
from batonflow.engine.names import check_name
from batonflow.engine.parameters import DATED, check_value, convert_plain
from batonflow.engine.plan import Plan
from batonflow.engine.schedules import compile_schedule
from batonflow.engine.schedules.business_days import business_days
from batonflow.engine.schedules.closed_weekdays import closed_weekday_warning
from batonflow.engine.schedules.fields import parse_time, parse_zone
from batonflow.schemas.alerts import Channel
from batonflow.schemas.conditions import Condition
from batonflow.schemas.connections import FILE_SCHEMES, MAIL_SCHEMES, SQL_SCHEMES, Connection
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job, Project
from batonflow.schemas.limits import MAX_NAME_LENGTH
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.nodes.script import encoding_problems
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.triggers import Trigger
from batonflow.schemas.values import normalise
from batonflow.services.definitions.diagrams import file_of
from batonflow.services.definitions.references import References
from batonflow.services.definitions.sections import WithBundle, placed
from batonflow.services.definitions.urls import check_address, scheme_of, without_password
from batonflow.storage.catalog.calendars import find_calendar
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.channels import CHANNEL
from batonflow.storage.catalog.kinds import CALENDAR, CONNECTION, PARAMETER, PROJECT, SNIPPET
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.catalog.schedules import judging_zone, zone_conflict
from batonflow.storage.catalog.snippets import find_snippet, split_reference

_VARIABLE = re.compile(rf"[^\W\d]\w{{0,{MAX_NAME_LENGTH - 1}}}")
_RESERVED = ("run", "result")
_LEADING_FIELD = re.compile(r"`?([a-z_]+)`?: (.*)", re.DOTALL)
_OPTIONS = {"format": (*DATED, "time"), "calendar": DATED, "connection": ("sql",), "shape": ("sql",)}


class _Unknown(BadInput):
    """A name that refers to nothing."""


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)


class Checks:
    """Finds all that compiling the diagrams does not. `stored` is None where there is no server to ask."""

    def __init__(self, bundle: Bundle, stored: Definitions | None, tenant: str, timezone: str | None = None) -> None:
        self._bundle = bundle
        self._offline = stored is None
        self._definitions = WithBundle(bundle, stored)
        self._references = References(self._definitions, tenant, bundle)
        self._tenant = tenant
        self._timezone = timezone  # the server's
        self._problems: list[Problem] = []

    @contextlib.contextmanager
    def _at(self, element: str) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            cause = str(error)
            if field := _LEADING_FIELD.fullmatch(cause):
                element, cause = f"{element}.{field[1]}", field[2]
            excused = isinstance(error, _Unknown) and self._offline and self._bundle.partial
            self._problems.append(Problem(cause, element=element, severity="warning" if excused else "error"))

    def _named(self, section: str, name: str, what: str) -> str:
        with self._at(f"{section}.{name}"):
            check_name(name, what)
        return f"{section}.{name}"

    def in_steps(self, plans: dict[str, Plan]) -> Iterator[list[Problem]]:
        """A job at a time, so that a server can do other work in between."""
        self._all_but_jobs()
        yield self._found()
        for name, job in self._bundle.jobs.items():
            self._job(self._named("jobs", name, "job"), name, job)
            yield self._found()
        for name, plan in plans.items():
            self._nodes(name, plan)
            yield self._found()

    def _found(self) -> list[Problem]:
        problems, self._problems = self._problems, []
        return [placed(self._bundle, problem) for problem in problems]

    def _all_but_jobs(self) -> None:
        bundle = self._bundle
        for name in bundle.flows.keys() - bundle.jobs.keys():
            self._named("flows", name, "job")
        for name in bundle.snippets:
            self._named("snippets", name, "snippet")
        for name, calendar in bundle.calendars.items():
            with self._at(self._named("calendars", name, "calendar")):
                calendar_from(name, calendar)
        for name, connection in bundle.connections.items():
            self._connection(self._named("connections", name, "connection"), connection)
        for name, project in bundle.projects.items():
            self._project(self._named("projects", name, "project"), name, project)
        for name, channel in bundle.channels.items():
            self._channel(self._named("channels", name, "channel"), channel)
        for name, parameter in bundle.parameters.items():
            self._parameter(f"parameters.{name}", name, parameter)

    def _nodes(self, job: str, plan: Plan) -> None:
        file = file_of(self._bundle, job)
        self._problems += (replace(problem, file=file) for problem in self._references.of_flow(job, plan))

    def _connection(self, at: str, connection: Connection) -> None:
        with self._at(f"{at}.url"):
            url, typed = without_password(connection.url)
            if "${" in url:
                raise BadInput("only a password can come from the environment. Write the rest of the URL out")
            if typed and connection.password not in (None, typed):
                raise BadInput("it holds a password, and the `password` field holds another. Keep one")
        with self._at(f"{at}.encoding"):
            for problem in encoding_problems(connection.encoding):
                raise BadInput(problem)

    def _channel(self, at: str, channel: Channel) -> None:
        """It may lack a URL, to keep the one that is stored."""
        with self._at(at):
            if channel.type == "mail" and not channel.to:
                raise BadInput("to: a mail channel needs recipients")
            if channel.type != "mail" and channel.url is not None and not _is_web_address(channel.url):
                raise BadInput("url: write the whole address, starting with https:// or http://")
        with self._at(f"{at}.connection"):
            if channel.type == "mail":
                self._find_connection(channel.connection, MAIL_SCHEMES)

    def _project(self, at: str, name: str, project: Project) -> None:
        for index, address in enumerate(project.addresses):
            with self._at(f"{at}.addresses.{index}"):
                check_address(address)
        with self._at(f"{at}.context_path"):
            if re.search(r"[?#\s]|://", project.context_path):
                raise BadInput("it is a plain path, such as /settlement")
        with self._at(f"{at}.pool"):
            if project.pool:
                check_name(project.pool, "pool")
        with self._at(f"{at}.parent"):
            if project.parent and name == ROOT_PROJECT:
                raise BadInput(f"{ROOT_PROJECT} is the top of the tree, and has no parent")
            line, parent = {name: None}, project.parent
            while parent:
                if parent in line:
                    raise BadInput(f"the projects would form a circle: {' > '.join([*line, parent])}")
                line[parent] = None
                parent = self._find_project(parent).parent

    def _find_project(self, name: str) -> Project:
        project = self._definitions.get(PROJECT, self._tenant, name)
        if project is None and name != ROOT_PROJECT:
            raise _Unknown(f"there is no project named {name[:100]}")
        return project or Project()

    def _find_calendar(self, name: str) -> Calendar:
        try:
            return find_calendar(self._definitions, self._tenant, name)
        except BadInput as error:
            if self._definitions.get(CALENDAR, self._tenant, name):
                return Calendar(name)  # its own fault is reported where it is defined
            raise _Unknown(str(error)) from None

    def _find_connection(self, name: str | None, schemes: tuple[str, ...]) -> None:
        if not name:
            raise BadInput("name the connection to use")
        connection = self._definitions.get(CONNECTION, self._tenant, name)
        if connection is None:
            raise _Unknown(f"there is no connection named {name[:100]}")
        if scheme_of(connection.url) not in schemes:
            raise BadInput(f"connection {name} is of the wrong kind. Use one of {', '.join(schemes)}")

    def _find_snippet(self, reference: str) -> None:
        name, _ = split_reference(reference)
        if name in self._bundle.snippets:
            return
        if self._definitions.get(SNIPPET, self._tenant, name) is None:
            raise _Unknown(f"there is no snippet named {name[:100]}")
        find_snippet(self._definitions, self._tenant, reference)

    def _parameter(self, at: str, name: str, parameter: Parameter) -> None:
        with self._at(at):
            if not _VARIABLE.fullmatch(name) or name in _RESERVED:
                raise BadInput(
                    f"{name[:100]!r} is not a valid parameter name. Use up to {MAX_NAME_LENGTH} letters, digits and _,"
                    f" starting with no digit. {' and '.join(_RESERVED)} are taken"
                )
        for option, kinds in _OPTIONS.items():
            with self._at(f"{at}.{option}"):
                if getattr(parameter, option) and parameter.type not in kinds:
                    raise BadInput(f"a {parameter.type} parameter takes no {option}")
        with self._at(f"{at}.calendar"):
            if parameter.calendar:
                self._find_calendar(parameter.calendar)
        with self._at(f"{at}.connection"):
            if parameter.type == "sql":
                self._find_connection(parameter.connection, SQL_SCHEMES)
        before = len(self._problems)
        with self._at(f"{at}.format"):
            if parameter.format and parameter.type in _OPTIONS["format"]:
                check_value(parameter, "00:00" if parameter.type == "time" else "T")
        with self._at(f"{at}.value"):
            if len(self._problems) == before:
                self._default(parameter)

    def _default(self, parameter: Parameter) -> None:
        if parameter.type == "sql":
            from batonflow.engine.sql import check_sql

            query = convert_plain("string", parameter.value)
            if not query.strip():
                raise BadInput("write the query here")
            check_sql(query)
        elif parameter.type == "snippet" and parameter.value is not None:
            self._find_snippet(convert_plain("string", parameter.value))
        else:
            check_value(parameter, parameter.value)

    def _job(self, at: str, job_name: str, job: Job) -> None:
        with self._at(f"{at}.project"):
            self._find_project(job.project or ROOT_PROJECT)
        for field, parse in (("timezone", parse_zone), ("deadline", parse_time), ("day_starts", parse_time)):
            with self._at(f"{at}.{field}"):
                if getattr(job, field):
                    parse(getattr(job, field))
        for channel in job.alerts or ():
            with self._at(f"{at}.alerts"):
                if self._definitions.get(CHANNEL, self._tenant, channel) is None:
                    raise _Unknown(f"there is no alert channel named {channel[:100]}")
        for name in job.shared_parameters:
            with self._at(f"{at}.shared_parameters"):
                if self._definitions.get(PARAMETER, self._tenant, name) is None:
                    raise _Unknown(f"there is no shared parameter named {name[:100]}")
        for name, parameter in job.parameters.items():
            self._parameter(f"{at}.parameters.{name}", name, parameter)
        parameters = parameters_of(self._definitions, self._tenant, job)
        named = (trigger.timezone for trigger in job.triggers.values() if trigger.timezone)
        with self._at(f"{at}.timezone"):
            if conflict := zone_conflict(job, self._timezone or next(named, "UTC")):
                raise BadInput(conflict)
        for name, trigger in job.triggers.items():
            self._trigger(self._named(f"{at}.triggers", name, "trigger"), trigger, job, parameters)
        for name, condition in job.conditions.items():
            self._condition(self._named(f"{at}.conditions", name, "condition"), job_name, condition)
        if not any(problem.severity == "error" for problem in self._problems):
            for element, cause in self._references.of_job(job):
                self._problems.append(Problem(cause, element=f"{at}.{element}", severity="warning"))

    def _trigger(self, at: str, trigger: Trigger, job: Job, parameters: dict[str, Parameter]) -> None:
        calendar, days = Calendar(""), business_days("UTC", None)
        with contextlib.suppress(BadInput):  # reported at its own field
            days = business_days(judging_zone(job, trigger, self._timezone or "UTC"), job.day_starts)
        with self._at(f"{at}.calendar"):
            if trigger.calendar:
                calendar = self._find_calendar(trigger.calendar)
        with self._at(at):
            schedule = compile_schedule(trigger, calendar if trigger.calendar else None, days.zone.key, days)
            if warning := closed_weekday_warning(schedule):
                self._problems.append(Problem(warning, element=at, severity="warning"))
        for name, value in trigger.variables.items():
            with self._at(f"{at}.variables.{name}"):
                normalise(value)
                if name in parameters and parameters[name].type == "secret":
                    raise BadInput("a trigger cannot give a secret, since its variables are stored in clear")
                if name in parameters:
                    check_value(parameters[name], value)

    def _condition(self, at: str, job_name: str, condition: Condition) -> None:
        with self._at(at):
            check_condition(condition)
        with self._at(f"{at}.job"):
            self._references.refuse_cycle(job_name, condition)
        with self._at(f"{at}.connection"):
            if hasattr(condition, "connection"):
                self._find_connection(condition.connection, SQL_SCHEMES if hasattr(condition, "sql") else FILE_SCHEMES)
