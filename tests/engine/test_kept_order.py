"""A rerun comes to kept branches in another order than they ran in, and must still leave the values that they left."""

from itertools import permutations

import pytest

from batonflow.schemas.errors import Conflict
from tests.engine.driver import Engine, request
from tests.support.diagrams import (
    START,
    chain,
    diagram,
    each,
    element,
    event_subprocess,
    on_message,
    path,
    subprocess,
    task,
    with_messages,
)

RESET, WORK, BOOK = task("reset", outputs={"sum": "${0}"}), element("userTask", "work"), request("book", "${sum}")


def adjusted(change="${sum + amount}", loop=None, work=(WORK,), **variables):
    """A run in which two messages have changed `sum`, between `reset` and `book`."""
    on = event_subprocess("on", on_message("paid"), task("adjust", outputs={"sum": change}), interrupts=False)
    if loop is None:
        flow = chain(RESET, *work, BOOK, extra=on)
    else:
        flow = chain(subprocess("sub", RESET, *work, BOOK, loop=loop, inside=on))
    engine = Engine()
    run = engine.start(with_messages(flow, paid="7"), one=[1], **variables)
    engine.send("paid", "7", amount=5)
    engine.send("paid", "7", amount=6)
    return engine, run.complete("work").expect("succeeded")


@pytest.mark.parametrize("before", [{}, {"sum": 100}])
@pytest.mark.parametrize("loop", [None, "", each("one"), each("one", sequential=True)])
@pytest.mark.parametrize(("change", "value"), [("${sum + amount}", 11), ("${sum * 10 + amount}", 56), ("${amount}", 6)])
def test_what_an_event_subprocess_made_of_a_value_is_kept(change, value, loop, before):
    engine, run = adjusted(change, loop, **before)
    for _ in range(2):
        assert (engine.take_sent(), run.variables["sum"]) == ([str(value)], value)
        with pytest.raises(Conflict, match="on, which would be kept, changed sum after reset had"):
            run.rerun("reset")
        run = run.rerun("book").expect("succeeded")
    assert (engine.take_sent(), run.variables["sum"]) == ([str(value)], value)


def test_a_kept_value_never_holds_the_share_of_a_repeated_node():
    _, run = adjusted(work=(task("fee", outputs={"sum": "${sum + 1}"}), WORK))
    with pytest.raises(Conflict, match="changed sum after fee had"):
        run.rerun("fee")
    assert run.rerun("book").variables["sum"] == 12


@pytest.mark.parametrize("order", list(permutations("abc")))
@pytest.mark.parametrize("changes", list(permutations(["${10}", "${sum + 1}", "${sum + 2}"])))
def test_kept_parallel_branches_leave_what_they_left(changes, order):
    branches = [
        element("userTask", id) + task(f"{id}2", outputs={"sum": change}) + path("fork", id, f"{id}2", "join")
        for id, change in zip("abc", changes, strict=True)
    ]
    gateways = element("parallelGateway", "fork") + element("parallelGateway", "join")
    run = Engine().start(
        diagram(START, gateways, *branches, BOOK, path("start", "fork"), path("join", "book")), sum=100
    )
    run.complete(*order).expect("succeeded")
    assert run.rerun("book").rerun("book").variables == run.rerun("book").variables == run.variables
