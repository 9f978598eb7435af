"""The server's log, on standard error: one record a line, as text or JSON, with any `extra` fields."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).astimezone().isoformat(timespec="milliseconds")


def _extras(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _BUILT_IN}


class TextFormatter(logging.Formatter):
    """For people to read."""

    def format(self, record: logging.LogRecord) -> str:
        extras = (f"{name}={value}" for name, value in _extras(record).items())
        lines = [" ".join((_time(record), record.levelname, record.getMessage(), *extras))]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        # Only a record's first line is not indented, so no one's text can pass for a record.
        return "\n    ".join(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], line) for line in lines)


class JsonFormatter(logging.Formatter):
    """For log collectors."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {"time": _time(record), "level": record.levelname.lower(), "logger": record.name}
        fields |= {"message": record.getMessage(), **_extras(record)}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields, default=str)


def set_up_logging(format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if format == "json" else TextFormatter())
    # Libraries' chatter can hold passwords, so the level lowers only ours.
    logging.basicConfig(level=max(logging.WARNING, getattr(logging, level.upper())), handlers=[handler])
    logging.getLogger("batonflow").setLevel(level.upper())
