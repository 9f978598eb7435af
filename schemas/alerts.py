"""Alerts, and the channels that carry them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.messages.alerts import AlertKind
from batonflow.schemas.requests import PageQuery
from batonflow.schemas.sentences import Language, Wordings, keep_wording


class Channel(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    type: Literal["mail", "dingtalk", "wecom", "slack", "webhook"]
    to: Annotated[str | None, Meta(description="Mail: the recipients")] = None
    connection: Annotated[str, Meta(description="Mail: the SMTP connection")] = "mail"
    url: Annotated[str | None, Meta(description="Chat and webhook: the address. Stored encrypted")] = None
    secret: Annotated[str | None, Meta(description="DingTalk and webhook: signs each message. Stored encrypted")] = None
    kinds: Annotated[list[AlertKind] | None, Meta(description="The alerts that it carries. The default is all")] = None
    default: Annotated[bool, Meta(description="It serves every job that names no channels")] = True
    language: Annotated[Language, Meta(description="Of its messages: English or Chinese")] = "en"
    summary_at: Annotated[str | None, Meta(description="Send a summary of the day at this time, such as 07:00")] = None
    timezone: Annotated[str | None, Meta(description="Of the summary. The default is the server's")] = None
    approvers: Annotated[list[str], Meta(description="It also gets each approval that names one of these")] = []


class ChannelItem(msgspec.Struct):
    name: str
    type: str
    default: bool
    unsent: int
    last_error: str | None


class AlertsQuery(PageQuery):
    job: str | None = None
    kind: AlertKind | None = None


class Alert(msgspec.Struct):
    id: str
    job: str
    kind: AlertKind
    key: str
    text: str
    run: str | None
    node: str | None
    raised_at: str
    channels: Annotated[list[str] | None, Meta(description="Those it is for. Null if an older version raised it")] = (
        None
    )
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class Delivery(msgspec.Struct):
    channel: str
    state: Literal["sent", "unsent", "failing"]
    error: str | None


class AlertView(Alert):
    deliveries: list[Delivery] = []
