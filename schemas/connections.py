"""Connections: how to reach a database, file server, mail server or web service."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

SQL_SCHEMES = ("postgresql", "mysql", "oracle", "mssql", "sqlite")
FILE_SCHEMES = ("ftp", "ftps", "sftp")
MAIL_SCHEMES = ("smtp", "smtps")
WEB_SCHEMES = ("http", "https")


class Connection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    url: Annotated[str, Meta(description="scheme://user@host:port/path")]
    password: Annotated[str | None, Meta(description="Stored encrypted and never shown again")] = None
    private_key: Annotated[str | None, Meta(description="The key's text. Stored like the password")] = None
    timeout: Annotated[int, Meta(gt=0, le=86_400, description="Seconds to wait for a silent server")] = 30
    pool_size: Annotated[int, Meta(gt=0, le=1000, description="Most connections held by one executor")] = 10
    resources: Annotated[tuple[str, ...], Meta(description="Each task that uses it holds these while it runs")] = ()
    encoding: Annotated[str, Meta(description="FTP and SFTP: the encoding of file names")] = "utf-8"
    host_key: Annotated[str | None, Meta(description="SFTP: the server's public key or SHA256 fingerprint")] = None
    ca_certificate: Annotated[str | None, Meta(description="PEM text to trust instead of the system's")] = None
    implicit_tls: Annotated[bool, Meta(description="FTPS: start with TLS, as port 990 does")] = False
    allow_plaintext: Annotated[bool, Meta(description="Mail: carry on when the server offers no TLS")] = False
    sender: Annotated[str | None, Meta(description="Mail: the default sender, if it is not the account")] = None
    temporary_name: Annotated[
        str | None, Meta(description="FTP and SFTP: a file's name while it is uploaded, such as {name}.part, or none")
    ] = None
    description: str = ""
    token_url: Annotated[
        str | None, Meta(description="OAuth 2: where to get tokens. The password is the client secret")
    ] = None
    client_id: Annotated[str | None, Meta(description="OAuth 2: the application's id")] = None
    scope: Annotated[str | None, Meta(description="OAuth 2: what the token is for")] = None
    refresh_token: Annotated[str | None, Meta(description="OAuth 2: to act as a user. Stored like the password")] = None
    client_certificate: Annotated[str | None, Meta(description="HTTPS: PEM text that goes with the private key")] = None
    proxy: Annotated[str | None, Meta(description="For HTTP requests, such as http://user@host:3128")] = None
    proxy_password: Annotated[str | None, Meta(description="Stored encrypted and never shown again")] = None
    pinned_certificate: Annotated[
        str | None, Meta(description="Mail: trust only this certificate, whatever its name. PEM text or SHA-256")
    ] = None
    project: Annotated[str | None, Meta(description="Only the jobs in and below this project may use it")] = None

    def __post_init__(self) -> None:
        pattern = (self.temporary_name or "").strip()
        if pattern.lower() in ("", "none"):
            return
        plain = re.sub(r"\{name}|\{id}", "", pattern)
        if plain == pattern or pattern == "{name}" or re.search(r"[{}$*?/\\\0-\x1f]", plain):
            raise ValueError(
                "`temporary_name` is none, or a file name with {name} or {id} in it and no folder, such as {name}.part"
            )


SECRET_FIELDS = ("password", "private_key", "refresh_token", "proxy_password")
