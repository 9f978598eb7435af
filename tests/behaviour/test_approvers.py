import pytest

from batonflow.engine.approvals import names_one_of, parse_approvers
from tests.support.callers import new_user, with_token
from tests.support.diagrams import END, START, call, chain, diagram, element, path, subprocess, task, timer
from tests.support.stacks import embedded_only, eventually, visit_of

SIGN = element("userTask", "sign", **{"baton:approvers": "ann, bob"})
DAY = {"business_date": "2027-01-04"}


@pytest.fixture
async def people(stack):
    """Ann starts the runs. She and Bob are approvers, and Cy is not."""
    return [await new_user(stack, name, "admin") for name in ("ann", "bob", "cy")]


async def waiting(ann, node="sign", job="job", **variables):
    return await ann.reaches(await ann.start(job, variables, **DAY), node, "waiting")


async def test_only_an_approver_who_did_not_start_the_run_decides(stack, people):
    ann, bob, cy = people
    await stack.publish(chain(SIGN, task("pay")))
    run = await waiting(ann)
    step = visit_of(run, "sign")
    assert (step["allowed_actions"], step["approvers"]) == (["approve", "reject"], ["ann", "bob"])
    refused = {ann: "you started", await with_token(await with_token(ann)): "you started", cy: "not one of them"}
    for caller, cause in (refused | {stack: "belongs to no one"}).items():
        for action in ("approve", "reject", "complete", "skip"):
            assert cause in (await caller.act(run, action, "sign", status=403))["detail"]
        await caller.post(f"runs/{run['id']}/signals/sign", {}, status=409)
        many = await caller.post("runs/actions", {"action": "skip", "node": "sign", "job": "job"})
        assert cause in many["items"][0]["refusal"]
    assert (await bob.act(run, "reject", "sign", wait=30))["status"] == "failed"
    await ann.act(run, "skip", "sign", status=403)
    await ann.act(run, "retry", "sign", variables={"amount": 5})
    await stack.restart()
    await ann.act(run, "approve", "sign", status=403)
    done = await (await with_token(bob)).act(run, "approve", "sign", wait=30)
    assert (done["status"], visit_of(done, "sign")["completed_by"]) == ("succeeded", "bob")


@embedded_only
async def test_approvers_are_told_each_time_that_they_are_asked(stack, people, service):
    service.answer(text="ok")
    for name in ("bob", "cy"):
        channel = {"type": "webhook", "url": f"{service.url}/{name}", "approvers": [name], "default": False}
        await stack.put(f"channels/{name}", channel)
    await stack.publish(chain(SIGN))
    run = await waiting(people[0])
    await eventually(lambda: service.requests)
    await people[1].act(run, "reject", "sign")
    await stack.act(run, "retry", "sign")
    await eventually(lambda: len(service.requests) == 2)
    assert {request.path for request in service.requests} == {"/bob"}
    texts = [alert["text"] for alert in (await stack.get("alerts", kind="approval"))["items"]]
    assert texts == ["For 2027-01-04: sign waits for approval by ann, bob"] * 2


@embedded_only
@pytest.mark.parametrize("around", [subprocess("around", SIGN), call("around", "middle")], ids=["subprocess", "call"])
async def test_what_holds_the_step_cannot_be_skipped_or_timed_out(stack, people, around):
    ann, bob, _ = people
    await stack.publish(chain(SIGN, job="child"), "child")
    await stack.publish(chain(call("inner"), job="middle"), "middle")
    late = element("boundaryEvent", "late", timer("PT9H"), attachedToRef="around") + path("late", "pay")
    await stack.publish(chain(element("receiveTask", "go"), around, task("pay"), extra=late))
    run = await waiting(ann, "go")
    await ann.act(run, "hold", "around")
    await ann.act(run, "complete", "go")
    await ann.act(run, "skip", "around", status=403)
    await ann.act(run, "release", "around")

    async def asked():
        return (await stack.get("alerts", kind="approval"))["items"]

    inner = {"id": (await eventually(asked))[0]["run"]}
    await ann.act(run, "fire", "late", status=403)
    await ann.act(run, "variables", variables={"amount": 9}, status=403)
    await ann.act(inner, "approve", "sign", status=403)
    await bob.act(inner, "reject", "sign")
    await stack.until(run, lambda seen: seen["status"] == "failed")
    await ann.act(run, "complete", "around", status=403)


@embedded_only
async def test_the_join_that_a_rejection_leaves_stuck_cannot_be_completed(stack, people):
    gateways = element("parallelGateway", "fork") + element("parallelGateway", "join")
    caught = element("boundaryEvent", "no", "<errorEventDefinition/>", attachedToRef="sign") + path("no", "end")
    flows = path("start", "fork", "sign", "join", "pay", "end") + path("fork", "join")
    await stack.publish(diagram(START, END, SIGN, task("pay"), gateways, caught, flows))
    run = await people[1].act(await waiting(people[0]), "reject", "sign", wait=30)
    assert run["error_code"] == "stuck_join"
    await people[0].act(run, "complete", "join", status=403)


@embedded_only
async def test_what_was_approved_cannot_be_changed_or_paid_again(stack, people):
    ann, bob, cy = people
    await stack.publish(chain(element("receiveTask", "confirm"), job="child"), "child")
    await stack.publish(chain(element("receiveTask", "go"), SIGN, call("pay")))
    run = await waiting(ann, "go", amount=1)
    await ann.act(run, "complete", "go", variables={"amount": 2})
    await ann.act(run, "variables", variables={"amount": 9}, status=403)
    await bob.act(run, "approve", "sign")
    child = {"id": (await stack.until(run, lambda seen: seen["children"]))["children"][0]}
    await stack.idle()
    for target in (run, child):
        await cy.act(target, "variables", variables={"amount": 9}, status=403)
    await ann.post(f"runs/{child['id']}/signals/confirm", {"variables": {"receipt": "r1"}})
    assert (await stack.run(run, wait=30))["variables"] == {"amount": 2, "receipt": "r1"}
    await ann.act(run, "rerun", status=403, **{"from": "pay"})
    await ann.act(child, "rerun", status=403)
    again = await cy.reaches(await cy.act(run, "rerun", **{"from": "sign"}), "sign", "waiting")
    await ann.act(again, "approve", "sign", status=403)
    await ann.act(again, "terminate")
    await bob.act(run, "rerun", **{"from": "pay"})


@embedded_only
async def test_a_step_that_small_amounts_pass_by_still_guards_large_ones(stack, people):
    flows = path("start", "size") + path("size", "sign", "pay", when="${amount > 5}") + path("size", "pay", "end")
    size = element("exclusiveGateway", "size", default="size-pay")
    await stack.publish(diagram(START, END, size, SIGN, element("receiveTask", "pay"), flows))
    ann = people[0]
    run = await waiting(ann, "pay", amount=1)
    await ann.act(run, "complete", "pay", variables={"amount": 9}, status=403)
    await ann.act(run, "complete", "pay", wait=30)
    await ann.act(run, "rerun", variables={"amount": 9}, status=403, **{"from": "pay"})
    await ann.act(run, "rerun", **{"from": "pay"})


@embedded_only
async def test_no_older_version_mark_waiver_or_follower_gets_round(stack, people):
    ann, bob, _ = people
    old = await stack.play(chain(task("pay")))
    await stack.publish(chain(SIGN, task("pay")))
    assert "latest" in (await ann.act(old, "rerun", status=409))["detail"]
    await stack.publish(chain(SIGN, job="next"), "next")
    await stack.put("jobs/next", {"after": ["job"]})
    run = await waiting(ann)
    await stack.idle()
    [follower] = (await stack.get("runs", job="next", **DAY))["items"]
    await ann.act(run, "terminate")
    reason = {"reason": "no time"}
    for caller in (ann, stack):
        await caller.post("jobs/job/mark-done", DAY | reason, status=403)
        await caller.post(f"runs/{follower['id']}/conditions/job/waive", reason, status=403)
    await bob.post("jobs/job/mark-done", DAY | reason)
    await ann.act(await ann.reaches(follower, "sign", "waiting"), "approve", "sign", status=403)


def on_message(tag, id, name):
    return element(tag, id, messageRef=name), f'<message id="{name}" name="{name}"/><process'.encode()


@embedded_only
async def test_a_message_neither_hides_who_started_a_run_nor_changes_what_was_approved(stack, people):
    ann, bob, _ = people
    (send, go), (receive, sent) = on_message("sendTask", "send", "go"), on_message("receiveTask", "confirm", "sent")
    await stack.publish(chain(send, job="sender").replace(b"<process", go), "sender")
    await stack.publish(chain(SIGN, receive).replace(b"<process", sent))
    trigger = {"type": "message", "message": "go", "variables": {"amount": 1}}
    await stack.put("jobs/job", {"overlap": "allow", "triggers": {"go": trigger}})
    await ann.post("messages/go", {})
    await ann.start("sender")

    async def both():
        runs = (await stack.get("runs", job="job"))["items"]
        return len(runs) == 2 and runs

    for run in await eventually(both):
        await ann.act(await ann.reaches(run, "sign", "waiting"), "approve", "sign", status=403)
    await bob.act(run, "approve", "sign")
    await ann.post("messages/sent", {"variables": {"amount": 9}})
    done = await stack.run(run, wait=30)
    assert (done["status"], done["variables"]["amount"]) == ("failed", 1) and "would change amount" in done["error"]


CONFIRM, CONFIRMED = on_message("receiveTask", "confirm", "sent")


def receiving(*nodes, job="job", **more):
    return chain(*nodes, job=job, **more).replace(b"<process", CONFIRMED)


async def child_of(stack, run, index=0):
    children = (await stack.until(run, lambda seen: len(seen["children"]) > index))["children"]

    async def exists():
        return (await stack.get(f"runs/{children[index]}", status=None))[0] == 200

    await eventually(exists)
    return {"id": children[index]}


async def approved_elsewhere(stack, people, where):
    """A run with the amount 1 that waits at `confirm`, and an approval that its caller or a job that it called gave."""
    ann, bob, _ = people
    signing, confirming = (chain(SIGN, job="signing"), receiving(CONFIRM, job="confirming"))
    await stack.publish(signing, "signing")
    await stack.publish(confirming, "confirming")
    first = SIGN if where == "parent" else call("first", "signing")
    await stack.publish(receiving(first, CONFIRM if where == "child" else call("second", "confirming")))
    run = await ann.start("job", {"amount": 1})
    await bob.act(
        await ann.reaches(run if where == "parent" else await child_of(stack, run), "sign", "waiting"),
        "approve",
        "sign",
    )
    waits = run if where == "child" else await child_of(stack, run, int(where == "sibling"))
    return run, await ann.reaches(waits, "confirm", "waiting")


@pytest.mark.parametrize("where", ["parent", "child", "sibling"])
async def test_a_message_cannot_change_what_another_run_of_the_tree_approved(stack, people, where):
    run, waits = await approved_elsewhere(stack, people, where)
    await people[0].post("messages/sent", {"variables": {"amount": 9}})
    assert "would change amount" in (await stack.run(waits, wait=30))["error"]
    await people[0].act(waits, "retry", "confirm")
    await people[0].post("messages/sent", {"variables": {"amount": 1, "receipt": "r1"}})
    done = await stack.until(run, lambda seen: seen["status"] == "succeeded")
    assert done["variables"] == {"amount": 1, "receipt": "r1"}


@embedded_only
async def test_a_message_that_is_held_up_through_a_restart_is_checked_all_the_same(stack, people):
    ann, bob, _ = people
    await stack.publish(chain(SIGN, job="child"), "child")
    news = element("boundaryEvent", "news", '<messageEventDefinition messageRef="sent"/>', attachedToRef="idle")
    await stack.publish(receiving(call("first"), element("receiveTask", "idle"), extra=news + path("news", "end")))
    run = await ann.start("job", {"amount": 1})
    await bob.act(await ann.reaches(await child_of(stack, run), "sign", "waiting"), "approve", "sign")
    await ann.act(await ann.reaches(run, "idle", "waiting"), "hold", "news")
    await ann.post("messages/sent", {"variables": {"amount": 9}})
    await ann.reaches(run, "news", "held")
    await stack.restart()
    assert "would change amount" in (await ann.act(run, "release", "news", wait=30))["error"]


@embedded_only
async def test_a_called_run_may_fetch_the_values_that_its_caller_has_yet_to_approve(stack, people):
    await stack.publish(receiving(CONFIRM, job="child"), "child")
    await stack.publish(chain(call("fetch"), SIGN))
    run = await people[0].start("job", {"amount": 0})
    await people[0].post("messages/sent", {"variables": {"amount": 9}})
    assert (await stack.reaches(run, "sign", "waiting"))["variables"] == {"amount": 9}


@embedded_only
@pytest.mark.parametrize("signing", [SIGN, call("sign")], ids=["own", "called"])
async def test_a_signal_sent_before_the_approval_cannot_change_it_afterwards(stack, people, signing):
    ann, bob, _ = people
    await stack.publish(chain(SIGN, job="child"), "child")
    await stack.publish(chain(element("receiveTask", "go"), signing, element("receiveTask", "confirm")))
    run = await waiting(ann, "go", amount=1)
    await ann.post(f"runs/{run['id']}/signals/confirm", {"variables": {"amount": 9}})
    await ann.act(run, "complete", "go")
    asked = run if signing == SIGN else await child_of(stack, run)
    await bob.act(await ann.reaches(asked, "sign", "waiting"), "approve", "sign")
    done = await stack.run(run, wait=30)
    assert done["variables"] == {"amount": 1} and "early signal would change amount" in done["error"]


@embedded_only
async def test_whoever_started_a_run_has_started_its_redo(stack, people):
    ann, bob, cy = people
    await stack.publish(chain(SIGN))
    await bob.act(await waiting(ann), "approve", "sign", wait=30)
    await stack.publish(chain(SIGN, job="next"), "next")
    await stack.put("jobs/next", {"after": ["job"]})
    await cy.post("jobs/job/redo", DAY)
    for job in ("job", "next"):
        again = await ann.reaches((await stack.get("runs", job=job))["items"][0], "sign", "waiting")
        assert "you started" in (await ann.act(again, "approve", "sign", status=403))["detail"]
        await bob.act(again, "approve", "sign")


@embedded_only
async def test_approvers_are_written_out_on_a_user_task(stack):
    for tag, text, words in [
        ("userTask", "${boss}", "written out"),
        ("userTask", ",", "no one"),
        ("task", "a", "belongs"),
    ]:
        assert words in str(await stack.publish(chain(element(tag, "a", **{"baton:approvers": text})), status=422))
    assert "one name" in str(await stack.publish(chain(element("userTask", "a", **{"baton:approvers": "ann bob"}))))


def test_a_name_is_a_users_or_a_groups():
    approvers = parse_approvers(" user:ann\uff0cgroup:Treasury Desk;\n risk, ")
    assert all(names_one_of(approvers, *each) for each in [("ann", []), ("x", ["treasury desk"]), ("x", ["RISK"])])
    assert not any(names_one_of(approvers, *each) for each in [("Ann", []), ("x", ["ann"]), ("Treasury Desk", [])])
