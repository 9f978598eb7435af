import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from batonflow.engine.bpmn import read_plan
from batonflow.schemas.errors import BadInput
from tests.engine.diagrams import definitions, diagram, element, flows, problems_of, when

TASKS = '<task id="a"/><task id="b"/>'
NOOP = 'baton:type="noop" '
TIMER = "<timerEventDefinition><timeDuration>PT1H</timeDuration></timerEventDefinition>"
SUBPROCESS = '<subProcess id="sub"><startEvent id="in"/></subProcess>'


def looped(attributes="", inner=""):
    characteristics = f"<multiInstanceLoopCharacteristics {attributes}>{inner}</multiInstanceLoopCharacteristics>"
    return element("task", inner=characteristics)


# Each has one error, at the element `n`, and what its text must say.
REFUSED = [
    (element("sendTask") + flows("s n"), "sendTask names no message"),
    (element("businessRuleTask"), "businessRuleTask is not supported"),
    (element("eventBasedGateway"), "eventBasedGateway has no outgoing flow"),
    (element("servicetask"), "Did you mean serviceTask?"),
    ('<task xmlns="urn:other" id="n"/>', "not in the BPMN namespace"),
    (element("subProcess"), "subProcess has no startEvent"),
    (element("startEvent"), "second start"),
    (element("startEvent", inner=TIMER), "timerEventDefinition in startEvent"),
    (element("endEvent", inner='<signalEventDefinition id="d"/>'), "signalEventDefinition in endEvent"),
    (element("endEvent", inner="<errorEventDefinition/>"), "no errorRef"),
    (element("intermediateThrowEvent", inner="<linkEventDefinition/>"), "no event beside it catches"),
    (element("intermediateCatchEvent", inner="<signalEventDefinition/>"), "signalEventDefinition"),
    (element("intermediateCatchEvent"), "no event definition"),
    (element("intermediateCatchEvent", inner="<timerEventDefinition/>"), "does not say when"),
    (element("intermediateCatchEvent", inner=TIMER * 2), "only one is allowed"),
    (element("boundaryEvent", inner=TIMER), "no attachedToRef"),
    (element("boundaryEvent", 'attachedToRef="s"', inner=TIMER), "attached to startEvent"),
    (element("task", 'isForCompensation="true"'), "isForCompensation"),
    (element("task", inner="<standardLoopCharacteristics/>"), "standardLoopCharacteristics in task"),
    (element("task") + element("userTask"), "which line 1 also uses"),
    (element("sequenceFlow", 'sourceRef="s" targetRef="gone"'), "'gone', which is no node"),
    (SUBPROCESS + element("sequenceFlow", 'sourceRef="s" targetRef="in"'), "crosses the border"),
    (element("exclusiveGateway"), "no outgoing flow"),
    (element("exclusiveGateway") + TASKS + when("n", "a"), "only outgoing flow"),
    (element("exclusiveGateway", 'default="n_a"') + TASKS + when("n", "a") + when("n", "b"), "on its default flow"),
    (element("exclusiveGateway", 'default="n_a"') + TASKS + flows("n a", "n b"), "'n_b', with no condition"),
    (looped(), "neither a loopCardinality nor a collection"),
    (looped('baton:item="x"', "<loopCardinality>2</loopCardinality>"), "has no collection"),
    (looped(inner="<loopCardinality>many</loopCardinality>"), "not a whole number"),
    (looped('baton:collection="a" camunda:collection="b"'), "more than one collection"),
    (looped('baton:collection="a" baton:width="0"'), "baton:width"),
    (looped('baton:collection="a" baton:collect="${x}"'), "no baton:collectInto"),
    (element("callActivity"), "no calledElement"),
    (element("callActivity", 'calledElement="j" camunda:calledElementBinding="version"'), "latest version"),
    (element("callActivity", 'calledElement="j"', '<camunda:in source="x"/>'), "has no target"),
    (element("serviceTask"), "no baton:type"),
    (element("serviceTask", 'baton:type="htp"'), "Did you mean http?"),
    (element("serviceTask", NOOP + 'baton:retrys="1"'), "Did you mean baton:retries?"),
    (element("serviceTask", NOOP + 'retries="1"'), "Did you mean baton:retries?"),
    (element("serviceTask", NOOP + 'xmlns:b="urn:batonflow" b:retries="1"'), "urn:batonflow:bpmn"),
    (element("serviceTask", NOOP + 'baton:retries="-1"'), "whole number"),
    (element("serviceTask", NOOP + 'baton:timeout="10m"'), "PT10M"),
    (element("serviceTask", NOOP + 'baton:retryBackoff="nan"'), "not a number"),
    (element("serviceTask", NOOP + 'baton:idempotent="yes"'), "neither true nor false"),
    (element("serviceTask", NOOP + 'baton:onUnknown="retry"'), "neither wait nor fail"),
    (element("serviceTask", NOOP + 'baton:pool="a.>"'), "baton:pool"),
    (element("serviceTask", NOOP + 'camunda:class="a.B"'), "camunda:class"),
    (element("serviceTask", NOOP, '<baton:input name="colour">x</baton:input>'), "colour"),
    (element("serviceTask", NOOP, '<baton:ouput name="x"/>'), "Did you mean baton:output?"),
    (element("serviceTask", NOOP, inner='<baton:output name="x"/>'), "out of place"),
    (element("scriptTask", inner="<script>true</script>"), "no scriptFormat"),
    (element("userTask", 'baton:timeout="PT1H"'), "belongs on a serviceTask"),
    (element("userTask", extensions="<camunda:taskListener/>"), "camunda:taskListener"),
    (element("userTask", extensions='<a:executionListener xmlns:a="http://activiti.org/bpmn"/>'), "executionListener"),
    (element("userTask", extensions='<baton:output name="x">a <b>c</b></baton:output>'), "CDATA"),
    (element("userTask", extensions='<baton:output name="x">${1 +}</baton:output>'), "bad output 'x'"),
    (element("userTask", extensions='<baton:output name="run">1</baton:output>'), "sets 'run'"),
    (element("userTask", extensions='<baton:output name="x"/>' * 2), "repeats the name"),
    (element("parallelGateway", extensions="<camunda:inputOutput/>"), "camunda:inputOutput"),
]
WARNED = [
    (
        '<task id="a"/>'
        + element(
            "sequenceFlow", 'sourceRef="s" targetRef="a"', inner="<conditionExpression>x > 1</conditionExpression>"
        ),
        "plain text",
    ),
    (element("task"), "cannot be reached"),
    (element("exclusiveGateway") + TASKS + flows("s n a") + when("n", "b"), "with no condition"),
    (element("task", 'default="gone"') + flows("s n"), "does not leave it"),
    (
        f'<exclusiveGateway id="x" default="x_a"/>{TASKS}{element("parallelGateway")}'
        + (flows("s x a n", "b n") + when("x", "b")),
        "takes only one",
    ),
]


@pytest.mark.parametrize(("body", "said"), REFUSED, ids=[said for _, said in REFUSED])
def test_a_fault_gives_one_error_that_names_it(body, said):
    [error] = [problem for problem in problems_of(diagram(body)) if problem.severity == "error"]
    assert (error.element, error.line) == ("n", 1)
    assert error.remedy
    assert said in str(error)


@pytest.mark.parametrize(("body", "said"), WARNED, ids=[said for _, said in WARNED])
def test_what_camunda_would_run_is_only_warned_of(body, said):
    [warning] = read_plan(diagram(body)).warnings
    assert (warning.element, warning.severity) == ("n", "warning")
    assert said in warning.cause


def test_a_fork_between_a_choice_and_a_join_is_no_fault():
    body = f'<exclusiveGateway id="x" default="x_e"/><endEvent id="e"/>{TASKS}'
    body += '<parallelGateway id="fork"/><parallelGateway id="join"/>' + when("x", "fork")
    assert read_plan(diagram(body + flows("s x e", "fork a join", "fork b join"))).warnings == []


def test_every_problem_comes_at_once_in_line_order():
    body = "\n".join(
        ["", '<businessRuleTask id="a"/>', '<task id="b"/>', '<serviceTask id="c"/>', when("s", "c", "${(}")]
    )
    with pytest.raises(BadInput, match=r"3 errors: a .*businessRuleTask") as refusal:
        read_plan(diagram(body))
    found = [(problem.line, problem.element, problem.severity) for problem in refusal.value.problems]
    assert found == [(2, "a", "error"), (3, "b", "warning"), (4, "c", "error"), (5, "s_c", "error")]


def test_a_bad_input_is_reported_at_its_own_line():
    inputs = '\n<baton:input name="url">/a</baton:input>\n<baton:input name="metod">GET</baton:input>'
    [problem] = problems_of(diagram(element("serviceTask", 'baton:type="http"', inputs) + flows("s n")))
    assert (problem.element, problem.line) == ("n", 3)
    assert "method" in problem.cause


@pytest.mark.parametrize(
    ("xml", "said"),
    [
        (b"", "not well-formed"),
        (b"PK\x03\x04", "not well-formed"),
        (b'<?xml version="1.0" encoding="martian"?><a/>', "not well-formed"),
        (diagram('<task id="n" name="结算"/>').decode().encode("gbk"), "encoding"),
        (diagram("<subProcess>" * 300 + "</subProcess>" * 300), "depth"),
        (b'<!DOCTYPE definitions [<!ENTITY a "b">]>' + diagram(""), "DOCTYPE"),
        (b"<!DOCTYPE definitions>" + diagram(""), "DOCTYPE"),
        (diagram(element("task", " ".join(f'a{index}=""' for index in range(200)))), "200 attributes"),
        (b"<definitions/>", "no namespace"),
        (definitions(""), "no <process>"),
        (definitions('<process id="p"/>'), "no startEvent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_diagram_is_refused(xml, said):
    [problem] = problems_of(xml)
    assert said in problem.cause
    assert problem.line == 1


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(REFUSED + WARNED), min_size=1, max_size=3), st.randoms(use_true_random=True))
def test_scrambled_markup_is_read_or_refused(cases, random):
    root = etree.fromstring(diagram("".join(body for body, _ in cases)))
    elements = list(root[0].iter())
    for _ in range(4):
        target, other = random.choice(elements), random.choice(elements)
        if target.attrib and random.random() < 0.5:
            target.set(random.choice(target.keys()), random.choice(["", "s", "n", "a", "²", "${", "9" * 5000]))
        elif random.random() < 0.5:
            target.tag = other.tag
        elif target is not other and target not in other.iterancestors():
            other.append(target)
    try:
        plan = read_plan(etree.tostring(root))
    except BadInput as refusal:
        assert all(problem.line and problem.remedy for problem in refusal.problems)
        assert any(problem.severity == "error" for problem in refusal.problems)
    else:
        assert all(flow.target is plan.nodes[flow.target.id] for node in plan.nodes.values() for flow in node.outgoing)
