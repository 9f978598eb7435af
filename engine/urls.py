"""The URLs of connections and projects. No message quotes one, since it may hold a password."""

import re
from urllib.parse import SplitResult, parse_qsl, unquote, unquote_plus, urlsplit

from batonflow.schemas.connections import FILE_SCHEMES, MAIL_SCHEMES, SQL_SCHEMES, WEB_SCHEMES
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_SCHEMES = (*SQL_SCHEMES, *FILE_SCHEMES, *MAIL_SCHEMES, *WEB_SCHEMES)
_PASSWORD_OPTIONS = ("password", "passwd", "pwd")
_HOST_OPTIONS = ("host", "hostaddr", "port", "unix_socket")
_ABSOLUTE_FILE = re.compile(r"sqlite:///.+", re.IGNORECASE)
_PASSWORD_ADVICE = say("Give the password in the `password` field")


def _split(url: str, schemes: tuple[str, ...]) -> SplitResult:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme.lower() not in schemes:
        raise BadInput(say("it must begin with one of {schemes}", schemes=", ".join(f"{each}://" for each in schemes)))
    if not url.isprintable():
        raise BadInput(say("it holds a line break or a control character"))
    try:
        parts = urlsplit(url)
        _servers(parts)
    except ValueError:
        raise BadInput(
            say("its host or port cannot be read. Write {scheme}://host:port, with no password", scheme=scheme)
        ) from None
    if " " in (parts.hostname or ""):
        raise BadInput(say("its host has a space in it"))
    return parts


def _servers(parts: SplitResult) -> list[tuple[str | None, int | None]]:
    """Each host with its port. Only PostgreSQL's URLs may list several."""
    hosts = parts.netloc.rpartition("@")[2]
    each = [urlsplit(f"//{host}") for host in hosts.split(",")] if parts.scheme == "postgresql" else [parts]
    return [(server.hostname, server.port) for server in each]


def check_address(url: str) -> None:
    parts = _split(url, WEB_SCHEMES)
    if "@" in url:
        raise BadInput(say("an address cannot hold a user or password. Send them in a header, from a secret parameter"))
    if not parts.hostname or parts.query or parts.fragment:
        raise BadInput(say("it needs a host, and can have no ? or #. Write it as http://host:8080"))


def without_password(url: str) -> tuple[str, str | None]:
    """Check a connection's URL, and take out a password that was typed into it."""
    url = url.strip()
    parts = _split(url, _SCHEMES)
    if parts.scheme == "sqlite":
        if not _ABSOLUTE_FILE.fullmatch(url):
            raise BadInput(say("a SQLite URL holds an absolute path, as in sqlite:///var/data/books.db"))
        return parts.scheme + url[len(parts.scheme) :], None
    options = [option.partition("=") for option in parts.query.split("&") if option]
    in_query = [value for key, _, value in options if unquote_plus(key).lower() in _PASSWORD_OPTIONS]
    query = "&".join("".join(each) for each in options if unquote_plus(each[0]).lower() not in _PASSWORD_OPTIONS)
    # A password with / ? or # in it ends the host early, and its rest would be kept in clear.
    if "#" in url or "@" in parts.path or any("@" in key for key, _, _ in options):
        raise BadInput(
            say(
                "it has a # or an @ after its host. {password_advice}, and write @ in a path as %40",
                password_advice=_PASSWORD_ADVICE,
            )
        )
    if re.search(r";\s*(password|pwd)\s*=", url, re.IGNORECASE):
        raise BadInput(
            say("it takes no options after a semicolon. {password_advice}", password_advice=_PASSWORD_ADVICE)
        )
    if not parts.hostname and not (parts.scheme in SQL_SCHEMES and query):
        raise BadInput(say("it names no host. Write it as {scheme}://user@host:port", scheme=parts.scheme))
    if query and parts.scheme in WEB_SCHEMES:
        raise BadInput(say("it takes no options after a ?. Give them in the node's `query`"))
    if query and parts.scheme not in SQL_SCHEMES:  # ?ssl=true would be ignored, and the password sent in clear
        raise BadInput(say("it takes no options after a ?. For TLS, begin it with ftps:// or smtps://"))
    user = f"{parts.username}@" if parts.username else ""
    bare = f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}{'?' * bool(query)}{query}"
    return bare, unquote(parts.password or "") or unquote_plus("".join(in_query[:1])) or None


def destination(url: str) -> object:
    """All that decides who is sent the password."""
    parts = urlsplit(url)
    options = sorted(option for option in parse_qsl(parts.query) if option[0].lower() in _HOST_OPTIONS)
    return parts.scheme, _servers(parts), options


def scheme_of(url: str) -> str:
    return url.strip().partition(":")[0].lower()


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in WEB_SCHEMES and bool(parts.hostname)
