"""URLs with expressions in them. Each value is encoded for the place where it lands."""

import re
from typing import Any
from urllib.parse import quote, unquote

from batonflow.engine.expressions import split_text
from batonflow.engine.expressions.faults import Fault, check_length, describe
from batonflow.engine.inputs.conversion import plain_text
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.sentences import say

_WHOLE_BASE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|/")
_IN_AUTHORITY = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*:)?//[^/]*")
_HOST_PART = re.compile(r"[\w.:-]*|\[[0-9A-Fa-f:.]+\](?::[0-9]+)?")
_BEFORE_HOST = re.compile(r"[^/?#]*@")
_MORE_DOMAIN = re.compile(r"[^/?#:]*\.\w")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\\]")
_DOTS = (".", "..")


def compile_url(text: str) -> Evaluate:
    parts = split_text(text)
    skeleton = "".join(part if isinstance(part, str) else "x" for part in parts)

    def evaluate(scope: Scope) -> str:
        url = ""
        position = 0  # in the skeleton
        in_path = []
        for index, part in enumerate(parts):
            position += len(part) if isinstance(part, str) else 1
            if isinstance(part, str):
                url += part.removeprefix("/") if index == 1 and url.endswith("/") else part
            elif index == 0:
                url = _base(_text(part(scope)), lone=len(parts) == 1)
            elif "?" in url or "#" in url:
                url += _encode(plain_text(part(scope)))
            elif not _IN_AUTHORITY.fullmatch(url):
                in_path.append(url.count("/"))
                url += _encode(_text(part(scope)))
            elif _BEFORE_HOST.match(skeleton, position):
                url += _encode(_text(part(scope)))
            else:
                is_last_label = url[-1].isalnum() and not _MORE_DOMAIN.match(skeleton, position)
                url += _host_part(_text(part(scope)), may_add_domain=not is_last_label)
            check_length(len(url))
        segments = _segments(url) if in_path else []
        for number in in_path:
            if not segments[number] or unquote(segments[number]) in _DOTS:
                raise Fault(
                    say(
                        "a value makes the path segment '{segments}', which would call another address",
                        segments=segments[number],
                    )
                )
        return url

    return evaluate


def _text(value: Any) -> str:
    if value is None or isinstance(value, list | dict):
        raise Fault(say("{value} cannot be part of a URL's host or path", value=describe(value)))
    return plain_text(value)


def _encode(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _segments(url: str) -> list[str]:
    return url.partition("#")[0].partition("?")[0].split("/")


def _base(text: str, *, lone: bool) -> str:
    # The messages leave the value out, since a webhook's address is a secret.
    text = text.strip()
    if not text:
        raise Fault(say("the start of the URL came out empty"))
    if _CONTROL.search(text):
        raise Fault(say("the start of the URL has a backslash or a control character in it"))
    if any(unquote(segment) in _DOTS for segment in _segments(text)):
        raise Fault(say("the start of the URL has '.' or '..' as a path segment"))
    return text if lone or _WHOLE_BASE.match(text) else quote(text, safe="/:", errors="replace")


def _host_part(text: str, *, may_add_domain: bool) -> str:
    if not _HOST_PART.fullmatch(text) or ("." in text and not may_add_domain):
        raise Fault(say("{text} cannot be part of the URL's host or port. Put a / before a path", text=describe(text)))
    return text
