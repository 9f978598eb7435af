import json

from tests.engine.test_schedule_vectors import CASES, NOON_THOUGH_QUARTZ_REFUSES, NOT_TRIGGER_FIELDS, VECTORS
from tests.support.stacks import embedded_only


@embedded_only
async def test_the_preview_gives_the_reference_answers(stack):
    for name, calendar in json.loads((VECTORS / "calendars.json").read_text("utf-8")).items():
        await stack.put(f"calendars/{name}", calendar)
    for case in CASES:
        trigger = {name: case[name] for name in case.keys() - NOT_TRIGGER_FIELDS}
        refused = "error" in case and case.get("expression") not in NOON_THOUGH_QUARTZ_REFUSES
        body = {"trigger": trigger, "after": case.get("after"), "count": 8}
        reply = await stack.post("preview/trigger", body, status=422 if refused else 200)
        assert "error" in case or reply["next"] == case["next"], case["id"]
