"""Makes a message of a delivery, by a webhook's expressions."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.engine.expressions import compile_condition, compile_text, is_constant, names_in, split_text
from batonflow.engine.expressions.coercion import join_texts
from batonflow.engine.expressions.faults import describe
from batonflow.engine.expressions.patterns import check_date_patterns
from batonflow.engine.inputs.conversion import plain
from batonflow.engine.message_fields import message_key, message_name
from batonflow.engine.plan import Evaluate, Scope
from batonflow.engine.webhooks.bodies import body_of, fields_of
from batonflow.engine.webhooks.headers import Headers
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.values import Variables, encode_json, normalise
from batonflow.schemas.webhooks import Mapped, Sample, Webhook

_NAMES = frozenset({"body", "headers", "query"})
_MAPPED = ("filter", "message", "key", "id", "business_date", "variables")
_ID_HEADERS = ("idempotency-key", "webhook-id", "x-github-delivery")  # a sender keeps these when it tries again


class Mapper:
    """Raises BadInput, naming the field, if an expression is wrong or does not fit a delivery."""

    def __init__(self, webhook: Webhook) -> None:
        self._fields: dict[str, Evaluate] = {}
        if is_constant(webhook.message):
            with _naming("message"):
                message_name(webhook.message)
        for field in _MAPPED:
            if written := getattr(webhook, field):
                with _naming(field):
                    self._fields[field] = _COMPILERS.get(field, _whole_text)(written)

    def message_for(self, delivery: Sample) -> Mapped | None:
        """None if the filter is false."""
        headers = Headers(delivery.headers.items())
        body = body_of(headers.get("content-type", ""), delivery.body)
        scope = {"body": body, "headers": headers, "query": fields_of(delivery.query)}
        if self._value("filter", scope) is False:
            return None
        return Mapped(
            self._value("message", scope),
            self._value("key", scope) or "",
            self._value("id", scope) or next(filter(None, map(headers.get, _ID_HEADERS)), None),
            self._value("business_date", scope),
            self._value("variables", scope) or {},
        )

    def _value(self, field: str, scope: Scope) -> Any:
        with _naming(field):
            return self._fields[field](scope) if field in self._fields else None


def check_new_webhook(webhook: Webhook) -> None:
    """Adds what only one that is being saved must pass."""
    Mapper(webhook)
    for field in _MAPPED:
        with _naming(field):
            for text in _texts(getattr(webhook, field)):
                check_date_patterns(text)


def _texts(written: Any) -> Iterator[str]:
    if isinstance(written, str):
        yield written
    elif isinstance(written, dict | list):
        for each in written.values() if isinstance(written, dict) else written:
            yield from _texts(each)


def mapper_of(webhook: Webhook) -> Mapper:
    return _compiled(encode_json(webhook))


@functools.lru_cache(256)
def _compiled(webhook: bytes) -> Mapper:
    return Mapper(msgspec.json.Decoder(Webhook, float_hook=Decimal).decode(webhook))


@contextlib.contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(at_field(field, str(error))) from None


def _known(source: str) -> str:
    if unknown := names_in(source) - _NAMES:
        raise BadInput(say("there is no {name} here. Start from body, headers or query", name=min(unknown)))
    if is_constant(source) and (source in _NAMES or source.startswith(tuple(f"{name}." for name in _NAMES))):
        raise BadInput(say("this is plain text. To read the delivery, write {written}", written=f"${{{source}}}"))
    return source


def _filter(source: str) -> Evaluate:
    if is_constant(source):
        raise BadInput(say("write the whole condition inside {braces}", braces="${...}"))
    return compile_condition(_known(source))


def _whole_text(source: str) -> Evaluate:
    """A missing part is refused. Left out, it would send every such delivery to one wrong key."""
    parts = split_text(_known(source.strip()))

    def piece(value: Any) -> str:
        if value is None or (isinstance(value, str) and not value.strip()):
            raise BadInput(say("the delivery has no value for {source}", source=source))
        if isinstance(value, Mapping | list | bool):
            raise BadInput(say("{source} gave {value}, not text or a number", source=source, value=describe(value)))
        return value if isinstance(value, str) else message_key(plain(value))  # 4711.0 is 4711

    def text(scope: Scope) -> str:
        return join_texts(part if isinstance(part, str) else piece(part(scope)) for part in parts)

    return text


def _value(written: Any) -> Evaluate:
    """Expressions may stand at any depth of a list or map."""
    if isinstance(written, str):
        return compile_text(_known(written))
    if isinstance(written, dict):
        entries = {name: _value(each) for name, each in written.items()}
        return lambda scope: {name: evaluate(scope) for name, evaluate in entries.items()}
    if isinstance(written, list):
        items = [_value(each) for each in written]
        return lambda scope: [evaluate(scope) for evaluate in items]
    return lambda scope: written


def _variables(written: dict[str, Any] | str) -> Evaluate:
    if isinstance(written, str) and is_constant(written):
        raise BadInput(say("give the variables by name, or one expression such as {example}", example="${body}"))
    evaluate = _value(normalise(written))

    def variables(scope: Scope) -> Variables:
        values = normalise(evaluate(scope))
        if not isinstance(values, dict):
            raise BadInput(say("{source} gave {value}, not a map", source=written, value=describe(values)))
        return values

    return variables


_COMPILERS: dict[str, Any] = {"filter": _filter, "variables": _variables}
