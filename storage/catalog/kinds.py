"""The kinds of definition that runs depend on. Other modules may declare more."""

from decimal import Decimal
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from batonflow.schemas.alerts import Channel
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.connections import Connection
from batonflow.schemas.days import Marks
from batonflow.schemas.jobs import Job, Project, Published
from batonflow.schemas.operations import Holds
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.resources import Resource
from batonflow.schemas.snippets import SnippetHead, SnippetVersion
from batonflow.schemas.versions import Deletion
from batonflow.schemas.webhooks import Webhook, WebhookKey

Body = TypeVar("Body")


class Kind(Generic[Body]):
    """A table of the catalog: the name that it is stored under, and the type of what it holds."""

    named: ClassVar[dict[str, "Kind[Any]"]] = {}

    def __init__(self, name: str, body: type[Body], *, audited: bool = True, reviewed: bool = True) -> None:
        Kind.named[name] = self
        self.name = name
        self.struct = body
        self.audited = audited  # false for a note that only accompanies another change
        self.reviewed = reviewed  # false if a change of it never waits for a second person
        self.decode = msgspec.json.Decoder(body, float_hook=Decimal).decode


JOB = Kind("job", Job)
FLOW = Kind("flow", Published)
DELETION = Kind("deletion", Deletion, audited=False)  # by job
PROJECT = Kind("project", Project)
CONNECTION = Kind("connection", Connection)  # its secret fields are sealed
RESOURCE = Kind("resource", Resource)
CHANNEL = Kind("channel", Channel)  # its address and secret are sealed
WEBHOOK = Kind("webhook", Webhook)  # its secret is sealed
WEBHOOK_KEY = Kind("webhook key", WebhookKey, audited=False, reviewed=False)  # sealed. Renewing it revokes the old
HOLDS = Kind("holds", Holds, reviewed=False)  # placed ahead of time, by job
MARKS = Kind("marks", Marks, reviewed=False)  # the dates that people have marked done, by job
CALENDAR = Kind("calendar", CalendarDefinition)
PARAMETER = Kind("parameter", Parameter)  # shared by the tenant; a secret's value is sealed, here and in jobs
SNIPPET = Kind("snippet", SnippetHead)
SNIPPET_VERSION = Kind("snippet version", SnippetVersion)  # named name@version
