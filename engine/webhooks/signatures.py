"""Checks a delivery's HMAC-SHA256. The header that holds it says what was signed."""

import base64
import binascii
import hmac
import re
from collections.abc import Iterable

from batonflow.engine.webhooks.headers import Headers
from batonflow.schemas.errors import Forbidden
from batonflow.schemas.limits import SIGNATURE_TOLERANCE_SECONDS
from batonflow.schemas.sentences import say

_TIMESTAMPED = ("batonflow-signature", "stripe-signature")  # t=SECONDS,v1=DIGEST, over "SECONDS.BODY"
_STANDARD = "webhook-signature"  # Standard Webhooks: v1,DIGEST, over "ID.SECONDS.BODY"
_USUAL = (*_TIMESTAMPED, _STANDARD, "x-hub-signature-256", "x-signature")


def check_signature(secret: str, header: str | None, headers: Headers, body: bytes, now_s: int) -> None:
    wanted = (header.lower(),) if header else _USUAL
    name = next((each for each in wanted if headers.get(each)), None)
    if name is None:
        raise Forbidden(say("the delivery is not signed: it has no header {names}", names=", ".join(wanted)))
    key, value, seconds = secret.encode(), headers[name], None
    if name in _TIMESTAMPED:
        seconds = next(iter(_fields(value, "t=")), "")
        signed, given = f"{seconds}.", _fields(value, "v1=")
    elif name == _STANDARD:
        seconds, key = headers.get("webhook-timestamp", ""), _standard_key(secret)
        signed = f"{headers.get('webhook-id', '')}.{seconds}."
        given = [each[3:] for each in value.split() if each.startswith("v1,")]
    else:
        signed, given = "", [re.sub("^sha256=", "", value.strip(), flags=re.IGNORECASE)]
    if not _any_is(given, hmac.digest(key, signed.encode(errors="replace") + body, "sha256")):
        raise Forbidden(say("the signature in {name} is not that of this body and the webhook's secret", name=name))
    if seconds is not None and not _is_recent(seconds, now_s):
        raise Forbidden(
            say(
                "the signature's time is more than {most} seconds from the server's. Sign it again",
                most=SIGNATURE_TOLERANCE_SECONDS,
            )
        )


def _fields(value: str, prefix: str) -> list[str]:
    return [each.removeprefix(prefix) for each in re.split(r"\s*,\s*", value) if each.startswith(prefix)]


def _standard_key(secret: str) -> bytes:
    try:
        return base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else secret.encode()
    except (binascii.Error, ValueError):
        return secret.encode()


def _any_is(given: Iterable[str], digest: bytes) -> bool:
    """Senders write a digest in hex or in base64."""
    in_hex, in_base64 = digest.hex().encode(), base64.b64encode(digest)
    written = (each.encode(errors="replace") for each in given)
    return any(hmac.compare_digest(each.lower(), in_hex) or hmac.compare_digest(each, in_base64) for each in written)


def _is_recent(seconds: str, now_s: int) -> bool:
    return bool(re.fullmatch("[0-9]{1,12}", seconds)) and abs(int(seconds) - now_s) <= SIGNATURE_TOLERANCE_SECONDS
