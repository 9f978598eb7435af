"""Parameters and snippets, as runs see them."""

from decimal import Decimal

from tests.support.diagrams import chain, element, script, task
from tests.support.stacks import embedded_only, eventually

WAIT = element("userTask", "approve")
XSHG = {"calendar": "XSHG"}
CASES = {
    "code": ({"type": "string", "value": "000001"}, "000001"),
    "flag": ({"type": "boolean", "value": "no"}, False),
    "big": ({"type": "integer", "value": "1909198862420847982"}, 1909198862420847982),
    "amount": ({"type": "decimal", "value": Decimal("1234567891011.1213141")}, Decimal("1234567891011.1213141")),
    "today": ({"type": "date"}, "2020-01-23"),
    "fixed": ({"type": "date", "value": "2027/1/4"}, "2027-01-04"),
    "folder": ({"type": "date", "value": "T+1", "format": "yyyy/MM/dd", **XSHG}, "2020/02/03"),
    "close": ({"type": "time", "value": "15:30"}, "15:30:00"),
    "compact": ({"type": "time", "value": "15:30", "format": "HHmmss"}, "153000"),
    "cutoff": ({"type": "datetime", "value": "T-1 15:30"}, "2020-01-22T15:30:00"),
    "markets": ({"type": "list", "value": '["SH", 1.10]'}, ["SH", Decimal("1.10")]),
    "rates": ({"type": "map", "value": {"SH": "${x}"}}, {"SH": "${x}"}),
    "next_day": ({"type": "trade_date", "value": "T+1", **XSHG}, 20200203),
    "month_end": ({"type": "trade_date", "value": "M -1", **XSHG}, 20200123),
    "note": ({"type": "snippet", "value": "note"}, "第一版\n"),
}


async def test_every_type_comes_from_the_business_date_and_keeps_its_digits(stack):
    await stack.put("snippets/note", {"text": "第一版\n"})
    parameters = {name: parameter for name, (parameter, _) in CASES.items()} | {"absent": {"type": "string"}}
    await stack.put("jobs/job", {"parameters": parameters})
    await stack.publish(chain(task("a")))
    run = await stack.start(business_date="2020-01-23", wait=30)
    expected = {name: value for name, (_, value) in CASES.items()}
    assert run["variables"] == expected
    await stack.restart()
    assert (await stack.run(run))["variables"] == expected
    assert (await stack.act(run, "rerun", wait=30))["variables"] == expected


@embedded_only
async def test_a_start_overrides_the_job_which_overrides_the_shared_parameters_that_it_lists(stack):
    for name in ("a", "b", "c", "unlisted"):
        await stack.put(f"parameters/{name}", {"type": "integer", "value": 1})
    own = {name: {"type": "integer", "value": 2} for name in "bc"}
    await stack.put("jobs/job", {"shared_parameters": list("abc"), "parameters": own})
    run = await stack.play(chain(task("a")), {"c": "003", "extra": "004"})
    assert run["variables"] == {"a": 1, "b": 2, "c": 3, "extra": "004"}


@embedded_only
async def test_a_start_whose_values_do_not_fit_is_refused_naming_each(stack):
    parameters = {"n": {"type": "integer"}, "day": {"type": "date"}, "who": {"type": "string", "required": True}}
    await stack.put("jobs/job", {"parameters": parameters})
    await stack.publish(chain(task("a")))
    reply = await stack.post("jobs/job/runs", {"variables": {"n": "1.5", "day": "03/04/2027"}}, status=422)
    assert [problem["element"] for problem in reply["problems"]] == ["n", "day", "who"]
    assert (await stack.get("runs"))["items"] == []


async def test_a_trigger_overrides_and_leaves_a_failed_run_when_a_parameter_cannot_be_evaluated(stack):
    await stack.put("calendars/old", {"covers_until": "2020-12-31"})
    trigger = {"type": "cron", "expression": "0 0 * * * ?", "variables": {"n": "07"}}
    unknowable = {"day": {"type": "trade_date", "value": "T+1", "calendar": "old"}}
    for job, more in (("good", {}), ("bad", unknowable)):
        await stack.publish(chain(task("a")), job)
        parameters = {"n": {"type": "integer", "value": 1}, **more}
        await stack.put(f"jobs/{job}", {"parameters": parameters, "triggers": {"hourly": trigger}})

    async def first(job, status):
        stack.advance(600)
        return [run for run in (await stack.get("runs", job=job))["items"] if run["status"] == status][:1]

    [good] = await eventually(lambda: first("good", "succeeded"))
    assert (await stack.run(good))["variables"] == {"n": 7}
    [bad] = await eventually(lambda: first("bad", "failed"))
    assert "parameter day: calendar old ends on 2020-12-31" in bad["error"]


async def test_a_child_gets_its_own_defaults_under_what_its_parent_passes(stack):
    await stack.publish(chain(task("a")), "child")
    parameters = {"n": {"type": "integer", "value": 1}, "day": {"type": "trade_date", "value": "T-1"}}
    await stack.put("jobs/child", {"parameters": parameters})
    await stack.publish(chain(element("callActivity", "call", calledElement="child")))
    run = await stack.start(variables={"n": "5"}, business_date="2020-03-01", wait=30)
    assert (await stack.run({"id": run["children"][0]}))["variables"] == {"n": 5, "day": 20200229}
    run = await stack.start(variables={"n": "five"}, wait=30)
    child = await stack.run({"id": run["children"][0]})
    assert run["status"] == child["status"] == "failed"
    assert "parameter n" in run["error"]


async def test_a_run_sees_no_later_version_of_a_snippet(stack):
    def writes(name, value):
        return {"text": f'echo {name}={value} >> "$BATONFLOW_OUTPUT"'}

    await stack.put("snippets/latest", writes("latest", 1))
    await stack.put("snippets/named", writes("named", 1))
    nodes = [script(name, "", inputs={"snippet": snippet}) for name, snippet in (("a", "latest"), ("b", "named@1"))]
    await stack.publish(chain(WAIT, *nodes))
    earlier = await stack.start()
    assert (await stack.put("snippets/latest", writes("latest", 1)))["version"] == 1
    assert (await stack.put("snippets/latest", writes("latest", 2)))["version"] == 2
    await stack.put("snippets/named", writes("named", 2))
    later = await stack.start()
    await stack.restart()
    assert (await stack.act(earlier, "complete", "approve", wait=30))["variables"] == {"latest": 1, "named": 1}
    assert (await stack.act(later, "complete", "approve", wait=30))["variables"] == {"latest": 2, "named": 1}
    assert (await stack.get("snippets/latest", version=1))["text"] == writes("latest", 1)["text"]
