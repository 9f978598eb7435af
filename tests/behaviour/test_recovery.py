"""What an operator does when a run goes wrong."""

import asyncio

from tests.support.diagrams import END, START, chain, diagram, each, element, path, script, task
from tests.support.stacks import states, visit_of


def post(id, service, **options):
    return task(id, "http", {"url": f"{service.url}/{id}", "method": "POST"}, **options)


def posted(service):
    return [request.path[1:] for request in service.requests]


def gate(id):
    """Fails until the variable `fixed` is true."""
    return script(id, 'test "$fixed" = true; echo "saw=$market $n" > "$BATONFLOW_OUTPUT"')


def fork(left, right, *after):
    ids = [node.split('id="')[1].split('"')[0] for node in (left, right, *after)]
    gateways = element("parallelGateway", "fork") + element("parallelGateway", "join")
    flows = path("start", "fork", ids[0], "join", *ids[2:], "end") + path("fork", ids[1], "join")
    return diagram(START, gateways, left, right, *after, END, flows)


async def test_a_resume_keeps_results_and_a_rerun_makes_new_ones(stack, service):
    a = post("a", service, outputs={"n": "${result.body.n}"})
    inner = element(
        "subProcess", "sub", element("startEvent", "in"), post("inner", service), gate("b"), path("in", "inner", "b")
    )
    service.answer(text='{"n": 7}', content_type="application/json")
    run = await stack.play(chain(a, inner), {"market": "SZ"})
    assert run["status"] == "failed"

    await stack.restart()
    run = await stack.act(run, "resume", variables={"fixed": True}, reason="the feed is back", wait=10)
    assert (run["status"], run["variables"]["saw"], posted(service)) == ("succeeded", "SZ 7", ["a", "inner"])
    assert [attempt["state"] for attempt in visit_of(run, "b")["attempts"]] == ["failed", "succeeded"]
    assert [(act["action"], act["user"], act["reason"]) for act in run["actions"]] == [
        ("resume", "admin", "the feed is back")
    ]

    service.answer(text='{"n": 8}', content_type="application/json")
    again = await stack.act(run, "rerun", variables={"fixed": True}, wait=10)
    assert (again["variables"]["saw"], again["rerun_of"]) == ("SZ 8", run["id"])


async def test_a_failed_node_is_retried_while_the_other_branch_goes_on(stack, service):
    await stack.publish(fork(gate("bad"), element("userTask", "slow"), post("after", service)))
    run = await stack.reaches(await stack.start(), "bad", "failed")
    assert (run["status"], run["needs_decision"]) == ("running", True)

    await stack.post(f"runs/{run['id']}/variables", {"variables": {"fixed": True}})
    await stack.act(run, "retry", "bad")
    await stack.reaches(run, "bad", "succeeded")
    assert (await stack.act(run, "complete", "slow", wait=10))["status"] == "succeeded"
    assert posted(service) == ["after"]


async def test_a_node_completed_by_hand_or_skipped_is_not_run_again(stack, service):
    run = await stack.play(fork(gate("one"), gate("two"), task("after", outputs={"got": "${saw}"})))
    await stack.act(run, "complete", "one", variables={"saw": "by hand"})
    run = await stack.act(run, "skip", "two", wait=10)
    assert (run["status"], run["variables"]["got"]) == ("succeeded", "by hand")
    assert (states(run, "one"), states(run, "two")) == (["succeeded"], ["skipped"])
    assert len(visit_of(run, "one")["attempts"]) == 1


async def test_racing_actions_give_one_outcome_and_the_rest_get_the_present_state(stack, service):
    run = await stack.play(chain(gate("bad"), post("after", service), element("userTask", "wait")))
    replies = await asyncio.gather(*(stack.act(run, action, "bad", status=None) for action in ["skip", "complete"] * 5))
    assert sorted(status for status, _ in replies) == [200] + [409] * 9
    run = await stack.reaches(run, "wait", "waiting")
    assert all(states(run, "bad")[0] in reply["detail"] for status, reply in replies if status == 409)
    assert (posted(service), len(run["actions"])) == (["after"], 1)


async def test_a_held_node_waits_for_its_release_and_an_approval_records_who(stack, service):
    await stack.publish(chain(element("userTask", "approve"), post("pay", service)))
    run = await stack.act(await stack.start(), "hold", "pay")
    run = await stack.act(run, "complete", "approve", reason="totals agree")
    assert (states(run, "pay"), visit_of(run, "approve")["completed_by"]) == (["held"], "admin")
    await stack.restart()
    await stack.idle()
    assert (await stack.run(run))["holds"] == ["pay"] and posted(service) == []
    assert (await stack.act(run, "release", "pay", wait=10))["status"] == "succeeded"


async def test_a_rerun_from_one_branch_lists_and_repeats_only_what_follows(stack, service):
    count = {"n": "${n + 1}"}
    left, right, after = (post(id, service, outputs=count) for id in ("left", "right", "after"))
    await stack.publish(fork(left, right, after))
    run = await stack.start(variables={"n": 0}, business_date="2025-09-30", wait=10)
    later = max("left", "right", key=lambda id: (visit_of(run, id)["ended_at"], posted(service).index(id)))
    other = "left" if later == "right" else "right"
    await stack.publish(chain(task("newer")))
    service.requests.clear()

    preview = await stack.get(f"runs/{run['id']}/rerun", **{"from": later})
    assert ([repeat["node"] for repeat in preview["repeats"]], preview["kept"]) == ([later, "after"], [other])
    again = await stack.act(run, "rerun", wait=10, **{"from": later})
    assert (again["status"], again["business_date"], again["version"]) == ("succeeded", "2025-09-30", 1)
    assert (posted(service), states(again, other)) == ([later, "after"], ["skipped"])
    assert [each["id"] for each in (await stack.get("runs", rerun_of=run["id"]))["items"]] == [again["id"]]
    assert (await stack.run(run))["status"] == "succeeded"


async def test_a_rerun_keeps_earlier_variables_files_and_choices(stack):
    flow = diagram(
        START,
        script("fetch", 'echo x > file; echo "way=a" > "$BATONFLOW_OUTPUT"'),
        element("exclusiveGateway", "pick"),
        task("b"),
        script("a", "cat file", outputs={"n": "${n + 1}"}),
        path("start", "fetch", "pick"),
        path("pick", "a", when="${way == 'a'}"),
        path("pick", "b", when="${way == 'b'}"),
    )
    run = await stack.play(flow, {"n": 0})
    again = await stack.act(run, "rerun", variables={"way": "b"}, wait=10, **{"from": "a"})
    assert (again["status"], again["variables"]["n"], states(again, "b")) == ("succeeded", 1, [])
    await stack.act(run, "rerun", status=409, **{"from": "b"})


async def test_a_rerun_does_not_repeat_the_finished_passes_of_another_branchs_loop(stack, tmp_path):
    log = tmp_path / "passes"
    loop = each("${items}", collectInto="all", collect="${item}")
    work = script("work", f'test "$item" != 2 -o "$fixed" = true; echo $item >> {log}', loop=loop)
    run = await stack.play(fork(work, task("other")), {"items": [1, 2, 3]})
    again = await stack.act(run, "rerun", variables={"fixed": True}, wait=10, **{"from": "other"})
    assert (again["variables"]["all"], sorted(log.read_text().split())) == ([1, 2, 3], ["1", "2", "3"])


async def test_a_live_run_cannot_be_rerun(stack):
    await stack.publish(chain(element("userTask", "wait")))
    await stack.act(await stack.start(), "rerun", status=409)
