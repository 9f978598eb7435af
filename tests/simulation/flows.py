"""The jobs that the simulation runs. A node's URL says how the called service treats it."""

from tests.support.diagrams import END, START, chain, diagram, each, element, path, task, timer


def call(id, how="plain", loop="", **options):
    inputs = {"url": f"http://service/{how}/{id}" + ("/${item}" if loop else "")}
    if how == "async":
        inputs["mode"], options["timeout"] = "async", "PT12S"
    return task(id, "http", inputs, loop=loop, **options)


def child(id, job, loop=""):
    return element("callActivity", id, loop, calledElement=job)


FLOWS = {
    "chain": chain(call("a"), call("b"), call("c", idempotent="true"), call("d"), job="chain"),
    "fork": diagram(
        START,
        element("parallelGateway", "split"),
        call("a"),
        call("b", "slow"),
        call("c", "async"),
        element("parallelGateway", "join"),
        call("d"),
        END,
        path("start", "split", "a", "join", "d", "end"),
        path("split", "b", "join"),
        path("split", "c", "join"),
        job="fork",
    ),
    "loop": chain(call("a", loop=each("items", width=2)), call("b", loop=each("items", sequential=True)), job="loop"),
    "retries": chain(call("a", "flaky", retries=2, retryDelay="PT1S"), call("b", "flaky"), job="retries"),
    "timers": chain(
        element("intermediateCatchEvent", "pause", timer("PT2S")),
        call("a", "slow"),
        extra=element("boundaryEvent", "late", timer("PT1S"), attachedToRef="a") + call("b") + path("late", "b", "end"),
        job="timers",
    ),
    "callbacks": chain(call("a", "async"), call("b", "async"), job="callbacks"),
    "parent": chain(call("a"), child("one", "retries"), child("two", "callbacks"), job="parent"),
    "tree": chain(child("many", "chain", each("pair")), child("deep", "parent"), job="tree"),
}
VARIABLES = {"items": [1, 2, 3], "pair": [1, 2]}
# How many visits of tasks and calls a run that succeeds has finished.
STEPS = {"chain": 4, "fork": 4, "loop": 6, "retries": 2, "timers": 1, "callbacks": 2, "parent": 3, "tree": 3}
