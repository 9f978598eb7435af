"""Resources, and the claims of tasks on them, as users define and see them."""

from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.limits import MAX_CAPACITY
from batonflow.schemas.requests import Request


class Resource(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    capacity: Annotated[
        int, Meta(ge=0, le=MAX_CAPACITY, description="How many tasks may hold it at once. With 0, they all wait")
    ]
    description: str = ""


class ClaimsQuery(Request):
    limit: Annotated[int, Meta(ge=1, le=1000, description="The most claims to list")] = 100


class ResourceClaimView(msgspec.Struct, gc=False):
    job: str
    run: str
    node: str
    visit: int
    resources: tuple[str, ...]  # all that the task takes together
    priority: int
    held: bool  # or else it waits
    since: str


class ResourceItem(msgspec.Struct):
    name: str
    description: str
    capacity: int
    held: int
    waiting: int


class ResourceUse(ResourceItem):
    claims: list[ResourceClaimView]  # the first of them: the holders, and then those that wait, by priority and age
