"""Users, tokens, tenants and the audit log, as the API takes and gives them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.limits import MAX_GRANTS
from batonflow.schemas.requests import PageQuery, Request

Role = Literal["viewer", "auditor", "operator", "author", "admin"]
TenantRole = Literal["none", "viewer", "auditor", "operator", "author", "admin"]  # with none, only grants count
INCLUDES: dict[TenantRole, tuple[Role, ...]] = {  # the roles whose rights each one has, the strongest first
    "none": (),
    "viewer": ("viewer",),
    "auditor": ("auditor", "viewer"),
    "operator": ("operator", "viewer"),
    "author": ("author", "operator", "viewer"),
    "admin": ("admin", "author", "operator", "auditor", "viewer"),
}

Source = Literal["local", "ldap", "oidc"]  # who checks a user's password and decides its rights

TokenAction = Literal[
    "read",
    "start",
    "signal",
    "message",
    "approve",
    "reject",
    "complete",
    "fire",
    "retry",
    "skip",
    "hold",
    "release",
    "resume",
    "terminate",
    "set_variables",
    "waive",
    "mark_done",
    "rerun",
    "redo",
    "backfill",
    "enable",
    "disable",
    "edit",
]

Text = Annotated[str, Meta(max_length=200)]
Password = Annotated[str, Meta(max_length=1000)]
NewPassword = Annotated[str, Meta(min_length=8, max_length=1000)]


class Grant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A role for one project and those below it."""

    role: Role
    project: Text


class LoginRequest(Request):
    name: Text
    password: Password


class LoginMethods(msgspec.Struct):
    ldap: Annotated[bool, Meta(description="A name and password may be those of the directory")]
    oidc: Annotated[bool, Meta(description="People can sign in through an OpenID provider")]


class ProviderLink(msgspec.Struct):
    url: Annotated[str, Meta(description="The provider's page, which sends the browser back to the console")]


class ProviderReply(Request):
    """What the provider added to the console's address."""

    state: Text
    code: Annotated[str, Meta(max_length=8000)]


class SetupRequest(Request):
    token: Annotated[Text, Meta(description="From the link that the server printed")]
    name: Text
    password: NewPassword


class PasswordRequest(Request):
    current: Password
    new: NewPassword


class Me(msgspec.Struct):
    name: str
    role: TenantRole
    tenant: str
    manages_tenants: bool
    has_password: Annotated[bool, Meta(description="False for a user of a directory, and a token of no user")]
    grants: list[Grant] = []
    groups: list[str] = []
    jobs: Annotated[list[str] | None, Meta(description="Those that the token is narrowed to")] = None
    actions: list[str] | None = None


class MyRights(msgspec.Struct):
    """The caller's roles, each with those that it includes, for all that the caller may see."""

    projects: dict[str, list[Role]]
    jobs: dict[str, list[Role]]


class UserRequest(Request):
    """What is left out stays as it is. A new user needs a password, and starts enabled."""

    password: NewPassword | None = None
    role: Annotated[
        TenantRole | None, Meta(description="For the whole tenant. A new user's is viewer or, with grants, none")
    ] = None
    enabled: bool | None = None
    display_name: Text | None = None
    grants: Annotated[list[Grant], Meta(max_length=MAX_GRANTS)] | None = None
    groups: Annotated[list[Text], Meta(max_length=MAX_GRANTS, description="Approval steps may name them")] | None = None


class UserView(msgspec.Struct):
    name: str
    display_name: str
    role: TenantRole
    enabled: bool
    grants: list[Grant]
    groups: list[str]
    source: Source


class TokenRequest(Request):
    name: Annotated[Text, Meta(description="Says what it is for")]
    role: Annotated[Role | None, Meta(description="The default is the caller's strongest")] = None
    days: Annotated[int, Meta(ge=1, le=36500, description="Days until it expires")] | None = None
    jobs: (
        Annotated[
            list[Text],
            Meta(min_length=1, max_length=MAX_GRANTS, description="The only jobs that it may see and act on"),
        ]
        | None
    ) = None
    actions: (
        Annotated[
            list[TokenAction], Meta(min_length=1, max_length=MAX_GRANTS, description="The only things that it may do")
        ]
        | None
    ) = None
    messages: (
        Annotated[
            list[Text], Meta(min_length=1, max_length=MAX_GRANTS, description="The only messages that it may send")
        ]
        | None
    ) = None


class TokenView(msgspec.Struct):
    id: str
    name: str
    role: Role
    user: str | None
    created_at: str
    expires_at: str | None
    jobs: list[str] | None
    actions: list[TokenAction] | None
    messages: list[str] | None


class NewToken(TokenView):
    token: Annotated[str, Meta(description="Shown only this once")]


class TenantRequest(Request):
    """What is left out stays as it is."""

    display_name: Text | None = None
    pools: Annotated[list[str], Meta(max_length=1000, description="Where it may run scripts and use files")] | None = (
        None
    )
    enabled: bool | None = None
    four_eyes: Annotated[bool | None, Meta(description="Its changes wait for a second person")] = None
    four_eyes_on_nodes: Annotated[bool | None, Meta(description="So does skipping or completing a node")] = None


class TenantView(msgspec.Struct):
    name: str
    display_name: str
    pools: list[str]
    enabled: bool
    four_eyes: bool
    four_eyes_on_nodes: bool


class AuditQuery(PageQuery):
    user: str | None = None
    action: Annotated[str | None, Meta(description="An operation id, or an action on a run such as skip")] = None
    about: Annotated[str | None, Meta(description="Text in the request or the changes, such as a job's name")] = None
    since: Annotated[str | None, Meta(description="A date or time. With no offset, in the server's timezone")] = None
    until: Annotated[str | None, Meta(description="Entries before this date or time")] = None


class AuditedRun(msgspec.Struct):
    """What was done to one run."""

    id: str
    job: str
    business_date: str
    action: str
    node: str | None
    variables: Annotated[list[str], Meta(description="The names of those that were given")]

    def __str__(self) -> str:
        given = f", setting {', '.join(self.variables)}" if self.variables else ""
        done = " ".join(filter(None, [self.action, self.node]))
        return f"{done} in run {self.id} of {self.job} for {self.business_date}{given}"


class AuditEntry(msgspec.Struct):
    id: str
    at: str
    user: str
    via: Annotated[str, Meta(description="The session or token that was used")]
    address: str
    action: Annotated[str, Meta(description="The route's operation id")]
    request: Annotated[str, Meta(description="Method and path")]
    changes: list[str]
    reason: str
    run: AuditedRun | None = None
