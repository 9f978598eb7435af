import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from batonflow.schemas.settings import DEFAULT_LISTEN, ROLES, Settings


class _Lines(click.types.StringParamType):
    envvar_list_splitter = ";"


def setting(name: str, help: str, **options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = f"BATONFLOW_{name.upper().replace('-', '_')}"
    field = options.pop("field", name.replace("-", "_"))
    options.setdefault("default", getattr(Settings, field, None))
    options.setdefault("show_default", True)
    return click.option(f"--{name}", field, envvar=variable, show_envvar=True, help=help, **options)


def _text(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """A value read from a file often ends in a newline."""
    return (text or "").strip() or None


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.replace(",", " ").split()))


def _roles(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, ...]:
    if not _names(text) or not set(_names(text)) <= set(ROLES):
        raise click.BadParameter(f"choose from {', '.join(ROLES)}")
    return tuple(role for role in ROLES if role in _names(text))


def _listed(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return _names(" ".join(given))


def _pools(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    if not (names := _listed(context, parameter, given)):
        raise click.BadParameter("give a pool's name")
    return names


def _interpreters(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    commands = {}
    for text in filter(str.strip, given):
        name, _, command = text.partition("=")
        words = shlex.shlex(command, posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", "" if os.name == "nt" else "\\"
        try:
            commands[name.strip()] = list(words)
        except ValueError as error:
            raise click.BadParameter(f"{text!r}: {error}") from None
        if len(name.split()) != 1 or not commands[name.strip()]:
            raise click.BadParameter(f"{text!r} is not NAME=COMMAND, such as node=/usr/bin/node")
    return commands


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _filled(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(text.strip() for text in given if text.strip())


def _paths(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(map(_path, _filled(context, parameter, given)))


data_option = setting("data", "This server's folder.", type=_path, default="batonflow-data", metavar="DIR")
database_option = setting("database", "PostgreSQL, for a cluster.", metavar="URL", callback=_text)
secret_key_option = setting("secret-key", "Encrypts secrets. Prefer the variable.", callback=_text)


@click.command("serve")
@data_option
@setting("listen", "The HTTP address.", metavar="HOST:PORT", show_default=f"{DEFAULT_LISTEN} with the api role")
@setting("public-url", "Where called services and users reach the API.", metavar="URL", callback=_text)
@setting("tls-certificate", "Serve HTTPS with this PEM certificate and its chain.", type=_path, metavar="FILE")
@setting("tls-key", "The key of that certificate.", type=_path, metavar="FILE")
@setting(
    "trusted-proxy",
    "An address or network whose X-Forwarded-For is believed.",
    field="trusted_proxies",
    multiple=True,
    metavar="ADDRESS",
    callback=_listed,
)
@setting("roles", "What this server does.", default=",".join(ROLES), callback=_roles)
@setting("timezone", "For jobs that name none.", metavar="ZONE", show_default="the database's; at first the machine's")
@setting("retention-days", "How long finished runs are kept.", type=int)
@setting("token", "An admin's token. Prefer the variable.", callback=_text)
@setting("metrics-token", "A token that opens only /metrics. Prefer the variable.", callback=_text)
@secret_key_option
@setting(
    "ldap-url", "An LDAP server to sign in through.", field="ldap_urls", multiple=True, metavar="URL", callback=_listed
)
@setting("ldap-ca", "The authority that signed its certificate.", type=_path, metavar="FILE")
@setting("ldap-bind-dn", "The account that looks up people and groups.", metavar="DN", callback=_text)
@setting("ldap-bind-password", "That account's password. Prefer the variable.", callback=_text)
@setting("ldap-base", "Where people are looked for.", metavar="DN", callback=_text)
@setting("ldap-group-base", "Where groups are looked for.", metavar="DN", callback=_text, show_default="--ldap-base")
@setting("ldap-user-filter", "Finds the person who typed {name}.", metavar="FILTER")
@setting(
    "ldap-name-attribute",
    "Holds the user's name.",
    metavar="NAME",
    callback=_text,
    show_default="sAMAccountName or uid",
)
@setting("oidc-issuer", "An OpenID provider to sign in through.", metavar="URL", callback=_text)
@setting("oidc-ca", "The authority that signed its certificate.", type=_path, metavar="FILE")
@setting("oidc-client-id", "This server's client at the provider.", callback=_text)
@setting("oidc-client-secret", "That client's secret. Prefer the variable.", callback=_text)
@setting(
    "oidc-scope",
    "A scope to ask for, besides openid.",
    field="oidc_scopes",
    multiple=True,
    metavar="NAME",
    callback=_listed,
)
@setting("oidc-name-claim", "Holds the user's name.", metavar="NAME")
@setting("oidc-groups-claim", "Holds the person's groups.", metavar="NAME")
@setting(
    "group-role",
    "Gives a directory's group a role.",
    field="group_roles",
    multiple=True,
    type=_Lines(),
    metavar="GROUP=ROLE[:PROJECT][@TENANT]",
    callback=_filled,
)
@setting("directory-minutes", "The longest that someone keeps access after leaving the directory.", type=int)
@database_option
@setting("partitions", "The most engines that can share the work. Fixed when the database is created.", type=int)
@setting("nats", "NATS, for a cluster. Separate several with commas.", metavar="URL", callback=_text)
@setting("nats-credentials", "A .creds file or an nkey seed.", type=_path, metavar="FILE")
@setting("nats-ca", "The authority that signed NATS's certificate.", type=_path, metavar="FILE")
@setting("nats-certificate", "This server's certificate, for NATS.", type=_path, metavar="FILE")
@setting("nats-key", "The key of that certificate.", type=_path, metavar="FILE")
@setting("nats-confined", "This executor's NATS login is confined to its pools.", is_flag=True)
@setting("nats-replicas", "Copies of each stream.", type=int, show_default="3 on a NATS cluster, else 1")
@setting("startup-wait", "Seconds to wait for PostgreSQL and NATS at start.", type=float)
@setting(
    "pool", "A pool whose tasks this executor runs.", field="pools", multiple=True, metavar="NAME", callback=_pools
)
@setting("slots", "How many tasks this executor runs at once.", type=int)
@setting("work-folder", "Holds the runs' files.", type=_path, metavar="DIR", show_default="runs, in the data folder")
@setting("shared-storage", "Executors that give the same name see the same files.", metavar="NAME", callback=_text)
@setting(
    "interpreter",
    "Adds or replaces a script language.",
    field="interpreters",
    multiple=True,
    type=_Lines(),
    default=(),
    metavar="NAME=COMMAND",
    callback=_interpreters,
)
@setting(
    "hide", "A file or folder that no task may reach.", multiple=True, type=_Lines(), metavar="PATH", callback=_paths
)
@setting("run-as", "The OS user that scripts run as.", metavar="USER", callback=_text)
@setting("unconfined-scripts", "Give tenant default's scripts all this user's rights, as sudo needs.", is_flag=True)
@setting("stop-scripts", "Stop scripts with the server, as a container would anyway.", is_flag=True)
@setting("claim-timeout", "Seconds of silence before a task counts as lost.", type=float)
@setting("grace", "Seconds that running tasks get to finish when the server stops.", type=float)
@setting("log-format", "How the log is written.", type=click.Choice(["text", "json"], case_sensitive=False))
@setting("log-level", "The least that is logged.", type=click.Choice(["debug", "info", "warning", "error"], False))
def command(**options: Any) -> None:
    """Run a server."""
    from batonflow.serving import serve

    serve(Settings(**options))
