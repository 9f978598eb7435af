"""Changes that wait for a second person, as the API gives them and as they are stored."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.access import Role
from batonflow.schemas.differences import Difference
from batonflow.schemas.requests import PageQuery
from batonflow.schemas.sentences import Wordings, keep_wording

ChangeState = Literal["waiting", "approved", "rejected", "outdated"]


class Waiting(msgspec.Struct):
    """The reply, with 202, to a change that waits for a second person."""

    change: str


class ChangesQuery(PageQuery):
    state: ChangeState | None = None


class ChangeItem(msgspec.Struct, kw_only=True):
    id: str
    state: ChangeState
    summary: Annotated[list[str], Meta(description="Its first few differences, such as `update job settle`")]
    count: Annotated[int, Meta(description="Of its differences")]
    reason: str
    requested_by: str
    requested_at: str
    decided_by: str | None = None
    decided_at: str | None = None
    decision_reason: str = ""
    first_approved_by: Annotated[
        str | None, Meta(description="The first of the two who must approve what a token with no owner asked for")
    ] = None


class ChangeView(ChangeItem):
    differences: list[Difference]
    cannot_approve: Annotated[str | None, Meta(description="Why the caller may not approve it")]
    can_reject: bool
    approvals_needed: Annotated[int, Meta(description="How many more people must approve it")]
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class Reach(msgspec.Struct):
    """What a change touches, and so who may see and approve it."""

    role: Role
    jobs: set[str] = set()
    projects: set[str] = set()
    whole_tenant: bool = False


class HeldChange(msgspec.Struct):
    item: ChangeItem
    person: str | None  # who asked, unless it was a token with no owner
    reach: Reach
    notes: list[str]  # for the audit log


class Edit(msgspec.Struct):
    """One definition, as stored JSON. None stands for no definition."""

    kind: str
    tenant: str
    name: str
    before: bytes | None
    after: bytes | None


class Rows(msgspec.Struct):
    """One write of a batch."""

    table: str
    columns: tuple[tuple[str, Any], ...]
    key_size: int
    mode: Literal["insert", "put", "delete"]
    rows: list[tuple[Any, ...]]


class NodeDecision(msgspec.Struct):
    act: bytes  # as JSON
    seen: tuple[str, int]  # the visit's state and its number of attempts


class Content(msgspec.Struct):
    """What approving a change does."""

    edits: list[Edit] = []
    rows: list[Rows] = []
    decisions: list[NodeDecision] = []
