"""A task that no executor would be given is reported on publishing."""

import base64

from tests.support.diagrams import chain, script


async def test_a_pool_with_no_executor_is_warned_of_once(stack):
    flow = chain(script("a", "true", pool="nihgt"), script("b", "true", pool="nihgt"), script("c", "true"))
    [warning] = (await stack.publish(flow))["warnings"]
    assert "no executor in pool nihgt" in str(warning) and warning["element"] == "a"
    assert not (await stack.publish(chain(script("a", "true", pool="default"))))["warnings"]

    flow = chain(script("a", "true"))
    bundle = {
        "projects": {"top": {"pool": "far"}, "late": {"parent": "top"}},
        "jobs": {"job": {"project": "late"}},
        "flows": {"job": base64.b64encode(flow if isinstance(flow, bytes) else flow.encode()).decode()},
    }
    assert "no executor in pool far" in str(await stack.post("apply", bundle))


async def test_a_projects_pool_must_be_granted(stack):
    flow, east = chain(script("a", "true")), {"tenant": "east"}
    await stack.put("tenants/east", {})
    assert "may not run scripts" in str(await stack.publish(flow, status=422, **east))
    assert "may not use pool b" in str(await stack.put("projects/root", {"pool": "b"}, status=422, **east))
    await stack.put("tenants/east", {"pools": ["b"]})
    await stack.put("projects/root", {"pool": "b"}, **east)
    await stack.publish(flow, **east)
    await stack.put("tenants/east", {"pools": []})
    assert "on pool b" in str(await stack.publish(flow, status=422, **east))
