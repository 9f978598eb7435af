"""One import: the bundle to apply, what it lacks, and what its user should know."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from batonflow.attemper.export import Arg, ConditionContent, ConditionEntry, Export, JobEntry, decoded
from batonflow.attemper.parameters import GIST, SQL, TRADE_DATE, plain_parameter, plain_value, webhook_parameters
from batonflow.attemper.references import References, as_name
from batonflow.attemper.triggers import trigger_from, zone_of
from batonflow.engine.bpmn.attemper.pasting import Expression, pieces
from batonflow.engine.bpmn.attemper.result_data import calls_jobs, depends_on_version, with_version
from batonflow.engine.bpmn.attemper.sql_text import Role, bind
from batonflow.engine.inputs import names_read, written_references
from batonflow.engine.parameter_servers import SERVER_VARIABLE, ftp_server
from batonflow.engine.plan import Plan
from batonflow.schemas.conditions import Condition, FtpFileCondition, LocalFileCondition, SqlCondition
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.triggers import Trigger
from batonflow.services.definitions.references import compile_flows
from batonflow.storage.catalog.schedules import job_zone

_SQL_CONDITION, _FTP_CONDITION, _LOCAL_CONDITION = 0, 10, 11
_OWN_DATABASE = "attemper"  # where Attemper ran a query that named no data source
_NOT_PASSED = ("secret", "snippet")
_PATH = re.compile(r"[^\W\d]\w*(?:\.\w+)*")


class Import:
    """`bundle` starts with whatever the user supplies, and ends as all that is to be applied."""

    def __init__(self, bundle: Bundle, on_server: Bundle) -> None:
        self.bundle, self._on_server = bundle, on_server
        self.notes: dict[str, None] = {}
        self.references = References(bundle, on_server, self.notes)
        self._problems: list[Problem] = []

    @contextlib.contextmanager
    def _at(self, file: str, element: str) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self._problems.append(Problem(str(error), element=element, file=file))

    def _note(self, text: str) -> None:
        self.notes[text] = None

    def add(self, export: Export, timezone: str | None, version: str | None) -> None:
        """Raises BadInput, listing every problem."""
        webhooks = webhook_parameters(export.diagrams.values())
        for arg in export.args:
            with self._at("arg.json", arg.arg_name):
                if arg.arg_name not in self.bundle.parameters:
                    self.bundle.parameters[arg.arg_name] = self._parameter(arg, webhooks)
        if secret := [name for name, parameter in self.bundle.parameters.items() if parameter.type == "secret"]:
            self._note(f"These became secrets, which only a node that names them can read: {', '.join(secret)}.")
        for name, xml in export.diagrams.items():
            self.bundle.flows.setdefault(name, xml)
            self.bundle.places.setdefault(f"flows.{name}", (f"{name}.bpmn20.xml", None))
        self._state_version(version)
        plans, problems = compile_flows(self.bundle)
        self._problems += (problem for problem in problems if problem.severity == "error")
        timezone = timezone or self._usual_zone(export)
        for entry in export.jobs:
            if entry.job.job_name not in self.bundle.jobs:
                self.bundle.jobs[entry.job.job_name] = self._job(entry, export, timezone)
        self._hand_down_parameters(plans)
        for name, plan in plans.items():
            self._find_lacking(self.bundle.jobs.get(name) or Job(), plan)
        if self._problems:
            raise BadInput("; ".join(map(str, self._problems)), self._problems)

    def _state_version(self, version: str | None) -> None:
        flows, in_doubt = self.bundle.flows, []
        with contextlib.suppress(BadInput):  # compiling the diagram says why
            if version:
                flows.update({name: with_version(xml, version) for name, xml in flows.items()})
            else:
                has_calls = any(map(calls_jobs, flows.values()))
                in_doubt = [name for name, xml in flows.items() if depends_on_version(xml, has_calls)]
        if in_doubt:
            raise BadInput(
                f"job {in_doubt[0]} has SQL that sets resultData up to Attemper 1.1.0, but not in later versions. "
                "Give that of your server, as in --attemper-version 1.1.0"
            )

    def _usual_zone(self, export: Export) -> str | None:
        triggers = (trigger for entry in export.jobs if entry.trigger for _, trigger in entry.trigger.each())
        zones = set(filter(None, map(zone_of, triggers)))
        zone = zones.pop() if len(zones) == 1 else None
        chosen = (
            f"{zone}, the zone that the triggers name" if zone else "their own triggers' zone, or else this server's"
        )
        self._note(f"Jobs use {chosen}. If Attemper's server had another, import again with --timezone.")
        return zone

    def _parameter(self, arg: Arg, webhooks: set[str]) -> Parameter:
        if arg.arg_value is None or arg.arg_type not in (SQL, GIST, TRADE_DATE):
            return plain_parameter(arg, webhooks)
        text, attribute, remark = arg.arg_value.strip(), (arg.attribute or "").strip(), arg.remark or ""
        if arg.arg_type == SQL:
            connection = self.references.database(attribute or _OWN_DATABASE)
            return Parameter(type="sql", value=text, connection=connection, description=remark)
        if arg.arg_type == GIST:
            return Parameter(type="snippet", value=self.references.snippet(text), description=remark)
        self._note("Trade dates count from the run's business date, and day orders such as M +3 count open days only.")
        calendar = self.references.calendar([attribute])
        return Parameter(type="trade_date", value=text, calendar=calendar, description=remark)

    def _job(self, entry: JobEntry, export: Export, timezone: str | None) -> Job:
        fields = entry.job
        old = self._on_server.jobs.get(fields.job_name) or Job()
        if fields.job_name not in export.diagrams:
            self._note(f"Job {fields.job_name} was never published in Attemper, so it has no diagram.")
        if not fields.concurrent:
            self._note(
                "A job that is not concurrent skips a run that would overlap. Attemper failed it, with an alarm."
            )
        conditions = {}
        values = {arg.arg_name: plain_value(arg) for arg in export.args if arg.arg_name in (entry.args or ())}
        for name in entry.conditions or ():
            with self._at("condition.json", name):
                found = next((each for each in export.conditions if each.condition_name == name), None)
                if found is None:
                    raise BadInput(f"job {fields.job_name} has this condition, but the export lacks it")
                conditions[as_name(name)] = self._timed(self._condition(found, values), once=bool(fields.once))
        job = replace(
            old,
            description=fields.remark or fields.display_name or "",
            enabled=not fields.status,
            overlap="allow" if fields.concurrent else "skip",
            once=bool(fields.once),
            timezone=timezone or old.timezone,
            shared_parameters=list(dict.fromkeys(entry.args or ())),
            conditions=conditions,
            triggers=self._triggers(entry) if entry.trigger else old.triggers,
        )
        return replace(job, timezone=job_zone(job, "") or None)

    def _triggers(self, entry: JobEntry) -> dict[str, Trigger]:
        triggers: dict[str, Trigger] = {}
        for number, (kind, trigger) in enumerate(entry.trigger.each() if entry.trigger else (), 1):
            name = as_name(trigger.trigger_name or "")
            if not name or name in triggers:
                name = f"{name[:50] or 'trigger'}-{number}"
            with self._at("job.json", f"trigger {name} of {entry.job.job_name}"):
                calendar = self.references.calendar(trigger.calendar_names or [])
                triggers[name] = trigger_from(kind, trigger, calendar, time.time_ns() // 1_000_000)
            self._note("Triggers are paused. Disable each job in Attemper before you resume its triggers here.")
        return triggers

    def _condition(self, entry: ConditionEntry, values: dict[str, Any]) -> Condition:
        content = decoded("its content", entry.content.encode(), ConditionContent)
        if entry.condition_type == _SQL_CONDITION:
            connection = self.references.database(content.db_name or _OWN_DATABASE)
            return SqlCondition(connection=connection, sql=bind(content.sql or "", _plain_variable).sql)
        written = "/".join(filter(None, (content.file_path, content.file_name))).replace("\\$", "/$")
        path = "".join(re.sub(r"[\\/]+", "/", part) if isinstance(part, str) else str(part) for part in pieces(written))
        if entry.condition_type == _LOCAL_CONDITION:
            self._note("A local-file condition looks on the executor, not on the scheduler's host.")
            return LocalFileCondition(path=path)
        if entry.condition_type != _FTP_CONDITION:
            raise BadInput(f"its conditionType, {entry.condition_type}, is none that Attemper has")
        prefix, known = (content.prefix or "").strip(), None
        with contextlib.suppress(BadInput):  # then it is reported as lacking
            known = ftp_server(prefix, values).connection
        name = self.references.file_server(as_name(f"ftp_{prefix}" if prefix else "ftp"), known)
        self._note(f"FTP conditions use the connection {name}. When its parameters change, change it too.")
        return FtpFileCondition(connection=name, path=path)

    def _timed(self, condition: Condition, *, once: bool) -> Condition:
        if once:
            self._note("A job with `once` waits for its conditions for up to 24 hours, and then fails with an alert.")
            return condition
        self._note("A job without `once` fails, with an alert, if its conditions are unmet for a minute after a fire.")
        return replace(condition, give_up_after="PT1M")

    def _hand_down_parameters(self, plans: dict[str, Plan]) -> None:
        """A child has its parent's variables, but may use a secret, snippet or server only if it lists it too."""
        jobs, parameters = self.bundle.jobs, self.bundle.parameters
        pending = list(plans)
        while pending:
            parent = pending.pop()
            needed = [
                name
                for name in (jobs.get(parent) or Job()).shared_parameters
                if SERVER_VARIABLE.fullmatch(name) or (name in parameters and parameters[name].type in _NOT_PASSED)
            ]
            for child in _called_jobs(plans[parent]):
                job = jobs.get(child) or self._on_server.jobs.get(child)
                if job is None:
                    self._note(f"Job {parent} calls {child}, which is neither in the export nor on this server.")
                elif added := [name for name in needed if name not in job.shared_parameters]:
                    jobs[child] = replace(job, shared_parameters=job.shared_parameters + added)
                    self._note(f"Job {child} also gets {', '.join(added)}, since {parent} calls it.")
                    pending += [child] if child in plans else []
                self._note("A called job gets its own parameters too, under its caller's. Attemper ignored them.")

    def _find_lacking(self, job: Job, plan: Plan) -> None:
        default = self.bundle.parameters.get("dbName") if "dbName" in job.shared_parameters else None
        for task in filter(None, (node.task for node in plan.nodes.values())):
            if task.node_type == "bean":
                self.references.project(job.project)
            elif task.node_type == "sql":
                name = written_references(task.build_inputs).get("connection")
                if not name and default and "dbName" in names_read(task.build_inputs)[0]:
                    name = default.value
                if isinstance(name, str) and name.strip():
                    self.references.database(name, must_exist=False)


def _called_jobs(plan: Plan) -> Iterator[str]:
    for node in plan.nodes.values():
        with contextlib.suppress(BadInput):  # a name that the run computes
            if node.call:
                yield str(node.call.job({}))


def _plain_variable(role: Role, value: list[str | Expression]) -> str:
    if len(value) == 1 and isinstance(value[0], Expression) and _PATH.fullmatch(value[0].code):
        return value[0].code
    raise BadInput(
        f"its SQL builds the value {''.join(map(str, value))}, and a condition binds only plain variables. "
        "Build it in SQL, as with concat('%', '${name}'), and export again"
    )
