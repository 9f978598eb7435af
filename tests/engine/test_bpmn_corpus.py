import re
from collections import Counter

import pytest

from batonflow.engine.bpmn import process_ids, read_plan
from batonflow.schemas.errors import BadInput
from tests.support.corpus import corpus_cases, corpus_path


@pytest.mark.parametrize("case", corpus_cases("bpmn/semantics", lambda case: case["ends"] != "rejected"))
def test_what_camunda_deploys_is_read(case):
    folder = corpus_path("bpmn/semantics")
    plan = read_plan((folder / case["file"]).read_bytes(), case["process"])
    assert plan.process_id == case["process"]
    for file in case.get("also", []):
        xml = (folder / file).read_bytes()
        assert [read_plan(xml, job).process_id for job in process_ids(xml)] == process_ids(xml)


@pytest.mark.parametrize("case", corpus_cases("bpmn/semantics", lambda case: case["ends"] == "rejected"))
def test_what_camunda_rejects_is_refused(case):
    with pytest.raises(BadInput, match=case["at"]) as refusal:
        read_plan((corpus_path("bpmn/semantics") / case["file"]).read_bytes(), case["process"])
    assert case["at"] in [problem.element for problem in refusal.value.problems]


@pytest.mark.parametrize("case", corpus_cases("bpmn/miwg"))
def test_a_modellers_export_is_read_whole_or_refused_by_element(case):
    xml = (corpus_path("bpmn/miwg") / case["file"]).read_bytes()
    drawn = [process for process in case["processes"] if process["elements"]]
    assert process_ids(xml) == [process["id"] for process in drawn]
    for process in drawn:
        try:
            nodes = read_plan(xml, process["id"]).nodes.values()
        except BadInput as refusal:
            assert refusal.problems
            assert all(problem.element and problem.line and problem.remedy for problem in refusal.problems)
        else:
            flows = sum(node.incoming for node in nodes)
            assert Counter(node.tag for node in nodes) + Counter(sequenceFlow=flows) == process["elements"]


@pytest.mark.parametrize("case", corpus_cases("bpmn/miwg"))
def test_no_export_is_refused_for_drawing_an_element_that_is_run(case):
    xml = (corpus_path("bpmn/miwg") / case["file"]).read_bytes()
    run = "messageEventDefinition|linkEventDefinition|standardLoopCharacteristics|sendTask|eventBasedGateway|subProcess"
    for job in process_ids(xml):
        try:
            problems = read_plan(xml, job).warnings
        except BadInput as refusal:
            problems = refusal.problems
        assert [each for each in problems if re.match(f"({run}) .*is not supported", each.cause)] == []
