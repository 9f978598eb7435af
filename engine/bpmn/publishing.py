"""Checks that only a new version of a flow must pass. One that is already stored must still load."""

from batonflow.engine.bpmn.reader import read_plan
from batonflow.engine.inputs import written_input
from batonflow.engine.plan import Plan
from batonflow.schemas.errors import BadInput, Problem


def read_new_plan(xml: bytes, job: str) -> Plan:
    plan = read_plan(xml, job)
    refused = []
    for node in plan.nodes.values():
        if node.task and node.task.node_type == "sql":
            from batonflow.engine.sql import check_runnable

            try:
                check_runnable(written_input(node.task.build_inputs, "sql").strip())
            except BadInput as error:
                refused.append(Problem(str(error), element=node.id, line=node.line))
    if refused:
        raise BadInput(str(refused[0]), [*refused, *plan.warnings])
    return plan
