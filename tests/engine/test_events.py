"""Messages, event-based gateways, event subprocesses, links and standard loops, on the state machine alone."""

import pytest

from batonflow.engine.bpmn.reader import read_new_plan, read_plan
from batonflow.engine.machine.messages import on_deliver
from batonflow.engine.machine.reruns import visits_with_effects
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.messages.correlation import DeliverMessage
from tests.engine.driver import Engine, Fails, Hangs, request
from tests.support.diagrams import (
    END,
    START,
    call,
    chain,
    diagram,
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

WORK = element("userTask", "work")
ANY_ERROR = "<errorEventDefinition/>"


def start(xml, service=lambda path: None, **variables):
    engine = Engine(service)
    return engine, engine.start(with_messages(xml, paid="${order}", cancel="${order}"), **{"order": 7} | variables)


def receive(id="wait", *children):
    return element("receiveTask", id, *children, messageRef="m_paid")


def boundary(host, name, interrupts=True):
    flag = str(interrupts).lower()
    return element("boundaryEvent", "edge", on_message(name), attachedToRef=host, cancelActivity=flag)


def raising(**errors):
    def service(path):
        if path in errors:
            raise errors[path]

    return service


def keys(engine):
    return sorted((each.name, each.key) for each in engine.open_subscriptions())


@pytest.mark.parametrize("wait", [receive(), element("intermediateCatchEvent", "wait", on_message("paid"))])
def test_a_wait_takes_one_message_and_answers_a_repeat_alike(wait):
    engine, run = start(chain(wait, request("book", "${amount}")))
    assert run.visits("wait")[0]["waiting_for"] == "the message paid with the key 7"
    delivery = engine.send("paid", "7", amount=5)
    run.expect("succeeded", wait="succeeded")
    assert run.feed(on_deliver, delivery) is True
    assert run.feed(on_deliver, DeliverMessage(run.id, delivery.number, "another")) is False
    assert (engine.sent, run.variables, keys(engine)) == (["5"], {"order": 7, "amount": 5}, [])


def test_outputs_choose_among_a_messages_variables():
    engine, run = start(chain(receive("wait", extensions(outputs={"total": "${result.amount}"}))))
    engine.send("paid", "7", amount=5, order=8)
    assert run.expect("succeeded").variables == {"order": 7, "total": 5}


@pytest.mark.parametrize("order", [None, "", " ", [1]])
def test_a_node_with_no_key_fails_until_it_is_given_one(order):
    engine, run = start(chain(receive()), order=order)
    assert "key" in run.expect("failed").visits("wait")[0]["error"]
    run.act("retry", "wait", order="a")
    assert keys(engine) == [("paid", "a")]


def test_a_correction_changes_the_key_that_is_awaited():
    engine, run = start(chain(receive(), extra=event_subprocess("on", on_message("cancel"))))
    run.act("set_variables", order=8)
    assert keys(engine) == [("cancel", "8"), ("paid", "8")]


def test_each_pass_waits_for_its_own_key():
    engine, run = start(chain(receive("wait", each("orders", "order", collectInto="all"))), orders=[1, 2])
    engine.send("paid", "2", n="b")
    engine.send("paid", "1", n="a")
    assert run.expect("succeeded").variables["all"] == [{"n": "a"}, {"n": "b"}]


@pytest.mark.parametrize("action", ["complete", "skip", "signal", "terminate"])
def test_an_operator_who_ends_a_wait_closes_its_subscription(action):
    engine, run = start(chain(receive()))
    run.act(action, None if action == "terminate" else "wait")
    assert (run.status, keys(engine)) == ("terminated" if action == "terminate" else "succeeded", [])


@pytest.mark.parametrize("tag", ["sendTask", "intermediateThrowEvent", "endEvent"])
def test_a_message_is_sent_with_its_inputs_alone_and_a_rerun_counts_it(tag):
    inputs = extensions({"total": "${order * 2}"})
    is_task = tag == "sendTask"
    node = (
        element(tag, "tell", inputs, messageRef="m_paid")
        if is_task
        else element(tag, "tell", inputs, on_message("paid"))
    )
    engine, run = start(diagram(START, node, path("start", "tell")))
    assert [(each.name, each.key, each.variables) for each in engine.published] == [("paid", "7", {"total": 14})]
    assert [visit.node.id for visit in visits_with_effects(run.step.run)] == ["tell"]


def test_a_boundary_message_interrupts_and_a_rerun_from_it_has_its_variables():
    undo = boundary("work", "cancel") + request("undo", "${why}") + path("edge", "undo")
    engine, run = start(chain(WORK, extra=undo))
    engine.send("cancel", "7", why="late")
    run.expect("succeeded", work="cancelled", end="")
    run.rerun("undo").expect("succeeded", edge="skipped").rerun("edge").expect("succeeded", edge="succeeded")
    assert engine.sent == ["late"] * 3


def test_a_message_is_not_lost_when_the_work_that_it_stops_succeeds_all_the_same():
    extra = boundary("ship", "cancel") + request("undo", "${why}") + path("edge", "undo")
    engine, run = start(chain(request("ship"), extra=extra), raising(ship=Hangs))
    assignment = engine.hanging.popitem()[1]
    engine.send("cancel", "7", why="late")
    engine.report(assignment, "succeeded")
    engine.play()
    run.expect("succeeded", ship="succeeded", undo="succeeded", end="")


@pytest.mark.parametrize(("action", "state"), [("complete", "succeeded"), ("skip", "cancelled")])
def test_nor_when_a_person_decides_on_that_work(action, state):
    engine, run = start(chain(request("ship"), extra=boundary("ship", "cancel")), raising(ship=Hangs))
    engine.send("cancel", "7")
    assert run.expect("running", ship="unknown", edge="").visits("ship")[0]["allowed_actions"] == ["complete", "skip"]
    run.act(action, "ship").expect("succeeded", ship=state, edge="succeeded", end="")


@pytest.mark.parametrize("kind", ["boundary", "subprocess"])
def test_each_branch_beside_the_work_keeps_its_own_messages_variables(kind):
    check, book = element("userTask", "check"), request("book", "${amount}")
    beside = boundary("work", "paid", False) + check + book + path("edge", "check", "book")
    if kind == "subprocess":
        beside = event_subprocess("on", on_message("paid"), check, book, interrupts=False)
    total = request("total", outputs={"amount": "${0}"})
    engine, run = start(chain(subprocess("sub", WORK, total, inside=beside)))
    engine.send("paid", "7", amount=1)
    engine.send("paid", "7", amount=2)
    run.complete("check", "check", "work").expect("succeeded")
    assert (engine.sent, run.variables["amount"], keys(engine)) == (["1", "2", "total"], 0, [])


def test_a_failed_run_listens_again_once_it_is_resumed():
    errors = {"load": Fails}
    flow = chain(request("load"), WORK, extra=event_subprocess("on", on_message("cancel")))
    engine, run = start(flow, lambda path: raising(**errors)(path))
    assert (run.status, keys(engine)) == ("failed", [])
    errors.clear()
    run.act("resume")
    engine.send("cancel", "7")
    run.expect("succeeded", work="cancelled", on="succeeded")


RACE = diagram(
    START,
    element("eventBasedGateway", "first"),
    receive(),
    element("intermediateCatchEvent", "late", timer("PT5M")),
    request("book", "${amount}"),
    request("chase"),
    path("start", "first", "wait", "book"),
    path("first", "late", "chase"),
)


def test_the_first_event_after_a_gateway_wins():
    engine, run = start(RACE)
    assert run.visits("first")[0]["waiting_for"] == "the message paid with the key 7, or the timer late"
    engine.send("paid", "7", amount=5)
    run.after(10).expect("succeeded", wait="succeeded", late="")
    run.rerun("wait").expect("succeeded", first="skipped")
    assert engine.sent == ["5", "5"]
    engine, run = start(RACE)
    run.after(5).expect("succeeded", wait="", late="succeeded")
    assert (engine.sent, keys(engine)) == (["chase"], [])


def test_an_operator_chooses_a_gateways_way_and_cannot_take_them_all():
    engine, run = start(RACE)
    for action in ("complete", "skip", "signal"):
        with pytest.raises(Conflict):
            run.act(action, "first")
    run.act("signal", "wait", amount=3).expect("succeeded", book="succeeded", late="")
    assert keys(engine) == []
    for node in ("first", "late"):
        start(RACE)[1].act("fire", node).expect("succeeded", chase="succeeded", wait="")


def test_an_interrupting_subprocess_begins_only_when_the_rest_has_stopped():
    flow = chain(request("ship"), extra=event_subprocess("on", timer("PT5M"), request("undo")))
    _, run = start(flow, raising(ship=Hangs))
    run.after(5).expect("running", ship="unknown", on="waiting", undo="")
    run.act("skip", "ship").expect("succeeded", undo="succeeded", end="")


def test_a_cycle_starts_a_subprocess_for_as_long_as_its_scope_lasts():
    nag = event_subprocess("on", timer("R/PT5M", "timeCycle"), request("nag"), interrupts=False)
    engine, run = start(chain(subprocess("sub", WORK, inside=nag), element("userTask", "more")))
    run.after(5).after(5).complete("work").after(5).expect_waiting("more")
    assert engine.sent == ["nag", "nag"]


def test_an_error_goes_to_the_nearest_catcher_and_never_back_to_the_same_scopes():
    outputs = extensions(outputs={"at": "${result.node}"})
    inner = event_subprocess("inner", outputs + ANY_ERROR, request("mend"))
    flow = chain(subprocess("sub", request("load"), inside=inner), extra=event_subprocess("outer", ANY_ERROR))
    _, run = start(flow, raising(load=Fails))
    assert run.expect("succeeded", inner="succeeded", outer="", end="succeeded").variables["at"] == "load"
    _, run = start(flow, raising(load=Fails, mend=Fails))
    run.expect("succeeded", inner="cancelled", outer="succeeded", end="")


def test_an_event_subprocess_catches_a_childs_error_end():
    throw = element("endEvent", "bad", '<errorEventDefinition errorRef="E"/>')
    handlers = event_subprocess("any", ANY_ERROR) + event_subprocess("coded", '<errorEventDefinition errorRef="E"/>')
    engine = Engine().publish(diagram(START, throw, path("start", "bad")), "child")
    engine.start(chain(call("go"), extra=handlers)).expect("succeeded", coded="succeeded", any="")


@pytest.mark.parametrize(
    "thrower", [request("load"), element("endEvent", "load", '<errorEventDefinition errorRef="E"/>')]
)
def test_a_rerun_inside_an_event_subprocess_repeats_nothing_that_it_interrupted(thrower):
    handler = event_subprocess("on", ANY_ERROR, request("mend"), request("tell", "tell${n}"))
    flow = diagram(START, request("read", outputs={"n": "${3}"}), thrower, path("start", "read", "load"), handler)
    engine, run = start(flow, raising(load=Fails))
    engine.take_sent()
    rerun = run.rerun("tell").expect("succeeded", mend="skipped")
    assert engine.take_sent() == ["tell3"]
    rerun.rerun("mend").expect("succeeded")
    assert engine.take_sent() == ["mend", "tell3"]


def test_a_rerun_of_the_node_that_failed_gets_another_chance():
    errors = {"load": Fails}
    flow = chain(request("load"), extra=event_subprocess("on", ANY_ERROR, request("mend")))
    _, run = start(flow, lambda path: raising(**errors)(path))
    run.rerun("load").expect("succeeded", mend="succeeded", end="")
    errors.clear()
    run.rerun("load").expect("succeeded", on="", end="succeeded")


def test_a_rerun_keeps_what_event_subprocesses_did_and_does_not_ask_for_their_messages_again():
    add = request("add", "add${amount}", outputs={"total": "${total + amount}"})
    flow = chain(
        WORK, request("tell", "${total}"), extra=event_subprocess("on", on_message("paid"), add, interrupts=False)
    )
    engine, run = start(flow, total=0)
    engine.send("paid", "7", amount=1)
    engine.send("paid", "7", amount=2)
    assert run.complete("work") and engine.take_sent() == ["3", "add1", "add2"]
    run.rerun("tell").expect("succeeded")
    assert (engine.take_sent(), engine.subscriptions[-1].rerun_of) == (["3"], None)
    assert run.rerun("add").expect("succeeded").variables["total"] == 3
    assert engine.take_sent() == ["add1", "add2"]
    run.rerun()
    assert engine.subscriptions[-1].rerun_of == run.id


@pytest.mark.parametrize("extra", [event_subprocess("on", on_message("cancel")), boundary("sub", "cancel")])
def test_a_rerun_that_the_same_message_would_interrupt_is_refused(extra):
    engine, run = start(chain(subprocess("sub", WORK), extra=extra))
    engine.send("cancel", "7")
    with pytest.raises(Conflict, match="would interrupt it again"):
        run.rerun("work")


def link(tag, id, name="A"):
    return element(f"intermediate{tag}Event", id, f'<linkEventDefinition name="{name}"/>')


def test_a_link_is_a_flow_that_an_inclusive_join_waits_for():
    fork, join = element("parallelGateway", "fork"), element("inclusiveGateway", "join")
    paths = path("start", "fork", "join", "end") + path("fork", "work", "out") + path("in", "join")
    _, run = start(diagram(START, END, fork, join, WORK, link("Throw", "out"), link("Catch", "in"), paths))
    run.expect("running", end="").complete("work").expect("succeeded", end="succeeded")


def repeat(condition=None, **attributes):
    written = f"<loopCondition><![CDATA[{condition}]]></loopCondition>" if condition else ""
    return element("standardLoopCharacteristics", "loop", written, **attributes)


@pytest.mark.parametrize(
    ("loop", "passes"),
    [
        (repeat("${n < 3}"), 3),
        (repeat("${loopCounter < 2}"), 2),
        (repeat("${loopCounter < 2}", testBefore="true"), 2),
        (repeat("${n < 0}"), 1),
        (repeat("${n < 0}", testBefore="true"), 0),
        (repeat("${true}", loopMaximum=4), 4),
        (repeat(loopMaximum=2), 2),
    ],
)
def test_a_standard_loop_repeats_while_its_condition_holds(loop, passes):
    engine, run = start(chain(request("poll", "${loopCounter}", {"n": "${n + 1}"}, loop), request("after")), n=0)
    assert (run.status, engine.take_sent()) == ("succeeded", [*map(str, range(passes)), "after"])
    assert (run.rerun("after").variables["n"], engine.sent) == (passes, ["after"])


def test_a_loop_whose_condition_stays_true_fails_at_the_limit(monkeypatch):
    monkeypatch.setattr("batonflow.engine.bpmn.loops.MAX_LOOP_ITEMS", 3)
    _, run = start(chain(request("poll", loop=repeat("${true}"))))
    assert "still true after 3 passes" in run.expect("failed").visits("poll")[-1]["error"]


def declaring(message):
    return chain(receive()).replace(b"<process ", f'<message id="m_paid" {message}</message><process '.encode())


def zeebe_key(key):
    subscription = f'<subscription xmlns="http://camunda.org/schema/zeebe/1.0" correlationKey="{key}"/>'
    return declaring(f'name="paid"><extensionElements>{subscription}</extensionElements>')


def test_zeebes_key_is_read_where_it_only_names_a_variable():
    assert read_new_plan(zeebe_key("= order.id"), "job").nodes["wait"].message.key({"order": {"id": 4}}) == 4


GATEWAY = element("eventBasedGateway", "first")


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (declaring('name="paid" key="${order}">'), "Write baton:key"),
        (declaring('name="paid" baton:keys="${order}">'), "Write baton:key"),
        (declaring('name="paid" baton:key="${order">'), "bad messageRef"),
        (declaring('name="${name}">'), "cannot be an expression"),
        (zeebe_key("= a + b"), "FEEL"),
        (chain(receive()), "no message with the id"),
        (chain(GATEWAY, WORK), "leads from an eventBasedGateway"),
        (chain(GATEWAY, element("receiveTask", "r"), extra=path("start", "r")), "another flow also enters"),
        (chain(GATEWAY, element("receiveTask", "r", each("a"))), "cannot have boundary events, a loop"),
        (chain(event_subprocess("on", ANY_ERROR)), "is joined to the event subprocess"),
        (chain(extra=event_subprocess("on", "")), "has no event definition"),
        (chain(extra=link("Catch", "a") + link("Catch", "b")), "and so does"),
        (chain(link("Throw", "a"), extra=link("Catch", "b")), "no flow can leave it"),
        (chain(element("task", "t", repeat())), "would never end"),
        (chain(element("subProcess", "s", element("startEvent", "e", on_message("a")))), "plain subprocess"),
    ],
)
def test_what_would_run_wrongly_is_refused(xml, cause):
    with pytest.raises(BadInput) as refusal:
        read_new_plan(xml, "job")
    assert any(cause in problem.cause for problem in refusal.value.problems)


def test_a_stored_receive_task_whose_message_is_faulty_still_waits_for_its_signal():
    assert [problem.severity for problem in read_plan(chain(receive())).warnings] == ["warning"]
    engine = Engine()
    engine.start(chain(receive())).act("signal", "wait").expect("succeeded")
    assert engine.subscriptions == []
