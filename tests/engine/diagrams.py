"""Small diagrams for the reader's tests."""

from itertools import pairwise

import pytest

from batonflow.engine.bpmn import read_plan
from batonflow.schemas.errors import BadInput


def definitions(body):
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn" '
        f'xmlns:camunda="http://camunda.org/schema/1.0/bpmn">{body}</definitions>'
    ).encode()


def diagram(body, before=""):
    """A process that holds the start event `s`, and `body`."""
    return definitions(f'{before}<process id="job"><startEvent id="s"/>{body}</process>')


def flows(*paths):
    """Sequence flows along each path, such as "s a b". The one from a to b has the id `a_b`."""
    pairs = [pair for path in paths for pair in pairwise(path.split())]
    return "".join(f'<sequenceFlow id="{a}_{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in pairs)


def when(source, target, condition="${ok}"):
    return (
        f'<sequenceFlow id="{source}_{target}" sourceRef="{source}" targetRef="{target}">'
        f"<conditionExpression>{condition}</conditionExpression></sequenceFlow>"
    )


def element(tag, attributes="", extensions="", inner=""):
    """An element with the id `n`."""
    return f'<{tag} id="n" {attributes}><extensionElements>{extensions}</extensionElements>{inner}</{tag}>'


def read_node(body):
    """The node `n`, which follows the start."""
    return read_plan(diagram(body + flows("s n"))).nodes["n"]


def problems_of(xml, job=None):
    with pytest.raises(BadInput) as refusal:
        read_plan(xml, job)
    return refusal.value.problems


def evaluated(pairs, scope):
    return {name: evaluate(scope) for name, evaluate in pairs}
