"""BPMN's rules, on the state machine alone. The driver reloads each run from its journal between messages."""

import pytest

from tests.engine.driver import Engine, Fails, request
from tests.support.diagrams import END, START, call, chain, diagram, each, element, path, subprocess, task, timer


def start(*elements, **variables):
    return Engine().start(diagram(START, *elements), **variables)


def waits(*ids):
    return "".join(element("userTask", id) for id in ids)


def on_timer(id, host, duration="PT10M", kind="timeDuration", interrupts=True):
    return element(
        "boundaryEvent", id, timer(duration, kind), attachedToRef=host, cancelActivity=str(interrupts).lower()
    )


def on_error(id, host, code=None):
    definition = f'<errorEventDefinition errorRef="{code}"/>' if code else "<errorEventDefinition/>"
    return element("boundaryEvent", id, definition, attachedToRef=host)


def throws(id, code):
    return element("endEvent", id, f'<errorEventDefinition errorRef="{code}"/>')


def throwing(id, code, loop=""):
    """A subprocess that throws once `work` is completed, while `idle` still waits."""
    inside = element("startEvent", "in") + waits("work", "idle") + throws("bad", code)
    return element("subProcess", id, loop, inside, path("in", "work", "bad"), path("in", "idle"))


def until(condition, loop):
    return loop.replace(
        "/>", f"><completionCondition>{condition}</completionCondition></multiInstanceLoopCharacteristics>"
    )


def choice(tag, **attributes):
    flows = path("which", "small", when="${n > 0}") + path("which", "large", when="${n > 9}") + path("start", "which")
    otherwise = waits("none") + path("which", "none") if attributes else ""
    return element(tag, "which", **attributes) + waits("small", "large") + flows + otherwise


def test_nodes_follow_one_another_and_a_node_with_no_outgoing_flow_ends_its_token():
    run = start(waits("a", "b"), element("manualTask", "by_hand"), path("start", "a", "by_hand", "b"))
    run.expect_waiting("a").complete("a").expect_waiting("b").complete("b").expect("succeeded", by_hand="succeeded")


@pytest.mark.parametrize(
    ("tag", "n", "taken"),
    [
        ("exclusiveGateway", 10, ["small"]),
        ("exclusiveGateway", 0, ["none"]),
        ("inclusiveGateway", 10, ["small", "large"]),
        ("inclusiveGateway", 1, ["small"]),
        ("inclusiveGateway", 0, ["none"]),
        ("task", 10, ["small", "large"]),
        ("task", 0, ["none"]),
    ],
)
def test_an_exclusive_gateway_takes_the_first_true_flow_others_take_all_and_else_the_default(tag, n, taken):
    start(choice(tag, default="which-none"), n=n).expect_waiting(*taken)


@pytest.mark.parametrize("tag", ["exclusiveGateway", "inclusiveGateway", "task"])
def test_with_no_true_flow_and_no_default_the_node_fails_until_corrected(tag):
    start(choice(tag), n=0).expect("failed", which="failed").act("resume", n=1).expect_waiting("small")


def test_a_merge_lets_every_token_through():
    flows = path("start", "a", "merge", "then") + path("start", "b", "merge")
    run = start(waits("a", "b", "then"), element("exclusiveGateway", "merge"), flows)
    run.complete("a").expect_waiting("b", "then").complete("b").expect_waiting("then", "then")


def test_a_parallel_join_waits_for_every_branch_however_they_nest():
    gateways = "".join(element("parallelGateway", id) for id in ("fork", "inner", "inner_join", "join"))
    flows = path("start", "fork", "a", "join", "then") + path("fork", "inner", "b", "inner_join", "join")
    run = start(gateways, waits("a", "b", "c", "then"), flows, path("inner", "c", "inner_join"))
    run.expect_waiting("a", "b", "c").complete("b", "a").expect_waiting("c").complete("c").expect_waiting("then")


def test_a_join_that_no_further_token_can_reach_fails_and_can_be_completed():
    join = element("parallelGateway", "join") + path("small", "join", "then") + path("large", "join") + waits("then")
    run = start(choice("exclusiveGateway"), join, n=1).complete("small")
    run.expect("failed", join="failed").complete("join").expect_waiting("then")


@pytest.mark.parametrize(("n", "branches"), [(1, ["small"]), (10, ["small", "large"])])
def test_an_inclusive_join_waits_for_just_the_tokens_that_can_still_come(n, branches):
    join = element("inclusiveGateway", "join") + path("small", "join", "then") + path("large", "join") + waits("then")
    run = start(choice("inclusiveGateway"), join, n=n)
    run.complete(*branches[:-1]).expect_waiting(branches[-1]).complete(branches[-1]).expect_waiting("then")


def test_an_inclusive_join_stops_waiting_for_a_token_that_went_elsewhere():
    join = element("inclusiveGateway", "join") + path("start", "a", "join", "then") + path("start", "b", "join")
    run = start(join, waits("a", "b", "then", "away"), on_timer("late", "b"), path("late", "away"))
    run.complete("a").expect_waiting("b").after(minutes=10).expect_waiting("away", "then")


def test_an_inclusive_join_waits_for_a_whole_looped_subprocess():
    looped = subprocess("each", waits("b"), loop=each("${items}"))
    flows = path("start", "a", "join", "then") + path("start", "each", "join")
    run = start(element("inclusiveGateway", "join"), looped, waits("a", "then"), flows, items=[1, 2])
    run.complete("a", "b").expect_waiting("b").complete("b").expect_waiting("then")


def test_a_flow_may_go_round():
    again = path("start", "count", "more") + path("more", "count", when="${n < 3}") + path("more", "end")
    run = start(
        task("count", outputs={"n": "${n + 1}"}),
        element("exclusiveGateway", "more", default="more-end"),
        END,
        again,
        n=0,
    )
    run.expect("succeeded", count="succeeded succeeded succeeded", end="succeeded")


def test_a_subprocess_ends_with_its_last_token():
    scope = subprocess("scope", waits("a"), inside=waits("b") + path("scope_start", "b"))
    run = Engine().start(chain(scope, waits("then")))
    run.complete("a").expect_waiting("b").complete("b").expect_waiting("then")


def test_a_terminate_end_stops_only_its_own_scope():
    stop = element("endEvent", "stop", "<terminateEventDefinition/>") + waits("b") + path("scope_start", "b", "stop")
    run = start(
        subprocess("scope", waits("a"), inside=stop),
        waits("then", "beside"),
        path("start", "scope", "then"),
        path("start", "beside"),
    )
    run.complete("b").expect_waiting("then", "beside").expect("running", a="cancelled", scope="succeeded")


def test_a_timer_event_waits_for_its_time():
    run = Engine().start(chain(element("intermediateCatchEvent", "pause", timer("PT10M")), waits("then")))
    run.after(minutes=9).expect_waiting("pause").after(minutes=1).expect_waiting("then")


def test_an_interrupting_timer_cancels_all_inside_its_host_and_no_more():
    inner = subprocess("inner", waits("work"))
    outer = subprocess("outer", inner, inside=on_timer("late", "inner") + waits("chase") + path("late", "chase"))
    run = Engine().start(chain(outer, waits("then"))).after(minutes=10)
    run.expect_waiting("chase").expect("running", work="cancelled").complete("chase").expect_waiting("then")


def test_a_timer_is_disarmed_when_its_host_ends():
    run = Engine().start(chain(waits("a"), waits("b"), extra=on_timer("late", "a")))
    run.complete("a").after(minutes=60).expect("running", late="")


def test_a_non_interrupting_cycle_fires_its_number_of_times_beside_its_host():
    reminders = on_timer("remind", "approve", "R2/PT10M", "timeCycle", interrupts=False) + waits("mail")
    run = Engine().start(chain(waits("approve"), extra=reminders + path("remind", "mail")))
    run.after(minutes=10).expect_waiting("approve", "mail").after(minutes=10).after(minutes=10)
    run.expect_waiting("approve", "mail", "mail").complete("approve", "mail").expect_waiting("mail")


@pytest.mark.parametrize(("code", "handler"), [("late", "by_code"), ("other", "by_any")])
def test_an_error_goes_to_the_boundary_with_its_code_before_one_with_none(code, handler):
    boundaries = on_error("any", "scope") + on_error("coded", "scope", "late") + waits("by_any", "by_code")
    run = start(
        throwing("scope", code), boundaries, path("start", "scope"), path("any", "by_any"), path("coded", "by_code")
    )
    run.complete("work").expect_waiting(handler).expect("running", idle="cancelled")


def test_an_error_passes_scopes_that_do_not_catch_it_and_fails_the_run_if_none_does():
    outer = subprocess("outer", throwing("inner", "late"), inside=on_error("wrong", "inner", "other"))
    caught = on_error("caught", "outer", "late") + waits("handle") + path("caught", "handle")
    Engine().start(chain(outer, extra=caught)).complete("work").expect_waiting("handle")
    Engine().start(chain(outer)).complete("work", "idle").expect("failed", bad="failed")


def test_a_task_throws_only_after_its_retries():
    def down(path):
        raise Fails

    engine, caught = Engine(down), on_error("caught", "ask") + waits("handle") + path("caught", "handle")
    run = engine.start(chain(request("ask", retries=1, retryDelay="PT1M"), extra=caught))
    run.expect("running", ask="waiting", caught="").after(minutes=1).expect_waiting("handle")
    assert engine.sent == ["ask", "ask"]


@pytest.mark.parametrize(("options", "open_passes"), [({}, 3), ({"width": 2}, 2), ({"sequential": True}, 1)])
def test_a_loop_opens_as_many_passes_as_it_may_and_ends_with_the_last(options, open_passes):
    run = Engine().start(
        chain(element("userTask", "sign", each("${items}", **options)), waits("then")), items=[1, 2, 3]
    )
    run.expect_waiting(*["sign"] * open_passes).complete("sign", "sign").expect_waiting("sign")
    run.complete("sign").expect_waiting("then")


def test_a_loop_over_nothing_is_passed_and_collects_an_empty_list():
    run = Engine().start(chain(task("each", loop=each("${items}", collectInto="all"))), items=[])
    assert (run.status, run.variables["all"]) == ("succeeded", [])


def test_a_completion_condition_cancels_the_remaining_passes():
    loop = until("${nrOfCompletedInstances == 2}", each("${items}"))
    run = Engine().start(chain(element("userTask", "sign", loop)), items=[1, 2, 3])
    run.complete("sign", "sign").expect("succeeded", sign="succeeded succeeded cancelled")


def test_an_error_in_one_pass_ends_the_whole_loop():
    caught = on_error("caught", "each") + waits("handle") + path("caught", "handle")
    run = Engine().start(chain(throwing("each", "late", each("${items}")), extra=caught), items=[1, 2])
    run.complete("work").expect_waiting("handle").expect("running", work="succeeded cancelled")


def test_a_signal_that_comes_before_its_token_is_kept():
    run = Engine().start(chain(waits("first"), element("receiveTask", "paid")))
    assert run.act("signal", "paid", amount=5).complete("first").expect("succeeded").variables == {"amount": 5}


def test_a_call_waits_for_the_child_that_its_expression_names():
    engine = Engine().publish(chain(waits("inner")), "nav")
    run = engine.start(chain(call("call", "${which}"), waits("then")), which="nav")
    run.expect("running", call="running").children[0].complete("inner", total=7)
    assert run.expect_waiting("then").variables["total"] == 7


def test_a_childs_error_reaches_the_callers_boundary():
    engine = Engine().publish(diagram(START, throws("bad", "late"), path("start", "bad")), "child")
    caught = on_error("caught", "call", "late") + waits("handle") + path("caught", "handle")
    engine.start(chain(call("call"), extra=caught)).expect_waiting("handle").children[0].expect("failed")


def test_a_timer_on_a_call_terminates_the_child():
    engine = Engine().publish(chain(waits("inner")), "child")
    run = engine.start(chain(call("call"), extra=on_timer("late", "call"))).after(minutes=10)
    run.expect("succeeded", call="cancelled").children[0].expect("terminated", inner="cancelled")
