"""Where definitions hold secrets, and sealing, keeping and hiding them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from batonflow.schemas.alerts import SECRET_CHANNEL_FIELDS, Channel
from batonflow.schemas.connections import SECRET_FIELDS, Connection
from batonflow.schemas.jobs import Job, Project
from batonflow.schemas.parameters import Parameter

Body = TypeVar("Body")


def map_secrets(body: Body, change: Callable[[str, Any], Any]) -> Body:
    """A copy in which each place for a secret holds `change(field, value)`. Fields are dotted, as in elements."""
    changed: object = body
    match body:
        case Connection():
            changed = replace(body, **{field: change(field, getattr(body, field)) for field in SECRET_FIELDS})
        case Channel():
            changed = replace(body, **{field: change(field, getattr(body, field)) for field in SECRET_CHANNEL_FIELDS})
        case Project():
            changed = replace(body, signing_key=change("signing_key", body.signing_key))
        case Parameter(type="secret"):
            changed = replace(body, value=change("value", body.value))
        case Job():
            secret = {
                name: replace(parameter, value=change(f"parameters.{name}.value", parameter.value))
                for name, parameter in body.parameters.items()
                if parameter.type == "secret"
            }
            changed = replace(body, parameters=body.parameters | secret)
    return cast(Body, changed)


def secrets_in(body: object) -> dict[str, Any]:
    """Those that are set, by field."""
    found: dict[str, Any] = {}
    map_secrets(body, found.setdefault)
    return {field: value for field, value in found.items() if value}


def redacted(body: Body) -> Body:
    """As it may be shown. Saving this again keeps the secrets."""
    return map_secrets(body, lambda field, value: None)
