"""The present code opens every stored data set, migrates it and finishes its runs."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from batonflow.storage.databases import schema
from tests.stored.data_set import FOLDER, PRESENT, SECRET, SETTINGS, STORES, USER, WRITTEN_AT, load
from tests.support.callers import logged_in
from tests.support.stacks import Stack, eventually

ADVICE = (
    "The present code cannot finish the stored data set {name}. Only before that format is released may it be "
    "written again, with `python -m tests.stored.write`. After that it stands for users' databases: leave it and the "
    "released migrations as they are, and add a migration or keep reading the old form."
)
DATA_SETS = [folder / store for folder in sorted({PRESENT, *FOLDER.glob("format-*")}) for store in STORES]


@pytest.mark.parametrize("stem", DATA_SETS, ids=lambda stem: f"{stem.parent.name}-{stem.name}")
async def test_a_stored_data_set_opens_and_every_run_finishes(stem, request, tmp_path, service, monkeypatch):
    # One more migration than there are, so that an upgrade is tried even while the data set is the newest.
    migrations = schema.read_migrations() | {9999: "CREATE INDEX added_later ON run (ended_at)"}
    monkeypatch.setattr(schema, "read_migrations", lambda: migrations)
    urls = ("postgres_url", "nats_url") if stem.name == "postgresql" else ()
    stack = Stack(tmp_path, *map(request.getfixturevalue, urls))
    try:
        load(stack, stem.with_suffix(".sql.gz"))
        stack.clock.move_to(WRITTEN_AT + 600_000)
        await stack.restart(**SETTINGS)
        applied = await stack.server.app.database.fetch("SELECT number FROM migration")
        assert {row[0] for row in applied} == migrations.keys()
        await finish(stack, service, **json.loads(stem.with_suffix(".json").read_text()))
    except Exception as error:
        error.add_note(ADVICE.format(name=stem.relative_to(FOLDER)))
        raise
    finally:
        await stack.close()


async def finish(stack, service, runs, callback, webhook=None):
    assert (check := await stack.get("audit/verify"))["intact"] and check["entries"] > 20, check
    ann = await logged_in(stack, **USER)
    await stack.put("projects/root", {"addresses": [service.url]})
    listed = (await ann.get("runs"))["items"]
    assert {run["job"]: {"id": run["id"], "status": run["status"]} for run in listed} == runs
    assert {run["status"] for run in listed} == {"pending", "running", "failed", "succeeded"}
    assert "对账 differs" in await ann.get(f"runs/{runs['failed']['id']}/logs")
    assert (await ann.start("finished", key="finished"))["id"] == runs["finished"]["id"]

    await stack.post(callback, {"variables": {"settled": 3}})
    if webhook:  # format 1 has no messages, approvers or followers
        assert [each["key"] for each in (await ann.get("messages", state="kept"))["items"]] == ["early"]
        await stack.post(webhook, b"addressed")
        await ann.act(runs["approval"], "approve", "wait")
    await ann.act(runs["child"], "complete", "wait")
    for visit in (await ann.run(runs["user_task"]))["nodes"]:
        if visit["state"] == "waiting":
            await ann.act(runs["user_task"], "complete", "wait", visit=visit["visit"])
    await ann.act(runs["failed"], "resume", variables={"fixed": True})
    assert (await ann.run(runs["timer"]))["status"] == "running"
    stack.advance(3600)  # past the timer and the trigger's fire
    await stack.run(runs["timer"], wait=10)

    async def condition_is_met():
        stack.advance(30)  # to its next check, which finds the timer's run
        return (await stack.run(runs["condition"], wait=0.2))["status"] != "pending"

    await eventually(condition_is_met)

    async def fired():
        return (await ann.get("runs", job="nightly"))["items"]

    [nightly] = await eventually(fired)
    assert nightly["scheduled_at"].startswith("2025-09-30T08:00:00")
    for run in [*runs.values(), nightly]:
        ended = await stack.run(run, wait=10)
        assert ended["status"] == "succeeded", ended
        assert (ended["variables"]["fee"], ended["business_date"]) == (Decimal("2469135780246913.56"), "2025-09-30")
    assert (await ann.run(runs["callback"]))["variables"]["settled"] == 3

    # Nothing that was done before is done again: only the gated runs and the fired one make a first call.
    firsts = ["/first" for job in [*runs, "nightly"] if job in ("condition", "follower", "nightly")]
    posts = [f"/post/{job}" for job in [*runs, "nightly"] if job != "finished"]
    assert sorted(request.path for request in service.requests) == sorted([*firsts, *posts])
    assert {request.headers["X-Key"] for request in service.requests if request.path in posts} == {SECRET}


def test_no_two_migrations_share_a_number():
    files = (Path(schema.__file__).parents[1] / "migrations").glob("*.sql")
    assert sorted(int(file.name[:4]) for file in files) == sorted(schema.read_migrations())
