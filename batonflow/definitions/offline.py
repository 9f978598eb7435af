"""Checks a bundle with no server."""

from schemas.definitions import Bundle
from schemas.errors import Problem
from schemas.names import DEFAULT_TENANT
from transport.definitions.checks import check_bundle
from transport.definitions.diagrams import compile_flows


def check_offline(bundle: Bundle) -> list[Problem]:
    """Errors and warnings, in order of file and line. It is what a server with nothing on it would say."""
    plans, problems = compile_flows(bundle)
    problems += check_bundle(bundle, plans, None, DEFAULT_TENANT)
    return sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))
