"""Snippets: named texts, usually scripts, that keep every version."""

from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.limits import MIB

MAX_SNIPPET_LENGTH = MIB


class Snippet(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=MAX_SNIPPET_LENGTH)]


class SnippetHead(msgspec.Struct, frozen=True):
    version: int


class SnippetVersion(msgspec.Struct, frozen=True):
    version: int
    text: str
    created_at: int
    created_by: str
    edition: int  # counts the changes to all of a tenant's snippets, so that one number pins them all
