"""Checks that a call comes from Batonflow."""

import hmac
import re
import time

TOLERANCE_SECONDS = 300
_HEADER = re.compile(r"t=([0-9]{1,12}),v1=([0-9a-f]{64})")


def is_signed(key: str, header: str, body: bytes) -> bool:
    parts = _HEADER.fullmatch(header)
    if parts is None or abs(time.time() - int(parts[1])) > TOLERANCE_SECONDS:
        return False
    return hmac.compare_digest(parts[2], hmac.new(key.encode(), f"{parts[1]}.".encode() + body, "sha256").hexdigest())
