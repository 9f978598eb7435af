"""A rerun behaves as the first run rewound to the chosen node."""

import pytest

from batonflow.schemas.errors import Conflict
from tests.engine.driver import Engine, request
from tests.engine.test_passes import CLIENTS, GET, RIGHT, SEND, bank, both_kinds, per_client
from tests.support.diagrams import START, call, chain, diagram, each, element, path, task, timer


@both_kinds
def test_each_pass_gets_its_own_kept_values_also_in_a_rerun_of_a_rerun(sequential):
    engine = Engine(bank)
    run = engine.start(chain(per_client(GET, SEND, sequential=sequential)), clients=CLIENTS)
    for _ in range(2):
        engine.take_sent()
        run = run.rerun("send")
        assert (engine.take_sent(), run.status) == (RIGHT, "succeeded")


@both_kinds
def test_a_sum_of_kept_and_repeated_shares_is_right(sequential):
    engine = Engine(bank)
    kept, fee = task("kept", outputs={"total": "${total + balance}"}), task("fee", outputs={"total": "${total + rate}"})
    run = engine.start(chain(per_client(GET, kept, fee, sequential=sequential)), clients=CLIENTS, total=0, rate=1000)
    assert (run.variables["total"], run.rerun("fee", rate=2000).variables["total"]) == (3321, 6321)


def test_a_kept_value_that_was_built_on_a_repeated_one_is_refused():
    kept, again = (task(id, outputs={"log": f"${{log}}{id} "}) for id in ("kept", "again"))
    run = Engine().start(chain(per_client(kept, again, sequential=True)), clients=CLIENTS, log="")
    with pytest.raises(Conflict, match="Rerun from an earlier node"):
        run.rerun("again")
    assert run.rerun("kept").variables == run.variables


@both_kinds
def test_a_corrected_list_is_refused_where_passes_are_kept(sequential):
    engine = Engine(bank)
    flow = chain(per_client(GET, SEND, sequential=sequential), request("close", "${then}"))
    run = engine.start(flow, clients=CLIENTS, then="bad")
    with pytest.raises(Conflict, match="the list of the loop each was corrected"):
        run.rerun("send", clients=["cy", "ann"])
    with pytest.raises(Conflict, match="each pass of the loop has a value of its own"):
        run.rerun("send", balance=5)
    with pytest.raises(Conflict, match="a loop's item"):
        run.rerun("send", client="dan")
    run.act("set_variables", clients=["cy", "ann"], then="good")
    with pytest.raises(Conflict, match="was corrected"):
        run.rerun("send")
    engine.take_sent()
    assert (run.rerun("each").status, engine.take_sent()[3:]) == ("succeeded", ["send/ann/1", "send/cy/300"])


def test_a_list_that_a_later_node_changed_is_as_it_was():
    engine = Engine(bank)
    run = engine.start(
        chain(per_client(GET, SEND), task("clear", outputs={"clients": "${none}"})), clients=CLIENTS, none=[]
    )
    engine.take_sent()
    run.rerun("send")
    assert engine.take_sent() == RIGHT


@both_kinds
def test_a_correction_stays_with_its_pass(sequential):
    engine = Engine(lambda path: "bad" if path == "get/bob" else bank(path))
    run = engine.start(chain(per_client(GET, SEND, sequential=sequential)), clients=CLIENTS).act("resume", balance=20)
    engine.take_sent()
    run.rerun("send").rerun("send")
    assert engine.take_sent() == sorted(RIGHT * 2)

    run = engine.start(chain(request("send", "${to}", loop=each("${all}", "to", sequential))), all=["a", "bad"])
    run.act("resume", to="good")
    engine.take_sent()
    assert (run.rerun("send").status, engine.take_sent()) == ("succeeded", ["a", "good"])


def test_a_given_value_replaces_a_kept_one():
    engine = Engine(bank)
    engine.start(chain(GET, SEND), client="ann").rerun("send", balance=9)
    assert engine.sent[-1] == "send/ann/9"


def test_the_chosen_node_does_not_see_what_another_branch_set_later():
    engine, wait = Engine(), element("intermediateCatchEvent", "wait", timer("PT1M"))
    nodes = request("read", "${x}") + wait + task("set", outputs={"x": "late"})
    run = engine.start(diagram(START, nodes, path("start", "wait", "set"), path("start", "read")), x="early")
    engine.advance(minutes=1)
    assert (run.rerun("read").variables, engine.sent) == ({"x": "late"}, ["early", "early"])


def test_a_rerun_from_an_error_boundary_still_has_the_error():
    engine = Engine(bank)
    told = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="pay")
    told = told.replace(
        "<error", '<extensionElements><baton:output name="code">${result.code}</baton:output></extensionElements><error'
    )
    run = engine.start(chain(request("pay", "bad"), extra=told))
    assert run.rerun("caught").variables == {"code": "task_failed"}


def test_what_a_reminder_beside_a_kept_node_set_is_kept():
    engine = Engine()
    remind = element("boundaryEvent", "remind", timer("PT1M"), attachedToRef="approve", cancelActivity="false")
    remind += task("count", outputs={"n": "${n + 1}"}) + path("remind", "count")
    run = engine.start(chain(element("userTask", "approve"), request("tell", "${n}"), extra=remind), n=0)
    engine.advance(minutes=1)
    assert (run.act("complete", "approve").rerun("tell").variables, engine.sent) == ({"n": 1}, ["1", "1"])


def test_a_kept_childs_value_does_not_replace_the_next_childs_default():
    engine = Engine().publish(
        chain(request("bill", "${discount}"), task("set", outputs={"discount": "50"})), "child", discount=0
    )
    engine.start(chain(call("one"), call("two"))).rerun("two")
    assert engine.sent == ["0", "0", "0"]


def test_a_rerun_that_another_branch_would_end_at_once_is_refused():
    engine, stop = Engine(), element("endEvent", "stop", "<terminateEventDefinition/>")
    wait = element("intermediateCatchEvent", "wait", timer("PT1M"))
    run = engine.start(diagram(START, request("pay"), wait, stop, path("start", "pay"), path("start", "wait", "stop")))
    engine.advance(minutes=1)
    with pytest.raises(Conflict, match="would stop it at once"):
        run.rerun("pay")


def test_a_rerun_from_inside_a_loop_that_was_kept_says_where_to_go():
    run = Engine(bank).start(chain(per_client(GET, SEND, sequential=True), task("close")), clients=CLIENTS)
    with pytest.raises(Conflict, match="kept its work as a part of each"):
        run.rerun("close").rerun("send")


@both_kinds
def test_a_rerun_of_a_rerun_never_repeats_a_node_in_only_some_passes(sequential):
    choice = element("exclusiveGateway", "which", default="which-other") + task("rare") + task("other")
    flows = path("first", "get", "which", "other") + path("which", "rare", when="${client == 'bob'}")
    loop = each("clients", "client", sequential)
    flow = chain(element("subProcess", "each", loop, element("startEvent", "first"), GET, choice, flows))
    run = Engine(bank).start(flow, clients=CLIENTS)
    for _ in range(2):
        run = run.rerun("rare").expect("succeeded")
        with pytest.raises(Conflict, match="kept its work as a part of each"):
            run.rerun("get")
    run.rerun("each").rerun("get").expect("succeeded")
