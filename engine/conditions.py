"""Conditions as written: what is wrong with them, and what they mean for one run."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator

from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.expressions import names_in
from batonflow.engine.expressions.text import FAILURES, cause_of
from batonflow.engine.inputs import compile_pattern
from batonflow.engine.plan import Scope
from batonflow.engine.sql import check_sql
from batonflow.schemas.conditions import (
    Condition,
    FileCondition,
    FtpFileCondition,
    JobCondition,
    LocalFileCondition,
    SqlCondition,
)
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.values import as_text

SHORTEST_EVERY_MS = 100
DEFAULT_STABLE_MS = 60_000

BOUND_NAME = re.compile(r"(?::|\{\{\s*)([^\W\d]\w*)(?:\.(\w+))?")  # it also finds casts, and text in quotes
_LOOKED_UP = re.compile(r"""Variable\(\s*['"](\w+)""")
_MAY_BE_ABSOLUTE = re.compile(r"[\\/]|[A-Za-z]:|[$#]\{")
_compiled_path = functools.lru_cache(1024)(compile_pattern)


@contextlib.contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, *FAILURES) as error:
        raise BadInput(f"`{field}`: {cause_of(error)}") from None


def check_condition(condition: Condition) -> None:
    """Raise BadInput, naming the field. Whether its connection or job exists is for the caller to check."""
    for field in ("connection", "sql", "path", "flag", "job"):
        text = getattr(condition, field, None)
        if text is not None and not text.strip():
            raise BadInput(f"`{field}` is empty")
    with _naming("every"):
        if parse_duration_ms(condition.every) < SHORTEST_EVERY_MS:
            raise BadInput(f"it must be at least PT{SHORTEST_EVERY_MS / 1000}S")
    with _naming("give_up_after"):
        parse_duration_ms(condition.give_up_after)
    if isinstance(condition, SqlCondition):
        with _naming("sql"):
            check_sql(condition.sql)
            if not SqlInputs(connection=condition.connection, sql=condition.sql).safe_to_repeat():
                raise BadInput("a condition only reads, so it must be a select")
    elif isinstance(condition, JobCondition):
        if not condition.job.isprintable():
            raise BadInput("`job`: a name holds no control character")
    else:
        for field in ("path", "flag"):
            if text := getattr(condition, field):
                with _naming(field):
                    if re.search(r"[\x00-\x1f]", text.strip()):
                        raise BadInput("it holds a control character, as when a backslash is read as an escape")
                    _compiled_path(text.strip())
        if isinstance(condition, LocalFileCondition) and not _MAY_BE_ABSOLUTE.match(condition.path.strip()):
            raise BadInput("`path`: it must be absolute, as a run has no folder of its own before it starts")
        for field in ("stable_for", "min_age"):
            if (text := getattr(condition, field)) is not None:
                with _naming(field):
                    parse_duration_ms(text)


def path_names(condition: FileCondition) -> set[str]:
    """The variables in its path and flag. There, a backslash parts folders and escapes nothing."""
    return {
        name for text in (condition.path, condition.flag or "") for name in names_in(re.sub(r"\\(?=[$#]\{)", "/", text))
    }


def queries_used(conditions: Iterable[Condition], queries: dict[str, Parameter]) -> dict[str, Parameter]:
    """The sql parameters that the conditions may read, with those that these bind in turn."""
    used: set[str] = set()
    for condition in conditions:
        if isinstance(condition, SqlCondition):
            used.update(name for name, _ in BOUND_NAME.findall(condition.sql))
        elif isinstance(condition, FileCondition):
            used.update(path_names(condition), _LOOKED_UP.findall(f"{condition.path} {condition.flag}"))
    for name in reversed(queries):
        if name in used:
            used.update(bound for bound, _ in BOUND_NAME.findall(as_text(queries[name].value)))
    return {name: query for name, query in queries.items() if name in used}


def stable_ms(condition: FileCondition) -> int:
    """A flag is the sender's own word that the files are whole, so with one they need no watching."""
    if condition.stable_for is not None:
        return parse_duration_ms(condition.stable_for)
    return 0 if condition.flag else DEFAULT_STABLE_MS


def resolve_paths(condition: FileCondition, names: Scope) -> tuple[str, str | None]:
    """The awaited path and its flag, for a run's variables and `run`. Raises BadInput."""
    with _naming("path"):
        path = _compiled_path(condition.path.strip())(names)
    if not condition.flag:
        return path, None
    with _naming("flag"):
        flag = _compiled_path(condition.flag.strip())(names)
    if re.search(r"[\\/]", flag):
        return path, flag
    return path, path[: max(path.rfind("/"), path.rfind("\\")) + 1] + flag


def describe_condition(condition: Condition, names: Scope) -> str:
    """What a run with these variables and `run` waits for. A path that cannot be worked out yet stays as written."""
    if isinstance(condition, JobCondition):
        day = (names.get("run") or {}).get("business_date")
        return f"job {condition.job} to succeed for {day or 'the same business date'}"
    if isinstance(condition, SqlCondition):
        return f"a row from connection {condition.connection}: {' '.join(condition.sql.split())}"
    try:
        path, flag = resolve_paths(condition, names)
    except BadInput:
        path, flag = condition.path, condition.flag
    place = f"connection {condition.connection}" if isinstance(condition, FtpFileCondition) else "the executor"
    return f"file {path} on {place}" + (f", with the flag {flag}" if flag else "")
