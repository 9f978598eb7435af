"""A run that an older version left in the middle of a parallel loop."""

import pytest

from batonflow.engine.machine.journal import replay
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import Conflict
from batonflow.schemas.events import Acted, VariablesSet, decode_events
from batonflow.schemas.runs import Kept
from batonflow.schemas.values import encode_json
from tests.engine.driver import DrivenRun, Engine, request
from tests.support.diagrams import chain, each, element, extensions, subprocess

OUTPUTS = {"balance": "${balances[client]}", "total": "${total + balances[client]}"}
FLOW = chain(
    subprocess(
        "each",
        element("task", "get", extensions(outputs=OUTPUTS)),
        element("userTask", "approve"),
        request("send", "send/${client}/${balance}"),
        loop=each("${clients}", "client"),
    )
)
# As 92fc996 wrote it: three passes have set the run's `balance`, and wait for their approvals.
JOURNAL = b"""
[[1,1000,{"tenant":"default","job":"job","version":1,"business_date":"2025-09-30","timezone":"UTC",
"variables":{"clients":["ann","bob","cy"],"balances":{"ann":1,"bob":20,"cy":300}, "total":0},"salt":"salt"}],
[2,1000,"running",null,null], [4,1000,"start",0,null], [6,1000,1,"succeeded"], [4,1000,"each",0,null],
[16,2,3,["ann","bob","cy"]], [5,2,"open"], [4,1000,"each",2,0], [4,1000,"each",2,1], [4,1000,"each",2,2],
[5,3,"open"], [4,1000,"each_start",3,null], [5,4,"open"], [4,1000,"each_start",4,null], [5,5,"open"],
[4,1000,"each_start",5,null], [6,1000,6,"succeeded"], [4,1000,"get",3,null], [6,1000,7,"succeeded"],
[4,1000,"get",4,null], [6,1000,8,"succeeded"], [4,1000,"get",5,null], [3,{"balance":1,"total":1}],
[6,1000,9,"succeeded"], [4,1000,"approve",3,null], [3,{"balance":20,"total":21}], [6,1000,10,"succeeded"],
[4,1000,"approve",4,null], [3,{"balance":300,"total":321}], [6,1000,11,"succeeded"], [4,1000,"approve",5,null],
[5,12,"waiting"], [5,13,"waiting"], [5,14,"waiting"]]
"""
RIGHT = ["send/ann/1", "send/bob/20", "send/cy/300"]


def approved(run):
    for _ in range(3):
        run.act("complete", "approve")
    return run.engine.take_sent(), run.status, run.variables["total"]


def load(later=b""):
    engine, id = Engine().publish(FLOW), "0" * 24
    journal = decode_events(JOURNAL.strip()[:-1] + later + b"]")
    run = engine.runs[id] = DrivenRun(engine, Step(replay(id, engine.plans["job"], journal[0], journal[1:]), engine, 0))
    run.journal = journal
    return run


def test_each_pass_goes_on_with_its_own_value_and_so_does_a_rerun():
    run = load()
    assert approved(run) == (RIGHT, "succeeded", 321)
    assert approved(run.rerun("approve")) == (RIGHT, "succeeded", 321)


def test_a_pass_can_be_corrected():
    run = load().act("set_variables", visit=13, balance=21)
    right = (["send/ann/1", "send/bob/21", "send/cy/300"], "succeeded", 321)
    assert approved(run) == right
    assert approved(run.rerun("approve")) == right


def test_an_older_correction_is_for_every_pass():
    run = load(
        b"," + encode_json([Acted(1000, "a", "set_variables", None, "ann", ""), VariablesSet({"balance": 5})])[1:-1]
    )
    right = (["send/ann/5", "send/bob/5", "send/cy/5"], "succeeded", 321)
    assert approved(run) == right
    assert approved(run.rerun("approve")) == right


def test_an_older_rerun_that_lacks_its_passes_values_is_not_rerun_from_inside_them():
    loop = each("${clients}", "client")
    get, send = request("get", outputs={"balance": "${1}"}), request("send", "send/${balance}")
    engine = Engine().publish(chain(subprocess("each", get, send, loop=loop)))
    run = engine.create("0" * 24, "job", {"clients": ["ann"], "balance": 300}, kept={"get 0": [Kept(["send"])]})
    engine.play()
    with pytest.raises(Conflict, match="an older version made this rerun"):
        run.rerun("send")
    engine.take_sent()
    run.rerun("get")
    assert engine.take_sent() == ["get", "send/1"]
