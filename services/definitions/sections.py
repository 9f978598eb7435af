"""The sections of a bundle, and the catalog as it would be with a bundle in it."""

from collections.abc import Iterator
from typing import Any

import msgspec

from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import Problem
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.channels import CHANNEL
from batonflow.storage.catalog.kinds import CALENDAR, CONNECTION, JOB, PARAMETER, PROJECT, Body, Kind

SECTIONS: dict[str, Kind[Any]] = {
    "calendars": CALENDAR,
    "connections": CONNECTION,
    "projects": PROJECT,
    "parameters": PARAMETER,
    "channels": CHANNEL,
    "jobs": JOB,
}
"""Those that are stored as they are. Flows and snippets are stored by version."""


def entries(bundle: Bundle) -> Iterator[tuple[str, str, Any]]:
    for section in SECTIONS:
        for name, body in getattr(bundle, section).items():
            yield section, name, body


def placed(bundle: Bundle, problem: Problem) -> Problem:
    """The problem, with the file and line of its element or of the nearest one around it."""
    element = problem.element or ""
    while element and element not in bundle.places:
        element = element.rpartition(".")[0]
    if not element or problem.file:
        return problem
    file, line = bundle.places[element]
    return msgspec.structs.replace(problem, file=file, line=line)


class WithBundle(Definitions):
    def __init__(self, bundle: Bundle, stored: Definitions | None) -> None:
        self._bodies = {kind: getattr(bundle, section) for section, kind in SECTIONS.items()}
        self._stored = stored

    def get(self, kind: Kind[Body], tenant: str, name: str) -> Body | None:
        body: Body | None = self._bodies.get(kind, {}).get(name)
        return self._stored.get(kind, tenant, name) if body is None and self._stored else body
