"""Checks a bundle with no server."""

from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import Problem
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.services.definitions.checks import Checks
from batonflow.services.definitions.diagrams import compile_flows
from batonflow.services.definitions.sections import placed
from batonflow.services.definitions.snippets import NewVersions


def check_offline(bundle: Bundle) -> list[Problem]:
    """Errors and warnings, in order of file and line. It is what a server with nothing on it would say."""
    plans, problems = compile_flows(bundle)
    for found in Checks(bundle, None, DEFAULT_TENANT).in_steps(plans):
        problems += found
    problems += (placed(bundle, each) for each in NewVersions(bundle, plans, None, DEFAULT_TENANT).problems)
    return sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))
