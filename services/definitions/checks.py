"""What the checks of every kind of definition share."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from batonflow.engine.calendars import Calendar
from batonflow.engine.names import check_name
from batonflow.engine.urls import scheme_of
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Project
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.sentences import AT_FIELD, say, sentence_of, wording_of
from batonflow.services.definitions.references import References
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CALENDAR, CONNECTION, PROJECT, RESOURCE, SNIPPET, Body, Kind
from batonflow.storage.catalog.ownership import check_connection
from batonflow.storage.catalog.schedules import find_calendar
from batonflow.storage.catalog.snippets import find_snippet, split_reference

_PROBLEMS_IN_MESSAGE = 5
_LEADING_FIELD = re.compile(r"`?([a-z_]+)`?: (.*)", re.DOTALL)


class _Unknown(BadInput):
    """A name that refers to nothing."""


def placed(bundle: Bundle, problem: Problem) -> Problem:
    """The problem, with the file and line of its element or of the nearest one around it."""
    element = problem.element or ""
    while element and element not in bundle.places:
        element = element.rpartition(".")[0]
    if not element or problem.file:
        return problem
    file, line = bundle.places[element]
    return replace(problem, file=file, line=line)


def refuse_errors(problems: list[Problem]) -> None:
    if errors := [problem for problem in problems if problem.severity == "error"]:
        more = len(errors) - _PROBLEMS_IN_MESSAGE
        shown = "; ".join(map(str, errors[:_PROBLEMS_IN_MESSAGE]))
        summary = shown + (f"; and {more} more" if more > 0 else "")
        raise BadInput(summary, problems)


class Checks:
    """Collects a bundle's problems by element, and finds what it names, in the bundle or among what is stored."""

    def __init__(self, bundle: Bundle, definitions: Definitions, tenant: str, timezone: str | None) -> None:
        """`timezone` is the server's, or None where there is no server to ask."""
        self._bundle = bundle
        self.definitions = definitions
        self.references = References(definitions, tenant, bundle)
        self.tenant = tenant
        self.timezone = timezone
        # One file that is checked with no server may refer to what lies beside it.
        self.if_unknown: Literal["warning", "error"] = "warning" if timezone is None and bundle.partial else "error"
        self.problems: list[Problem] = []

    @contextlib.contextmanager
    def at(self, element: str) -> Iterator[None]:
        """Notes a BadInput that is raised inside as a problem of this element, and carries on."""
        try:
            yield
        except BadInput as error:
            cause = str(error)
            if field := _LEADING_FIELD.fullmatch(cause):
                wording = wording_of(cause)
                element = f"{element}.{field[1]}"
                cause = sentence_of(wording.values["cause"]) if wording.code == AT_FIELD else field[2]
            severity = self.if_unknown if isinstance(error, _Unknown) else "error"
            self.problems.append(Problem(cause, element=element, severity=severity))

    def named(self, section: str, name: str, what: str) -> str:
        with self.at(f"{section}.{name}"):
            check_name(name, what)
        return f"{section}.{name}"

    def warn(self, element: str, cause: str) -> None:
        self.problems.append(Problem(cause, element=element, severity="warning"))

    def take_problems(self) -> list[Problem]:
        problems, self.problems = self.problems, []
        return [placed(self._bundle, problem) for problem in problems]

    def find(self, kind: Kind[Body], name: str, called: str = "") -> Body:
        body = self.definitions.get(kind, self.tenant, name)
        if body is None:
            raise _Unknown(say("there is no {kind} named {name}", kind=say(called or kind.name), name=name[:100]))
        return body

    def find_resources(self, at: str, names: Iterable[str]) -> None:
        for name in names:
            with self.at(f"{at}.resources"):
                self.find(RESOURCE, name)

    def find_project(self, name: str) -> Project:
        if name == ROOT_PROJECT:
            return self.definitions.get(PROJECT, self.tenant, name) or Project()
        return self.find(PROJECT, name)

    def find_owner(self, at: str, project: str | None) -> None:
        with self.at(f"{at}.project"):
            if project:
                self.find_project(project)

    def find_calendar(self, name: str) -> Calendar:
        try:
            return find_calendar(self.definitions, self.tenant, name)
        except BadInput as error:
            if self.definitions.get(CALENDAR, self.tenant, name):
                return Calendar(name)  # its own fault is reported where it is defined
            raise _Unknown(str(error)) from None

    def find_connection(self, name: str | None, schemes: tuple[str, ...], project: str | None) -> None:
        """`project` is where it is to be used."""
        if not name:
            raise BadInput(say("name the connection to use"))
        check_connection(self.definitions, self.tenant, name, project)
        if scheme_of(self.find(CONNECTION, name).url) not in schemes:
            raise BadInput(
                say(
                    "connection {name} is of the wrong kind. Use one of {schemes}",
                    name=name,
                    schemes=", ".join(schemes),
                )
            )

    def find_snippet(self, reference: str) -> None:
        name, _ = split_reference(reference)
        if name not in self._bundle.snippets:
            self.find(SNIPPET, name)
            find_snippet(self.definitions, self.tenant, reference)
