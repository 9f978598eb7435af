"""File and mail servers that a job's parameters describe, for nodes with the input `from_parameters`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text

MAIL_HOST, MAIL_PASSWORD = "alarm_0_host", "alarm_0_password"
SERVER_VARIABLE = re.compile(r"\w*[fF]tp(?:Ip|Port|Username|Password|Timeout)|ftp_prefix|alarm_0_\w+")
_HOST = re.compile(r"[\w.-]+|[0-9A-Fa-f:.]+")
_MAIL_SETTINGS = "alarm_0_properties"


class Server(NamedTuple):
    """A connection, and the variables that it was made from."""

    connection: Connection
    located_by: tuple[str, ...]  # the variables that decide where the password goes, and how
    password_name: str


def ftp_names(prefix: str, field: str) -> list[str]:
    return [f"{prefix}Ftp{field}", f"{prefix}_ftp{field}", f"{prefix}ftp{field}"] if prefix else [f"ftp{field}"]


def ftp_server(prefix: str, values: Mapping[str, Any]) -> Server:
    def name_of(field: str) -> str:
        names = ftp_names(prefix, field)
        return next((name for name in names if values.get(name) not in (None, "")), names[0])

    host, port, user, password = map(name_of, ("Ip", "Port", "Username", "Password"))
    url = _url("ftp", values.get(user), values.get(host), values.get(port) or 21, host)
    located_by = (*ftp_names(prefix, "Ip"), *ftp_names(prefix, "Port"))
    return Server(Connection(url=url, password=as_text(values.get(password)) or None), located_by, password)


def mail_server(values: Mapping[str, Any]) -> Server:
    written = values.get(_MAIL_SETTINGS) or {}
    if not isinstance(written, dict):
        raise BadInput(
            say("{mail_settings} must be a map, such as {mail.smtp.port: 465}", mail_settings=_MAIL_SETTINGS)
        )
    settings = {re.sub(r"^mail\.(smtps?\.)?", "", key): as_text(value).lower() for key, value in written.items()}
    implicit_tls = (
        settings.get("ssl.enable") == "true"
        or "ssl" in settings.get("socketFactory.class", "")
        or settings.get("transport.protocol") == "smtps"
    )
    port = settings.get("socketFactory.port") or settings.get("port") or (465 if implicit_tls else 25)
    scheme = "smtps" if implicit_tls else "smtp"
    connection = Connection(
        url=_url(scheme, values.get("alarm_0_username"), values.get(MAIL_HOST), port, MAIL_HOST),
        password=as_text(values.get(MAIL_PASSWORD)) or None,
        allow_plaintext="true" not in (settings.get("starttls.enable"), settings.get("starttls.required")),
    )
    return Server(connection, (MAIL_HOST, _MAIL_SETTINGS), MAIL_PASSWORD)


def _url(scheme: str, user: Any, host: Any, port: Any, host_name: str) -> str:
    host, port = as_text(host).strip(), as_text(port).strip()
    if not host:
        raise BadInput(say("the job has no parameter {host_name}, which names the server", host_name=host_name))
    if not _HOST.fullmatch(host) or not re.fullmatch(r"[0-9]{1,5}", port):
        raise BadInput(say("{host_name} must be a host's name or address, and its port a number", host_name=host_name))
    account = f"{quote(as_text(user), safe='')}@" if user else ""
    return f"{scheme}://{account}{f'[{host}]' if ':' in host else host}:{port}"
