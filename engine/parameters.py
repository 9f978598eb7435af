"""The value of each type of parameter. Dates are counted from the business date, never from the clock."""

import contextlib
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from batonflow.engine.calendars import Calendar, check_trade_date, trade_date
from batonflow.engine.calendars.spellings import parse_date, plain, split_date
from batonflow.engine.expressions import compile_text
from batonflow.engine.expressions.faults import describe
from batonflow.engine.schedules.fields import parse_time
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.limits import MAX_NUMBER_DIGITS
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, as_text, decode_json, normalise

DATED = ("date", "datetime", "trade_date")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)")
_RELATIVE = re.compile(r"[TWMSHY](?![a-z])", re.IGNORECASE)
_CLOCK_AT_END = re.compile(r"(?:^| )([0-9]{1,2}:.*)")
_format = compile_text("${formatDate(moment, pattern)}")
_parse = compile_text("${parseDate(text, pattern)}")


class Sources(NamedTuple):
    """What values are computed from. The look-ups raise BadInput."""

    business_date: date
    calendar: Callable[[str], Calendar]
    snippet: Callable[[str], str]
    timezone: str | None = None  # in which a given instant is formatted


def resolve(parameters: Mapping[str, Parameter], given: Mapping[str, Any], sources: Sources) -> Variables:
    """What was given, converted to the declared types, over the defaults. Secrets never become variables."""
    variables, problems = dict(given), []
    for name, parameter in parameters.items():
        try:
            if parameter.type == "secret":
                variables.pop(name, None)
            elif name in given:
                variables[name] = convert(parameter, given[name], sources)
            elif parameter.type == "snippet" and parameter.value is not None:
                variables[name] = sources.snippet(parameter.value)
            elif parameter.type != "sql" and (default := _default(parameter)) is not None:
                variables[name] = convert(parameter, default, sources)
            is_later = parameter.type == "secret" or (parameter.type == "sql" and name not in given)
            if parameter.required and not is_later and variables.get(name) in (None, ""):
                raise BadInput(say("it is required, and has no value"))
        except BadInput as error:
            problems.append(Problem(str(error), element=name))
    if problems:
        raise BadInput("; ".join(f"parameter {problem}" for problem in problems), problems)
    return variables


def has_default(parameter: Parameter) -> bool:
    return parameter.type != "secret" and _default(parameter) is not None


def _default(parameter: Parameter) -> Any:
    is_business_date = parameter.value is None and parameter.type in DATED and not parameter.required
    return "T" if is_business_date else parameter.value


def convert(parameter: Parameter, value: Any, sources: Sources) -> Any:
    """`value` as the parameter's type. Converting the result again changes nothing, so a rerun can give it back."""
    if value is None or parameter.type == "sql":
        return value
    if parameter.type in (*DATED, "time"):
        return _moment(parameter, plain(_text(value)), sources)
    return convert_plain(parameter.type, value)


def convert_plain(kind: str, value: Any) -> Any:
    """For the types whose value depends on nothing else. The others are written as text."""
    if kind == "boolean":
        if (truth := BOOLEANS.get(as_text(value).strip().lower())) is None:
            raise BadInput(say("{value} is not true or false", value=describe(value)))
        return truth
    if kind in ("integer", "decimal"):
        return _number(value, whole=kind == "integer")
    if kind in ("list", "map"):
        return _container(value, kind)
    return _text(value)


def check_value(parameter: Parameter, value: Any) -> None:
    """Raise BadInput if the value fits on no business date. No calendar is asked, as none covers every date."""
    convert(parameter, value, Sources(date(2000, 1, 31), Calendar, str))


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise BadInput(say("it takes text, not a list or a map"))
    return as_text(normalise(value))


def _number(value: Any, *, whole: bool) -> Any:
    text = plain(as_text(normalise(value)))
    if len(text) > MAX_NUMBER_DIGITS or not _NUMBER.fullmatch(text):
        raise BadInput(
            say("{value} is not a number. Write digits with no separators, such as 1250", value=describe(value))
        )
    number = Decimal(text)
    if whole and number != int(number):
        raise BadInput(say("{value} is not a whole number", value=describe(value)))
    return int(number) if whole else normalise(number)


def _container(value: Any, kind: str) -> Any:
    read = value
    if isinstance(value, str):
        with contextlib.suppress(BadInput):
            read = decode_json(value)
    if not isinstance(read, list if kind == "list" else dict):
        example = '["SH", "SZ"]' if kind == "list" else '{"SH": 1}'
        raise BadInput(
            say("{value} is not a {kind}. Write it as {example}", value=describe(value), kind=kind, example=example)
        )
    return normalise(read)


def _moment(parameter: Parameter, text: str, sources: Sources) -> Any:
    pattern = parameter.format
    if pattern and _is_written_as(text, pattern):
        return text
    moment: date | None
    if parameter.type == "time":
        moment = datetime.combine(sources.business_date, _clock(text))
    elif parameter.type == "datetime":
        moment = _date_and_time(parameter, text, sources)
    else:
        moment = _day(parameter, text, sources)
    if moment is None:
        return None
    if pattern:
        return _format({"moment": moment.isoformat(), "pattern": pattern, "run": {"timezone": sources.timezone}})
    if parameter.type == "trade_date":
        return int(moment.strftime("%Y%m%d"))
    return moment.isoformat().partition("T")[2] if parameter.type == "time" else moment.isoformat()


def _is_written_as(text: str, pattern: str) -> bool:
    try:
        return bool(_format({"moment": _parse({"text": text, "pattern": pattern}), "pattern": pattern}) == text)
    except BadInput:
        return False


def _clock(text: str) -> time:
    seconds = parse_time(text)
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60)


def _day(parameter: Parameter, text: str, sources: Sources) -> date | None:
    if not _RELATIVE.match(text):
        if parameter.type == "trade_date" and not split_date(text):
            check_trade_date(text)
        return parse_date(text)
    calendar = sources.calendar(parameter.calendar) if parameter.calendar else None
    number = trade_date(text, sources.business_date, calendar)
    return date(number // 10_000, number // 100 % 100, number % 100) if number else None


def _date_and_time(parameter: Parameter, text: str, sources: Sources) -> datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    clock = _CLOCK_AT_END.search(text)
    day = _day(parameter, (text[: clock.start()] or "T") if clock else text, sources)
    return datetime.combine(day, _clock(clock[1]) if clock else time()) if day else None
