"""Attemper's typed texts as parameters."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from batonflow.attemper.export import Arg
from batonflow.schemas.parameters import Parameter, ParameterType
from batonflow.schemas.values import normalise

SQL, GIST, TRADE_DATE = 40, 41, 50
_BOOLEAN, _INTEGER, _DOUBLE, _LONG, _LIST, _MAP = 1, 2, 3, 4, 30, 31
_TYPES: dict[type, ParameterType] = {bool: "boolean", int: "integer", Decimal: "decimal", list: "list", dict: "map"}
_WHOLE = re.compile(r"[+-]?[0-9]{1,19}")
_FRACTION = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?")
_SECRET_NAME = re.compile(
    r"(?:passw(?:or)?d|passphrase|pwd|secret|token|(?:api|app|access|secret|private)_?key|credentials?|密码|密钥)_?\d*$"
    r"|^alarm_[12]_url$|^custom(?:DingTalk|WxWork)Url$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"://[^/\s]*:[^/\s]+@|[?&;](?:access_token|key|password)=", re.IGNORECASE)
_WEBHOOK_FIELD = re.compile(r"""custom(?:DingTalk|WxWork)(?:Url|Secret)["']\s*>\s*[$#]\{\s*(\w+)\s*\}""")


def webhook_parameters(diagrams: Iterable[bytes]) -> set[str]:
    return {name for xml in diagrams for name in _WEBHOOK_FIELD.findall(xml.decode(errors="replace"))}


def plain_value(arg: Arg) -> Any:
    text = arg.arg_value
    if text is None:
        return None
    if arg.arg_type == _LIST:
        return [_scalar(item, arg.generic_type) for item in text.split(",,")] if text else []
    if arg.arg_type == _MAP:
        entries = (entry.partition("::") for entry in text.split(",,"))
        return {key: _scalar(value, arg.generic_type) for key, _, value in entries if value}
    return _scalar(text, arg.arg_type)


def _scalar(text: str, arg_type: int | None) -> Any:
    if arg_type == _BOOLEAN:
        return text.lower() == "true"
    if arg_type in (_INTEGER, _LONG) and _WHOLE.fullmatch(text):
        return int(text)
    if arg_type == _DOUBLE and _FRACTION.fullmatch(text.strip()):
        written = format(Decimal(text), "f")
        return normalise(Decimal(written if "." in written else f"{written}.0"))
    return text


def plain_parameter(arg: Arg, webhooks: set[str]) -> Parameter:
    value, description = plain_value(arg), arg.remark or ""
    looks_secret = arg.arg_name in webhooks or _SECRET_NAME.search(arg.arg_name) or _SECRET_VALUE.search(str(value))
    if looks_secret and not isinstance(value, bool | list | dict):
        return Parameter(type="secret", value=arg.arg_value, description=description)
    return Parameter(type=_TYPES.get(type(value), "string"), value=value, description=description)
