"""What the passes of a loop see of each other, and what a person can do about one that has failed."""

import pytest

from batonflow.engine.bpmn import read_plan
from batonflow.engine.machine import tasks
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.tasks import TaskResult
from tests.engine.driver import Engine, Fails, Hangs, request
from tests.support.diagrams import START, call, chain, diagram, each, element, local, path, script, subprocess, task

CLIENTS = ["ann", "bob", "cy"]
BALANCES = {"ann": 1, "bob": 20, "cy": 300}
GET = request("get", "get/${client}", {"balance": "${result}"})
SEND = request("send", "send/${client}/${balance}")
RIGHT = ["send/ann/1", "send/bob/20", "send/cy/300"]
seeds = pytest.mark.parametrize("seed", range(5))
both_kinds = pytest.mark.parametrize("sequential", [False, True])


def bank(path):
    if "bad" in path:
        raise Fails
    return BALANCES.get(path.removeprefix("get/"))


def sends(engine):
    return [path for path in engine.take_sent() if path.startswith("send")]


def per_client(*nodes, sequential=False, extra="", **options):
    return subprocess("each", *nodes, loop=each("${clients}", "client", sequential, **options), extra=extra)


@seeds
def test_a_parallel_pass_sees_its_own_writes_and_the_loop_leaves_the_last(seed):
    engine = Engine(bank, seed)
    run = engine.start(chain(per_client(GET, SEND)), clients=CLIENTS, balance=0)
    assert (sends(engine), run.status, run.variables["balance"]) == (RIGHT, "succeeded", 300)


@seeds
def test_a_pass_that_sets_nothing_sees_the_value_from_outside(seed):
    engine = Engine(bank, seed)
    sets = task("set", outputs={"balance": "${50}"}) + path("pick", "set", "send")
    choice = element("exclusiveGateway", "pick", default="pick-send") + path("pick", "send")
    inside = element("startEvent", "s") + path("s", "pick") + choice + SEND
    inside += sets.replace(path("pick", "set"), path("pick", "set", when="${client == 'ann'}"))
    engine.start(chain(element("subProcess", "each", each("${clients}", "client"), inside)), clients=CLIENTS, balance=0)
    assert sends(engine) == ["send/ann/50", "send/bob/0", "send/cy/0"]


@seeds
def test_running_values_add_up_and_a_pass_sees_only_its_own_share(seed):
    engine = Engine(bank, seed)
    outputs = {
        "total": "${total + balance}",
        "richest": "${balance > most ? client : richest}",
        "most": "${balance > most ? balance : most}",
    }
    again = task("again", outputs={"total": "${total + 1000}"})
    flow = chain(per_client(GET, task("add", outputs=outputs), again, request("send", "send/${client}/${total}")))
    run = engine.start(flow, clients=["bob", "cy", "ann"], total=0, most=0, richest="")
    assert sends(engine) == ["send/ann/1001", "send/bob/1020", "send/cy/1300"]
    assert [run.variables[name] for name in ("total", "most", "richest")] == [3321, 300, "cy"]


@seeds
def test_a_sum_that_a_pass_began_itself_stays_its_own(seed):
    engine = Engine(bank, seed)
    lines = task("line", outputs={"sum": "${sum + balance * n}", "all": "${all + 1}"}, loop=each("${ns}", "n"))
    flow = per_client(GET, task("zero", outputs={"sum": "${0}"}), lines, request("send", "send/${client}/${sum}"))
    run = engine.start(chain(flow), clients=CLIENTS, ns=[1, 2], sum=7, all=0)
    assert (sends(engine), run.variables["all"]) == (["send/ann/3", "send/bob/60", "send/cy/900"], 6)


def test_a_completion_condition_sees_the_running_value_of_all_passes():
    loop = each("${items}", width=1).replace("/>", "><completionCondition>${total >= 3}</completionCondition>")
    loop += "</multiInstanceLoopCharacteristics>"
    run = Engine().start(chain(task("add", outputs={"total": "${total + 1}"}, loop=loop)), items=[0] * 9, total=0)
    assert run.variables["total"] == 3


def test_sequential_passes_see_earlier_ones():
    engine = Engine(bank)
    engine.start(chain(per_client(SEND, GET, sequential=True)), clients=CLIENTS, balance=0)
    assert sends(engine) == ["send/ann/0", "send/bob/1", "send/cy/20"]


@both_kinds
def test_an_input_parameter_is_a_local_that_nodes_inside_can_set(sequential):
    engine = Engine(bank)
    flow = per_client(GET, SEND, sequential=sequential, extra=local("balance", "${0}"))
    run = engine.start(chain(flow), clients=CLIENTS)
    assert (sends(engine), "balance" in run.variables) == (RIGHT, False)


def test_a_scripts_local_goes_on_with_its_token_alone():
    def hang_first(path):
        if path.startswith("set"):
            raise Hangs

    engine, fork = Engine(hang_first), element("parallelGateway", "fork")
    branches = [
        request(f"set{n}") + request(f"use{n}", f"use{n}/${{x}}") + path("fork", f"set{n}", f"use{n}") for n in "12"
    ]
    run = engine.start(diagram(START, fork, path("start", "fork"), *branches))
    for assignment in engine.hanging.values():
        report = TaskResult(
            run.id, assignment.visit, engine.executor, assignment.claim, "succeeded", locals={"x": assignment.node_id}
        )
        run.feed(tasks.on_result, report)
    engine.play()
    assert (engine.take_sent()[2:], run.variables) == (["use1/set1", "use2/set2"], {})


def test_an_output_sees_those_before_it():
    outputs = {"fee": "${item * 10}", "total": "${total + fee}"}
    for sequential in (False, True):
        flow = chain(task("add", outputs=outputs, loop=each("${items}", sequential=sequential)))
        assert Engine().start(flow, items=[1, 2, 3], total=0, fee=0).variables["total"] == 60
    assert Engine().start(chain(task("add", outputs=outputs)), item=2, total=0, fee=0).variables["total"] == 20


def test_an_error_boundary_on_the_loop_sees_the_pass_that_threw():
    def slow_but_bob(path):
        if path.startswith("send"):
            raise Fails if "bob" in path else Hangs
        return bank(path)

    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="each")
    handler = caught + request("tell", "tell/${balance}") + path("caught", "tell")
    send = request("send", "send/${client}", onUnknown="fail")
    engine = Engine(slow_but_bob, seed=3)
    engine.start(chain(per_client(GET, send), extra=handler), clients=CLIENTS)
    assert "tell/20" in engine.sent


@pytest.mark.parametrize(
    ("left", "right", "warned"),
    [
        (task("a", outputs={"x": "1"}), task("b", outputs={"x": "2"}), True),
        (subprocess("a", task("in", outputs={"x": "1"})), task("b", outputs={"x": "${x + 1}"}), True),
        (call("a"), call("b"), True),
        (task("a", outputs={"x": "1"}), task("b", outputs={"y": "2"}), False),
        (task("a", outputs={"x": "${x + 1}"}), task("b", outputs={"x": "${x + 1}"}), False),
        (call("a"), call("b", outputs={"y": "${result.y}"}), False),
    ],
)
def test_parallel_branches_that_set_one_name_get_a_warning(left, right, warned):
    def flow(tag):
        gateways = element(tag, "fork") + element(tag, "join")
        when = "${x > 1}" if tag == "exclusiveGateway" else None
        flows = (
            path("start", "before", "fork")
            + path("fork", "a", "join", when=when)
            + path("fork", "b", "join", when=when)
        )
        around = task("before", outputs={"x": "0"}) + task("after", outputs={"x": "0"}) + path("join", "after")
        return read_plan(diagram(START, gateways, left, right, around, flows))

    assert ["parallel branch" in problem.cause for problem in flow("parallelGateway").warnings] == [True] * warned
    assert flow("exclusiveGateway").warnings == []


@seeds
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_failed_pass_frees_its_place_and_waits_for_one_when_retried(seed, wrapped):
    engine, loop = Engine(bank, seed), each("${targets}", "to", width=2)
    node = subprocess("each", request("send", "${to}"), loop=loop) if wrapped else request("send", "${to}", loop=loop)
    run = engine.start(chain(node), targets=["bad1", "bad2", "a", "bad3", "bad4", "b"])
    assert (engine.take_sent(), run.status) == (["a", "b", "bad1", "bad2", "bad3", "bad4"], "failed")
    failed = [visit for visit in run.visits("send") if visit["state"] == "failed"]
    assert [visit["item"] for visit in failed] == ["to bad1", "to bad2", "to bad3", "to bad4"]
    assert ", for to bad1: refused" in failed[0]["error"]

    engine.service = lambda path: None
    assert (run.act("resume").status, len(engine.sent), engine.most_at_once) == ("succeeded", 4, 2)


def test_a_failed_pass_stops_a_sequential_loop():
    engine = Engine(bank)
    engine.start(chain(request("send", "${to}", loop=each("${targets}", "to", True))), targets=["bad", "a"])
    assert engine.sent == ["bad"]


@both_kinds
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("how", ["retry", "resume", "set"])
def test_a_pass_can_be_given_its_item(sequential, wrapped, how):
    engine, loop = Engine(bank), each("${targets}", "to", sequential)
    node = subprocess("each", request("send", "${to}"), loop=loop) if wrapped else request("send", "${to}", loop=loop)
    run = engine.start(chain(node), targets=["a", "bad", "b"])
    if how == "set":
        run.act("set_variables", to="good").act("resume")
    else:
        run.act(how, "send" if how == "retry" else None, to="good")
    assert (engine.take_sent(), run.status, "to" in run.variables) == (["a", "b", "bad", "good"], "succeeded", False)


def test_one_value_for_several_passes_own_is_refused():
    engine = Engine(bank)
    run = engine.start(chain(request("send", "${to}", loop=each("${targets}", "to"))), targets=["bad1", "bad2"])
    with pytest.raises(Conflict, match="Choose one"):
        run.act("retry", "send", to="good")
    run.act("retry", "send", visit=run.visits("send")[1]["visit"], to="good")
    assert run.states("send") == ["failed", "succeeded"]


def test_a_correction_reaches_a_passs_own_variable_and_locals_made_from_variables():
    engine = Engine(lambda path: "bad" if path == "get/bob" else bank(path))
    run = engine.start(chain(per_client(GET, SEND)), clients=CLIENTS)
    assert [visit["locals"] for visit in run.visits("send") if visit["error"]] == [{"balance": "bad", "client": "bob"}]
    assert (run.act("retry", "send", balance=20).status, engine.sent[-1]) == ("succeeded", "send/bob/20")

    inner = subprocess("sub", request("send", "${copy}"), extra=local("copy", "${to}"))
    assert engine.start(chain(inner), to="bad").act("resume", to="good").status == "succeeded"
    own = request("send", "${to}").replace("<extensionElements>", local("to", "${to}!")[:-20], 1)
    run = engine.start(chain(own), to="bad").act("resume", to="good")
    assert (engine.sent[-1], run.variables) == ("good%21", {"to": "good"})


def test_a_corrected_list_is_used_or_refused():
    engine = Engine(bank)
    flow = chain(request("send", "${to}", loop=each("${targets}", "to", True)))
    run = engine.start(flow, targets=["a", "bad", "bad"])
    with pytest.raises(Conflict, match="its pass for to a has begun"):
        run.act("resume", targets=["z", "b", "c"])
    run.act("set_variables", targets=["z", "b", "c"])
    with pytest.raises(Conflict, match="has begun"):
        run.act("resume")
    assert (run.act("resume", targets=["a", "b", "c", "d"]).status, engine.sent) == (
        "succeeded",
        ["a", "bad", "b", "c", "d"],
    )


@both_kinds
def test_a_failed_pass_can_be_given_its_result(sequential):
    loop = each("${clients}", "client", sequential, collectInto="all", collect="${result}")
    flow = chain(request("get", "get/${client}", {"total": "${total + result}"}, loop))
    run = Engine(bank).start(flow, clients=["ann", "bad", "cy"], total=0)
    with pytest.raises(Conflict, match="Give it the variable result, or skip"):
        run.act("complete", "get")
    run.act("complete", "get", result=20)
    assert (run.variables["all"], run.variables["total"], "result" in run.variables) == ([1, 20, 300], 321, False)


@both_kinds
def test_a_failed_pass_can_be_given_its_outputs(sequential):
    loop = each("${clients}", "client", sequential, collectInto="all", collect="${fee}")
    flow = chain(request("get", "get/${client}", {"fee": "${result}", "total": "${total + fee}"}, loop))
    run = Engine(bank).start(flow, clients=["ann", "bad", "cy"], total=0)
    with pytest.raises(Conflict, match="Give it the variable fee"):
        run.act("complete", "get")
    run.act("complete", "get", fee=20)
    assert (run.variables["all"], run.variables["total"]) == ([1, 20, 300], 321)


def test_a_skipped_node_does_not_leave_the_last_passs_output():
    engine = Engine(bank)
    send = request("send", "send/${client == 'bad' ? 'x' : client}/${balance == null ? 'none' : balance}")
    engine.start(chain(per_client(GET, send, sequential=True)), clients=["ann", "bad"]).act("skip", "get")
    assert sends(engine) == ["send/ann/1", "send/x/none"]


class Setting(Engine):
    """A script or query sets the balance of the next client, and fails for the second."""

    def __init__(self):
        super().__init__(bank)
        self.balances = iter([1, None, 300])

    def perform(self, assignment):
        if assignment.node_type == "http":
            return super().perform(assignment)
        if balance := next(self.balances):
            return self.report(assignment, "succeeded", outputs={"balance": balance})
        return self.report(assignment, "failed", error="refused")


SEND_OR_NONE = request("send", "send/${client}/${balance == null ? 'none' : balance}")


@pytest.mark.parametrize("action", ["skip", "complete"])
def test_a_script_is_not_passed_with_the_last_passs_value(action):
    engine = Setting()
    run = engine.start(chain(per_client(script("get", "true"), SEND_OR_NONE, sequential=True)), clients=CLIENTS)
    with pytest.raises(Conflict, match="the balance that the script set"):
        run.act(action, "get")
    run.act(action, "get", balance=20)
    assert sends(engine) == RIGHT


def test_a_skipped_query_does_not_leave_the_last_passs_variables():
    engine = Setting()
    get = task(
        "get", "sql", {"connection": "db", "sql": "select 1 as balance", "shape": "row", "set_variables": "true"}
    )
    engine.start(chain(per_client(get, SEND_OR_NONE, sequential=True)), clients=CLIENTS).act("skip", "get")
    assert sends(engine) == ["send/ann/1", "send/bob/none", "send/cy/300"]


def test_a_skipped_call_does_not_leave_the_last_childs_variables():
    engine = Engine(bank).publish(chain(GET, job="child"), "child")
    send = request("send", "send/${loopCounter}/${balance == null ? 'none' : balance}")
    engine.start(chain(per_client(call("ask"), send, sequential=True)), clients=["ann", "bad"]).act("skip", "ask")
    assert sends(engine) == ["send/0/1", "send/1/none"]


def test_a_skipped_inner_loop_does_not_leave_the_last_passs_list():
    engine = Engine()
    inner = task("lines", loop=each("${client}", "n", collectInto="all", collect="${n}"))
    send = request("send", "send/${loopCounter}/${all == null ? 'none' : all[0]}")
    engine.start(chain(per_client(inner, send, sequential=True)), clients=[[7], None]).act("skip", "lines")
    assert sends(engine) == ["send/0/7", "send/1/none"]


@seeds
def test_a_sum_of_running_values_takes_each_passs_own_share(seed):
    lines = task("line", outputs={"subtotal": "${subtotal + balance * n}"}, loop=each("${ns}", "n"))
    flow = chain(per_client(GET, lines, task("add", outputs={"total": "${total + subtotal}"})))
    run = Engine(bank, seed).start(flow, clients=CLIENTS, ns=[1, 2], subtotal=0, total=0)
    assert run.variables["total"] == 963


@both_kinds
def test_a_skipped_node_does_not_leave_the_value_of_an_earlier_loop(sequential):
    engine = Engine(bank)
    first = request("first", "get/${client}", {"balance": "${result}"}, each("${earlier}", "client", sequential))
    send = request("send", "send/${balance == null ? 'none' : balance}")
    flow = chain(first, per_client(GET, send, sequential=sequential))
    engine.start(flow, earlier=CLIENTS, clients=["bad"]).act("skip", "get")
    assert sends(engine) == ["send/none"]


def test_nor_that_of_the_last_time_round():
    engine = Engine(bank)
    get = request("get", "get/${clients[n]}", {"balance": "${result}"})
    send = request("send", "send/${n}/${balance == null ? 'none' : balance}", {"n": "${n + 1}"})
    flows = path("start", "get", "send") + path("send", "get", when="${n < 2}")
    engine.start(diagram(START, get, send, flows), clients=["ann", "bad"], n=0).act("skip", "get")
    assert sends(engine) == ["send/0/1", "send/1/none"]


def test_a_skipped_node_leaves_a_parallel_pass_the_value_from_outside():
    engine = Engine(bank)
    send = request("send", "send/${loopCounter}/${balance}")
    engine.start(chain(per_client(GET, send)), clients=["ann", "bad"], balance=0).act("skip", "get")
    assert sends(engine) == ["send/0/1", "send/1/0"]


@both_kinds
@pytest.mark.parametrize("share", ["result", "balance"])
def test_a_completed_node_adds_its_share_or_is_refused(sequential, share):
    outputs = {"balance": "${result}", "total": f"${{total + {share}}}", "count": "${count + 1}"}
    flow = chain(per_client(request("get", "get/${client}", outputs), sequential=sequential))
    run = Engine(bank).start(flow, clients=["ann", "bad", "cy"], total=0, count=0)
    with pytest.raises(Conflict, match=f"total would lack this node's share. Give it the variable {share}"):
        run.act("complete", "get")
    run.act("complete", "get", **{share: 20})
    assert (run.status, run.variables["total"], run.variables["count"]) == ("succeeded", 321, 3)


def test_a_skipped_subprocess_does_not_leave_what_its_nodes_set_in_the_last_pass():
    engine = Engine(bank)
    inner = subprocess("inner", GET, task("add", outputs={"total": "${total + balance}"}))
    flow = chain(per_client(element("userTask", "ok"), inner, SEND_OR_NONE, sequential=True))
    run = engine.start(flow, clients=["ann", "bob"], total=0).act("complete", "ok")
    run.act("hold", "inner").act("complete", "ok").act("skip", "inner")
    assert (sends(engine), run.variables["total"]) == (["send/ann/1", "send/bob/none"], 1)


@pytest.mark.parametrize("throws", [False, True])
def test_a_rerun_that_a_kept_pass_would_stop_at_once_is_refused(throws):
    out = element("endEvent", "out", '<errorEventDefinition errorRef="x"/>' if throws else "")
    loop = each("${clients}", "client").replace("/>", "><completionCondition>${client == 'bob'}</completionCondition>")
    nodes = element("userTask", "ok"), element("exclusiveGateway", "pick", default="pick-send"), request("send")
    inside = out + path("pick", "out", when="${client == 'bob'}")
    host = subprocess("each", *nodes, loop=loop + "</multiInstanceLoopCharacteristics>", inside=inside)
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="each")
    engine = Engine()
    run = engine.start(chain(host, extra=caught), clients=["ann", "bob"]).act("complete", "ok").act("complete", "ok")
    assert (run.status, sends(engine)) == ("succeeded", ["send"])
    with pytest.raises(Conflict, match="the pass for client bob ended the loop"):
        run.rerun("send")
