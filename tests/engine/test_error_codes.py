"""The table of error codes has all that the connectors raise, and what can never work gets a warning."""

import ast

import pytest

from batonflow.schemas.nodes.error_codes import ERROR_CODES, can_fail_with
from tests.cli.support import REPOSITORY
from tests.support.steps import problems_of, written


def test_every_code_that_a_connector_raises_is_listed():
    missing, seen = [], set()
    for path in (REPOSITORY / "connectors").rglob("*.py"):
        owner = path.relative_to(REPOSITORY / "connectors").parts[0].removesuffix(".py").partition("_")[0]
        types = [owner] if owner in ERROR_CODES else ERROR_CODES
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Name("TaskFailed" | "FileError"), [_, ast.Constant(code)]):
                    seen.add(code)
                    missing += [] if any(can_fail_with(each, code) for each in types) else [(path.name, code)]
    assert "sql_failed" in seen and not missing


@pytest.mark.parametrize(
    ("step", "warning"),
    [
        ("{type: http, url: 'http://a.invalid', catch: {503: []}}", "the error '503', which http never raises"),
        ("{type: http, url: 'http://a.invalid', catch: {http_503: [], timeout: [], else: []}}", None),
        ("{bash: x, catch: {exit_0: []}}", "a code such as exit_1"),
        ("{bash: x, catch: {bad_output: []}}", "never raises"),
        ("{bash: x, catch: {exit_12: []}}", None),
        ("{parallel: [{set: {a: 1}}, [{wait: PT1S}, {set: {b: '${a}'}}]]}", "reads 'a', which 'set.1' (line 2) sets"),
        ("{parallel: [{set: {a: 1}}, {if: '${a > 0}', then: []}]}", "reads 'a'"),
        ("{parallel: [{set: {a: 1}}, {for_each: [1], as: a, steps: [{set: {b: '${a}'}}]}]}", None),
        ("{steps: [{parallel: [[{set: {a: 1}}, {set: {b: '${a}'}}], {wait: PT1S}]}, {set: {c: '${a}'}}]}", None),
        ("{bash: 'echo ${item.name}'}", "'${item.name}' in its script"),
        ("{bash: 'echo ${file%.csv} ${day}.csv'}", None),
        ("""{python: 'print("${run.business_date}")'}""", "no expression is filled in"),
        ("""{python: 'print(f"${row.amount}")'}""", None),
    ],
)
def test_what_can_never_work_gets_a_warning(tmp_path, step, warning):
    problems = problems_of(written(tmp_path, {"job.yaml": f"steps:\n- {step}"}))
    assert [problem.startswith("job.yaml:2") and warning in problem for problem in problems] == [True] * bool(warning)
