"""Each test edits its own server's database, as someone with access to it could."""

import asyncio
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow import backups, key_rotation
from batonflow.engine.audit_walk import Walk
from batonflow.schemas.audit_chain import Link, next_digest
from batonflow.storage import audit
from tests.support.callers import new_user, within
from tests.support.stacks import SECRET_KEY, Stack, cluster_only, embedded_only, eventually

SEAL = "SELECT value FROM setting WHERE name = 'audit_seal'"
PUT_SEAL = "UPDATE setting SET value = $1 WHERE name = 'audit_seal'"


async def change(stack, times=1):
    for _ in range(times):
        await stack.put("resources/link", {"capacity": len((await stack.get("audit"))["items"]) + 1}, reason="理由\0\n")
    return await stack.get("audit/verify")


def causes(check):
    return [problem["cause"] for problem in check["problems"]]


def sql(stack, *arguments):
    return stack.server.app.database.fetch(*arguments)


async def test_each_edit_shows_and_stays_shown(stack):
    await new_user(stack, "li", "admin", "east")
    await stack.put("resources/link", {"capacity": "bad"}, status=422)
    check = await change(stack, 8)
    assert (check["intact"], check["entries"], check["signed"]) == (True, 9, True)
    [[entry]] = await sql(stack, "SELECT entry FROM audit WHERE tenant = 'default' AND number = 2")
    await sql(
        stack, "UPDATE audit SET entry = $1 WHERE number = 2 AND tenant = 'default'", entry.replace(b"127", b"128")
    )
    await sql(stack, "UPDATE audit SET subject = '' WHERE number = 3")
    await sql(stack, "DELETE FROM audit WHERE number IN (5, 8, 9)")
    found = ["entry 2 was altered", "entry 3 was altered", "entry 5 was removed", "entries 8 to 9 were removed"]
    assert causes(await stack.get("audit/verify")) == found
    await stack.restart()
    assert causes(await change(stack)) == found
    assert (await stack.get("audit/verify", headers=within("east")))["intact"]
    await sql(stack, "DELETE FROM audit WHERE tenant = 'east'")
    assert causes(await stack.get("audit/verify", headers=within("east"))) == ["entries 1 to 2 were removed"]


@embedded_only
@pytest.mark.parametrize("seal", ["forged", "deleted", "earlier"])
async def test_the_end_cannot_be_cut_off_by_changing_the_seal_too(stack, seal):
    first = await change(stack)
    [[earlier]] = await sql(stack, SEAL)
    last = await change(stack)
    [[latest]] = await sql(stack, SEAL)
    forged = latest.replace('"number":2', '"number":1').replace(last["checkpoint"][2:], first["checkpoint"][2:])
    await sql(stack, "DELETE FROM audit WHERE number = 2")
    await sql(stack, PUT_SEAL, {"forged": forged, "deleted": "", "earlier": earlier}[seal])
    if seal != "earlier":
        await stack.restart()
    assert "the seal was found" in causes(await change(stack))[0]
    await stack.restart()
    problems = causes(await stack.get("audit/verify", checkpoint=last["checkpoint"]))
    assert len(problems) == 2 and "does not hold the checkpoint" in problems[1]


@embedded_only
async def test_entries_are_sealed_unasked_and_an_unconfirmed_one_only_once_it_stays(stack):
    await stack.put("resources/link", {"capacity": 1})
    await eventually(lambda: sql(stack, "SELECT 1 FROM audit WHERE number = 1"))
    writer, intent = audit.AuditWriter(stack.server.app.database), audit.Intent("default", "rerun", stack.clock.now())
    await writer.record(intent, confirmed=False)
    assert (await stack.get("audit/verify"))["entries"] == 1
    stack.advance(301)
    assert (await stack.get("audit/verify"))["entries"] == 2
    await writer.record(intent, confirmed=True)
    await sql(stack, "UPDATE audit SET entry = replace(entry, 'link', 'other') WHERE number = 1")
    check = await stack.get("audit/verify")
    assert (check["entries"], causes(check)) == (3, ["entry 1 was altered"])


async def test_the_chain_outlasts_retention_a_new_key_and_a_restore(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(key_rotation, "_CATCH_UP_SECONDS", 0)
    first, place, key = await change(stack, 2), (tmp_path / "data", stack.database), SECRET_KEY[::-1]
    stack.advance(500 * 86400)
    await stack.idle()
    await key_rotation.rotate_key(*place, SECRET_KEY, key, finish=False)
    await stack.restart(secret_key=key)
    await key_rotation.rotate_key(*place, key, None, finish=True)
    last = await change(stack)
    await backups.back_up(tmp_path / "backup", *place, key, False)
    await backups.restore(tmp_path / "backup", tmp_path / "new" / "data", None, key)
    restored = Stack(tmp_path / "new")
    try:
        await restored.restart(secret_key=key)
        assert await restored.get("audit/verify", checkpoint=first["checkpoint"]) == last
        assert (last["intact"], last["entries"], last["sealed_since"]) == (True, 5, first["sealed_since"])
    finally:
        await restored.close()


@cluster_only
async def test_servers_that_seal_together_make_one_chain(stack):
    async def write_and_seal(app):
        writer = audit.AuditWriter(app.database)
        for _ in range(4):
            intents = [audit.Intent("default", "rerun", stack.clock.now()) for _ in range(150)]
            await asyncio.gather(*(writer.record(intent, confirmed=True) for intent in intents))
            await app.audit_chain.seal(stack.clock.now())

    other = await stack.add_server(roles=("api",))
    await asyncio.gather(write_and_seal(stack.server.app), write_and_seal(other.app))
    check = await stack.get("audit/verify")
    assert (check["intact"], check["entries"]) == (True, 1200)


async def test_an_export_can_be_checked_as_the_manual_says(stack, monkeypatch):
    check = await change(stack, 3)
    async with stack.session.get(
        f"{stack.url}/api/v1/audit/export", headers={"Authorization": "Bearer test-token"}
    ) as r:
        *lines, end = (await r.read()).splitlines()
    digest = "0" * 64
    for line in lines:
        digest = hashlib.sha256(digest.encode() + line.partition(b'"entry":')[2][:-1]).hexdigest()
        assert json.loads(line)["digest"] == digest
    assert json.loads(end)["checkpoint"] == check["checkpoint"] == f"3:{digest}"
    assert [json.loads(line)["entry"] for line in reversed(lines)] == (await stack.get("audit"))["items"]


@given(st.lists(st.binary(), min_size=1, max_size=6), st.data())
def test_only_the_sealed_entries_in_their_order_pass(entries, data):
    sealed, end = [], Link()
    for entry in entries:
        end = Link(end.number + 1, next_digest(end.digest, entry))
        sealed.append((end.number, end.digest, entry))
    altered = [(number, digest, entry + b"!") for number, digest, entry in sealed]
    for found in (sealed, data.draw(st.lists(st.sampled_from(sealed + altered), max_size=7))):
        walk = Walk()
        for each in found:
            walk.step(*each)
        walk.finish(str(end))
        assert bool(walk.problems) == (found != sealed)
