"""A total keeps every pass's share, and a pass that misses a node gives null."""

import pytest
import yaml

from batonflow.cli.variables import variables_for
from batonflow.definitions import read_folder
from batonflow.engine.bpmn import read_plan
from batonflow.engine.bpmn.reader import read_new_plan
from batonflow.engine.machine.shares import lacking_shares
from batonflow.engine.recorded_stubs import RecordedStubs
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.values import decode_json, encode_json
from tests.engine.driver import SERVICE, Engine, Fails

widths = pytest.mark.parametrize("width", [1, 3])


@pytest.fixture
def flow(tmp_path):
    def read(*steps):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump({"steps": decode_json(encode_json(steps))}, sort_keys=False))
        return read_folder(tmp_path).flows["job"]

    return read


class Work(Engine):
    """A request answers with its path's sum, a script does `script`, and both fail for the item `bad`."""

    def __init__(self, bad=None, script=lambda names: {"total": names["total"] + names["item"]}):
        super().__init__(self.answer)
        self.bad, self.script = bad, script

    def answer(self, path):
        if path == str(self.bad):
            raise Fails
        return sum(map(int, path.split("/")))

    def perform(self, assignment):
        if assignment.node_type != "script":
            return super().perform(assignment)
        if assignment.variables["item"] == self.bad:
            return self.report(assignment, "failed", error="refused")
        return self.report(assignment, "succeeded", outputs=self.script(assignment.variables))


def get(id="add", path="${item}", **sets):
    return {"id": id, "type": "http", "url": SERVICE + path} | ({"set": sets} if sets else {})


def loop(*steps, width=3, **fields):
    return {"id": "each", "for_each": [1, 2, 3], "width": width, "steps": list(steps), **fields}


def bash(source):
    return {"id": "add", "bash": source + ' >> "$BATONFLOW_OUTPUT"'}


ADDS = get(total="${total + result}")
ADDERS = {
    "child": {"id": "add", "call": "child"},
    "grandchild": {"id": "add", "call": "middle"},
    "script": bash('total=$((total + item)); echo "total=$total"'),
    "script, from the right": bash('total=$((item + total)); echo "total=$total"'),
}


def failed_at(flow, bad, step, width, total=0):
    engine = Work(bad).publish(flow(ADDS), "child").publish(flow({"call": "child"}), "middle")
    return engine.start(flow(loop(step, width=width)), total=total).expect("failed")


@widths
@pytest.mark.parametrize("bad", [1, 2])
@pytest.mark.parametrize("adder", ADDERS)
def test_completing_needs_the_share_of_a_child_or_script(flow, adder, bad, width):
    run = failed_at(flow, bad, ADDERS[adder], width, total=100)
    with pytest.raises(Conflict, match="total would lack this node's share"):
        run.act("complete", "add")
    [visit] = [each for each in run.step.run.open.values() if each.state == "failed"]
    assert list(lacking_shares(run.step.run, visit)) == ["total"]
    assert run.act("complete", "add", **{"total+": bad}).expect("succeeded").variables == {"total": 106}


@pytest.mark.parametrize("adder", ADDERS)
def test_the_total_that_one_pass_saw_does_not_replace_that_of_all(flow, adder):
    with pytest.raises(Conflict, match="began with total at 0, and it is 4 now"):
        failed_at(flow, 2, ADDERS[adder], 3).act("complete", "add", total=2)
    assert failed_at(flow, 2, ADDERS[adder], 1).act("complete", "add", total=3).variables["total"] == 6
    assert failed_at(flow, 2, ADDERS[adder], 3).act("skip", "add").variables["total"] == 4


def test_a_share_outlasts_a_rerun(flow):
    engine = Work(2).publish(flow(ADDS), "child")
    run = engine.start(flow(loop(ADDERS["child"], get("then", "0"))), total=0).act("complete", "add", **{"total+": 2})
    assert run.rerun("then").expect("succeeded").variables["total"] == 6


def test_other_passes_show_what_a_child_adds_to_further_down(flow):
    engine = Work(2).publish(flow(ADDS), "child").publish(flow(get(), {"call": "child"}), "middle")
    with pytest.raises(Conflict, match="total would lack"):
        engine.start(flow(loop(ADDERS["grandchild"])), total=0).act("complete", "add")


def test_a_node_that_adds_to_nothing_of_the_runs_needs_no_share(flow):
    engine = Work(2, lambda names: {}).publish(flow(ADDS), "child", total=0)
    engine.start(flow(loop(ADDERS["child"]))).act("complete", "add").expect("succeeded")
    engine.start(flow(loop(bash("echo $((total + item))"))), total=0).act("complete", "add").expect("succeeded")


def test_a_share_is_a_number_for_a_number_and_goes_only_with_complete(flow):
    run = failed_at(flow, 2, ADDS, 3)
    for action, given in [("retry", {"total+": 2}), ("complete", {"totl+": 2}), ("complete", {"total+": "x"})]:
        with pytest.raises(BadInput, match="share"):
            run.act(action, "add", **given)
    assert run.act("complete", "add", **{"total+": 2}).variables == {"total": 6}


@widths
def test_a_sum_through_another_output_of_the_node_adds_up(flow, width):
    xml = flow(loop(get(next="${total + result}", total="${next}"), width=width))
    assert not read_new_plan(xml, "job").warnings
    assert Work().start(xml, total=0).variables["total"] == 6
    assert Work(2).start(xml, total=0).act("complete", "add", result=2).variables["total"] == 6
    xml = flow(loop(get(next="${total + item}", total="${next}"), width=width))
    assert Work(2).start(xml, total=0).act("complete", "add").variables["total"] == 6


def test_also_in_children_that_run_at_once(flow):
    engine = Work().publish(flow(get(next="${total + result}", total="${next}")), "child")
    assert engine.start(flow(loop(ADDERS["child"])), total=0).variables["total"] == 6


LOST = {
    "two steps": [get(next="${total + result}"), {"set": {"total": "${next}"}}],
    "a task's work": [get(path="${total}/${item}", total="${result}")],
    "no sum": [get(next="${total * 2 + result}", total="${next}")],
    "a choice": [get(more="${result > total}", total="${more ? result : total}")],
    "a branch": [{"if": "${item > total}", "then": [{"set": {"total": "${item}"}}]}],
    "a group": [{"steps": [get(next="${total + result}")], "set": {"total": "${next}"}}],
    "an inner loop": [{"set": {"was": "${total}"}}, {"for_each": [1], "as": "n", "steps": [get(total="${was + n}")]}],
}


@pytest.mark.parametrize("body", LOST)
def test_a_lost_update_is_refused_and_fails_in_a_stored_version(flow, body):
    xml = flow(loop(*LOST[body]))
    with pytest.raises(BadInput, match="other passes"):
        read_new_plan(xml, "job")
    assert read_plan(xml).warnings
    assert "other passes" in Work().start(xml, total=0).expect("failed").step.run.error.message
    assert not read_new_plan(flow(loop(*LOST[body], width=1)), "job").warnings


@pytest.mark.parametrize(
    ("body", "sets"),
    [
        ([bash('echo "total=$(expr $total \\* $item)"')], "total"),
        ([bash('echo "next=$(expr $total \\* $item)"'), {"set": {"total": "${next}"}}], "next"),
        ([{"call": "child", "with": {"total": "${total}"}}], ""),
        ([{"call": "child", "set": {"total": "${result.total}"}}], ""),
    ],
)
def test_one_that_only_the_work_shows_fails_the_node(flow, body, sets):
    engine = Work(script=lambda names: {sets: names["total"] * names["item"]}).publish(flow(ADDS), "child")
    assert "other passes" in engine.start(flow(loop(*body)), total=5).expect("failed").step.run.error.message


@pytest.mark.parametrize(
    "body",
    [
        [get(n="${result}"), {"set": {"m": "${n}"}}, {"set": {"n": "${m}"}}],
        [bash('echo "n=$item"'), {"set": {"m": "${n + 1}"}}, {"set": {"n": "${m - 1}"}}],
        [{"set": {"m": "${n}"}}, {"set": {"m": "${item}"}}, {"set": {"n": "${m}"}}],
        [get(path="${n}", m="${result}", n="${item}")],
        [get(path="${n}/${item}", n="${max(n, result)}")],
        [{"if": "${n < 3}", "then": [{"set": {"n": 3}}]}],
        [{"set": {"n": "${item}"}}, get(path="${n}", n="${result}")],
        [get(n="${result}") | {"success": "${n >= 0}"}],
    ],
)
def test_a_name_that_a_pass_sets_afresh_is_not_refused(flow, body):
    xml = flow(loop(*body))
    assert not read_new_plan(xml, "job").warnings
    assert Work(script=lambda names: {"n": names["item"]}).start(xml, n=0).expect("succeeded").variables["n"] == 3


COLLECT = {"collect": {"got": "${r}"}}
SETTERS = {"task": get(r="${result}"), "script": bash('echo "r=$item"'), "call": {"id": "add", "call": "child"}}


def setting(flow, bad):
    return Work(bad, lambda names: {"r": names["item"]}).publish(flow(SETTERS["task"]), "child")


@widths
@pytest.mark.parametrize("setter", SETTERS)
def test_a_first_pass_that_misses_the_step_collects_null(flow, setter, width):
    step = SETTERS[setter]
    for body in (step | {"catch": []}, {"if": "${item > 1}", "then": [step]}, step):
        run = setting(flow, 1).start(flow(loop(body, width=width, **COLLECT)))
        if body is step:
            run.act("skip", "add")
        assert run.expect("succeeded").variables["got"] == [None, 2, 3]


@widths
def test_a_later_step_reads_null_after_a_caught_one(flow, width):
    body = SETTERS["task"] | {"catch": []}, {"id": "then", "set": {"r": "${r == null ? 0 : r}"}}
    run = Work(1).start(flow(loop(*body, width=width, **COLLECT)))
    assert run.variables["got"] == run.rerun("then").variables["got"] == [0, 2, 3]


@pytest.mark.parametrize("setter", SETTERS)
def test_a_mistyped_name_and_a_step_completed_without_its_value_still_fail(flow, setter):
    step = SETTERS[setter] | {"catch": []}
    setting(flow, 1).start(flow(loop(step, collect={"got": "${rr}"}))).expect("failed")
    setting(flow, 1).start(flow(loop(SETTERS[setter], **COLLECT))).act("complete", "add").expect("failed")


def test_null_on_the_command_line():
    texts = {"r": "null", "word": '"null"', "declared": "null"}
    read = variables_for("job", texts, lambda *_: {"parameters": ["declared"]})
    assert read == {"r": None, "word": "null", "declared": "null"}


@pytest.mark.parametrize("body", [*LOST, "a script"])
def test_a_childs_lost_update_fails_a_parallel_call(flow, body):
    steps = LOST.get(body, [bash('echo "total=$(expr $total \\* $item)"')])
    engine = Work().publish(flow(*steps), "child")
    run = engine.start(flow(loop(ADDERS["child"])), total=0).expect("failed")
    assert "would be lost" in run.step.run.error.message
    engine.start(flow(loop(ADDERS["child"], width=1)), total=0).expect("succeeded")
    engine.publish(flow({"call": "child"}), "middle")
    engine.start(flow(loop(ADDERS["grandchild"])), total=0).expect("failed")


def test_nor_is_its_share_dropped_by_completing(flow):
    engine = Work(1).publish(flow(*LOST["two steps"]), "child")
    run = engine.start(flow(loop(ADDERS["child"], width=1)), total=0)
    with pytest.raises(Conflict, match="total would lack"):
        run.act("complete", "add")
    assert run.act("complete", "add", total=1).variables["total"] == 6


def test_a_childs_scratch_name_is_no_lost_update(flow):
    child = flow(bash('echo "n=$item"'), {"set": {"m": "${n + 1}"}}, {"set": {"n": "${m - 1}"}})
    engine = Work(script=lambda names: {"n": names["item"]}).publish(child, "child")
    assert engine.start(flow(loop(ADDERS["child"])), n=0).expect("succeeded").variables["n"] == 3


def test_a_loop_with_no_id_is_not_taken_for_its_first_step(flow):
    run = Work().start(flow({"for_each": "missing", "steps": [get("pre")]}))
    assert run.step.run.error.message.startswith('loop "for each item" (for_each.pre): ')


def test_a_recorded_test_notes_which_reply_met_a_success_rule(flow):
    run = Work().start(flow(get("ask", "1") | {"success": "${result.body.ok}"}, get("plain", "1")))
    recorded = RecordedStubs(run.step.run, run.journal)
    assert (recorded.stubs["ask"][0].meets_rule, recorded.stubs["plain"][0].meets_rule) == (True, False)
    assert not recorded.notes


def test_scripts_on_parallel_branches_add_up(flow):
    branches = {"parallel": [ADDERS["script"], ADDERS["script"] | {"id": "more"}]}
    assert Work().start(flow(branches), total=100, item=1).variables["total"] == 102
    assert Work().start(flow(loop(branches)), total=100).variables["total"] == 112


def test_a_rerun_is_refused_if_another_branchs_error_would_cancel_its_node(flow):
    branches = {"parallel": [get("load", "1"), [get("check", "2"), {"fail": "breaks"}]]}
    run = Work(1).start(flow({"id": "group", "steps": [branches], "catch": {"breaks": []}})).expect("failed")
    with pytest.raises(Conflict, match="would stop it at once"):
        run.rerun("load")
