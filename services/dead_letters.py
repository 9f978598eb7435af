"""Builds dead letters. They hide secrets, as they are kept for weeks and read by more people than their senders."""

import functools
import json
import re

import msgspec

from batonflow.engine.masking import MASK
from batonflow.engine.names import check_name
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput
from batonflow.schemas.public import DeadLetter
from batonflow.schemas.sentences import plain
from batonflow.services.app import App
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import JOB, PARAMETER

LONGEST_REASON = 2000
_NO_TENANT = "~"  # no tenant can have this name
# Read loosely, as many of these bodies are not valid JSON: quotes may be single, missing or never closed.
_ASSIGNMENT = rb"""((?<![\w-])(?:%b)["']?\s*+:\s*+)(?:"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[^,}]*+)"""
_MASKED = rb'\1"%b"' % MASK.encode()


def dead_letter(
    app: App, identity: str, raw_subject: bytes, received: bytes, reason: str, most_bytes: int
) -> tuple[bytes, bytes]:
    """The subject and body of the letter for a message that can never be used."""
    subject = raw_subject.decode(errors="backslashreplace")
    try:
        tenant = check_name(subject.split(".")[2], "tenant")
    except BadInput:
        tenant = _NO_TENANT
    reason = reason[:LONGEST_REASON].encode(errors="replace").decode()
    letter = DeadLetter(identity, subject, reason, iso(app.clock.now()))
    pattern = _secrets_pattern(app.catalog, tenant, app.catalog.revision)
    body = pattern.sub(_MASKED, received) if pattern else received
    letter.masked = body != received
    while True:
        try:
            letter.body, letter.body_base64 = body.decode(), None
        except UnicodeDecodeError:
            letter.body, letter.body_base64 = None, body
        data = msgspec.json.encode(letter, enc_hook=plain)
        if len(data) <= most_bytes or not body:
            return f"batonflow.dead.{tenant}".encode(), data
        body, letter.truncated = body[: len(body) // 2], True


@functools.lru_cache(64)
def _secrets_pattern(catalog: Catalog, tenant: str, revision: int) -> re.Pattern[bytes] | None:
    """Any of the tenant's secret parameters counts, since a message that names the wrong job or run has them too."""
    parameters = list(catalog.by_name(PARAMETER, tenant).items())
    for job in catalog.by_name(JOB, tenant).values():
        parameters += job.parameters.items()
    names = {name for name, parameter in parameters if parameter.type == "secret"}
    spellings = sorted(re.escape(each.encode()) for each in names | {json.dumps(name)[1:-1] for name in names})
    return re.compile(_ASSIGNMENT % b"|".join(spellings), re.DOTALL | re.IGNORECASE) if names else None
