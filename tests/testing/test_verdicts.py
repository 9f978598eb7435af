"""A wrong test never passes, and the report says what was expected and what was left untested."""

from pathlib import Path

import pytest
from lxml import etree

from batonflow.cli.testing import run_tests
from batonflow.schemas.errors import BadInput
from tests.cli.support import REPOSITORY
from tests.support.diagrams import END, START, chain, diagram, element, path, task

COUNT = {"connection": "books", "sql": "select count(*) from breaks", "shape": "value"}
STUBS = "stubs: {count: {result: 3}, warn: {}}"


@pytest.fixture
def settle(folder):
    nodes = [
        task("count", "sql", COUNT, {"breaks": "${result}"}, retries=1),
        element("exclusiveGateway", "any", default="any-fees"),
        task("warn", "mail", {"to": "ops@example.com", "subject": "${breaks} breaks"}),
        task("fees", "sql", {"connection": "books", "sql": "select fee from fees"}),
    ]
    flows = path("start", "count", "any"), path("any", "warn", "end", when="${breaks > 0}"), path("any", "fees", "end")
    folder.write("job.bpmn", diagram(START, END, *nodes, *flows))
    return folder


WRONG = {
    "stubs: {cuont: {}}, expect: {ran: count}": "did you mean 'count'",
    "stubs: {count: {result: 3}, warn: {}, fees: {}}, expect: {ran: count}": "stubs.fees: nothing used this stub",
    "stubs: {count: [{result: 3}, {}], warn: {}}, expect: {ran: count}": "nothing used its attempt 2",
    "stubs: {count: {passes: [{}]}}, expect: {ran: count}": "in no loop",
    "stubs: {count: []}, expect: {ran: count}": "it has no value",
    "stubs: {count: {variables: {breaks: 0}}}, expect: {ran: count}": "cannot give `variables`",
    "stubs: {count: {result: 3, error: x}}, expect: {ran: count}": "one outcome",
    "stubs: {count: {takes: soon}}, expect: {ran: count}": "soon",
    "stubs: {count: {result: 0}, fees: {result: 5}}, expect: {ran: count}": "list of maps",
    "stubs: {count: {result: 3}, warn: {result: {refsued: []}}}, expect: {ran: count}": "did you mean 'refused'",
    "stubs: {count: {result: 0}, fees: {result: [{fees: 5}]}}, expect: {ran: count}": "no column `fees`. It has fee",
    "stubs: {count: {result: 3}}, expect: {ran: count}": "warn would reach outside",
    f"{STUBS}, real: fees, expect: {{ran: count}}": "nothing used it",
    f"{STUBS}, real: count, expect: {{ran: count}}": "both stubbed and real",
    f"{STUBS}, conditions: {{file: {{}}}}, expect: {{ran: count}}": "no file or sql condition",
    f"{STUBS}, job: jbo, expect: {{ran: count}}": "no job named jbo",
    f"{STUBS}, at: teatime, expect: {{ran: count}}": "not a time",
    f"{STUBS}, expect: {{not_ran: fess}}": "did you mean 'fees'",
    f"{STUBS}, expect: {{not_ran: warn}}": "it reached count, warn",
    f"{STUBS}, expect: {{ran: fees}}": "it reaches fees",
    f"{STUBS}, expect: {{path: [warn, count]}}": "actual:   count, warn",
    f"{STUBS}, expect: {{status: failed}}": "actual:   succeeded",
    f"{STUBS}, expect: {{error: x}}": "no error",
    f"{STUBS}, expect: {{attempts: {{count: 2}}}}": "actual:   1",
    f"{STUBS}, expect: {{variables: {{braeks: null}}}}": "did you mean 'breaks'",
    f"{STUBS}, expect: {{variables: {{breaks: '3'}}}}": 'expected: "3"',
    f"{STUBS}, expect: {{inputs: {{warn: {{subjcet: x}}}}}}": "did you mean 'subject'",
    f"{STUBS}, expect: {{inputs: {{warn: {{subject: {{contains: ''}}}}}}}}": "3 breaks",
    f"{STUBS}, expect: {{inputs: {{warn: {{}}}}}}": "names no input",
    f"{STUBS}, expect: {{inputs: {{fees: {{shape: rows}}}}}}": "made no attempt",
    f"{STUBS}, expect: {{jobs: {{other: {{}}}}}}": "no job named other",
    "stubs: {count: {error: locked}}, expect: {ran: count}": "actual:   failed",
    "day: 2025-09-30, expect: {status: succeeded}": "no job has a run",
    "day: 2025-09-30, expect: {ran: count}": "goes under `jobs`",
}


def test_a_wrong_test_fails_and_names_the_cause(settle):
    output = settle.fails("".join(f"t{number}: {{{test}}}\n" for number, test in enumerate(WRONG)))
    reports = output.split("job.test.yaml: t")[1:]
    assert "0 passed" in output
    for number, (report, cause) in enumerate(zip(reports, WRONG.values(), strict=True), 1):
        assert cause in report and f"job.test.yaml:{number}:" in report, report


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no tests"),
        ("a:", "`expect` is missing"),
        ("a: {expect: {}}", "expects nothing"),
        ("a: {expect: {ran: []}}", "expects nothing"),
        ("a:\n  expect:\n    ran: count\n    status:", "has no value"),
        ("a: {expect: {stauts: failed}}", "did you mean 'status'"),
        ("a: {stubs: {count: {reslut: 1}}, expect: {ran: count}}", "did you mean 'result'"),
        ("a: {expect: {ran: count}}\na: {expect: {ran: warn}}", "given twice"),
        ("a: {expect: {ran: count}}\nb: {expect: {ran: [count]}}", "the same test as 'a'"),
        ("expect: {ran: count}", "needs a name"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(settle, text, cause):
    with pytest.raises(BadInput, match=cause):
        settle.fails(text)


def test_the_report_and_junit(settle, tmp_path):
    tests = f"""
        good <&>: {{{STUBS}, expect: {{ran: warn}}}}
        bad:
          {STUBS}
          expect:
            inputs:
              warn: {{subject: "4 breaks\\x01"}}
        wrong: {{expect: {{ran: warn}}}}
    """
    output = settle.fails(tests, junit=tmp_path / "out/junit.xml")
    assert "job.test.yaml:7: expect.inputs.warn.subject" in output and 'actual:   "3 breaks"' in output
    assert "2 of 3 nodes and 1 of 2 branches. No test reached:\n  job: fees, any -> fees (otherwise)" in output
    report = etree.parse(tmp_path / "out/junit.xml").getroot()
    assert [report.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    cases = [(case.get("name"), [child.tag for child in case]) for case in report.iter("testcase")]
    assert cases == [("good <&>", []), ("bad", ["failure"]), ("wrong", ["error"])]
    assert "1 passed" in settle.passes(tests, only="good")


def test_a_day_of_dependent_jobs(folder):
    for job in ("prices", "nav", "weekly"):
        folder.write(f"{job}.bpmn", chain(task("work"), job=job))
    triggers = "triggers: {night: {type: cron, expression: %s}}\ntimezone: Asia/Shanghai\nday_starts: '06:00'"
    folder.write("prices.yaml", triggers % "0 1 * * *")
    folder.write("weekly.yaml", triggers % "0 18 * * FRI")
    folder.write("nav.yaml", "after: prices\ndeadline: '03:00'\nconditions: {before: {type: job, job: nav, date: T-1}}")
    day = "day: 2025-09-30, done: {nav: 2025-09-29}"
    folder.passes(f"""
        on time:
          {{{day}, stubs: {{work: {{takes: PT30M}}}},
           expect: {{jobs: {{prices: {{runs: 1}}, nav: {{ended_at: 2025-10-01 02:00}}, weekly: {{status: none}}}}}}}}
        a failure holds up the rest:
          {{{day}, stubs: {{prices.work: {{error: no prices}}}},
           expect: {{jobs: {{prices: {{status: failed}}, nav: {{status: pending, missed_deadline: true}}}}}}}}
        alone, a job waits for no other: {{job: nav, expect: {{ran: work}}}}
        fires:
          job: weekly
          expect: {{fires: {{first: 2025-09-27, last: 2025-10-10, at: [2025-10-03 18:00, 2025-10-10 18:00]}}}}
    """)
    assert "nav.missed_deadline" in folder.fails(
        f"a: {{{day}, stubs: {{work: {{takes: PT2H}}}}, expect: {{status: succeeded}}}}"
    )
    assert "gave up" in folder.fails("a: {day: 2025-09-30, expect: {status: succeeded}}")


def test_an_environment_and_a_file_in_a_subfolder(settle, monkeypatch):
    settle.write("environments/prod/connections.yaml", "mail: {sender: null}")
    test = f"a: {{{STUBS}, expect: {{ran: warn}}}}"
    settle.passes(test)
    assert "not a mail address" in settle.fails(test, env="prod")
    settle.write("tests/job.test.yaml", test)
    monkeypatch.chdir(settle.path)
    assert run_tests(Path("tests/job.test.yaml"), None, None, "UTC", None, {})


def test_the_command(cli):
    cli.write("jobs/job.bpmn", chain(task("work")))
    assert "holds no tests" in cli("test", "jobs", exits=2).stderr
    cli.write("jobs/job.test.yaml", "a: {expect: {status: failed}}")
    assert "0 passed, 1 failed" in cli("test", "jobs/job.test.yaml", exits=1).stdout
    assert "No test reached" not in cli("test", REPOSITORY / "examples/fund-night").stdout
