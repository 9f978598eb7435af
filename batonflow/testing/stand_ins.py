"""For each node type, all that its connector does short of reaching outside, with a stub for the other side."""

import posixpath
import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.file_patterns import has_wildcard
from batonflow.engine.sql.dialects import DIALECTS
from batonflow.engine.urls import scheme_of
from batonflow.schemas.connections import FILE_SCHEMES, MAIL_SCHEMES
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.script import listed_names
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.values import Variables
from batonflow.testing.attempts import Attempt
from batonflow.testing.stubs import BadStub


def bind(task: Task[Any], inputs: SqlInputs, code: str) -> tuple[Variables, bool]:
    """The values that the statements bind, and whether the last one is a query."""
    from batonflow.connectors.sql.execution import Execution
    from batonflow.connectors.sql.pool import Pools

    pool = Pools().for_task(task, inputs.connection, task.assignment.connection)
    try:
        execution = Execution(task, pool, replace(inputs, file=None))
        bound, rows = execution.bound_values()
    except BadInput as error:
        raise TaskFailed(f'connection "{inputs.connection}": {error}', code) from None
    return {"bound": bound} | ({} if rows is None else {"bound_rows": rows}), execution.ends_with_query


async def sql(attempt: Attempt) -> Any:
    task, given = attempt.task, attempt.stub.result
    inputs: SqlInputs = task.inputs
    if not inputs.sql.strip():
        raise TaskFailed("there is no SQL statement", "sql_failed")
    bound, is_query = bind(task, inputs, "sql_failed")
    attempt.inputs |= bound
    await attempt.reach_outside("sql_failed")
    if (
        inputs.file
        or inputs.rows is not None
        or not (is_query or inputs.set_variables or _may_return_rows(inputs, given))
    ):
        if given is not None and (type(given) is not int or given < 0):
            raise BadStub("the result of this node is a number of rows")
        result = (len(inputs.rows or ())) if given is None else given
        attempt.files.write(task, {inputs.file: ""} | attempt.stub.files if inputs.file else {})
    else:
        result = _shaped(task, given)
        if is_query:
            _check_columns(task, given)
    if inputs.into:
        task.outputs = (task.outputs or {}) | dict.fromkeys(listed_names(inputs.into), result)
    return result


def _may_return_rows(inputs: SqlInputs, given: Any) -> bool:
    """Only the database knows whether a procedure or a write does, so the node's shape and the stub decide."""
    verbs = {"returning", "output", "call", "exec", "execute", "begin", "pragma", "explain"}
    return not verbs.isdisjoint(inputs.sql.lower().split()) and (inputs.shape != "rows" or isinstance(given, list))


def _check_columns(task: Task[SqlInputs], given: Any) -> None:
    """Or a misspelt column would be missed, as the flow would read the stub's."""
    from batonflow.engine.query_shapes import column_names  # sqlglot is slow to import

    assert task.assignment.connection
    inputs, dialect = task.inputs, DIALECTS[scheme_of(task.assignment.connection.url)]
    if (columns := column_names(inputs.sql, dialect)) is None:
        return
    if inputs.shape == "value" and len(columns) != 1:
        raise TaskFailed(f"the shape `value` needs one column, but there are {len(columns)}", "sql_failed")
    if inputs.shape == "value" and not inputs.set_variables:
        return
    spelt = str if dialect.folds_names else str.lower  # elsewhere the case may be the table's
    for name in (given[0] if given and isinstance(given, list) else given) or ():
        if spelt(name) not in map(spelt, columns) and not ("" in columns and _may_be_made_up(name, inputs.sql)):
            listed = ", ".join(each or "one that needs `as` and a name" for each in columns)
            raise BadStub(f"the query has no column `{name}`. It has {listed}")


def _may_be_made_up(name: str, sql: str) -> bool:
    """Whether a database might so name a computed column, which it does by its function, its text or its place."""
    functions = re.findall(r"(\w+)\s*\(", sql.lower())
    return not name.isidentifier() or name.lower() in functions or bool(re.fullmatch(r"column\d+", name))


def _shaped(task: Task[SqlInputs], given: Any) -> Any:
    inputs = task.inputs
    if inputs.shape == "rows":
        rows = [] if given is None else given
        if not isinstance(rows, list) or not all(
            isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows
        ):
            raise BadStub("with the shape `rows`, the result is a list of maps that have the same columns")
        return rows[: inputs.limit]
    if inputs.set_variables:
        if not isinstance(given, dict) or (inputs.shape == "value" and len(given) != 1):
            raise BadStub("with `set_variables`, the result is a map of each column to its value")
        task.outputs = dict(given)
        return given if inputs.shape == "row" else next(iter(given.values()))
    if inputs.shape == "row" and not isinstance(given, dict | None):
        raise BadStub("with the shape `row`, the result is one map")
    return given


async def load(attempt: Attempt) -> Variables:
    inputs = attempt.task.inputs
    attempt.inputs |= bind(attempt.task, SqlInputs(connection=inputs.connection, sql=inputs.before), "load_failed")[0]
    if inputs.file:
        attempt.files.find(attempt.task, inputs.file)
    await attempt.reach_outside("load_failed")
    expected = None if inputs.expect_rows is msgspec.UNSET else inputs.expect_rows
    result = attempt.result(rows=expected or 0, rejected=0)
    if result["rejected"] > inputs.max_rejected:
        raise TaskFailed(
            f"{result['rejected']} rows are bad, and `max_rejected` is {inputs.max_rejected}", "load_failed"
        )
    if expected not in (None, result["rows"]):
        raise TaskFailed(f"there are {result['rows']} rows, and `expect_rows` is {expected}", "load_failed")
    return result


async def mail(attempt: Attempt) -> Variables:
    from batonflow.connectors.mail.message import compose
    from batonflow.connectors.mail.plain_text import plain_text

    task, inputs = attempt.task, attempt.task.inputs
    if inputs.sends_nothing():
        return {"accepted": [], "refused": [], "reasons": {}, "message_id": None}
    endpoint = Endpoint.of(task.assignment.connection, MAIL_SCHEMES, inputs.connection_name())
    composed = compose(Task(task.assignment, replace(inputs, attachments=""), task.settings), endpoint)
    attempt.inputs |= {"body": plain_text(composed.html), "html": composed.html, "recipients": composed.recipients}
    for pattern in inputs.attachments.splitlines() if isinstance(inputs.attachments, str) else inputs.attachments:
        if pattern.strip():
            attempt.files.find(task, pattern)
    await attempt.reach_outside("mail_refused")
    result = attempt.result(refused=[], reasons={})
    if strangers := [each for each in result["refused"] if each not in composed.recipients]:
        raise BadStub(f"{strangers[0]} cannot be refused, as the mail goes to {', '.join(composed.recipients)}")
    if not (accepted := [each for each in composed.recipients if each not in result["refused"]]):
        raise TaskFailed("every recipient was refused", "recipients_refused")
    return result | {"accepted": accepted, "message_id": composed.message_id}


async def ftp(attempt: Attempt) -> Variables:
    task, inputs, stub = attempt.task, attempt.task.inputs, attempt.stub
    Endpoint.of(task.assignment.connection, FILE_SCHEMES, inputs.connection)
    is_download = inputs.action == "download"
    sources = [inputs.remote] if is_download else attempt.files.find(task, inputs.local, inputs.missing_ok)
    await attempt.reach_outside("transfer_failed")
    target = inputs.local if is_download else inputs.remote
    is_single = len(sources) == 1 and not has_wildcard(inputs.remote if is_download else inputs.local)
    names_a_file = is_single and posixpath.basename(target).strip(".") and not attempt.files.is_folder(task, target)
    written = [target] if names_a_file else [posixpath.join(target, posixpath.basename(each)) for each in sources]
    result = attempt.result(
        files=list(stub.files) or written, bytes=sum(len(each.encode()) for each in stub.files.values())
    )
    if not result["files"] and not inputs.missing_ok:
        raise TaskFailed(f"no file matches {inputs.remote}. If that is acceptable, set `missing_ok`", "file_not_found")
    is_guess = result["files"] == written and not stub.files
    if is_download and is_guess and (has_wildcard(inputs.remote) or "." not in posixpath.basename(inputs.remote)):
        attempt.files.lose_track(task)
    elif is_download:
        attempt.files.write(task, dict.fromkeys(map(str, result["files"]), "") | stub.files)
    return result


async def script(attempt: Attempt) -> Variables:
    from batonflow.testing.script_checks import check_start

    check_start(attempt.task, attempt.files)
    await attempt.reach_outside("exit_1")
    result = attempt.result(exit_code=0, stdout="", stdout_truncated=False)
    if code := result["exit_code"]:
        raise TaskFailed(f"the script exited with code {code}", f"exit_{code}")
    _set_and_write(attempt)
    return result


async def as_given(attempt: Attempt) -> Any:
    await attempt.reach_outside("task_failed")
    return attempt.stub.result


async def called_job(attempt: Attempt) -> None:
    await attempt.reach_outside("task_failed")
    _set_and_write(attempt)


def _set_and_write(attempt: Attempt) -> None:
    attempt.task.outputs = attempt.stub.variables
    attempt.files.write(attempt.task, attempt.stub.files)
    if not attempt.stub.files:
        attempt.files.lose_track(attempt.task)


async def web(attempt: Attempt) -> Any:
    from batonflow.testing.web_stand_ins import call

    return await call(attempt)


STAND_INS: dict[str, Callable[[Attempt], Awaitable[Any]]] = {
    "bean": web,
    "chat": web,
    "ftp": ftp,
    "http": web,
    "load": load,
    "mail": mail,
    "script": script,
    "sql": sql,
}
