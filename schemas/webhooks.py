"""Webhooks, which turn what another system sends into messages."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.correlation import MessageView
from batonflow.schemas.requests import Request
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.values import Variables

Outcome = Literal["accepted", "repeated", "filtered", "refused"]


class Webhook(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each field that makes the message is text with expressions over `body`, `headers` and `query`."""

    message: Annotated[str, Meta(description="The message's name")]
    key: Annotated[str | None, Meta(description="Whom it is for, such as ${body.order.id}")] = None
    id: Annotated[str | None, Meta(description="The sender's id for the event. A repeat changes nothing")] = None
    business_date: Annotated[str | None, Meta(description="Only runs of this date receive it")] = None
    variables: Annotated[dict[str, Any] | str, Meta(description="By name, or one expression that gives them all")] = {}
    filter: Annotated[str | None, Meta(description="Deliveries for which this is false make no message")] = None
    secret: Annotated[str | None, Meta(description="Deliveries must be signed with it. Stored encrypted")] = None
    signature_header: Annotated[str | None, Meta(description="Holds the signature, if not a usual header")] = None
    description: str = ""
    url: Annotated[str | None, Meta(description="Where to send deliveries. The server sets it")] = None


class WebhookKey(msgspec.Struct, frozen=True):
    """The unguessable part of a webhook's URL."""

    key: str


class WebhookItem(msgspec.Struct):
    name: str
    message: str
    has_secret: bool
    description: str


class WebhookUrl(msgspec.Struct):
    url: str


class Sample(Request):
    """A delivery, with its body as text."""

    body: str = ""
    headers: dict[str, str] = {}
    query: Annotated[str, Meta(description="What follows the ? in the URL")] = ""


class Mapped(msgspec.Struct):
    """The message that a webhook makes of a delivery."""

    name: str
    key: str
    id: str | None
    business_date: str | None
    variables: Variables


class MappingRequest(Request):
    webhook: Webhook
    sample: Sample


class MappingReply(msgspec.Struct):
    message: Annotated[Mapped | None, Meta(description="Null if the filter is false")]


class DeliveryReply(msgspec.Struct):
    outcome: Outcome


class WebhookDelivery(msgspec.Struct):
    id: str
    webhook: str
    received_at: str
    address: str
    outcome: Outcome
    cause: Annotated[str | None, Meta(description="Why it was refused")] = None
    message: Annotated[str | None, Meta(description="Batonflow's id for the message that it made")] = None
    result: Annotated[MessageView | None, Meta(description="What that message did")] = None
    sample: Annotated[Sample | None, Meta(description="For authors, if it was small and rightly signed")] = None
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)
