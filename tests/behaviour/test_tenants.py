from tests.support.callers import new_user, with_token, within
from tests.support.diagrams import chain, element, script, task
from tests.support.stacks import embedded_only, visit_of


async def test_another_tenants_log_and_job_are_out_of_reach(stack):
    theirs = await stack.play(chain(script("a", "echo private"), job="payroll"), job="payroll")
    assert "private" in await stack.get(f"runs/{theirs['id']}/logs")
    eve = await new_user(stack, "eve", "admin", "east")
    await eve.get(f"runs/{theirs['id']}/logs", status=404)
    await eve.get(f"runs/{theirs['id']}/logs", headers=within("default"), status=403)
    await eve.get(f"runs/{theirs['id']}/logs", tenant="default", status=403)
    await eve.post("jobs/payroll/runs", status=404)
    run = await eve.play(chain(element("callActivity", "child", calledElement="payroll")))
    assert run["status"] == "failed" and "payroll" in str(visit_of(run, "child")["error"])
    assert [each["id"] for each in (await stack.get("runs"))["items"]] == [theirs["id"]]


async def test_scripts_need_a_granted_pool(stack, tmp_path):
    eve, trace = await new_user(stack, "eve", "author", "east"), tmp_path / "ran"
    assert (await eve.play(chain(task("a"))))["status"] == "succeeded"
    flow = chain(script("a", f"touch {trace}"))
    assert "may not run scripts" in str(await eve.publish(flow, status=422))
    await stack.put("tenants/east", {"pools": ["default"]})
    await eve.publish(flow)
    await stack.put("tenants/east", {"pools": []})
    refused = await eve.start(wait=30)
    assert "may not run scripts" in str(visit_of(refused, "a")["error"]) and not trace.exists()
    await stack.put("tenants/east", {"pools": ["default"]})
    assert (await eve.start(wait=30))["status"] == "succeeded" and trace.exists()


@embedded_only
async def test_only_admins_of_default_act_in_other_tenants(stack):
    root, author = await new_user(stack, "root", "admin"), await new_user(stack, "ann", "author")
    await root.put("tenants/华东", {})
    await root.publish(chain(task("a")), headers=within("华东"))
    await root.get("jobs/job/flow", status=404)
    await root.get("jobs/job/flow", tenant="华东")
    await root.get("me", tenant="nowhere", status=404)
    await author.get("me", tenant="华东", status=403)
    await (await with_token(root, role="author")).get("me", tenant="华东", status=403)

    root.headers |= within("华东")
    confined = await with_token(root)
    assert (await confined.get("me"))["tenant"] == "华东"
    await confined.get("me", tenant="default", status=403)
    await confined.get("tenants", status=403)
    await confined.put("users/ann", {"password": "taken over"}, status=409)
    await confined.call("DELETE", "users/ann", status=404)
    await stack.put("users/root", {"role": "author"})
    await confined.get("me", status=401)


async def test_a_disabled_tenant_starts_no_runs(stack):
    await stack.put("tenants/east", {"enabled": False})
    await stack.publish(chain(task("a")), tenant="east")
    assert "disabled" in (await stack.post("jobs/job/runs", tenant="east", status=409))["detail"]
    await stack.put("tenants/east", {"enabled": True})
    await stack.post("jobs/job/runs", tenant="east")
