"""A delivery's body and query as values: JSON as it is, a form as a map, and anything else as text."""

import contextlib
import email.parser
import email.policy
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl

from batonflow.engine.charsets import charset_to_read
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_FORM_FIELDS
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json

_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"


def text_of(content_type: str, data: bytes) -> str:
    charset = charset_to_read(content_type, data)
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except UnicodeError:
        raise _not_in(charset) from None


def body_of(content_type: str, text: str) -> Any:
    """Many senders label JSON as a form or as text, as curl does, so it is known by its first character too."""
    media_type = content_type.partition(";")[0].strip().lower()
    opening = text.lstrip()[:1]
    if media_type.endswith(("/json", "+json")) or (opening == "{" and media_type in (_FORM, "")):
        return decode_json(text) if opening else {}
    if opening in ("{", "["):
        with contextlib.suppress(BadInput):
            return decode_json(text)
    if media_type == _MULTIPART:
        return _by_name(_parts(content_type, text))
    if media_type == _FORM and "=" in text and opening != "<":
        return fields_of(text.rstrip("\r\n"), charset_to_read(content_type, b""))
    return text.rstrip("\r\n")


def fields_of(encoded: str, charset: str = "utf-8") -> dict[str, Any]:
    if encoded.count("&") >= MAX_FORM_FIELDS:
        raise _too_many_fields()
    try:
        return _by_name(parse_qsl(encoded, keep_blank_values=True, encoding=charset, errors="strict"))
    except UnicodeError:
        raise _not_in(charset) from None


def _parts(content_type: str, text: str) -> Iterator[tuple[str, str]]:
    if text.count("\n--") > MAX_FORM_FIELDS:
        raise _too_many_fields()
    form = email.parser.Parser(policy=email.policy.HTTP).parsestr(f"Content-Type: {content_type}\r\n\r\n{text}")
    if form.defects or not form.is_multipart():
        raise BadInput(say("the multipart form is cut short, or does not have the boundary that it declares"))
    for part in form.iter_parts():
        name = part.get_param("name", header="content-disposition")
        if not isinstance(name, str) or part.is_multipart():
            raise BadInput(say("a part of the form is not a field with a name"))
        yield name, str(part.get_payload())


def _by_name(fields: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that is repeated gives a list."""
    found: dict[str, list[str]] = {}
    for name, value in fields:
        found.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def _not_in(charset: str) -> BadInput:
    return BadInput(say("the delivery is not text in {charset}. Name its charset in Content-Type", charset=charset))


def _too_many_fields() -> BadInput:
    return BadInput(say("a form has at most {most} fields", most=MAX_FORM_FIELDS))
