"""What is fuzzed. Each target compiles a text and then uses the result as a run would."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from batonflow.engine.bpmn import process_ids, read_plan
from batonflow.engine.expressions import compile_condition, compile_text, names_in
from batonflow.engine.machine import tasks
from batonflow.engine.machine.drive import advance, create
from batonflow.engine.schedules import compile_schedule, describe
from batonflow.engine.sql import binding
from batonflow.engine.sql.dialects import DIALECTS
from batonflow.engine.sql.statements import split_statements
from batonflow.engine.templates import compile_template
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.runs import RunSpec
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.triggers import CronTrigger
from batonflow.schemas.values import decode_json, encode_json
from tests.engine.world import World
from tests.support.diagrams import END, START, chain, diagram, each, element, path, script, task, timer
from tests.support.firing import fires_after

REFUSALS = (BadInput, TooLarge)
ROOT = Path(__file__).parents[2]
SCOPE = decode_json("""{
    "n": 5, "price": 19.5, "ratio": 0.256, "zero": 0, "s": "Li Lei", "nil": null, "yes": true, "no": false, "ok": true,
    "day": "2025-01-31", "at": "2025-01-31T15:30:00+08:00", "items": [1, 2], "xs": ["a", "<", "清"], "none": [],
    "rows": [{"name": "a", "amount": 0.10}, {"name": null, "amount": "0.20"}], "user": {"name": "Li"},
    "m": {"b": 1, "a": 2}, "result": {"code": "0", "count": 3, "ok": true}, "vast": 1e999, "tiny": 1e-999
}""")


class Target(NamedTuple):
    check: Callable[[str], None]
    seeds: Callable[[], list[str]]
    package: str  # its coverage guides the search, and its quoted words are tried as input

    def words(self):
        source = "".join(file.read_text("utf-8") for file in sorted((ROOT / self.package).glob("*.py")))
        return sorted({*re.findall(r'"([^"\s]{1,40})"', source), *SCOPE})


def _vectors(field, *names):
    lines = (line for name in names for line in (ROOT / f"tests/vectors/{name}.jsonl").read_bytes().splitlines())
    return sorted({decode_json(line)[field] for line in lines})


def _expression(text):
    names_in(text)
    with contextlib.suppress(*REFUSALS):
        assert compile_condition(text)(SCOPE) in (True, False)
    encode_json(compile_text(text)(SCOPE))


def _expression_seeds():
    from batonflow.engine.expressions.functions import FUNCTIONS
    from batonflow.engine.expressions.members import METHOD_NAMES

    calls = [*FUNCTIONS, *(f"{owner}.{name}" for name in sorted(METHOD_NAMES) for owner in ("s", "items"))]
    arguments = ("", "day", "day, 1", "price, 2", "at, 'yyyyMMdd'", "rows, 'amount'")
    return _vectors("expression", "el") + [f"${{{call}({given})}}" for call in calls for given in arguments]


def _template(text):
    template = compile_template(text)
    for html in (False, True):
        template.render(SCOPE, html=html).encode()


def _cron(text):
    trigger = CronTrigger(expression=text)
    for zone in ("Asia/Shanghai", "America/New_York"):
        schedule = compile_schedule(trigger, None, zone)
        after = datetime(2025, 3, 9, 6, 59, 58, tzinfo=UTC)  # New York's clocks are about to jump
        fires = [after.timestamp(), *(fire.timestamp() for fire in islice(fires_after(schedule, after), 4))]
        assert fires == sorted(set(fires))
    assert describe(trigger, "en") and describe(trigger, "zh")


def _sql(text):
    for dialect in DIALECTS.values():
        with contextlib.suppress(*REFUSALS):
            for statement in split_statements(text, dialect):
                named = binding.with_names(statement, SCOPE, dialect)
                values = [binding.look_up(parameter.path, SCOPE) for parameter in named.parameters]
                binding.render(named, binding.list_sizes(named, values, dialect), dialect).encode()
                list(binding.batch_values(named, SCOPE["rows"], SCOPE))


_SQL_SEEDS = [
    "select * from t where a = :n and b in (:items) and c not in :xs and :nil is null; -- a; b\nselect 1",
    "begin; insert into t_{{day}} (a, \"b{{n}}\", `c`, [d]) values (:name, :amount, 'it''s;', :1); commit;",
    "create function f() returns int as $x$ begin return 1; end $x$ language plpgsql; select a::text, b[1:n] from t",
    "create trigger g before insert on t for each row begin if :new.a then set a = case when 1 then 2 end;end if; end;",
    "declare a number; begin update t set a = q'[;]'; end;\n/\nselect E'\\';', N'清' from dual /* a /* b */ ; */",
    "if 1 = 1 begin select :user.name end\r\nGO\r\nexec p @a = :items.0 # c\n/*!40101 set a = '%' */",
]


def _diagram(text):
    process_ids(text.encode())
    plan = read_plan(text.encode())
    spec = RunSpec("default", "job", 1, "2025-09-30", "UTC", dict(SCOPE), "salt")
    step = create("0" * 24, plan, spec, World(lambda: True), 1_759_200_000_000)
    for _ in range(6):  # each task succeeds, and an hour passes
        advance(step)
        assignments = [effect for effect in step.effects if isinstance(effect, TaskAssignment)]
        step.effects.clear()
        for assignment in assignments:
            tasks.on_result(
                step, TaskResult(step.run.id, assignment.visit, World.executor, assignment.claim, "succeeded")
            )
        step.now += 3_600_000
    encode_json(step.events)


def _diagram_seeds():
    boundary = element(
        "boundaryEvent", "late", timer("R2/PT1M", "timeCycle"), attachedToRef="a", cancelActivity="false"
    )
    failure = element("boundaryEvent", "bad", "<errorEventDefinition/>", attachedToRef="a")
    inner = element("startEvent", "in") + task("b") + path("in", "b")
    small = [
        chain(task("a", retries=2, timeout="PT1M", loop=each("${items}")), extra=boundary + path("late", "end")),
        chain(script("a", "echo 1", outputs={"x": "${n}"}), extra=failure + path("bad", "end")),
        chain(task("a", "http", {"url": "http://127.0.0.1/${s}", "method": "POST", "headers": '{"a": "${n}"}'})),
        chain(
            element("intermediateCatchEvent", "a", timer("2025-01-01T09:00:00", "timeDate")), element("userTask", "u")
        ),
        chain(element("subProcess", "a", each("${xs}", sequential=True), inner)),
        chain(element("callActivity", "a", calledElement="other")),
        *(
            diagram(
                START, END, element(kind, "g"), task("a"), path("start", "g", "end"), path("g", "a", "end", when=when)
            )
            for kind, when in (
                ("exclusiveGateway", "${n > 1}"),
                ("inclusiveGateway", "${ok}"),
                ("parallelGateway", None),
            )
        ),
    ]
    shipped = [re.sub(r"(?s)<bpmndi:.*</bpmndi:BPMNDiagram>", "", file.read_text("utf-8")) for file in _examples()]
    camunda = 'xmlns:camunda="http://camunda.org/schema/1.0/bpmn" xmlns:baton'
    return [xml.decode().replace("xmlns:baton", camunda) for xml in small] + shipped


def _examples():
    return sorted((ROOT / "examples").rglob("*.bpmn"))


TARGETS = {
    "expressions": Target(_expression, _expression_seeds, "engine/expressions"),
    "templates": Target(_template, lambda: _vectors("template", "freemarker", "freemarker_more"), "engine/templates"),
    "cron": Target(_cron, lambda: [*_vectors("expression", "cron"), "30 15 * * 1-5", "@daily"], "engine/schedules"),
    "bpmn": Target(_diagram, _diagram_seeds, "engine/bpmn"),
    "sql": Target(_sql, lambda: _SQL_SEEDS, "engine/sql"),
}
