"""The environment through which a script uses stored connections."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from batonflow.connectors.base import TaskFailed
from batonflow.schemas.connections import Connection
from batonflow.schemas.nodes.script import connection_variable

_LIBPQ_OPTIONS = {
    "host": "PGHOST",
    "port": "PGPORT",
    "user": "PGUSER",
    "dbname": "PGDATABASE",
    "password": "PGPASSWORD",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "application_name": "PGAPPNAME",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
_KNOWN_TO_LIBPQ = re.compile(
    "|".join(_LIBPQ_OPTIONS) + r"|(ssl|keepalives|gss|require)\w*|options|passfile|connect_timeout|tcp_user_timeout"
    "|channel_binding|load_balance_hosts|fallback_application_name|client_encoding"
)


class Borrowed(NamedTuple):
    """What a script is given."""

    variables: dict[str, str]
    files: dict[str, bytes]  # that the variables name
    databases: dict[str, str]  # the URL of each PostgreSQL connection, by its name


def borrow(connections: Mapping[str, Connection], stem: str, zone: str, marker: str) -> Borrowed:
    """The files' paths start with `stem`. A PostgreSQL session has `marker` in its name, so that it can be found."""
    variables: dict[str, str] = {}
    files: dict[str, bytes] = {}
    databases = {}
    for name, connection in connections.items():
        try:
            scheme, _, rest = connection.url.partition("://")
            options: dict[str, str] = {}
            if scheme.lower() == "postgresql":
                if connection.ca_certificate:
                    files[path := f"{stem}_{len(files)}.pem"] = connection.ca_certificate.encode()
                    options = {"sslmode": "verify-full", "sslrootcert": path}
                rest, _, query = rest.partition("?")
                options |= parse_qsl(query)
                if options.pop("ssl", "").lower() in ("true", "1", "yes", "on"):
                    options.setdefault("sslmode", "verify-full")
                own_zone = {name.lower(): value for name, value in options.items()}.get("timezone")
                options["application_name"] = _marked(options.get("application_name", ""), marker)
                databases[name] = _for_libpq(connection, options, own_zone or zone)
                rest += _query_for_libpq(options)
            variables[connection_variable(name)] = _with_password(f"{scheme}://{rest}", connection.password)
        except ValueError:
            raise TaskFailed(f"the URL of connection {name} cannot be read", "bad_input") from None
    for_libpq = next(iter(databases.values())) if len(databases) == 1 else {}
    return Borrowed(for_libpq | variables, files, {name: variables[connection_variable(name)] for name in databases})


def _marked(application_name: str, marker: str) -> str:
    """The marker comes first, as the server keeps only 63 bytes."""
    return f"batonflow-{marker} {application_name}"[:63].strip()


def _with_password(url: str, password: str | None) -> str:
    if not password:
        return url
    place = urlsplit(url).netloc
    login, _, host = place.rpartition("@")
    return url.replace(f"//{place}", f"//{login.partition(':')[0]}:{quote(password, safe='')}@{host}", 1)


def _query_for_libpq(options: dict[str, str]) -> str:
    """Our driver passes an option that it does not know to the server. libpq refuses it, unless it is in `options`."""
    own = {name: value for name, value in options.items() if _KNOWN_TO_LIBPQ.fullmatch(name)}
    if settings := _server_settings(options):
        own["options"] = settings
    return "?" + "&".join(f"{name}={quote(value, safe='/')}" for name, value in own.items()) if own else ""


def _server_settings(options: dict[str, str]) -> str:
    words = [options["options"]] if "options" in options else []
    for name, value in options.items():
        if not _KNOWN_TO_LIBPQ.fullmatch(name):
            words.append("-c " + f"{name}={value}".replace("\\", "\\\\").replace(" ", "\\ "))
    return " ".join(words)


def _for_libpq(connection: Connection, options: dict[str, str], zone: str) -> dict[str, str]:
    url = urlsplit(connection.url)
    places = [urlsplit(f"//{place}") for place in url.netloc.rpartition("@")[2].split(",")]
    variables = {
        "PGHOST": ",".join(unquote(place.hostname or "") for place in places),
        "PGPORT": ",".join(str(place.port or 5432) for place in places),
        "PGUSER": unquote(url.username or ""),
        "PGDATABASE": unquote(url.path[1:]),
        "PGPASSWORD": connection.password or unquote(url.password or ""),
        "PGCONNECT_TIMEOUT": str(connection.timeout),
        "PGOPTIONS": _server_settings(options),
        "PGTZ": zone,  # as in a SQL node
    }
    variables |= {_LIBPQ_OPTIONS[name]: value for name, value in options.items() if name in _LIBPQ_OPTIONS}
    return {name: value for name, value in variables.items() if value}
