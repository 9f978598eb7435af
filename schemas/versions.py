"""Bodies of the HTTP API for drafts, versions and copies of jobs."""

from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.errors import Problem
from batonflow.schemas.requests import Request

VersionNumber = Annotated[int, Meta(ge=1, lt=2**31)]


class Draft(msgspec.Struct, frozen=True):
    digest: str
    based_on: Annotated[int, Meta(description="The version that was current when it was begun, or 0")]
    saved_at: str
    saved_by: str
    earlier_authors: Annotated[tuple[str, ...], Meta(description="The others who saved it since it was begun")] = ()


class Deletion(msgspec.Struct, frozen=True):
    """It tells a job from an earlier one of the same name."""

    at: str
    project: str | None = None  # whose users may still read its runs


class FlowCheck(msgspec.Struct):
    valid: bool
    problems: list[Problem]


class DraftReply(FlowCheck):
    etag: Annotated[str, Meta(description="Send it as If-Match with the next save")]


class PublishRequest(Request):
    replaces: Annotated[
        VersionNumber | None, Meta(description="Needed if a version was published since the draft was begun")
    ] = None


class CompareQuery(Request):
    version: Annotated[VersionNumber | None, Meta(description="By default, the current one")] = None
    draft: Annotated[bool, Meta(description="Compare with the draft, if there is one")] = False


class RollBackRequest(Request):
    version: VersionNumber


class CopyRequest(Request):
    name: str


class VersionView(msgspec.Struct):
    version: int
    created_at: str
    created_by: str
    current: bool
    commit: Annotated[str, Meta(description="The git commit that it was applied from, if any")] = ""
    reason: str = ""


class Versions(msgspec.Struct):
    items: list[VersionView]
    next: str | None
    draft: Draft | None
    name_freed_at: Annotated[str | None, Meta(description="When an earlier job of this name was last deleted")] = None


class JobState(msgspec.Struct):
    job: str
    enabled: bool
    version: int | None
