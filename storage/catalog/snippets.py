"""Versions of snippets. A run pins the tenant's edition, and so sees no version saved after it was created."""

import re

from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.snippets import SnippetHead, SnippetVersion
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.kinds import SNIPPET, SNIPPET_VERSION, Kind

EDITION = Kind("snippet edition", int)
_REFERENCE = re.compile(r"(.*?)(?:@([0-9]{1,9}))?", re.DOTALL)


def split_reference(reference: str) -> tuple[str, int | None]:
    """Read `name` or `name@version`."""
    match = _REFERENCE.fullmatch(reference.strip())
    assert match
    return match[1], int(match[2]) if match[2] else None


def snippet_edition(definitions: Definitions, tenant: str) -> int:
    return definitions.get(EDITION, tenant, "") or 0


def find_snippet(definitions: Definitions, tenant: str, reference: str, edition: int | None = None) -> SnippetVersion:
    """The version named, or else the latest as of `edition`. Raises BadInput if there is none."""
    name, wanted = split_reference(reference)
    head = definitions.get(SNIPPET, tenant, name)
    if head is None:
        raise BadInput(say("there is no snippet named {name}", name=name[:100]))
    if wanted is not None and not 1 <= wanted <= head.version:
        raise BadInput(
            say(
                "snippet {name} has no version {wanted}. Its latest is {version}",
                name=name,
                wanted=wanted,
                version=head.version,
            )
        )
    for version in range(wanted or head.version, 0, -1):
        found = definitions.need(SNIPPET_VERSION, tenant, f"{name}@{version}")
        if wanted or edition is None or found.edition <= edition:
            return found
    raise BadInput(say("snippet {name} was saved after this run was created. Start the job again to use it", name=name))


def add_version(change: Change, tenant: str, name: str, text: str, user: str, now: int) -> None:
    head = change.get(SNIPPET, tenant, name)
    version, edition = head.version + 1 if head else 1, snippet_edition(change, tenant) + 1
    change.put(EDITION, tenant, "", edition)
    change.put(SNIPPET, tenant, name, SnippetHead(version))
    change.put(SNIPPET_VERSION, tenant, f"{name}@{version}", SnippetVersion(version, text, now, user, edition))


def delete_versions(change: Change, tenant: str, name: str) -> None:
    for version in range(1, change.need(SNIPPET, tenant, name).version + 1):
        change.delete(SNIPPET_VERSION, tenant, f"{name}@{version}")
