import random

import pytest
from lxml import etree

from batonflow.engine.bpmn.comparing import changed_elements
from batonflow.engine.differences import changed_fields
from tests.support.diagrams import END, START, chain, diagram, each, element, path, script, subprocess, task, timer


def changes(before, after):
    return {
        (it.action, it.id): {field.field: (field.before, field.after) for field in it.fields}
        for it in changed_elements(before, after)
    }


def test_nodes_and_flows_are_added_removed_and_changed():
    before = chain(task("call", "http", {"url": "/a"}), task("old"))
    after = chain(task("call", "http", {"url": "/b"}, retries=2))
    found = changes(before, after)
    assert found.pop(("update", "call")) == {"baton:input url": ("/a", "/b"), "baton:retries": (None, "2")}
    assert found.keys() == {("delete", "old"), ("delete", "call-old"), ("delete", "old-end"), ("create", "call-end")}


def test_a_flow_is_called_after_its_ends():
    nodes = element("task", "Activity_1", name="Work out fees"), END
    [flow] = changed_elements(diagram(*nodes), diagram(*nodes, path("Activity_1", "end")))
    assert flow.name == "Work out fees → end"


def test_a_script_changes_line_by_line():
    [node] = changed_elements(chain(script("s", "a\nb\nc")), chain(script("s", "a\nB\nc")))
    assert node.fields[0].lines == ["@@ -1,3 +1,3 @@", " a", "-b", "+B", " c"]


def test_a_long_list_changes_item_by_item():
    days = [f"2027-01-{day:02}" for day in range(1, 30)]
    [field] = changed_fields({"closed": days}, {"closed": days[:-1]})
    assert [line for line in field.lines if line[0] in "+-"] == ["-2027-01-29"]


def test_what_a_modeller_respells_is_no_change():
    caught = '<boundaryEvent id="b" attachedToRef="a" {}><errorEventDefinition errorRef="{}"/></boundaryEvent>'
    before = diagram(
        task("a"), caught.format('cancelActivity="true"', "LATE"), '<sequenceFlow sourceRef="a" targetRef="b"/>'
    )
    after = diagram(path("a", "b"), caught.format("", "E"), task("a", loop="<outgoing>a-b</outgoing>"))
    assert changes(before, after.replace(b"<process", b'<error id="E" errorCode="LATE"/><process')) == {}


def test_the_order_of_branches_and_outputs_counts():
    nodes, flows = (START, END, element("exclusiveGateway", "g"), task("a")), (path("g", "a"), path("g", "end"))
    assert changes(diagram(*nodes, *flows), diagram(*nodes, *reversed(flows))) == {
        ("update", "g"): {"order": ("g → a, g → end", "g → end, g → a")}
    }
    assert changes(chain(task("a", outputs={"x": 1, "y": 2})), chain(task("a", outputs={"y": 2, "x": 1})))


def test_moving_a_node_into_a_subprocess_and_changing_its_type_count():
    inside = element("subProcess", "s", element("userTask", "a"))
    assert changes(diagram(element("subProcess", "s"), element("task", "a")), diagram(inside)) == {
        ("update", "a"): {"inside": (None, "s"), "type": ("task", "userTask")}
    }


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_of_a_process_goes_unseen(seed):
    inner = task("a", "http", {"url": "/a"}, {"x": "${result}"}, each("${all}"), retries=1)
    waits = element("intermediateCatchEvent", "t", timer("PT1S"))
    before, draw = chain(subprocess("s", inner, loop=each("${some}")), waits, script("b", "true")), random.Random(seed)
    for _ in range(200):
        root = etree.fromstring(before)
        chosen = draw.choice([it for it in root[0].iter() if not it.tag.endswith("extensionElements")])
        match draw.choice(["text", "remove", "repeat", *sorted(set(chosen.attrib) - {"id"})]):
            case "text":
                chosen.text = "other"
            case "remove":
                chosen.getparent().remove(chosen)
            case "repeat":
                chosen.addnext(etree.fromstring(etree.tostring(chosen)))
            case attribute:
                chosen.set(attribute, "other")
        assert changed_elements(before, etree.tostring(root)), etree.tostring(root)
