"""Users' messages and the runs that wait for them, as the API takes and shows them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.limits import MAX_WAIT_SECONDS
from batonflow.schemas.requests import Filled, PageQuery, Request, WithNodes
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.values import Variables

MessageState = Literal["kept", "matched", "expired", "discarded"]
MatchKind = Literal["trigger", "node", "condition"]


class MessageRequest(Request):
    key: Annotated[Any, Meta(description="Whom it is for, as text or a number")] = ""
    variables: Variables | None = None
    id: Annotated[Filled | int | None, Meta(description="A repeat with the same name and key changes nothing")] = None
    business_date: Annotated[Filled | None, Meta(description="It matches only runs of this date")] = None
    keep_for: Annotated[Filled | None, Meta(description="An ISO 8601 duration. The default is P7D")] = None


class PublishQuery(Request):
    wait: Annotated[
        float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait while it is on its way to runs")
    ] = 0
    until: Annotated[
        Literal["delivered", "ended"], Meta(description="With ended, it also waits for those runs, and returns them")
    ] = "delivered"
    nodes: WithNodes = True


class MessagesQuery(PageQuery):
    name: str | None = None
    key: str | None = None
    state: MessageState | None = None
    message: Annotated[str | None, Meta(description="Only the one with this id, whatever the other filters")] = None


class MatchView(msgspec.Struct):
    """One thing that a message did."""

    kind: MatchKind
    job: str
    at: Annotated[str, Meta(description="The name of the trigger, node or condition")]
    run: Annotated[str | None, Meta(description="Null while a trigger's run is being created")]
    delivered: Annotated[bool, Meta(description="False while it is on its way")]


class MessageView(msgspec.Struct):
    message: Annotated[str, Meta(description="Batonflow's own id for it")]
    name: str
    key: str
    id: Annotated[str, Meta(description="The sender's id, or one that was made up for it")]
    business_date: str | None
    sender: str
    received_at: str
    expires_at: str
    state: MessageState
    matches: list[MatchView]
    reason: Annotated[str | None, Meta(description="Why it has matched nothing")]
    variables: Annotated[Variables | None, Meta(description="Only when it is asked for by `message`")] = None
    may_discard: Annotated[bool, Meta(description="Whether the caller has the right to")] = False
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class SubscriptionsQuery(PageQuery):
    name: str | None = None
    key: str | None = None


class SubscriptionView(msgspec.Struct):
    """A node that waits for a message."""

    name: str
    key: str
    job: str
    run: str
    node: str
    business_date: str
    since: str
