"""Steps in a job's YAML: what each form does, and where its mistakes are reported."""

import textwrap
from decimal import Decimal

import jsonschema_rs
import pytest
import yaml

from batonflow.definitions import read_folder
from batonflow.definitions.files import definition_files
from batonflow.definitions.json_schemas import FILE_KINDS, json_schema
from batonflow.engine.bpmn import read_plan
from batonflow.schemas.errors import Forbidden
from tests.cli.support import REPOSITORY
from tests.engine.driver import Engine
from tests.support.steps import check_layout, problems_of, written

SCHEMAS = {kind: jsonschema_rs.validator_for(json_schema(kind)) for kind in FILE_KINDS}


@pytest.fixture
def flow(tmp_path):
    def read(text, **others):
        text = "steps:\n" + textwrap.dedent(text)
        SCHEMAS["job"].validate(yaml.safe_load(text))
        files = {"job.yaml": text, **{f"{name}.yaml": each for name, each in others.items()}}
        xml = read_folder(written(tmp_path, files)).flows["job"]
        check_layout(xml)
        return xml

    return read


def inputs(xml, node, **variables):
    return read_plan(xml).nodes[node].task.build_inputs(variables)


def test_lists_and_maps_keep_their_types_and_values_stay_values(flow):
    xml = flow(r"""
    - type: http
      url: /x
      body: {n: "${n}", text: 'n is ${n == 1 ? "one" : n}', said: "${said}", code: 007, rate: 1.10, raw: '\${n} \ "'}
    - {type: mail, to: [a@example.com, "${who}"], from: b@example.com, attachments: [a.csv, "${n}.csv"]}
    - {bash: "  echo '<${HOME}> & ]]>'\r\n", secrets: [one, two], continue_on_error: yes, args: [a b, "${n}"]}
    - {type: load, connection: c, table: t, file: f, "null": "NULL", delimiter: "\t", columns: {id: 1, name: 名称}}
    """)
    body = {"n": 1, "text": "n is one", "said": '", "x": "', "code": "007", "rate": Decimal("1.10"), "raw": '${n} \\ "'}
    assert inputs(xml, "http", n=1, said=body["said"]).body == body
    mail = inputs(xml, "mail", who="c@example.com", n=1)
    assert (mail.to, mail.sender) == (["a@example.com", "c@example.com"], "b@example.com")
    assert mail.attachments == ["a.csv", "1.csv"]
    script = inputs(xml, "bash", n=1)
    assert (script.source, script.secret_names()) == ("  echo '<${HOME}> & ]]>'\r\n", ["one", "two"])
    assert (script.continue_on_error, script.args) == (True, ["a b", 1])
    load = inputs(xml, "load")
    assert (load.null, load.delimiter, load.columns) == ("NULL", "tab", {"id": 1, "name": "名称"})


def test_set_keeps_the_type_that_was_written(flow):
    xml = flow(r"""
    - set: {a: 5, b: "5", c: -1.10, d: true, e: null, f: 000001, g: [1, "it's \\", {k: no}],
        h: " x ", i: "${a + 1}", j: ""}
    """)
    values = [5, "5", Decimal("-1.10"), True, None, "000001", [1, "it's \\", {"k": "no"}], " x ", 6, ""]
    assert Engine().start(xml).variables == dict(zip("abcdefghij", values, strict=True))


def test_lists_and_maps_of_variables_hold_expressions(flow):
    xml = flow(r"""
    - set:
        n: 2
        none: null
        said: "', '"
        list: [SH, "${n}", "#{n > 1 ? 'a' : 'b'}", "it's ${n}${none} \\ ${said}", "", 007, 1.10, -1, [null, "${none}"]]
        map: {"k${n}": {rows: ["${list[1]}"]}, raw: '\${n}', fixed: ['\${n}']}
    - for_each: [1, "${n}"]
      collect: {rows: {item: "${item}", twice: "${item * 2}"}}
      steps: [{set: {last: "${item}"}}]
    """)
    variables = Engine().start(xml).variables
    assert variables["list"] == ["SH", 2, "a", "it's 2 \\ ', '", "", "007", Decimal("1.10"), -1, [None, None]]
    assert variables["map"] == {"k2": {"rows": [2]}, "raw": "${n}", "fixed": ["${n}"]}
    assert variables["rows"] == [{"item": 1, "twice": 2}, {"item": 2, "twice": 4}]
    call = read_plan(flow('- {call: other, with: {days: ["${a}", b]}}')).nodes["call"].call
    assert dict(call.inputs)["days"]({"a": 1}) == [1, "b"]


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("{id: count, set: {a: '${b}'}}", "step count: output a: in ${b}: there is no variable 'b'"),
        ("{if: '${b}', then: []}", "step \"b\" (if.steps): in ${b}: there is no variable 'b'"),
        ("{id: stop, fail: late}", 'step "late" (stop): it threw the error late'),
        ("{id: m, set: {a: {'${1}': x, '1': y}}}", "as a key twice"),
        ("{id: m, set: {a: {'${null}': x}}}", "null cannot be a map's key"),
    ],
)
def test_a_run_names_the_step_and_no_line_of_the_diagram(flow, step, error):
    assert Engine().start(flow(f"- {step}")).step.run.error.message.endswith(error)


def test_step_defaults_fill_in_what_a_step_leaves_out(flow):
    xml = flow(
        """
        - {id: a, sql: select 1}
        - {id: b, sql: select 1, connection: other, retries: null, timeout: PT1M}
        step_defaults: {sql: {pool: near}}
        """,
        defaults="step_defaults: {sql: {connection: books, retries: 2}}",
    )
    a, b = (read_plan(xml).nodes[id].task for id in "ab")
    assert (a.fixed_inputs.connection, a.retries, a.pool) == ("books", 2, "near")
    assert (b.fixed_inputs.connection, b.retries, b.pool, b.timeout_ms) == ("other", 0, "near", 60_000)


def test_comments_and_spacing_make_no_new_version(flow):
    assert flow("- {id: a, type: noop, retries: 1}") == flow("\n# Why\n- retries: 1\n  type: noop\n\n  id: a\n")


def test_a_loop_collects_and_ends_early(flow):
    xml = flow("""
    - for_each: [1, 2, 3]
      until: ${last == 2}
      collect: {doubles: "${item * 2}"}
      steps: [{set: {last: "${item}"}}]
    """)
    assert Engine().start(xml).variables["doubles"] == [2, 4]


def test_a_call_passes_and_takes_back_variables(flow):
    engine = Engine().publish(flow('- set: {twice: "${n * 2}"}'), "child")
    run = engine.start(flow('- {call: child, with: {n: 21}, set: {answer: "${result.twice}"}}'))
    assert run.variables == {"answer": 42}


def test_an_approval_that_is_rejected_or_late_stops_the_flow(flow):
    xml = flow("- {id: sign, approval: Pay, timeout: PT1H}\n- {id: pay, type: noop}")
    Engine().start(xml).act("approve", "sign").expect("succeeded", pay="succeeded")
    Engine().start(xml).act("reject", "sign").expect("failed", pay="")
    Engine().start(xml).after(59).expect_waiting("sign").after(1).expect("failed", pay="")
    named = read_plan(flow("- {approval: Pay, approvers: [bob, 'group:Treasury Desk']}"))
    assert named.nodes["approval"].approvers == ("bob", "group:Treasury Desk")


@pytest.mark.parametrize("node", ["sign.timeout", "sign.timeout.scope"])
def test_only_an_approver_skips_an_approval_that_came_too_late(flow, node):
    xml = flow("- {id: sign, approval: Pay, approvers: bob, timeout: PT1H}\n- {id: pay, type: noop}")
    run = Engine().start(xml).after(60)
    with pytest.raises(Forbidden, match="bob"):
        run.act("skip", node)
    run.expect("failed", pay="")


def test_a_timeout_is_caught_as_an_error(flow):
    xml = flow("""
    - steps: [{wait: PT1H}]
      timeout: PT5M
      catch_as: problem
      catch: {timeout: [{set: {why: "${problem.code}"}}]}
    """)
    assert Engine().start(xml).after(5).expect("succeeded").variables["why"] == "timeout"


def test_skipping_a_fail_step_goes_on_to_the_next(flow):
    xml = flow("- {if: '${true}', then: [{id: check, fail: totals_differ}]}\n- {id: pay, type: noop}")
    run = Engine().start(xml).expect("failed", check="failed", pay="")
    run.act("skip", "check").expect("succeeded", pay="succeeded")


def test_waits_and_messages(flow):
    engine = Engine()
    xml = flow("""
    - wait_until: 1970-01-01T01:00
    - {receive: paid, key: "${order}", set: {amount: "${result.amount}"}}
    - {send: shipped, key: "${order}", with: {amount: "${amount}", parcels: 2}}
    """)
    run = engine.start(xml, order="A1").after(59).expect_waiting("wait_until").after(1).expect_waiting("receive")
    engine.send("paid", "A1", amount=5)
    [sent] = engine.published
    assert (run.status, sent.name, sent.key, sent.variables) == (
        "succeeded",
        "shipped",
        "A1",
        {"amount": 5, "parcels": 2},
    )


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("- type: noop\n  retrys: 2 <", "no such field (did you mean 'retries'?)"),
        ("- id: b\n  type: htpp <", "did you mean 'http'?"),
        ("- paralel: [] <", "did you mean 'parallel'?"),
        ("- echo hi <", "a step is `name: value` lines"),
        ("- sql: y\n  bash: x <", "no such field"),
        ("- type: noop\n  id: first <", "line 3 also has the id first"),
        ("- bash: x\n- bash: y <", "not the only bash step"),
        ("- bash: cd out <\n    rm *.csv", "YAML would join these lines"),
        ("- connection: c\n  sql: delete from t -- today <\n    where day = :day", "YAML would join these lines"),
        ("- type: noop\n  id: 清算 <", "cannot be an id"),
        ("- type: noop\n  timeout: 30s <", "write PT30S"),
        ("- type: noop\n  retries: many <", "retries"),
        ("- type: http\n  body: |\n    a\n    b\n  url: /${a +} <", "the step is not valid: input 'url'"),
        ("- type: mail\n  to: a@example.com\n  subject: [urgent] <", "it takes one value"),
        ("- type: load\n  null: NULL <", "put quotes around text such as NULL"),
        ("- approval: Pay?\n  approvers: <", "it has no value"),
        ("- approval: Pay?\n  approvers: [] <", "it names no one"),
        ("- receive: paid\n  key: '' <", "it has no value"),
        ("- then: []\n  if: breaks > 0 <", "inside ${...}"),
        ("- then: []\n  if: ${breaks} > 0 <", "inside ${...}"),
        ("- then: []\n  if: ${breaks >} <", "the step has a bad condition"),
        ("- if: ${a} <", "`then` is missing"),
        ("- steps: [{type: noop}]\n  for_each: SH, SZ <", "a list such as [a, b]"),
        ("- steps: [] <", "the list has no steps"),
        ("- id: w\n  wait: 5 minutes <", "write PT5M"),
        ("- fail: The totals differ <", "one word"),
        ("- set:\n    a: ['${b +}'] <", "in ${b +}: expected a value"),
        ('- bash: "echo \\e[0m" <', "control character"),
        ("- {type: noop, resources: gone} <", "no resource named gone"),
        ("- call: gone <", "warning: call: there is no job named gone"),
        ("- parallel:\n  - set: {a: 1}\n  - set: {a: 2} <", "and so does 'set.1' (line 5) on a parallel branch"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, step, said):
    lines = f"# A job\nsteps:\n- {{id: first, type: noop}}\n{step}\n- {{id: last, type: noop}}".splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith(" <")]
    [problem] = problems_of(written(tmp_path, {"job.yaml": "\n".join(text.removesuffix(" <") for text in lines)}))
    assert problem.startswith(f"job.yaml:{line}: ") and said in problem


def test_a_job_has_steps_or_a_diagram(tmp_path, flow):
    written(tmp_path, {"job.bpmn": flow("- type: noop").decode()})
    assert problems_of(tmp_path) == ["job.yaml:1: flows.job: it is also defined in job.bpmn"]


def test_the_schema_takes_every_example():
    for folder in ("examples/fund-night", "examples/end-of-day", "examples/nodes", "batonflow/definitions/starter"):
        for file in definition_files(REPOSITORY / folder):
            if file.suffix == ".yaml":
                SCHEMAS.get(file.stem, SCHEMAS["job"]).validate(yaml.safe_load(file.read_text("utf-8")))


@pytest.mark.parametrize(
    "text",
    [
        "stpes: []",
        "steps: [{type: htpp}]",
        "steps: [{type: http, uri: /x}]",
        "steps: [{sql: x, shape: cell}]",
        "steps: [{if: x, then: [{bash: x, retries: many}]}]",
        "steps: [{parallel: [[{id: a}]]}]",
        "step_defaults: {sql: {id: a}}",
        "triggers: {a: {type: cron, expresion: x}}",
    ],
)
def test_the_schema_refuses_a_slip(text):
    assert not SCHEMAS["job"].is_valid(yaml.safe_load(text))


def test_the_funds_night_takes_under_150_lines():
    files = definition_files(REPOSITORY / "examples/fund-night")
    assert sum(len(file.read_text("utf-8").splitlines()) for file in files) < 150
