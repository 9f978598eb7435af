"""What children get from their parent and from each other, and what comes back."""

import pytest

from tests.engine.driver import Engine, Fails, request
from tests.support.diagrams import START, call, chain, diagram, each, element, path, subprocess, task

CLIENTS = ["ann", "bob", "cy"]
both_kinds = pytest.mark.parametrize("sequential", [False, True])


def refusing_bad(path):
    if "bad" in path:
        raise Fails


def with_discount_for_ann(engine):
    choice = element("exclusiveGateway", "pick", default="pick-bill") + path("start", "pick", "bill")
    special = task("special", outputs={"discount": "${50}"}) + path(
        "pick", "special", "bill", when="${client == 'ann'}"
    )
    return engine.publish(
        diagram(START, choice, special, request("bill", "${client}/${discount}")), "child", discount=0
    )


@both_kinds
@pytest.mark.parametrize("own", [{}, {"discount": 0}])
def test_no_child_inherits_a_siblings_value_over_its_default(sequential, own):
    engine = with_discount_for_ann(Engine())
    engine.start(chain(call("each", loop=each("${clients}", "client", sequential, width=1))), clients=CLIENTS, **own)
    assert engine.take_sent() == ["ann/50", "bob/0", "cy/0"]


@pytest.mark.parametrize("own", [{}, {"discount": 5}])
def test_nor_does_the_child_of_a_later_call(own):
    engine = with_discount_for_ann(Engine())
    engine.start(chain(call("one", inputs={"client": "ann"}), call("two", inputs={"client": "bob"})), **own)
    assert engine.sent == ["ann/50", f"bob/{own.get('discount', 0)}"]


def test_a_value_passes_between_jobs_through_the_parents_own_variable_or_an_input():
    engine = Engine().publish(chain(task("make", outputs={"file": "new"})), "maker")
    engine.publish(chain(request("use", "${file}")), "user", file="default")
    engine.start(chain(call("one", "maker"), call("two", "user")), file="old")
    engine.start(chain(call("one", "maker"), call("two", "user", {"file": "${file}"})))
    engine.start(chain(call("one", "maker"), task("own", outputs={"file": "mine"}), call("two", "user")))
    assert engine.sent == ["new", "new", "mine"]


@both_kinds
@pytest.mark.parametrize("defaults", [{}, {"total": 0}])
def test_what_children_add_to_the_parents_variable_adds_up(sequential, defaults):
    engine = Engine().publish(chain(task("add", outputs={"total": "${total + item}"})), "child", **defaults)
    run = engine.start(
        chain(call("each", loop=each("${items}", sequential=sequential))), items=[1, 20, 300], total=4000
    )
    assert run.variables["total"] == 4321


@both_kinds
def test_a_childs_own_sum_starts_from_its_default_each_time(sequential):
    engine = Engine().publish(chain(task("add", outputs={"sum": "${sum + item}"})), "child", sum=0)
    loop = each("${items}", sequential=sequential, collectInto="sums", collect="${result.sum}")
    assert engine.start(chain(call("each", loop=loop)), items=[1, 20, 300]).variables["sums"] == [1, 20, 300]


def test_a_change_that_would_undo_another_childs_fails_the_call():
    engine = Engine().publish(chain(task("add", outputs={"names": "${names}${item},"})), "child")
    run = engine.start(chain(call("each", loop=each("${items}"))), items=["a", "b"], names="")
    assert (run.status, sorted(run.states("each"))) == ("failed", ["failed", "succeeded"])
    assert "one of the two changes would be lost" in run.step.run.error.message
    run = engine.start(chain(call("each", loop=each("${items}", sequential=True))), items=["a", "b"], names="")
    assert run.variables["names"] == "a,b,"


def test_each_parallel_pass_gets_its_own_childs_result():
    engine = Engine().publish(chain(task("make", outputs={"report": "${client}.pdf"})), "child")
    flow = subprocess("each", call("make"), request("send", "${client}/${report}"), loop=each("${clients}", "client"))
    engine.start(chain(flow), clients=CLIENTS)
    assert engine.take_sent() == ["ann/ann.pdf", "bob/bob.pdf", "cy/cy.pdf"]


@pytest.mark.parametrize("inputs", [None, {"to": "${address}"}])
@pytest.mark.parametrize("at_once", [False, True])
def test_a_correction_reaches_the_child_and_its_child(inputs, at_once):
    engine = Engine(refusing_bad).publish(chain(request("send", "${to}")), "grandchild")
    engine.publish(chain(call("inner", "grandchild")), "child")
    name = "address" if inputs else "to"
    run = engine.start(chain(call("outer", inputs=inputs)), **{name: "bad"})
    if at_once:
        run.act("retry", "outer", **{name: "good"})
    else:
        run.act("set_variables", **{name: "good"}).act("resume")
    assert (engine.sent, run.status, run.variables) == (["bad", "good"], "succeeded", {name: "good"})


def test_a_corrected_item_reaches_only_its_own_child():
    engine = Engine(refusing_bad).publish(chain(request("send", "${to}")), "child")
    run = engine.start(chain(call("each", loop=each("${targets}", "to"))), targets=["bad1", "bad2"])
    run.act("retry", "each", visit=run.visits("each")[0]["visit"], to="good").act("resume")
    assert (engine.take_sent(), run.states("each")) == (["bad1", "bad2", "bad2", "good"], ["succeeded", "failed"])
