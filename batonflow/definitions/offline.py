"""Checks a bundle with no server."""

from schemas.definitions import Bundle
from schemas.errors import Problem
from schemas.names import DEFAULT_TENANT
from transport.definitions.checks import Checks
from transport.definitions.diagrams import compile_flows
from transport.definitions.sections import placed
from transport.definitions.snippets import NewVersions


def check_offline(bundle: Bundle) -> list[Problem]:
    """Errors and warnings, in order of file and line. It is what a server with nothing on it would say."""
    plans, problems = compile_flows(bundle)
    for found in Checks(bundle, None, DEFAULT_TENANT).in_steps(plans):
        problems += found
    problems += (placed(bundle, each) for each in NewVersions(bundle, plans, None, DEFAULT_TENANT).problems)
    return sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))
