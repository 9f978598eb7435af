"""A pass that goes on without a node's variables never takes another pass's for them."""

import pytest
import yaml

from batonflow.definitions import read_folder
from batonflow.engine.bpmn.script_reads import script_reads
from batonflow.engine.machine import forgetting
from batonflow.engine.machine.snapshots import restore, write_snapshot
from batonflow.engine.machine.state import Run
from batonflow.schemas.values import decode_json, encode_json
from tests.engine.driver import SERVICE, Engine, Fails, request
from tests.support.diagrams import (
    chain,
    each,
    element,
    event_subprocess,
    extensions,
    on_message,
    path,
    subprocess,
    timer,
    with_messages,
)

CARDS = ["visa", "amex", "jcb"]
ADD = {"id": "add", "set": {"total": "${total + loaded}"}}
COLLECTS = {"collectInto": "counts", "collect": "${loaded}"}


def rows(path):
    if path == "load/amex":
        raise Fails
    return {"load/visa": 3, "load/jcb": 1}.get(path, 9)


def get(id, **sets):
    return {"id": id, "type": "http", "url": f"{SERVICE}{id}/${{item}}", "set": sets}


LOAD = get("load", loaded="${result}")


def loop(*steps, **fields):
    return {"id": "each", "for_each": CARDS, "collect": {"counts": "${loaded}"}, "steps": list(steps), **fields}


def caught(*steps):
    return (steps[0] if len(steps) == 1 else {"steps": list(steps)}) | {"catch": []}


class Scripts(Engine):
    """Every script sets `loaded` to what the service says."""

    def perform(self, assignment):
        if assignment.node_type != "script":
            return super().perform(assignment)
        try:
            loaded = self.service(f"load/{assignment.variables['item']}")
        except Fails:
            return self.report(assignment, "failed", error="refused")
        return self.report(assignment, "succeeded", outputs={"loaded": loaded})


@pytest.fixture
def flow(tmp_path):
    def read(*steps):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump({"steps": decode_json(encode_json(steps))}, sort_keys=False))
        return read_folder(tmp_path).flows["job"]

    return read


def figures(run):
    return run.status, run.variables.get("counts"), run.variables["total"]


RIGHT = "succeeded", [3, None, 1], 4
SCRIPT = {"id": "load", "bash": 'loaded=$(wc -l < "$item"); echo "loaded=$loaded" >> "$BATONFLOW_OUTPUT"'}
STORED = {"id": "load", "type": "script", "language": "bash", "snippet": "load"}
BODIES = {
    "task": [caught(LOAD)],
    "script": [caught(SCRIPT)],
    "stored script": [caught(STORED)],
    "call": [caught({"call": "child"})],
    "group": [caught(LOAD, {**get("tell"), "url": SERVICE + "tell/${loaded}"})],
    "script in a group": [caught(SCRIPT, {"set": {"twice": "${loaded * 2}"}})],
    "not reached": [caught(get("load", n="${result}"), {"set": {"loaded": "${n}"}})],
    "in a branch": [caught({"if": "${true}", "then": [LOAD]}, get("tell"))],
    "inner loop": [caught({"id": "inner", "for_each": [1], "as": "n", "steps": [LOAD]})],
    "parallel inner loop": [{"id": "inner", "for_each": [1], "as": "n", "width": 2, "steps": [caught(LOAD)]}],
    "revised": [caught(LOAD, {"set": {"loaded": "${loaded * 1}"}})],
}


@pytest.mark.parametrize("body", BODIES)
def test_a_caught_error_leaves_null_also_in_a_rerun(flow, body):
    engine = Scripts(rows).publish(flow(LOAD), "child")
    run = engine.start(flow(loop(*BODIES[body], ADD)), total=0)
    assert figures(run) == RIGHT
    assert figures(rerun := run.rerun("add")) == RIGHT
    assert figures(rerun.rerun("add")) == RIGHT


def test_a_rerun_knows_what_a_script_set_in_a_pass_that_it_keeps_whole(flow):
    engine = Scripts(lambda path: 5 if path == "load/amex" else rows(path))
    run = engine.start(flow(loop({"if": "${item == 'amex'}", "then": [get("ask")]}, caught(SCRIPT), ADD)), total=0)
    engine.service = rows
    assert figures(run.rerun("ask")) == RIGHT


def test_a_kept_failure_clears_what_a_repeated_pass_has_left(flow):
    engine = Engine(rows)
    body = {"if": "${item == 'visa' && again}", "then": [{"set": {"loaded": 3}}]}
    load = {**LOAD, "url": SERVICE + "load/amex"}
    run = engine.start(flow(loop(caught(load), get("ask"), body, ADD)), total=0, loaded=None, again=False)
    assert figures(run.rerun("ask", again=True)) == ("succeeded", [3, None, None], 3)


def test_a_parallel_pass_finds_the_first_value(flow):
    assert figures(Engine(rows).start(flow(loop(caught(LOAD), ADD, width=3)), total=0, loaded=None)) == RIGHT


@pytest.mark.parametrize("width", [1, 3])
def test_an_earlier_loops_value_is_another_items(flow, width):
    first = {"id": "first", "for_each": [1, 2], "width": width, "steps": [{"set": {"loaded": 50}}]}
    run = Engine(rows).start(flow(first, loop(caught(LOAD), ADD, for_each=["amex"])), total=0)
    assert figures(run) == ("succeeded", [None], 0)


def test_a_timeout_leaves_null_after_a_snapshot_that_has_forgotten_the_writer(flow, monkeypatch):
    monkeypatch.setattr(forgetting, "FEWEST_VISITS", 0)
    monkeypatch.setattr(forgetting, "LATEST_KEPT", 0)
    wait = {"receive": "rows", "key": "${item}", "timeout": "PT1M", "set": {"loaded": "${result.n}"}}
    engine = Engine(reloads=False)
    run = engine.start(flow(loop(caught(wait), ADD, for_each=["a", "b", "c", "d"])), total=0)
    for number, key in enumerate("abc", 1):
        engine.send("rows", key, n=number)
    before = run.step.run
    assert forgetting.forget_visits(before)
    run.step.run = Run(before.id, before.plan, before.spec, before.created_at)
    restore(run.step.run, decode_json(encode_json(write_snapshot(before, lambda value: None))), {})
    assert figures(run.after(1)) == ("succeeded", [1, 2, 3, None], 6)


@pytest.mark.parametrize(
    "body",
    [
        caught({**LOAD, "headers": {"After": "${loaded}"}}),
        caught(get("load", loaded="${result > 0 ? result : loaded}")),
        caught(get("load", before="${loaded}", loaded="${result}")),
        caught({**get("ask"), "url": SERVICE + "ask/${loaded}"}, LOAD),
        caught({**SCRIPT, "bash": 'echo "loaded=$(next "$loaded")" >> "$BATONFLOW_OUTPUT"'}),
        caught({**STORED, "args": "${loaded}"}),
        caught({"call": "child", "with": {"after": "${loaded}"}}),
    ],
)
def test_a_cursor_stays(flow, body):
    run = Scripts(rows).publish(flow(LOAD), "child").start(flow(loop(body, ADD)), total=0, loaded=0)
    assert figures(run) == ("succeeded", [3, 3, 1], 7)


def test_a_total_and_a_flag_outlast_a_group_that_is_cut_short(flow):
    flag = {"if": "${loaded > 2}", "then": [{"set": {"any_big": True}}]}
    login = {"if": "${loopCounter == 0}", "then": [get("login", token="${result}")]}
    run = Engine(rows).start(flow(loop(caught(login, LOAD, ADD, flag))), total=0)
    assert (figures(run), run.variables["any_big"], run.variables["token"]) == (RIGHT, True, 9)


def test_a_loop_that_an_error_ends_shows_how_far_it_got(flow):
    run = Engine(rows).start(flow(caught(loop(LOAD, {"set": {"done": "${item}"}}))))
    assert (run.status, run.variables["done"]) == ("succeeded", "visa")


def test_the_null_does_not_replace_the_next_childs_default(flow):
    engine = Engine(rows).publish(flow({**get("ask"), "url": SERVICE + "ask/${loaded}"}, LOAD), "child", loaded=8)
    assert figures(engine.start(flow(loop(caught({"call": "child"}), ADD)), total=0)) == RIGHT
    assert engine.sent.count("ask/8") == 3


def test_a_person_decides_whether_a_stored_script_was_adding(flow):
    run = Scripts(rows).start(flow(loop(caught(STORED), ADD)), total=0, loaded=0)
    assert run.status == "failed"
    assert "the loaded that a script set in another pass" in run.step.run.error.message
    assert figures(run.act("retry", "load.catch", loaded=None)) == RIGHT


def test_a_branch_that_is_not_taken_gives_null_to_collect_and_keeps_its_variable(flow):
    body = {"if": "${item == 'visa'}", "then": [LOAD]}
    run = Engine(rows).start(flow(loop(body)))
    assert (run.variables["counts"], run.variables["loaded"]) == ([3, None, None], 3)
    run = Engine(rows).start(flow(loop({"if": "${loaded == 0}", "then": [LOAD]})), loaded=0)
    assert run.variables["counts"] == [3, 3, 3]
    run = Engine(rows).start(flow(loop({**body, "then": [LOAD, ADD]}, collect={"counts": "${total}"})), total=0)
    assert run.variables["counts"] == [3, 3, 3]


def drawn(*nodes, inside="", loop=None):
    """The pass's last node is outside the subprocess that has these."""
    add = request("add", outputs={"total": "${total + loaded}"})
    work = subprocess("work", *nodes, inside=inside)
    return chain(subprocess("each", work, add, loop=loop or each("cards", sequential=True, **COLLECTS)))


DRAWN_LOAD = request("load", "load/${item}", {"loaded": "${result}"})
ON_ERROR = element("boundaryEvent", "failed", "<errorEventDefinition/>", attachedToRef="load")


def test_an_interrupting_event_subprocess():
    handler = event_subprocess("handler", "<errorEventDefinition/>", request("tell"))
    run = Engine(rows).start(drawn(DRAWN_LOAD, inside=handler), cards=CARDS, total=0)
    assert figures(run) == figures(run.rerun("add")) == figures(run.rerun("tell")) == RIGHT


def test_a_terminate_end():
    stop = element("endEvent", "stop", "<terminateEventDefinition/>")
    inside = stop + element("boundaryEvent", "failed", "<errorEventDefinition/>", attachedToRef="ask")
    load = request("load", "load/${item}", {"loaded": "${result}"})
    xml = drawn(request("ask", "load/${item}"), load, inside=inside + path("failed", "stop"))
    run = Engine(rows).start(xml, cards=CARDS, total=0)
    assert figures(run) == figures(run.rerun("add")) == RIGHT


@pytest.mark.parametrize("outputs", [None, {"loaded": "${result.loaded}"}])
def test_the_losing_event_of_a_gateway(outputs):
    came = element("intermediateCatchEvent", "came", extensions(None, outputs), on_message("rows"))
    late = element("intermediateCatchEvent", "late", timer("PT1M")) + path("race", "late", "work_end")
    engine = Engine()
    xml = with_messages(drawn(element("eventBasedGateway", "race"), came, inside=late), rows="${item}")
    run = engine.start(xml, cards=CARDS, total=0)
    engine.send("rows", "visa", loaded=3)
    run.after(1)
    engine.send("rows", "jcb", loaded=1)
    assert figures(run) == figures(run.rerun("add")) == RIGHT


def test_a_standard_loop_keeps_the_last_tries_value():
    load = request("load", "load/${cards[loopCounter]}", {"loaded": "${result}"})
    xml = drawn(
        load, inside=ON_ERROR + path("failed", "work_end"), loop='<standardLoopCharacteristics loopMaximum="3"/>'
    )
    assert figures(Engine(rows).start(xml, cards=CARDS, total=0)) == ("succeeded", None, 7)


@pytest.mark.parametrize(
    ("language", "source", "reads"),
    [
        ("bash", 'n=$(wc -l < f); echo "n=$n"', False),
        ("bash", "# sets $n\nread -r n < f\necho n=${n}", False),
        ("bash", 'n=$(next "$n")', True),
        ("bash", 'echo "n=${n:-0}1"', True),
        ("bash", 'echo "n=$(( x > n ? x : n ))"', True),
        ("bash", "n=$(( (x * (y + 1)) * n ))", True),
        ("bash", 'n=1; n=$((n * x)); echo "n=$n"', False),
        ("bash", 'echo "a=$((x)) n=$((x * 2))"', False),
        ("bash", 'if [ $x = 2 ]; then\n  n=1\nfi\necho "n=$n"', True),
        ("bash", 'if a; then n=1; elif b; then m=1; else n=3; fi; echo "n=$n"', True),
        ("bash", 'if a; then n=1; elif b; then n=2; else n=3; fi; echo "n=$n"', False),
        ("bash", 'if a; then n=1; echo "n=$n"; fi', False),
        ("bash", 'n=0\nif a; then n=1; fi; echo "n=$n"', False),
        ("bash", 'test -e f && n=1\necho "n=$n"', True),
        ("bash", 'cd in && n=$(ls) && echo "n=$n"', False),
        ("bash", 'case $x in\n a) n=1 ;;\n b) n=2 ;;\nesac\necho "n=$n"', True),
        ("bash", 'case $x in\n a) n=1 ;;\n *) n=2 ;;\nesac\necho "n=$n"', False),
        ("bash", 'while read -r n; do echo "n=$n"; done < f', False),
        ("bash", 'x=$(jq -r .n "$BATONFLOW_INPUT")', True),
        ("python", 'n = len(rows)\nout["n"] = n', False),
        ("python", 'after = os.environ.get("n")', True),
        ("python", 'after = json.load(open(os.environ["BATONFLOW_INPUT"]))["n"]', True),
        ("groovy", 'execution.setVariable("n", rows.size())', False),
        ("groovy", 'def n = 1\nexecution.setVariable("n", n)', False),
        ("groovy", 'execution.setVariable("n", next(n))', True),
        ("powershell", "$after = $env:n", True),
        ("cmd", "set n=1\necho n=%n%", False),
    ],
)
def test_what_a_script_reads(language, source, reads):
    assert ("n" in script_reads(source, language)) == reads
