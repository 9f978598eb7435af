"""One folder for several servers: overlays, and ${NAME} from the environment."""

import pytest

from batonflow.definitions import read_folder, write_folder
from batonflow.schemas.errors import BadInput
from tests.support.diagrams import chain, task
from tests.support.steps import problems_of, written

FOLDER = {
    "connections.yaml": "books: {url: 'postgresql://me@test/books', timeout: 5}\nfake: {url: 'smtp://localhost'}",
    "night/defaults.yaml": "priority: 1\nparameters: {mode: {type: string, value: dry}}",
    "night/settle.yaml": """\
shared_parameters: []
alerts: [a, b]
triggers:
  close: {type: cron, expression: 0 18 * * *, calendar: weekdays}
  extra: {type: cron, expression: 0 9 * * *}
steps: [{sql: select 1}]
step_defaults: {sql: {connection: books}}
""",
    "night/drawn.bpmn": chain(task("a"), job="drawn").decode(),
    "night/settle.test.yaml": "not: a definition",
    "snippets/tidy.sh": "echo test",
    "environments/prod/connections.yml": "books: {url: 'postgresql://me@prod/books'}\nfake: null",
    "environments/prod/night/defaults.yaml": "parameters: {mode: {value: real}}",
    "environments/prod/night/settle.yaml": """\
alerts: []
triggers: {close: {expression: 0 19 * * *}, extra: null}
step_defaults: {sql: {retries: 3}}
""",
    "environments/prod/night/drawn.yaml": "once: true",
    "environments/prod/night/only.yaml": "steps: [{type: noop}]",
    "environments/prod/snippets/tidy.sh": "echo prod",
    "environments/prod/timezone.txt": "Asia/Shanghai",
}


def test_an_environment_is_laid_over_the_rest(tmp_path):
    base, prod = read_folder(written(tmp_path, FOLDER)), read_folder(tmp_path, env="prod")
    assert (sorted(base.jobs), sorted(prod.jobs)) == (["drawn", "settle"], ["drawn", "only", "settle"])
    assert (list(base.connections), base.snippets["tidy"].text) == (["books", "fake"], "echo test")
    [books] = prod.connections.values()
    assert (books.url, books.timeout) == ("postgresql://me@prod/books", base.connections["books"].timeout)
    [close] = prod.jobs["settle"].triggers.values()
    assert (close.expression, close.calendar, prod.jobs["settle"].alerts) == ("0 19 * * *", "weekdays", [])
    assert {(job.parameters["mode"].value, job.priority) for job in prod.jobs.values()} == {("real", 1)}
    assert (prod.snippets["tidy"].text, prod.timezone, prod.jobs["drawn"].once) == ("echo prod", "Asia/Shanghai", True)
    assert b'retries="3"' in prod.flows["settle"] and b">books<" in prod.flows["settle"]
    assert problems_of(tmp_path, env="prod") == []


@pytest.mark.parametrize(
    ("part", "job"), [("night", "only"), ("night/settle.yaml", "settle"), ("night/drawn.bpmn", "drawn")]
)
def test_a_part_of_the_folder_is_as_it_is_in_the_whole(tmp_path, part, job):
    whole = read_folder(written(tmp_path, FOLDER), env="prod")
    assert read_folder(tmp_path / part, env="prod").jobs[job] == whole.jobs[job]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("night/setle.yaml", "once: true", ": it lies over no job"),
        ("settle.yaml", "once: true", ": it lies over no job"),
        ("night/settle.yaml", "", ": the file is empty"),
        ("night/settle.yaml", "alerts: []\n\nonec: true", ":3: jobs.settle.onec: there is no such field"),
        ("night/settle.yaml", "alerts: []\ntriggers: {close: {expression: x}}", ":2: jobs.settle.triggers.close"),
        ("night/settle.yaml", "alerts: []\nsteps:\n- {type: http, url: '${'}", ":3: http: the step is not valid"),
        ("connections.yml", "books:\n  timeout: [1]", ":2: connections.books.timeout"),
    ],
)
def test_a_mistake_in_an_environment_is_reported_there(tmp_path, name, text, said):
    [problem] = problems_of(written(tmp_path, FOLDER | {f"environments/prod/{name}": text}), env="prod")
    assert problem.startswith(f"environments/prod/{name}{said}")


def test_an_environment_must_exist_and_is_never_read_alone(tmp_path):
    with pytest.raises(BadInput, match=r"no environment named prd\. There is prod"):
        read_folder(written(tmp_path, FOLDER), env="prd")
    for part in ("", "connections.yml", "night", "night/settle.yaml"):
        with pytest.raises(BadInput, match="with --env prod"):
            read_folder(tmp_path / "environments/prod" / part)


PLAIN = {
    "connections.yaml": "books:\n  url: postgresql://${USER}:${PASSWORD}@${HOST}:${PORT:-5432}/books",
    "resources.yaml": "slots:\n  capacity: ${SLOTS}",
    "job.yaml": """\
description: Reads ${UNSET}
parameters:
  folder: {type: string, value: "${ROOT}/in"}
  text: {type: string, value: "Dear ${name}, $${ROOT} costs $${price}"}
  word: {type: string, value: "${WORD}"}
  token: {type: secret, value: "${TOKEN}"}
steps: [{bash: "echo ${UNSET}"}]
""",
}
VARIABLES = {"USER": "me", "HOST": "db", "SLOTS": "3", "ROOT": "/a: {b} ${HOST}", "WORD": "null", "PASSWORD": "p@ss/#"}


def test_plain_values_come_from_the_environment(tmp_path):
    bundle = read_folder(written(tmp_path / "in", PLAIN), VARIABLES)
    books, values = bundle.connections["books"], [each.value for each in bundle.jobs["job"].parameters.values()]
    assert (books.url, books.password) == ("postgresql://me@db:5432/books", "p@ss/#")
    assert values == ["/a: {b} ${HOST}/in", "Dear ${name}, ${ROOT} costs $${price}", "null", None]
    assert (bundle.resources["slots"].capacity, list(bundle.withheld.values())) == (3, ["TOKEN"])
    assert b"echo ${UNSET}" in bundle.flows["job"] and problems_of(tmp_path / "in", VARIABLES) == []

    write_folder(bundle, tmp_path / "out")
    again = read_folder(tmp_path / "out", VARIABLES)
    assert (again.jobs, again.withheld) == (bundle.jobs, bundle.withheld)


def test_a_name_that_is_not_filled_in_is_never_passed_over(tmp_path):
    [problem] = problems_of(written(tmp_path, PLAIN), VARIABLES | {"HOST": ""})
    assert problem.startswith("connections.yaml:2: connections.books.url: the environment variable HOST is not set")
    written(tmp_path, {"parameters.yaml": "base:\n  type: string\n  value: ${root}/in"})
    [problem] = problems_of(tmp_path, VARIABLES)
    assert problem.startswith("parameters.yaml:3: warning: parameters.base.value: it is kept as written")
