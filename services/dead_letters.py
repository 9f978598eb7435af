"""Hides secrets in the body of a dead letter, which is kept for weeks and read by more people than its sender."""

import functools
import json
import re

from batonflow.engine.masking import MASK
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import JOB, PARAMETER

# Read loosely, as many of these bodies are not valid JSON: quotes may be single, missing or never closed.
_ASSIGNMENT = rb"""((?<![\w-])(?:%b)["']?\s*+:\s*+)(?:"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[^,}]*+)"""
_MASKED = rb'\1"%b"' % MASK.encode()


def mask_secrets(catalog: Catalog, tenant: str, body: bytes) -> bytes:
    """Any of the tenant's secret parameters counts, since a message that names the wrong job or run has them too."""
    pattern = _pattern(catalog, tenant, catalog.revision)
    return pattern.sub(_MASKED, body) if pattern else body


@functools.lru_cache(64)
def _pattern(catalog: Catalog, tenant: str, revision: int) -> re.Pattern[bytes] | None:
    parameters = [(name, catalog.need(PARAMETER, tenant, name)) for name in catalog.names(PARAMETER, tenant)]
    for job in catalog.names_holding(JOB, tenant, "parameters"):
        parameters += catalog.need(JOB, tenant, job).parameters.items()
    names = {name for name, parameter in parameters if parameter.type == "secret"}
    spellings = sorted(re.escape(each.encode()) for each in names | {json.dumps(name)[1:-1] for name in names})
    return re.compile(_ASSIGNMENT % b"|".join(spellings), re.DOTALL | re.IGNORECASE) if names else None
