"""Grants, narrowed tokens, and what belongs to a project. test_route_guards.py tries every route with them."""

import asyncio
import base64
import contextlib
import sqlite3

import pytest

from tests.support.callers import granted, with_token
from tests.support.diagrams import call, chain, element, script, task
from tests.support.messages import define_waiting, receive, send, start_waiting, with_message
from tests.support.stacks import embedded_only, eventually

APPROVAL = element("userTask", "ask")


@pytest.fixture
async def bank(stack):
    """Projects cash, cash-asia below it, and funds, each with a job of its name."""
    for project, parent in (("cash", None), ("cash-asia", "cash"), ("funds", None)):
        await stack.put(f"projects/{project}", {"parent": parent})
        await stack.put(f"jobs/{project}", {"project": project})
        await stack.publish(chain(task("a"), job=project), project)
    return stack


async def names_in(caller, path, field="name"):
    return [item[field] for item in (await caller.get(path))["items"]]


async def database(stack, name, project, author=None):
    (stack.folder / f"{name}.db").touch()
    body = {"url": f"sqlite:///{stack.folder}/{name}.db", "password": "hunter2", "project": project}
    await (author or stack).put(f"connections/{name}", body)
    return body


def query(connection):
    return task("a", "sql", {"connection": connection, "sql": "select 1"})


async def test_a_grant_holds_down_the_tree_and_follows_it(bank):
    ann = await granted(bank, "ann", "operator:cash")
    token = await with_token(ann)
    assert (await ann.get("me"))["role"] == "none"
    assert await names_in(ann, "jobs") == await names_in(token, "projects") == ["cash", "cash-asia"]
    run = await token.start("cash-asia", wait=30)
    assert (await ann.get("jobs/funds", status=404))["detail"] == "there is no job named funds"
    await bank.put("projects/cash-asia", {"parent": "funds"})
    await token.get(f"runs/{run['id']}", status=404)
    assert await names_in(ann, "runs", "id") == [] and (await ann.get("statistics"))["days"] == []
    await bank.put("users/ann", {"grants": [{"role": "viewer", "project": "root"}]})
    assert await names_in(token, "runs", "id") == [run["id"]]
    await token.post("jobs/cash/runs", {}, status=403)


@embedded_only
async def test_a_tenant_role_and_grants_add_up_and_a_token_has_the_weaker_of_each(bank):
    ann = await granted(bank, "ann", "author:cash", role="viewer")
    assert len(await names_in(ann, "jobs")) == 3
    assert "operator for job funds" in (await ann.post("jobs/funds/runs", {}, status=403))["detail"]
    operator = await with_token(ann, role="operator")
    await operator.start("cash")
    await operator.put("jobs/cash", {"project": "cash"}, status=403)
    await operator.post("tokens", {"name": "more", "role": "author"}, status=403)
    await ann.post("tokens", {"name": "more", "role": "admin"}, status=403)
    for job in ("cash", "funds"):
        await bank.publish(chain(APPROVAL, job=job), job)
        await bank.start(job)
    ended = await ann.post("runs/actions", {"action": "terminate", "status": "running"})
    assert {each["job"] for each in ended["items"]} == {"cash"}


@embedded_only
async def test_bad_grants_and_tokens_are_refused(bank):
    user = {"password": "long enough", "grants": [{"role": "viewer", "project": "csah"}]}
    assert "no project named csah" in (await bank.put("users/ann", user, status=422))["detail"]
    for narrowed in ({"jobs": []}, {"actions": []}, {"actions": ["launch"]}, {"jobs": ["a,b"]}):
        await bank.post("tokens", {"name": "t", **narrowed}, status=422)
    ann = await granted(bank, "ann", "operator:cash")
    for job in ("csah", "funds"):
        assert f"no job named {job}" in (await ann.post("tokens", {"name": "t", "jobs": [job]}, status=422))["detail"]


async def test_a_token_that_only_starts_one_job(bank):
    await bank.publish(chain(APPROVAL, job="cash"), "cash")
    token = await with_token(bank, role="operator", jobs=["cash"], actions=["start"])
    await bank.restart()
    run = await token.reaches(await token.start("cash"), "ask", "waiting")
    await token.act(run, "approve", "ask", status=403)
    for path in ("jobs/funds/runs", "jobs/cash/disable", f"runs/{run['id']}/terminate"):
        await token.post(path, {}, status=403)
    await token.post("runs/actions", {"action": "terminate", "job": "cash"}, status=403)
    await token.post("tokens", {"name": "wider"}, status=403)
    await token.get("runs", status=403)
    assert (await token.post("/api/dispatch/delay", {"jobName": "funds"}))["code"] == 6050
    assert [(each["jobs"], each["actions"]) for each in (await bank.get("tokens"))["items"]] == [(["cash"], ["start"])]


@embedded_only
async def test_a_delay_of_another_project_cannot_be_cancelled(bank):
    token, order = await with_token(await granted(bank, "ann", "operator:cash")), {"startTime": 4_000_000_000_000}
    for job in ("cash", "funds"):
        await bank.post("/api/dispatch/delay", order | {"jobName": job, "id": job})
    await token.call("DELETE", "/api/dispatch/delay", {"ids": ["cash", "funds"]})
    assert [row[0] for row in await bank.server.app.database.fetch("SELECT id FROM delay")] == ["funds"]


@embedded_only
async def test_a_stream_is_cut_when_its_job_moves_away(bank):
    await bank.publish(chain(APPROVAL, job="cash"), "cash")
    ann, run = await granted(bank, "ann", "viewer:cash"), await bank.start("cash")
    async with ann.session.get(f"{ann.url}/api/v1/runs/{run['id']}/events", headers=ann.headers) as reply:
        assert await reply.content.readline() == b"event: run\n"
        await bank.put("jobs/cash", {"project": "funds"})
        async with asyncio.timeout(5):
            await asyncio.gather(reply.content.read(), return_exceptions=True)


async def test_only_a_projects_jobs_use_its_connection(bank):
    await database(bank, "ledger", "cash")
    uses = [
        query("ledger"),
        query("${'led'}ger"),
        script("a", "true", inputs={"connections": "ledger"}),
        task("a", "load", {"connection": "open", "table": "t", "source": "ledger", "query": "select 1"}),
    ]
    await database(bank, "open", None)
    for node in uses:
        run = await bank.play(chain(node, job="funds"), job="funds")
        assert run["status"] == "failed" and "connection ledger belongs to another project" in run["error"]
    assert (await bank.play(chain(query("ledger"), job="cash-asia"), job="cash-asia"))["status"] == "succeeded"
    await bank.publish(chain(query("ledger"), job="funds"), "funds")
    assert (await bank.play(chain(call("a", "funds"), job="cash"), job="cash"))["status"] == "failed"
    preview = {"inputs": {"connection": "ledger", "table": "t"}, "name": "a.csv", "content": "YQox", "job": "funds"}
    assert "another project" in (await bank.post("preview/load", preview, status=422))["detail"]
    await database(bank, "mail", "cash")
    channel = await bank.put("channels/ops", {"type": "mail", "to": "ops@example.com"}, status=422)
    assert "another project" in channel["detail"]


@embedded_only
@pytest.mark.parametrize(
    "use",
    [
        {"conditions": {"ready": {"type": "sql", "connection": "ledger", "sql": "select 1"}}},
        {"parameters": {"rate": {"type": "sql", "connection": "ledger", "value": "select 1"}}},
        {"shared_parameters": ["key"]},
    ],
    ids=["condition", "query", "secret"],
)
async def test_a_job_loses_what_it_used_when_its_project_moves(bank, use):
    await database(bank, "ledger", "cash")
    await bank.put("parameters/key", {"type": "secret", "value": "hunter2", "project": "cash"})
    assert "another project" in (await bank.put("jobs/funds", use | {"project": "funds"}, status=422))["detail"]
    await bank.put("jobs/cash-asia", use | {"project": "cash-asia"})
    assert (await bank.start("cash-asia", wait=30))["status"] == "succeeded"
    await bank.put("projects/cash-asia", {"parent": "funds"})
    status, reply = await bank.post("jobs/cash-asia/runs", {}, status=None)
    if status == 200:
        reply = await bank.until(reply, lambda run: "another project" in str(run))
    assert "belongs to another project" in str(reply) and not reply.get("nodes")


@pytest.mark.parametrize("moved", ["job", "project"])
async def test_a_waiting_run_loses_the_connection_that_its_job_has_moved_from(bank, moved):
    await database(bank, "ledger", "cash")
    closed = {"c": {"type": "sql", "connection": "ledger", "sql": "select 1 from closed", "every": "PT0.1S"}}
    for job in ("cash", "cash-asia"):
        await bank.put(f"jobs/{job}", {"project": "cash" if moved == "job" else job, "conditions": closed})
    staying, leaving = await bank.start("cash"), await bank.start("cash-asia")
    await bank.until(leaving, lambda run: "no such table" in str(run))
    if moved == "job":
        await bank.put("jobs/cash-asia", {"project": "funds"})
    else:
        await bank.put("projects/cash-asia", {"parent": "funds"})
    await bank.until(leaving, lambda run: "belongs to another project" in str(run))
    with contextlib.closing(sqlite3.connect(bank.folder / "ledger.db")) as ledger:
        ledger.execute("create table closed as select 1")
    await bank.until(staying, lambda run: run["status"] == "succeeded")
    assert (await bank.run(leaving))["status"] == "pending"
    await bank.put("jobs/cash-asia", {"project": "cash"})
    await bank.until(leaving, lambda run: run["status"] == "succeeded")


@embedded_only
async def test_a_waiting_run_is_checked_in_its_projects_new_pool(bank):
    await bank.put("projects/cash", {"pool": "gone"})
    (bank.folder / "in.csv").touch()
    there = {"type": "local_file", "path": str(bank.folder / "in.csv"), "every": "PT0.1S", "stable_for": "PT0S"}
    await bank.put("jobs/cash", {"project": "cash", "conditions": {"c": there}})
    run = await bank.start("cash")
    await bank.until(run, lambda run: "gone" in str(run))
    await bank.put("projects/cash", {})
    await bank.until(run, lambda run: run["status"] == "succeeded")


@embedded_only
async def test_an_author_works_within_a_project(bank):
    ann = await granted(bank, "ann", "author:cash")
    await database(bank, "open", None)
    await ann.put("projects/cash-eu", {"parent": "cash"})
    await database(bank, "ledger", "cash-eu", ann)
    await ann.put("jobs/sweep", {"project": "cash-eu", "after": ["cash"]})
    await ann.publish(chain(query("ledger"), call("b", "cash-asia"), job="sweep"), "sweep")
    await ann.post("jobs/sweep/copy", {"name": "sweep2"})
    assert (await ann.post("connections/ledger/test"))["ok"]
    exported = await ann.get("export")
    assert exported["connections"].keys() == {"ledger", "open"} and "funds" not in str(exported)
    assert (await ann.post("apply", exported))["changes"] == []
    flow = base64.b64encode(chain(task("a"), job="new")).decode()
    bundle = {"projects": {"cash-us": {"parent": "cash"}}, "jobs": {"new": {"project": "cash-us"}}}
    assert len((await ann.post("apply", bundle | {"flows": {"new": flow}}))["changes"]) == 3
    await ann.call("DELETE", "jobs/new")
    await ann.call("DELETE", "projects/cash-us")


@embedded_only
async def test_an_author_has_no_way_into_another_project(bank):
    ann = await granted(bank, "ann", "author:cash")
    theirs, shared = await database(bank, "theirs", "funds"), await database(bank, "open", None)
    await bank.put("jobs/gone", {"project": "funds"})
    await bank.call("DELETE", "jobs/gone")
    kept = {"url": theirs["url"], "project": "cash"}
    for path, body in [
        ("connections/theirs", kept),
        ("connections/open", {"url": shared["url"], "project": "cash"}),
        ("connections/new", {"url": theirs["url"]}),
        ("parameters/new", {"type": "string", "project": "funds"}),
        ("snippets/new", {"text": "echo"}),
        ("jobs/new", {}),
        ("jobs/funds", {"project": "cash"}),
        ("jobs/gone", {"project": "cash"}),
        ("jobs/cash", {"project": "funds"}),
        ("jobs/cash", {"project": "cash", "after": ["funds"]}),
        ("projects/cash", {"parent": "funds"}),
        ("projects/cash-asia", {"parent": "funds"}),
        ("projects/funds", {"parent": "cash"}),
        ("projects/cash", {"pool": "payments"}),
        ("projects/root", {"addresses": ["http://127.0.0.1:1"]}),
    ]:
        await ann.put(path, body, status=403)
        section, name = path.split("/")
        await ann.post("apply", {section: {name: body}}, status=403, dry_run="true")
    await ann.post("connections/theirs/try", kept, status=403)
    await ann.post("connections/open/test", status=403, pool="payments")
    await ann.call("DELETE", "connections/open", status=403)
    await ann.call("DELETE", "projects/cash", status=403)
    for node in (call("a", "funds"), call("a", "${which}"), call("a", "future"), task("a", pool="payments")):
        xml = chain(node, job="cash")
        await ann.publish(xml, "cash", status=403)
        assert not (await ann.post("jobs/cash/flow/check", xml))["valid"]
        await ann.post("apply", {"flows": {"cash": base64.b64encode(xml).decode()}}, status=403)
        await ann.put("jobs/cash/draft", xml)
        await ann.post("jobs/cash/draft/publish", {}, status=403)
        await ann.call("DELETE", "jobs/cash/draft")
    await ann.call("DELETE", "jobs/cash")
    await ann.publish(chain(task("a"), job="cash"), "cash", status=403)  # it would come back in project root


@embedded_only
async def test_a_deleted_jobs_runs_stay_its_projects_and_a_deleted_projects_grants_go(bank):
    ann, run = await granted(bank, "ann", "viewer:funds"), await bank.start("funds", wait=30)
    await bank.call("DELETE", "jobs/funds")
    assert await names_in(ann, "runs", "id") == [run["id"]]
    await bank.call("DELETE", "projects/funds")
    assert (await ann.get("me"))["grants"] == []
    await ann.get("runs", status=403)


@embedded_only
async def test_dependencies_across_projects_show_no_more_than_the_job_names(bank):
    await bank.put("jobs/source", {"project": "funds"})
    await bank.publish(chain(task("a"), job="source"), "source")
    await bank.put("jobs/funds", {"project": "funds", "after": ["source"]})
    await bank.put("jobs/cash", {"project": "cash", "after": ["funds"]})
    source = await bank.start("source", wait=30)
    day, ann = source["business_date"], await granted(bank, "ann", "author:cash")

    async def job_of_day():
        [job] = (await ann.get(f"days/{day}"))["jobs"]
        return job

    await eventually(lambda: is_in(job_of_day, "succeeded"))
    await bank.post(f"runs/{source['id']}/rerun", {}, wait=30)
    job = await eventually(lambda: is_in(job_of_day, "outdated"))
    assert (job["waits_for"], job["held_by"]) == ([], None)
    assert job["outdated"] == (await ann.get(f"runs/{job['run']}"))["outdated"]
    assert job["outdated"] == "the cause lies in a job that you may not see"
    await ann.put("jobs/cash", {"project": "cash", "after": ["funds"], "description": "kept as it was given"})
    bob = await granted(bank, "bob", "operator:funds")
    refusal = await bob.post("jobs/source/redo", {"business_date": day}, status=403)
    assert "cash" not in str(refusal)


async def is_in(read, state):
    job = await read()
    return job["state"] == state and job


@embedded_only
async def test_a_projects_auditor_sees_its_part_of_the_log(bank):
    await bank.post("apply", {"jobs": {job: {"project": job, "description": "new"} for job in ("cash", "funds")}})
    ann = await granted(bank, "ann", "auditor:cash")
    first = await ann.get("audit", limit=1)
    assert [entry["changes"] for entry in first["items"]] == [["job cash: changed description"]]
    assert len((await ann.get("audit", cursor=first["next"]))["items"]) == 6
    assert (await ann.get("audit", about="funds"))["items"] == []


async def test_a_message_starts_and_steers_only_what_its_sender_may(bank):
    for job in ("cash", "funds"):
        await bank.put(f"jobs/{job}", {"project": job, "triggers": {"t": {"type": "message", "message": "go"}}})
    ann = await granted(bank, "ann", "operator:cash")
    await send(ann, name="go")
    assert await names_in(bank, "runs", "job") == ["cash"]
    await define_waiting(bank, "funds")
    await send(ann, "kept")
    waiting = [await start_waiting(bank, order, "funds") for order in ("kept", "live")]
    await send(ann, "live")
    await bank.idle()
    assert [(await bank.run(run))["status"] for run in waiting] == ["running", "running"]
    assert await ann.get("subscriptions", limit=1) == {"items": [], "next": None}
    assert "funds" not in str(await ann.get("messages"))
    assert await names_in(await with_token(ann, jobs=["cash-asia"]), "messages") == []
    sender = await with_token(bank, role="operator", messages=["paid"])
    await send(sender, name="go", status=403)
    await sender.post("jobs/funds/runs", {}, status=403)
    await send(sender, "live")
    await bank.until(waiting[1], lambda run: run["status"] == "succeeded")


@embedded_only
@pytest.mark.parametrize(("name", "status"), [("paid", 403), ("cash-asia.paid", 403), ("cash.paid", 200)])
async def test_an_author_uses_only_the_projects_messages(bank, name, status):
    ann, use = await granted(bank, "ann", "author:cash"), {"m": {"type": "message", "message": name}}
    for section in ("triggers", "conditions"):
        await ann.put("jobs/cash", {"project": "cash", section: use}, status=status)
    for node in (receive(), element("sendTask", "tell", messageRef="m")):
        await ann.publish(with_message(chain(node, job="cash"), name), "cash", status=status)


async def test_a_narrow_sender_cannot_use_up_anothers_id(bank):
    await bank.put("jobs/funds", {"project": "funds", "triggers": {"t": {"type": "message", "message": "paid"}}})
    ann, fay = (
        await granted(bank, "ann", "operator:cash"),
        await granted(bank, "fay", "operator:funds", "operator:cash"),
    )
    narrow = [ann, await with_token(fay, jobs=["cash"]), await with_token(bank, messages=["paid"]), fay]
    hook = (await bank.put("webhooks/bank", {"message": "paid", "id": "7"}))["url"]
    for outcome in ("accepted", "repeated"):
        async with bank.session.post(hook, json={}) as reply:
            assert (await reply.json())["outcome"] == outcome
    for sender in [*narrow, bank]:
        first = await send(sender, id="7")
        assert not first["repeated"] and await send(sender, id="7") == first | {"repeated": True}
        assert len(first["runs"]) == (sender not in narrow[:2])
    for same in (await with_token(fay), await with_token(bank, messages=["paid", "more"]), await with_token(bank)):
        assert (await send(same, id="7"))["repeated"]
    assert "the sender may not operate" in (await bank.get("messages", state="kept"))["items"][0]["reason"]


async def test_a_project_sees_and_discards_its_own_messages_and_no_others(bank):
    await bank.put("jobs/cash", {"project": "cash", "triggers": {"t": {"type": "message", "message": "all"}}})
    ann, fay = await granted(bank, "ann", "operator:cash"), await granted(bank, "fay", "operator:funds", "viewer:cash")
    sent = {"ours": (bank, "cash.paid"), "own": (ann, "other"), "shared": (bank, "all"), "stray": (fay, "cash.paid")}
    sent |= {f"theirs-{number}": (bank, "funds.nav") for number in range(3)}
    ids = {key: (await send(sender, key, name))["message"] for key, (sender, name) in sent.items()}
    listed = {each["key"]: each["may_discard"] for each in (await ann.get("messages"))["items"]}
    assert listed == {"ours": True, "own": True, "shared": False}
    first = await ann.get("messages", name="cash.paid", limit=1)
    assert [each["key"] for each in first["items"]] == ["ours"] and first["next"] is None
    assert len((await ann.get("messages", limit=2))["items"]) == 2
    assert (await ann.get("messages", message=ids["theirs-0"]))["items"] == []
    for caller in (fay, await with_token(ann, jobs=["cash"]), await with_token(ann, messages=["cash.paid"])):
        await caller.post(f"messages/{ids['ours']}/discard", status=403)
    for key, status in {"ours": 200, "own": 200, "shared": 403, "stray": 404, "theirs-0": 404}.items():
        await ann.post(f"messages/{ids[key]}/discard", status=status)
    assert {each["key"] for each in (await bank.get("messages", state="discarded"))["items"]} == {"ours", "own"}


@embedded_only
async def test_a_refused_apply_names_the_flows_file(bank):
    ann, xml = await granted(bank, "ann", "author:cash"), with_message(chain(receive(), job="cash"), "funds.nav")
    refusal = await ann.post("apply", {"flows": {"cash": base64.b64encode(xml).decode()}}, status=403)
    assert refusal["detail"].startswith("cash.bpmn:") and refusal["problems"][0]["element"] == "wait"
