"""Camunda 7's own test diagrams, run through the API."""

import pytest

from batonflow.engine.bpmn import process_ids
from tests.support.corpus import corpus_cases, corpus_path
from tests.support.stacks import eventually

WAITS = ("userTask", "receiveTask", "intermediateCatchEvent")


async def family(stack, run):
    """The run and its descendants, or None while a child is still to be created."""
    status, run = await stack.get(f"runs/{run}", status=None)
    below = [await family(stack, child) for child in run["children"]] if status == 200 else [None]
    return None if None in below else [run, *(each for runs in below for each in runs)]


def waiting(runs):
    visits = [(visit, run) for run in runs for visit in run["nodes"]]
    return [(visit["id"], run) for visit, run in visits if visit["type"] in WAITS and visit["state"] == "waiting"]


@pytest.mark.parametrize("case", corpus_cases("bpmn/semantics"))
async def test_a_diagram_runs_as_in_camunda(stack, case):
    xml = corpus_path(f"bpmn/semantics/{case['file']}").read_bytes()
    if case["ends"] == "rejected":
        refusal = await stack.publish(xml, case["process"], status=422)
        assert case["at"] in [problem["element"] for problem in refusal["problems"]]
        return
    for file in [case["file"], *case.get("also", [])]:
        xml = corpus_path(f"bpmn/semantics/{file}").read_bytes()
        for job in process_ids(xml):
            await stack.publish(xml, job)
    run = await stack.start(case["process"], case["variables"])

    async def at_rest(expected=None):
        runs = await family(stack, run["id"])
        return runs and expected in (None, sorted(node for node, _ in waiting(runs))) and runs

    runs = await eventually(at_rest)
    for step in case["steps"]:
        if "waiting" in step:
            runs = await eventually(lambda: at_rest(step["waiting"]), 5)  # noqa: B023
        elif "complete" in step:
            await stack.act(
                dict(waiting(runs))[step["complete"]], "complete", step["complete"], variables=step.get("variables")
            )
        else:
            await stack.act(run, "fire", step["fire_timer"])

    run = await stack.run(run, wait=0 if case["ends"] == "waiting" else 5)
    assert run["status"] == {"completed": "succeeded", "waiting": "running", "error": "failed"}[case["ends"]]
    assert case.get("at", "") in (run["error"] or "")
