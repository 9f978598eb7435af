"""Definitions as the API takes and lists them: one at a time, or many as a bundle."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from batonflow.schemas.alerts import Channel
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.connections import Connection
from batonflow.schemas.differences import Difference
from batonflow.schemas.errors import Problem
from batonflow.schemas.jobs import Job, Project
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.requests import PageQuery, Request
from batonflow.schemas.resources import Resource
from batonflow.schemas.snippets import Snippet
from batonflow.schemas.webhooks import Webhook


class Source(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Where a bundle was read from."""

    folder: Annotated[
        str, Meta(min_length=1, max_length=4096, description="A name that is the same for each apply of it")
    ]
    env: Annotated[
        Annotated[str, Meta(max_length=255)] | None, Meta(description="Its environment. Empty says that none is meant")
    ] = None
    commit: Annotated[str, Meta(pattern=r"^[\w.+-]{0,100}$", description="Recorded on each new version")] = ""


class Bundle(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Definitions by name. An element is the dotted way to one field, such as jobs.settle.timezone."""

    jobs: dict[str, Job] = {}
    flows: Annotated[dict[str, bytes], Meta(description="Each job's BPMN file, in base64")] = {}
    projects: dict[str, Project] = {}
    connections: dict[str, Connection] = {}
    resources: dict[str, Resource] = {}
    parameters: dict[str, Parameter] = {}
    calendars: dict[str, CalendarDefinition] = {}
    channels: dict[str, Channel] = {}
    webhooks: dict[str, Webhook] = {}
    snippets: dict[str, Snippet] = {}
    snippet_versions: Annotated[
        dict[str, Snippet], Meta(description="As name@1, name@2 and so on, up to the last version that is pinned")
    ] = {}
    timezone: Annotated[str | None, Meta(description="The zone of its jobs that name none, if not the server's")] = None
    left_behind: Annotated[list[str], Meta(description="What operators have stopped, which apply does not stop")] = []
    withheld: Annotated[
        dict[str, str], Meta(description="Secrets left out, which the server must have: element to variable name")
    ] = {}
    places: Annotated[dict[str, tuple[str, int | None]], Meta(description="Element to file and line")] = {}
    step_lines: Annotated[
        dict[str, list[int]],
        Meta(description="For each line of a flow that was read from steps, the YAML's"),
    ] = {}
    unfilled: Annotated[list[str], Meta(description="Elements whose ${name} was not taken from the environment")] = []
    source: Source | None = None
    partial: Annotated[bool, Meta(description="Read from one file, so it may refer to what lies beside it")] = False


class ApplyQuery(Request):
    dry_run: Annotated[bool, Meta(description="Report the difference and change nothing")] = False
    prune: Annotated[bool, Meta(description="Delete what has left the folder of the bundle's `source`")] = False


class Left(msgspec.Struct):
    kind: str
    name: str


class Applied(msgspec.Struct):
    dry_run: bool
    changes: list[Difference]
    unchanged: int
    warnings: list[Problem]
    left: Annotated[list[Left], Meta(description="What has left the folder, and is still on the server")] = []


class NamesQuery(PageQuery):
    text: Annotated[str, Meta(description="Only those whose name or description holds this text")] = ""


class JobsQuery(NamesQuery):
    project: str | None = None


class JobItem(msgspec.Struct):
    name: str
    display_name: str
    description: str
    version: int | None
    enabled: bool
    project: str
    trigger_count: int


class ProjectItem(msgspec.Struct):
    name: str
    description: str
    parent: str | None
    addresses: list[str]
    context_path: str
    pool: str | None
    has_signing_key: bool


class ConnectionItem(msgspec.Struct):
    name: str
    url: str
    has_password: bool
    has_private_key: bool
    description: str
    has_refresh_token: bool = False
    has_proxy_password: bool = False
    project: str | None = None


class ParameterItem(msgspec.Struct):
    name: str
    type: str
    value: Any
    description: str
    has_value: bool
    project: str | None = None


class SnippetItem(msgspec.Struct):
    name: str
    version: int
    created_at: str
    created_by: str


class SnippetView(SnippetItem):
    text: str
