import asyncio
import base64
import dataclasses
from types import SimpleNamespace

import pytest

from batonflow import key_rotation
from batonflow.lifting import lift_four_eyes
from batonflow.services.four_eyes import MustWait
from batonflow.storage.catalog.kinds import CONNECTION, Kind
from batonflow.storage.tables import held_changes
from tests.behaviour.test_route_guards import ask, operations
from tests.support.callers import PASSWORD, logged_in, new_user, with_token, within
from tests.support.diagrams import chain, element, task
from tests.support.gates import define_held, finish
from tests.support.stacks import SECRET_KEY, embedded_only, eventually, visit_of

FLOW, NEW_FLOW = chain(task("a")), chain(task("a"), task("b"))
DB = {"url": "postgresql://app@127.0.0.1/x"}
HOURLY = {"type": "cron", "expression": "0 * * * *"}


@pytest.fixture
async def bank(stack):
    ann, bob = [await new_user(stack, name, "admin") for name in ("ann", "bob")]

    async def turn_on(**more):
        await stack.put("tenants/default", {"four_eyes": True, **more})

    return SimpleNamespace(ann=ann, bob=bob, turn_on=turn_on)


async def held(caller, method, path, body=None, **options):
    reply = await caller.call(method, path, body, status=202, **options)
    assert reply.keys() == {"change"}
    return f"changes/{reply['change']}"


async def definitions(stack):
    rows = await stack.server.app.database.fetch("SELECT kind, tenant, name, body FROM definition")
    return {tuple(row)[:3]: row[3] for row in rows if Kind.named[row[0]].reviewed and Kind.named[row[0]].audited}


async def test_a_change_waits_until_another_person_approves_it(stack, bank):
    await stack.publish(FLOW)
    await bank.turn_on()
    change = await held(await with_token(bank.ann), "PUT", "jobs/job/flow", NEW_FLOW, reason="new step")
    assert await held(bank.ann, "PUT", "jobs/job/flow", NEW_FLOW) == change
    await stack.restart()
    assert (await stack.get("jobs/job/flow")).encode() == FLOW
    seen = await bank.bob.get(change)
    assert (seen["requested_by"], seen["reason"], seen["summary"]) == ("ann", "new step", ["update flow job"])
    assert ("b", "create") in [(each["id"], each["action"]) for each in seen["differences"][0]["elements"]]
    assert (await bank.bob.get(f"{change}/flows/job")).encode() == NEW_FLOW
    others = [await with_token(bank.bob, role="operator"), await with_token(bank.bob, actions=["edit"])]
    for caller in (bank.ann, await with_token(bank.ann), stack, await with_token(stack), *others):
        await caller.post(f"{change}/approve", status=403)
    bob = await with_token(bank.bob)
    replies = await asyncio.gather(*(bob.post(f"{change}/approve", status=None) for _ in range(3)))
    assert sorted(status for status, _ in replies) == [200, 409, 409]
    assert (await stack.get("jobs/job/flow")).encode() == NEW_FLOW
    assert (await stack.get("jobs/job/versions"))["items"][0]["created_by"] == "ann"
    [entry] = (await stack.get("audit", action="approve_change"))["items"]
    assert entry["user"] == "bob" and "of ann: approved. Its reason: new step" in entry["changes"][1]
    assert (await stack.get("audit/verify"))["intact"]


@embedded_only
async def test_what_a_token_with_no_owner_asks_for_needs_two_people(stack, bank):
    ann, bob, cy = bank.ann, bank.bob, await new_user(stack, "cy", "author")
    await bank.turn_on()
    for name, asker in (("first", stack), ("second", await with_token(stack))):
        change = await held(asker, "PUT", f"resources/{name}", {"capacity": 1})
        assert (await ann.get(change))["approvals_needed"] == 2
        assert await held(ann, "POST", f"{change}/approve") == change
        await (await with_token(ann)).post(f"{change}/approve", status=403)
        await stack.get(f"resources/{name}", status=404)
        done = await bob.post(f"{change}/approve")
        assert (done["state"], done["first_approved_by"], done["decided_by"]) == ("approved", "ann", "bob")
        await stack.get(f"resources/{name}")
    second, first = [str(each["changes"]) for each in (await stack.get("audit", action="approve_change"))["items"][:2]]
    assert "first of two approvals" in first and "before that by ann" in second

    change = await held(stack, "PUT", "resources/third", {"capacity": 1})
    await held(cy, "POST", f"{change}/approve")
    await ann.put("users/cy", {"enabled": False})
    await held(ann, "POST", f"{change}/approve")
    await bob.post(f"{change}/approve")


@embedded_only
async def test_a_waiting_change_is_announced_once(stack, bank, service):
    service.answer(text="ok")
    await stack.put("channels/desk", {"type": "slack", "url": service.url, "kinds": ["change"]})
    await stack.put("jobs/job", {"enabled": False})
    await bank.turn_on()
    for _ in range(2):
        change = await held(bank.ann, "POST", "jobs/job/enable", reason="go live")
    [sent] = await eventually(lambda: service.requests)
    assert f"/#/{change}" in str(sent.body)
    [field] = (await bank.bob.get(change))["differences"][0]["fields"]
    assert (field["before"], field["after"]) == (False, True)
    of_user = await held(bank.ann, "PUT", "users/cy", {"password": PASSWORD}, reason="cy joins")
    assert [alert["text"] for alert in (await stack.get("alerts", kind="change"))["items"]] == [
        f"Change {of_user.removeprefix('changes/')} waits for an admin's approval",
        f"Change {change.removeprefix('changes/')} of ann waits for approval: update job job. Its reason: go live",
    ]
    assert "four_eyes = true" in str((await stack.get("audit", action="put_tenant"))["items"])


# A request that would change something, for each route whose least example would not.
EXAMPLES = {
    "publish_flow": NEW_FLOW,
    "roll_back": {"version": 1},
    "copy_job": {"name": "copy"},
    "save_job": {"description": "new"},
    "save_project": {"description": "new"},
    "save_connection": {"url": "postgresql://app@127.0.0.1/new"},
    "save_parameter": {"type": "string", "value": "new"},
    "save_resource": {"capacity": 9},
    "save_channel": {"type": "slack", "url": "http://127.0.0.1:1/new"},
    "save_calendar": {"excluded_dates": ["2027-01-05"]},
    "import_calendar": b"2027-01-06",
    "save_snippet": {"text": "new"},
    "apply_bundle": {"resources": {"new": {"capacity": 1}}},
    "put_user": {"role": "author"},
    "put_tenant": {"four_eyes": False},
    "enable_job": {},
    "resume_trigger": {},
}
# What authors and admins may ask for that changes no definition.
AT_ONCE = {
    "renew_webhook_url",
    "save_draft",
    "discard_draft",
    "try_unsaved_connection",
    "test_channel",
    "drain_server",
    "preview_load",
}


@embedded_only
async def test_no_route_changes_a_definition_by_itself_and_each_change_can_be_approved(stack, bank):
    await stack.publish(NEW_FLOW + b" ", "thing")
    await stack.publish(FLOW, "thing")
    await stack.put("jobs/thing", {"enabled": False, "triggers": {"thing": HOURLY | {"paused": True}}})
    await stack.put("jobs/thing/draft", FLOW + b" ")
    await stack.put("users/thing", {"password": PASSWORD})
    things = {"projects": {}, "connections": DB, "parameters": {"type": "string"}, "resources": {"capacity": 1}}
    things |= {"channels": {"type": "slack", "url": "http://127.0.0.1:1"}, "calendars": {}, "snippets": {"text": "a"}}
    things |= {"webhooks": {"message": "paid"}}
    for section, body in things.items():
        await stack.put(f"{section}/thing", body)
    await bank.turn_on()
    before, ann, waiting = await definitions(stack), await with_token(bank.ann), {}
    changing = [each for each in operations() if each[0] != "GET" and each[2]["operationId"] != "test_channel"]
    for method, path, operation in sorted(changing, key=lambda each: each[2]["operationId"] in AT_ONCE):
        name = operation["operationId"]
        names = {"job": "thing", "name": "default" if name == "put_tenant" else "thing"}
        if name in EXAMPLES:
            status, reply = await ann.call(method, path.format(**names), EXAMPLES[name], status=None)
        else:
            status, reply = await ask(ann, method, path, operation, names)
        assert await definitions(stack) == before, name
        if name in EXAMPLES or (operation["x-role"] in ("author", "admin") and name not in AT_ONCE):
            assert status == 202, f"give {name} an example that waits, or list it in AT_ONCE: {reply}"
            waiting[name] = (await ann.get("changes"))["items"][0]["id"]
    outcomes = {}
    for name, id in sorted(waiting.items(), key=lambda each: each[0].startswith("delete")):
        before = await definitions(stack)
        outcomes[name], _ = await bank.bob.post(f"changes/{id}/approve", status=None)
        assert (outcomes[name], await definitions(stack) == before) in ((200, False), (409, True)), name
    outdated = {name for name, status in outcomes.items() if status == 409 and not name.startswith("delete")}
    assert outdated <= {
        "save_job",
        "enable_job",
        "resume_trigger",
        "publish_flow",
        "publish_draft",
        "roll_back",
        "import_calendar",
        "save_calendar",
    }


@embedded_only
async def test_a_new_kind_waits_by_default(stack, bank, monkeypatch):
    monkeypatch.setattr(Kind, "named", dict(Kind.named))
    await bank.turn_on()
    with pytest.raises(MustWait):
        async with stack.server.app.catalog.change() as change:
            change.put(Kind("novelty", int), "default", "first", 1)


@embedded_only
async def test_stopping_never_waits_and_starting_again_does(stack, bank):
    await stack.publish(FLOW)
    job = {"triggers": {"hourly": HOURLY}}
    await stack.put("jobs/job", job)
    await new_user(stack, "cy", "author")
    await bank.turn_on()
    ann = bank.ann
    await ann.post("jobs/job/triggers/hourly/pause")
    await held(ann, "PUT", "jobs/job", job | {"enabled": False, "description": "and this"})
    await ann.put("jobs/job", {"triggers": {"hourly": HOURLY | {"paused": True}}})
    await ann.post("jobs/job/disable")
    await ann.put("users/cy", {"enabled": False})
    await ann.call("DELETE", f"tokens/{(await ann.post('tokens', {'name': 'mine'}))['id']}")
    await ann.post("me/password", {"current": PASSWORD, "new": "another password"})
    await ann.put("jobs/new/draft", FLOW)
    await ann.post("jobs/new/runs", status=404)
    for method, path, body in [
        ("PUT", "users/cy", {"enabled": True}),
        ("POST", "jobs/job/enable", None),
        ("POST", "jobs/job/triggers/hourly/resume", {}),
        ("POST", "jobs/new/draft/publish", {}),
    ]:
        await bank.bob.post(f"{await held(ann, method, path, body)}/approve")
    assert (await ann.get("jobs/job/triggers"))["items"][0]["state"] == "active"
    assert (await ann.start("new", wait=30))["status"] == "succeeded"
    assert (await ann.get("jobs/new/versions"))["draft"] is None


@embedded_only
async def test_only_the_content_that_was_shown_is_made(stack, bank):
    ann, bob = bank.ann, bank.bob
    await stack.publish(FLOW)
    for name in ("used", "gone"):
        await stack.put(f"resources/{name}", {"capacity": 1})
    await bank.turn_on()
    stale = await held(ann, "PUT", "jobs/job", {"description": "new"})
    await bob.post("jobs/job/disable")
    assert "has changed since" in (await bob.post(f"{stale}/approve", status=409))["detail"]
    assert ((await bob.get(stale))["state"], (await bob.get("jobs/job"))["enabled"]) == ("outdated", False)

    uses, deletes = {}, {}
    for name in ("used", "gone"):
        uses[name] = await held(ann, "PUT", f"jobs/{name}", {"resources": [name]})
        deletes[name] = await held(ann, "DELETE", f"resources/{name}")
    snippets = [await held(ann, "PUT", f"snippets/{name}", {"text": name}) for name in ("first", "second")]
    assert await held(ann, "PUT", "snippets/first", {"text": "first"}) == snippets[0]
    for change in (uses["used"], deletes["gone"], *snippets):
        await bob.post(f"{change}/approve")
    assert "is used by job used" in (await bob.post(f"{deletes['used']}/approve", status=409))["detail"]
    assert "no longer valid" in (await bob.post(f"{uses['gone']}/approve", status=409))["detail"]
    assert (await bob.get("snippets/second"))["text"] == "second"

    await bob.put(f"{uses['gone']}/reason", {"reason": "not mine"}, status=409)
    await ann.put(f"{uses['gone']}/reason", {"reason": "why"})
    await ann.put(f"{uses['gone']}/reason", {"reason": "another story"}, status=409)
    assert (await ann.post(f"{uses['gone']}/reject"))["state"] == "rejected"
    await bob.post(f"{uses['gone']}/approve", status=409)
    assert [f"changes/{each['id']}" for each in (await bob.get("changes", state="waiting"))["items"]] == [
        deletes["used"]
    ]


@embedded_only
async def test_an_apply_that_prunes_waits_whole_and_one_that_changes_nothing_does_not(stack, bank):
    def folder(**flows):
        return {
            "source": {"folder": "jobs"},
            "flows": {job: base64.b64encode(xml).decode() for job, xml in flows.items()},
        }

    old = folder(job=chain(task("a", resources="link")), old=FLOW) | {"resources": {"link": {"capacity": 1}}}
    await stack.post("apply", old | {"snippets": {"note": {"text": "a"}}})
    await bank.turn_on()
    assert (await bank.ann.post("apply", old))["changes"] == []
    change = await held(bank.ann, "POST", "apply", folder(job=FLOW), prune="true", reason="tidy")
    deleted = [f"delete {each}" for each in ("flow old", "job old", "resource link", "snippet note")]
    assert sorted((await bank.bob.get(change))["summary"]) == [*deleted, "update flow job"]
    await stack.get("jobs/old")
    await bank.bob.post(f"{await held(bank.ann, 'PUT', 'jobs/late', {'after': ['old']})}/approve")
    assert "job old is used by job late" in (await bank.bob.post(f"{change}/approve", status=409))["detail"]
    await bank.bob.post(f"{await held(bank.ann, 'DELETE', 'jobs/late')}/approve")
    await bank.bob.post(f"{change}/approve")
    for path in ("jobs/old", "resources/link", "snippets/note"):
        await stack.get(path, status=404)
    assert (await stack.get("jobs/job/versions"))["items"][0]["reason"] == "tidy"


async def test_a_waiting_change_keeps_its_secrets_also_through_a_rotation(stack, bank, monkeypatch):
    monkeypatch.setattr(key_rotation, "_CATCH_UP_SECONDS", 0)
    await stack.put("connections/db", DB | {"password": "hunter2-old"})
    await bank.turn_on()
    bundle = {
        "connections": {"db": {"url": "postgresql://app:hunter2-a@127.0.0.1/x"}},
        "channels": {"chat": {"type": "slack", "url": "http://127.0.0.1:1/hunter2-b"}},
        "jobs": {"job": {"parameters": {"pin": {"type": "secret", "value": "hunter2-c"}}}},
        "flows": {"job": base64.b64encode(FLOW).decode()},
    }
    changes = [await held(bank.ann, "POST", "apply", bundle)]
    changes.append(await held(bank.ann, "PUT", "users/cy", {"password": "hunter2-d"}))
    shown = str([await bank.bob.get(path) for path in (*changes, "changes", "audit")])
    assert "(new secret)" in shown and not any(word in shown for word in ("hunter2", "gAAAA", "argon2"))
    old = dataclasses.replace(stack.server.app)
    assert "hunter2" not in str([tuple(row) for row in await old.database.fetch("SELECT * FROM held_change")])
    stored = str(await held_changes.every_content(old.database))

    place, key = (stack.folder / "data", stack.database), SECRET_KEY[::-1]
    await key_rotation.rotate_key(*place, SECRET_KEY, key, finish=False)
    await stack.restart(secret_key=key)
    await key_rotation.rotate_key(*place, key, None, finish=True)
    app = stack.server.app
    now = str(await held_changes.every_content(app.database))
    assert not any(sealed[:100] in now for sealed in stored.split("gAAAA")[1:])
    for change in changes:
        await bank.bob.post(f"{change}/approve")
    assert app.vault.unseal(app.catalog.need(CONNECTION, "default", "db").password) == "hunter2-a"
    await logged_in(stack, "cy", "hunter2-d")
    assert not await app.database.fetch("SELECT 1 FROM held_change WHERE content IS NOT NULL")


async def test_the_rule_needs_two_people_and_ends_by_approval_or_on_the_host(stack):
    li = await new_user(stack, "li", "admin", "east")
    await stack.put("tenants/east", {"four_eyes": True}, status=409)
    wu, outsider = await new_user(stack, "wu", "author", "east"), await new_user(stack, "root", "admin")
    xu = await new_user(stack, "xu", "admin", "east")
    await stack.put("tenants/east", {"four_eyes": True})
    await stack.put("resources/elsewhere", {"capacity": 1})
    await held(stack, "PUT", "users/puppet", {"password": PASSWORD}, headers=within("east"))
    off = await held(stack, "PUT", "tenants/east", {"four_eyes": False})
    assert "a user of tenant east" in (await outsider.post(f"{off}/approve", status=403))["detail"]
    await wu.post(f"{off}/approve", status=404)
    await li.post(f"{off}/approve", status=202)
    await xu.post(f"{off}/approve")
    await li.put("resources/link", {"capacity": 1})

    await stack.put("tenants/east", {"four_eyes": True})
    change = await held(wu, "PUT", "resources/link", {"capacity": 2})
    await li.put("users/wu", {"enabled": False})
    assert "is disabled" in (await li.post(f"{change}/approve", status=403))["detail"]
    await lift_four_eyes(stack.folder / "data", stack.database, "east", "wu has left")

    async def lifted():
        return not (await stack.get("tenants"))["items"][1]["four_eyes"]

    await eventually(lifted)
    await li.put("resources/link", {"capacity": 3})
    [entry] = (await li.get("audit", action="lift_four_eyes"))["items"]
    assert (entry["reason"], entry["changes"][0]) == ("wu has left", "tenant east: changed four_eyes = false")


@embedded_only
async def test_a_projects_people_see_and_approve_only_its_changes(stack, bank):
    people = {}
    for name, project in (("pat", "pay"), ("pam", "pay"), ("rex", "risk")):
        await stack.put(f"projects/{project}", {})
        await stack.put(f"users/{name}", {"password": PASSWORD, "grants": [{"role": "author", "project": project}]})
        people[name] = await logged_in(stack, name)
    await bank.turn_on()
    own = await held(people["pat"], "PUT", "jobs/job", {"project": "pay"})
    shared = await held(
        bank.ann, "POST", "apply", {"jobs": {"a": {"project": "pay"}}, "resources": {"b": {"capacity": 1}}}
    )
    assert (await people["rex"].get("changes"))["items"] == []
    for name, change in (("rex", own), ("pam", shared)):
        await people[name].post(f"{change}/approve", status=404)
    await people["pam"].post(f"{own}/approve")
    flow = await held(people["pat"], "PUT", "jobs/job/flow", FLOW)
    await people["rex"].get(f"{flow}/flows/job", status=404)
    await people["pam"].post(f"{flow}/approve")


async def test_skipping_and_completing_can_wait_too(stack, bank):
    ann, bob = bank.ann, bank.bob
    await define_held(stack)
    await stack.publish(chain(element("receiveTask", "go")), "other")
    await stack.put("jobs/other", {"parameters": {"pin": {"type": "secret"}}})
    await bank.turn_on()
    run = await finish(stack, await stack.start(), "failed")
    await bob.post(f"{await held(ann, 'PUT', 'tenants/default', {'four_eyes_on_nodes': True})}/approve")
    complete = await held(ann, "POST", f"runs/{run['id']}/nodes/last/complete", {"variables": {"code": 0}})
    skip = await held(ann, "POST", "runs/actions", {"action": "skip", "node": "last", "job": "job"})
    assert (await stack.run(run))["status"] == "failed"
    fields = (await bob.get(complete))["differences"][0]["fields"]
    assert [(each["field"], each["after"]) for each in fields] == [("state", "succeeded"), ("variables.code", 0)]
    await ann.post(f"{complete}/approve", status=403)
    await bob.post(f"{complete}/approve")
    done = await stack.run(run, wait=30)
    assert (done["status"], visit_of(done, "last")["completed_by"]) == ("succeeded", "ann")
    assert done["actions"][-1]["reason"] == "(approved by bob)"
    assert "moved on" in (await bob.post(f"{skip}/approve", status=409))["detail"]

    other = await ann.reaches(await ann.start("other"), "go", "waiting")
    await ann.act(other, "complete", "go", variables={"pin": "hunter2"}, status=422)
    assert (await ann.post(f"runs/{other['id']}/signals/go", {}, wait=30))["status"] == "succeeded"
