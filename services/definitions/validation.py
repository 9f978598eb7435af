"""The one validation of definitions, for a PUT, an apply and a check with no server."""

from collections.abc import Iterator

from msgspec.structs import replace

from batonflow.engine.plan import Plan
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import Problem
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.sentences import say
from batonflow.services.definitions.checks import Checks, placed
from batonflow.services.definitions.flow_places import in_flow
from batonflow.services.definitions.kinds import KINDS
from batonflow.services.definitions.references import compile_flows
from batonflow.services.definitions.snippet_versions import NewVersions
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.flows import unmet_needs
from batonflow.storage.catalog.kinds import Body, Kind


class WithBundle(Definitions):
    """The catalog as it would be with the bundle saved."""

    def __init__(self, bundle: Bundle, stored: Definitions | None) -> None:
        self._bodies = {kind.stored: getattr(bundle, kind.section) for kind in KINDS}
        self._stored = stored

    def get(self, kind: Kind[Body], tenant: str, name: str) -> Body | None:
        body: Body | None = self._bodies.get(kind, {}).get(name)
        return self._stored.get(kind, tenant, name) if body is None and self._stored else body


def problems_in(
    bundle: Bundle, plans: dict[str, Plan], stored: Definitions | None, tenant: str, timezone: str | None
) -> Iterator[list[Problem]]:
    """All that compiling the diagrams does not find. It yields often, so that a server can do other work between."""
    checks = Checks(bundle, WithBundle(bundle, stored), tenant, timezone)
    for name in bundle.flows.keys() - bundle.jobs.keys():
        checks.named("flows", name, "job")
    for name in bundle.snippets:
        checks.named("snippets", name, "snippet")
    for element in bundle.unfilled:
        checks.warn(element, say("it is kept as written. Only a name in capitals comes from the environment"))
    yield checks.take_problems()
    for kind in KINDS:
        for name, body in getattr(bundle, kind.section).items():
            kind.check(checks, kind.check_name(checks, kind.section, name), name, body)
            yield checks.take_problems()
    for job, plan in plans.items():
        unknown = [
            replace(each, severity=checks.if_unknown) for each in unmet_needs(checks.definitions, tenant, job, plan)
        ]
        found = (*unknown, *checks.references.of_flow(job, plan))
        yield [in_flow(bundle, job, problem) for problem in found]


def check_offline(bundle: Bundle) -> list[Problem]:
    """Errors and warnings, in order of file and line. It is what a server with nothing on it would say."""
    plans, problems = compile_flows(bundle)
    for found in problems_in(bundle, plans, None, DEFAULT_TENANT, None):
        problems += found
    problems += (placed(bundle, each) for each in NewVersions(bundle, plans, None, DEFAULT_TENANT).problems)
    return sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))
