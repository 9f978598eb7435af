"""A server and its export applied elsewhere agree."""

import random
from decimal import Decimal

import msgspec
import pytest

from batonflow.definitions import Bundle, read_folder, write_folder
from batonflow.schemas.values import encode_json
from tests.support.diagrams import chain, element, extensions, task
from tests.support.stacks import Stack, embedded_only

TEXTS = ["no", "1.10", "000001", "~", "1e5", "15:30", " a\n b \n", "清算 # 1", "C:\\temp\\new", "${x}", "null", "a: b"]
AMOUNTS = [Decimal("1.10"), Decimal("0.00000015"), 1001, Decimal("-12345678901234567890.12")]
SECRET = "Zq7x9-long-secret"


@pytest.fixture
async def elsewhere(tmp_path):
    other = Stack(tmp_path / "elsewhere")
    await other.restart(timezone="America/New_York")
    yield other
    await other.close()


async def exported(stack, folder):
    bundle = msgspec.json.Decoder(Bundle, float_hook=Decimal).decode(encode_json(await stack.get("export")))
    write_folder(bundle, folder)
    return read_folder(folder, dict.fromkeys(bundle.withheld.values(), SECRET))


def runs_snippet(reference):
    inputs = extensions({"snippet": reference}, {"said": "${result.stdout}"})
    return element("scriptTask", "say", inputs, scriptFormat="bash")


def draw_parameter(draw, snippet):
    kind, values = draw.choice(
        [
            ("string", TEXTS),
            ("boolean", [True, False]),
            ("integer", [0, -7, 10**20]),
            ("decimal", AMOUNTS),
            ("date", ["T-1", "2027-01-04"]),
            ("time", ["15:30"]),
            ("datetime", ["T 09:30"]),
            ("trade_date", ["T-1", "M -1"]),
            ("list", [[], [*TEXTS, *AMOUNTS, None, True]]),
            ("map", [dict(zip(TEXTS, AMOUNTS * 3, strict=True))]),
            ("snippet", [snippet]),
        ]
    )
    calendar = draw.choice([None, "desk", "XSHG"]) if kind == "trade_date" else None
    return {"type": kind, "value": draw.choice(values), "calendar": calendar, "description": draw.choice(TEXTS)}


def draw_trigger(draw):
    trigger = draw.choice(
        [
            {"type": "cron", "expression": "30 15 * * *"},
            {"type": "daily_interval", "interval": 9, "unit": "hour", "start_time_of_day": "01:30"},
            {"type": "calendar_interval", "interval": 2, "unit": "day"},
            {"type": "calendar_offset", "unit": "week", "reversed": draw.random() < 0.5},
        ]
    )
    calendar = draw.choice([None, "desk"])
    return trigger | {"start": "2090-01-02T09:00", "calendar": calendar, "variables": {"v": draw.choice(TEXTS)}}


async def populate(stack, draw):
    """Definitions of every kind. Returns the jobs."""
    for version in range(1, 5):
        await stack.put("snippets/rate", {"text": f"printf {version % 3}"})

    def snippet():
        return draw.choice(["rate", "rate@1", "rate@2", "rate@3"])

    closed = [f"2026-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}" for _ in range(40)]
    shared = {f"shared{number}": draw_parameter(draw, snippet()) for number in range(4)}
    bundle = {
        "calendars": {"desk": {"excluded_weekdays": ["SUN"], "excluded_dates": closed, "covers_until": "2099-12-31"}},
        "connections": {"books": {"url": "postgresql://ann@127.0.0.1:1/books", "password": SECRET, "timeout": 5}},
        "projects": {"ops": {"description": draw.choice(TEXTS), "signing_key": SECRET}, "desk": {"parent": "ops"}},
        "channels": {"desk": {"type": "mail", "to": "desk@example.com", "connection": "post", "default": False}},
        "parameters": shared | {"token": {"type": "secret", "value": SECRET}},
        "jobs": {},
        "flows": {},
    }
    bundle["connections"]["post"] = {"url": "smtp://127.0.0.1:1", "sender": "batch@example.com"}
    for name in ("first", "projects", "清算"):
        bundle["jobs"][name] = {
            "project": draw.choice([None, "ops", "desk"]),
            "timezone": draw.choice([None, None, "Asia/Shanghai"]),
            "day_starts": draw.choice([None, "08:00"]),
            "overlap": draw.choice([None, "queue"]),
            "parameters": {f"own{number}": draw_parameter(draw, snippet()) for number in range(6)},
            "shared_parameters": draw.sample(sorted(bundle["parameters"]), 3),
            "triggers": {f"t{number}": draw_trigger(draw) for number in range(draw.randint(0, 3))},
            "conditions": {"after": {"type": "job", "job": "first"}} if name != "first" and draw.random() < 0.5 else {},
        }
        day = task("day", outputs={"day": "${formatDate('2027-01-04T02:00:00Z', 'yyyyMMdd HH')}"})
        bundle["flows"][name] = chain(runs_snippet(snippet()), day, job=name)
    await stack.post("apply", bundle)
    return list(bundle["jobs"])


async def behaviour(stack, jobs):
    seen = {path: await stack.get(path) for path in ("calendars/desk", "connections/books", "projects/desk")}
    for job in jobs:
        run = await stack.start(job, wait=30, business_date="2026-06-15")
        assert run["status"] == "succeeded"
        triggers = (await stack.get(f"jobs/{job}/triggers"))["items"]
        seen[job] = encode_json(dict(sorted(run["variables"].items()))), [each["next"] for each in triggers]
    return seen


@embedded_only
@pytest.mark.parametrize("seed", range(4))
async def test_a_server_and_its_export_applied_elsewhere_agree(stack, elsewhere, tmp_path, seed):
    jobs = await populate(stack, random.Random(seed))
    bundle = await exported(stack, tmp_path / "export")
    await elsewhere.post("apply", bundle)
    assert await behaviour(elsewhere, jobs) == await behaviour(stack, jobs)
    for server in (stack, elsewhere):
        assert (await server.post("apply", bundle))["changes"] == []


async def test_a_pinned_snippet_keeps_its_text_or_the_apply_is_refused(stack, elsewhere, tmp_path):
    for text in ("printf one", "printf two"):
        await stack.put("snippets/rate", {"text": text})
    await stack.publish(chain(runs_snippet("rate@1")))
    bundle = await exported(stack, tmp_path / "export")

    await elsewhere.put("snippets/rate", {"text": "printf other"})
    assert "has another text" in (await elsewhere.post("apply", bundle, status=422))["detail"]
    await elsewhere.call("DELETE", "snippets/rate")
    await elsewhere.post("apply", bundle)
    assert (await elsewhere.start(wait=30))["variables"]["said"] == "one"
    assert (await elsewhere.get("snippets/rate"))["text"] == "printf two"

    bundle.flows["job"] = chain(runs_snippet("rate@3"))
    assert "has no version 3" in (await elsewhere.post("apply", bundle, status=422))["detail"]


@embedded_only
async def test_an_export_says_what_operators_have_stopped(stack):
    await stack.publish(chain(task("pay")))
    await stack.put("jobs/job", {"triggers": {"night": {"type": "cron", "expression": "0 2 * * *"}}})
    await stack.post("jobs/job/triggers/night/pause")
    await stack.put("jobs/job/holds/2090-01-02/pay", {})
    paused, held = (await stack.get("export"))["left_behind"]
    assert "trigger night of job job is paused" in paused and "pay held for 2090-01-02" in held
