"""Folders of definitions: reading them as people type them, applying them, and exporting them again."""

import asyncio
import os
import sys
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.definitions import Bundle, check_offline, read_folder, write_folder
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.triggers import CronTrigger
from batonflow.schemas.values import encode_json, normalise
from tests.support.diagrams import chain, task
from tests.support.stacks import embedded_only

SETTLE = """\
description: no
project: ops
deadline: 15:30
once: yes
shared_parameters: token
parameters:
  code: {type: string, value: 000001}
  version: {type: string, value: 1.10}
  rate: {type: decimal, value: 1.10}
  mixed: {type: list, value: [000001, no, 1.10, 15:30, 2027-01-04, 7, true, "7", ~]}
triggers:
  close: &close
    type: calendar_offset
    time_of_day: 15:30
    start: 2099-01-04
    calendar: house
  early:
    <<: *close
    time_of_day: 9:00
conditions:
"""
FOLDER = {
    "night/settle.bpmn": chain(task("a"), job="settle"),
    "night/settle.yaml": SETTLE,
    "connections.job.yaml": "enabled: off",
    "connections.yaml": "books:\n  url: postgresql://me:${BOOKS}@db/books\n  timeout: 010\n",
    "projects.yml": "ops:\n  addresses: http://127.0.0.1:1\n",
    "parameters.yaml": "token:\n  type: secret\n  value: ${TOKEN}\n",
    "calendars.yaml": "house:\n  excluded_weekdays: [sat, SUN]\n  excluded_dates: [2027-01-01, 2027/2/8]\n",
    "snippets/tidy.sh": "echo 清算\n",
    ".github/ci.yaml": "on: push",
    "README.md": "Ours",
}
SECRETS = {"BOOKS": "p@ss/Zq7x9", "TOKEN": "Zq7x9"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def problems_of(folder):
    try:
        return check_offline(read_folder(folder, {}))
    except BadInput as error:
        return error.problems


async def batonflow(stack, *arguments, code=0, **environment):
    environment |= {"BATONFLOW_URL": stack.url, "BATONFLOW_TOKEN": stack.token, "PATH": os.environ["PATH"]}
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "batonflow", *arguments, env=environment, **pipes
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == code and "Zq7x9" not in output, output
    return output


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_yaml_keeps_the_meaning_that_was_typed(tmp_path, encoding, newline):
    saved = SETTLE.replace("\n", newline).encode(encoding)
    bundle = read_folder(write(tmp_path, FOLDER | {"night/settle.yaml": saved}), SECRETS)
    job, books = bundle.jobs["settle"], bundle.connections["books"]
    assert check_offline(bundle) == []
    assert (job.description, job.deadline, job.once) == ("no", "15:30", True)
    assert [job.parameters[name].value for name in ("code", "version")] == ["000001", "1.10"]
    assert job.parameters["mixed"].value == ["000001", "no", Decimal("1.10"), "15:30", "2027-01-04", 7, True, "7", None]
    assert (job.triggers["early"].time_of_day, job.triggers["early"].start) == ("9:00", "2099-01-04")
    assert (books.url, books.password, books.timeout) == ("postgresql://me@db/books", SECRETS["BOOKS"], 10)
    assert not bundle.jobs["connections"].enabled


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("once: true\nonce: false", 2, "given twice"),
        (BOMB, 7, "repeat too much"),
        ("a: " + "[" * 100_000, 1, "nest"),
        ("once: true\n---\nonce: false", 3, "several documents"),
        ("triggers:\n\tt: 1", 2, "not tabs"),
        ("triggers:\n  t:\n    expression: */5 * * * *", 3, "quotes"),
        ("once: true\ndescription: 清算".encode("gbk"), 2, "UTF-8"),
        ("description: !!python/object:os.system x", 1, "tags"),
        ("once: true\ntimezon: UTC", 2, "timezone"),
        ("once:\u00a0true\nenabled: true", 2, "no-break"),
        ("once\uff1atrue\nenabled: true", 2, "full-width colon"),
        ("# nothing yet", None, "empty"),
        ("once: maybe", 1, "true or false"),
        ("triggers:\n  t:\n    type: cron\n    expression: 61 * * * *", 4, "61"),
        ("triggers:\n  t:\n    expression: 1 * * * *", 3, "needs a `type`"),
        ("parameters:\n  p:\n    type: secret\n    value: $TOKEN", 4, "exactly ${NAME}"),
        ("once: true\nproject: nope", 2, "no project named nope"),
    ],
    ids=range(17),
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, text, line, cause):
    [problem] = problems_of(write(tmp_path, {"job.yaml": text}))
    assert (problem.file, problem.line) == (str(tmp_path / "job.yaml"), line) and cause in str(problem)


def test_every_files_problems_come_at_once(tmp_path):
    files = {"a.yaml": "once: 7\nenabled: 8", "b.yaml": "[", "x/c.yaml": "{}", "y/c.yml": "{}"}
    assert [os.path.basename(each.file) for each in problems_of(write(tmp_path, files))] == [
        "a.yaml",
        "a.yaml",
        "b.yaml",
        "c.yml",
    ]


def test_one_file_brings_its_pair_and_only_warns_of_what_lies_elsewhere(tmp_path):
    bundle = read_folder(write(tmp_path, FOLDER) / "night/settle.bpmn")
    assert list(bundle.flows) == list(bundle.jobs) == ["settle"] and not bundle.connections
    assert {problem.severity for problem in check_offline(bundle)} == {"warning"}


texts = st.text() | st.sampled_from(["no", "1.10", "000001", "~", "True", "<<", "1e5", "-0", "15:30", " a\n b \n\n"])
scalars = st.none() | st.booleans() | st.integers() | st.decimals(-(10**20), 10**20, places=4) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


@settings(max_examples=150)
@given(values, texts)
def test_any_value_survives_writing_and_reading(tmp_path_factory, value, text):
    job = Job(description=text, triggers={"t": CronTrigger(expression="* * * * *", variables={"v": normalise(value)})})
    folder = tmp_path_factory.mktemp("export")
    write_folder(Bundle(jobs={"j": job}), folder)
    assert encode_json(read_folder(folder).jobs["j"]) == encode_json(job)


def test_a_calendar_may_be_kept_as_its_files(tmp_path):
    entry = "desk:\n  file: [a.csv, b.json]\n  date_format: dd/MM/yyyy\n  statuses: h=open\n"
    files = {"calendars.yaml": entry, "a.csv": "03/05/2027\n24/12/2027,h\n", "b.json": '["2028-01-03"]'}
    desk = read_folder(write(tmp_path, files)).calendars["desk"]
    assert list(map(str, (*desk.excluded_dates, desk.covers_until))) == ["2027-05-03", "2028-01-03", "2028-12-31"]
    with pytest.raises(BadInput, match=r"calendars\.yaml.*a\.csv: row 1: .* ambiguous"):
        read_folder(write(tmp_path, {"calendars.yaml": "desk: {file: a.csv}"}))


async def test_apply_is_all_or_nothing(stack, tmp_path):
    bundle = read_folder(write(tmp_path / "good", FOLDER), SECRETS)
    assert len((await stack.post("apply", bundle, dry_run="true"))["changes"]) == 8
    broken = read_folder(write(tmp_path / "bad", FOLDER | {"z.bpmn": "<nope", "z.yaml": "\ntimezone: Mars"}), SECRETS)
    problems = (await stack.post("apply", broken, status=422))["problems"]
    assert [(os.path.basename(each["file"]), each["line"]) for each in problems] == [("z.bpmn", 1), ("z.yaml", 2)]
    assert await stack.get("export") == {}
    await stack.post("apply", bundle)
    assert (await stack.post("apply", bundle))["changes"] == []
    assert (await stack.start("settle", wait=30))["variables"]["rate"] == Decimal("1.10")


@embedded_only
async def test_an_export_applies_with_no_difference(stack, tmp_path):
    source, copy = write(tmp_path / "source", FOLDER), tmp_path / "copy"
    assert "BOOKS is not set" in await batonflow(stack, "apply", source, code=2)
    assert "8 changed" in await batonflow(stack, "apply", source, **SECRETS)
    assert "CONNECTION_BOOKS_PASSWORD" in await batonflow(stack, "export", copy)
    assert not any(b"Zq7x9" in file.read_bytes() for file in copy.rglob("*.*"))
    assert (await stack.post("apply", read_folder(copy, {})))["changes"] == []
    with pytest.raises(BadInput, match="already holds definitions"):
        write_folder(Bundle(), copy)
    write(source, {"night/settle.yaml": SETTLE.replace("deadline: 15:30", "deadline: 16:00")})
    output = await batonflow(stack, "apply", source, "--dry-run", code=1, TOKEN="new-Zq7x9")
    assert 'deadline: "15:30" -> "16:00"' in output and "(new secret)" in output and "2 would change" in output
