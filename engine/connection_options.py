"""The rules for a connection's OAuth, proxy and certificate fields."""

import hashlib
import ipaddress
import re
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from batonflow.engine.urls import is_web_address, scheme_of
from batonflow.schemas.connections import MAIL_SCHEMES, WEB_SCHEMES, Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_WEB_AND_MAIL = (*WEB_SCHEMES, *MAIL_SCHEMES)
# Elsewhere each would be ignored, and its author would count on a protection that is not there.
_SCHEMES_OF = {
    "token_url": _WEB_AND_MAIL,
    "proxy": _WEB_AND_MAIL,
    "client_certificate": ("https",),
    "pinned_certificate": MAIL_SCHEMES,
}
_NEEDS = {"token_url": "client_id", "client_id": "token_url", "scope": "token_url"}
_PROXY = re.compile(r"http://(?:[^\s:/?#]+@)?(?:[\w.-]+|\[[\da-f:.]+])(?::\d{1,5})?/?", re.IGNORECASE)
_PEM = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)
_FINGERPRINT = re.compile(r"(?:sha-?256[:=]|fingerprint=)?((?:[\da-f]{2}:?){32})", re.IGNORECASE)


def option_problems(connection: Connection) -> Iterator[tuple[str, str]]:
    """Each with its field. None quotes a value, which may hold a password."""
    scheme = scheme_of(connection.url)
    for field, schemes in _SCHEMES_OF.items():
        if getattr(connection, field) and scheme not in schemes:
            yield field, say("it is only for these kinds of connection: {schemes}", schemes=", ".join(schemes))
    for field, needed in _NEEDS.items():
        if getattr(connection, field) and not getattr(connection, needed):
            yield field, say("it also needs `{needed}`", needed=needed)
    if connection.token_url and not _may_take_secrets(connection.token_url):
        yield "token_url", say("it must begin with https://, and hold no user or password")
    if connection.proxy and not _PROXY.fullmatch(connection.proxy):
        yield "proxy", say("write it as http://user@host:3128, and give its password in `proxy_password`")
    if connection.proxy and scheme in MAIL_SCHEMES and not connection.token_url:
        yield "proxy", say("mail does not go through a proxy. Only its requests to `token_url` do")
    if "PRIVATE KEY" in (connection.client_certificate or ""):
        yield "client_certificate", say("it holds a private key. Put that in `private_key`, which is stored encrypted")
    try:
        pinned_fingerprints(connection)
    except BadInput as error:
        yield "pinned_certificate", error.args[0]


def _may_take_secrets(url: str) -> bool:
    if not is_web_address(url) or "@" in (parts := urlsplit(url)).netloc:
        return False
    try:
        return parts.scheme == "https" or ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return parts.hostname == "localhost"


def fingerprint(der: bytes) -> str:
    """As `openssl x509 -fingerprint -sha256` prints it."""
    return hashlib.sha256(der).digest().hex(":").upper()


def pinned_fingerprints(connection: Connection) -> set[str]:
    """Several may be pinned, so that a certificate can be replaced with no gap."""
    text = connection.pinned_certificate or ""
    refusal = BadInput(say("give a certificate in PEM form, or its SHA-256 fingerprint in hexadecimal"))
    try:
        pinned = {fingerprint(ssl.PEM_cert_to_DER_cert(pem)) for pem in _PEM.findall(text)}
    except ValueError:
        raise refusal from None
    for word in _PEM.sub(" ", text).replace(",", " ").split():
        if match := _FINGERPRINT.fullmatch(word):
            pinned.add(bytes.fromhex(match[1].replace(":", "")).hex(":").upper())
        elif word.lower() != "sha256":
            raise refusal
    if text and not pinned:
        raise refusal
    return pinned
