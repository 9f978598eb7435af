import asyncio

from tests.support.callers import bearer, etag_of, new_user
from tests.support.diagrams import chain, element, task
from tests.support.stacks import embedded_only, states

ONE, TWO, THREE = (chain(task(name)) for name in ("one", "two", "three"))
WAITING = chain(element("userTask", "approve"), task("old"))


async def test_the_second_of_two_editors_gets_a_conflict(stack):
    await stack.publish(ONE)
    ann, bob = await new_user(stack, "ann", "author"), await new_user(stack, "bob", "author")
    read = await etag_of(ann, "jobs/job/draft")
    saved = await ann.put("jobs/job/draft", TWO, headers=read)
    assert await ann.put("jobs/job/draft", TWO, headers=read) == saved
    assert "ann saved" in (await bob.put("jobs/job/draft", THREE, headers=read, status=409))["detail"]
    await bob.put("jobs/job/draft", THREE, status=409)
    await bob.call("DELETE", "jobs/job/draft", headers=read, status=409)
    await bob.post("jobs/job/draft/publish", headers=read, status=409)
    assert await bob.get("jobs/job/draft") == TWO.decode()
    assert (await ann.post("jobs/job/draft/publish", headers={"If-Match": saved["etag"]}))["version"] == 2
    await bob.put("jobs/job/draft", THREE, headers=read, status=409)
    await bob.publish(THREE, headers=read, status=409)
    assert await bob.get("jobs/job/flow") == TWO.decode()
    await ann.put("jobs/job/draft", THREE, headers={"If-Match": saved["etag"]})


async def test_of_racing_saves_one_wins(stack):
    await stack.publish(ONE)
    servers = [stack.server, await stack.add_server(roles=("api",)) if stack.nats else stack.server]
    callers = [bearer(stack, stack.token).at(server) for server in servers * 3]
    for path in ("jobs/job/flow", "jobs/job/draft"):
        read = await etag_of(callers[0], path)
        drawn = [chain(task(f"{path[9:]}{n}")) for n in range(6)]
        saves = [caller.put(path, xml, headers=read, status=None) for caller, xml in zip(callers, drawn, strict=True)]
        statuses = [status for status, _ in await asyncio.gather(*saves)]
        assert sorted(statuses) == [200] + [409] * 5
        assert await stack.get(path) == drawn[statuses.index(200)].decode()


async def test_a_draft_does_not_silently_replace_a_later_version(stack):
    await stack.publish(ONE)
    await stack.put("jobs/job/draft", TWO)
    await stack.publish(THREE)
    await stack.post("jobs/job/draft/publish", status=409)
    await stack.post("jobs/job/draft/publish", {"replaces": 1}, status=409)
    assert (await stack.post("jobs/job/draft/publish", {"replaces": 2}))["version"] == 3
    assert (await stack.get("jobs/job/versions"))["draft"] is None


async def test_an_invalid_draft_is_kept_but_not_published(stack):
    broken = chain(task("a", "nonsense"), task("b", retries="many"))
    check = await stack.post("jobs/job/flow/check", broken)
    assert not check["valid"] and {problem["element"] for problem in check["problems"]} == {"a", "b"}
    await stack.get("jobs/job/versions", status=404)
    assert (await stack.put("jobs/job/draft", broken))["problems"] == check["problems"]
    await stack.post("jobs/job/draft/publish", status=422)
    await stack.post("jobs/job/runs", status=404)
    await stack.post("jobs/job/copy", {"name": "copy"})
    await stack.restart(crash=True)
    assert await stack.get("jobs/job/draft") == await stack.get("jobs/copy/draft") == broken.decode()
    await stack.call("DELETE", "jobs/job/draft")
    await stack.get("jobs/job/draft", status=404)


async def test_rolling_back_makes_a_new_version_and_live_runs_keep_theirs(stack):
    await stack.publish(ONE)
    await stack.publish(WAITING)
    live = await stack.reaches(await stack.start(), "approve", "waiting")
    await stack.post("jobs/job/rollback", {"version": 9}, status=404)
    assert (await stack.post("jobs/job/rollback", {"version": 1}))["version"] == 3
    assert states(await stack.start(wait=30), "one") == ["succeeded"]
    assert states(await stack.act(live, "complete", "approve", wait=30), "old") == ["succeeded"]
    page = await stack.get("jobs/job/versions", limit=2)
    rest = await stack.get("jobs/job/versions", cursor=page["next"])
    listed = [(each["version"], each["current"]) for each in page["items"] + rest["items"]]
    assert listed == [(3, True), (2, False), (1, False)] and rest["next"] is None


async def test_a_disabled_or_deleted_jobs_runs_finish_and_stay_readable(stack):
    await stack.publish(WAITING)
    live = await stack.reaches(await stack.start(), "approve", "waiting")
    await stack.post("jobs/job/disable")
    await stack.post("jobs/job/runs", status=409)
    await stack.post("jobs/job/enable")
    await stack.start()
    await stack.call("DELETE", "jobs/job")
    await stack.post("jobs/job/runs", status=404)
    await stack.restart()
    assert await stack.get("jobs/job/flow", version=1) == WAITING.decode()
    assert (await stack.publish(ONE))["version"] == 2
    done = await stack.act(live, "complete", "approve", wait=30)
    assert (done["status"], states(done, "old")) == ("succeeded", ["succeeded"])


@embedded_only
async def test_a_copy_has_paused_triggers_and_finds_its_process(stack):
    other = chain(task("two"), job="other").decode()
    both = ONE.replace(b"</definitions>", f"<!-- 备注 -->{other[other.index('<process') :]}".encode())
    await stack.publish(both)
    await stack.put("jobs/job", {"triggers": {"daily": {"type": "cron", "expression": "@daily"}}})
    await stack.post("jobs/job/copy", {"name": "副本"})
    await stack.post("jobs/job/copy", {"name": "副本"}, status=409)
    await stack.post("jobs/job/copy", {"name": "other"}, status=422)
    await stack.post("jobs/none/copy", {"name": "more"}, status=404)
    await stack.restart()
    assert states(await stack.start("副本", wait=30), "one") == ["succeeded"]
    assert (await stack.get("jobs/副本"))["triggers"]["daily"]["paused"]
    assert not (await stack.get("jobs/job"))["triggers"]["daily"].get("paused")
    copied = await stack.get("jobs/副本/flow")
    assert "备注" in copied and (await stack.publish(copied.encode(), "副本"))["version"] == 1


async def test_xml_is_compared_with_a_version_or_the_draft(stack):
    async def compare(xml, **options):
        reply = await stack.post("jobs/job/flow/compare", xml, **options)
        return reply["action"], {
            each["id"]: each["action"] for each in reply["elements"] if each["type"] == "serviceTask"
        }

    a, b, c = (chain(task(name)) for name in "abc")
    assert await compare(a) == ("create", {"a": "create"})
    await stack.publish(a)
    await stack.publish(b)
    await stack.put("jobs/job/draft", c)
    assert await compare(b) == ("update", {})
    assert await compare(b, version=1) == ("update", {"a": "delete", "b": "create"})
    assert await compare(b, draft="true") == ("update", {"c": "delete", "b": "create"})
    await stack.post("jobs/job/flow/compare", b"<oops", status=422)
    await stack.post("jobs/job/flow/compare", b, version=9, status=404)


@embedded_only
async def test_a_job_that_another_needs_is_not_deleted(stack):
    await stack.publish(ONE)
    await stack.publish(chain(element("callActivity", "call", calledElement="job")), "parent")
    await stack.put("jobs/later", {"after": ["job"]})
    refusal = await stack.call("DELETE", "jobs/job", status=409)
    assert refusal["detail"] == "job job is used by job later, node call of job parent"
    for job in ("later", "parent", "job"):
        await stack.call("DELETE", f"jobs/{job}")
