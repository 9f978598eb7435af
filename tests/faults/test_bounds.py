"""A run's turns are bounded by time, its commits by bytes, and its memory by its present rather than its past."""

import asyncio
import itertools
import random

import pytest

from batonflow.actors.executor import executor
from batonflow.actors.runs import journal_writer
from batonflow.actors.runs.actor import RunActor
from batonflow.schemas.limits import COMMIT_BYTES, MIB
from batonflow.schemas.values import encode_json
from batonflow.services import reruns
from batonflow.storage import replaying
from batonflow.storage.databases.database import Batch
from batonflow.storage.large_values import LARGE_VALUE, LargeValues
from batonflow.storage.tables import retention
from tests.faults.test_isolation import runs_of
from tests.support.diagrams import call, chain, each, element, extensions, path, subprocess, task, timer
from tests.support.stacks import cluster_only, embedded_only, eventually, states
from tests.support.turnstile import Turnstile

ROWS = [{"id": number, "amount": number + 1, "note": "x" * 90} for number in range(300)]
WAIT = element("receiveTask", "wait")
TABLES = {"journal": "events", "large_value": "content", "snapshot": "state", "past_visits": "views"}


def plain(id, outputs=None, loop=""):
    """A task that needs no executor, so nothing but its turn stops a loop of them."""
    return element("task", id, extensions(outputs=outputs), loop)


async def stored_bytes(stack):
    sizes = [f"SELECT coalesce(sum(length({column})), 0) FROM {table}" for table, column in TABLES.items()]
    return sum([(await stack.server.app.database.fetch(size))[0][0] for size in sizes])


async def all_visits(stack, run, **query):
    page = {"items": [], "next": "0"}
    visits = []
    while page["next"]:
        page = await stack.get(f"runs/{run['id']}/visits", limit=1000, cursor=page["next"], **query)
        visits += page["items"]
    return visits


async def start_slow_step(stack, sums):
    outputs = {f"sum{number}": "${sum(rows, 'n')}" for number in range(sums)}
    await stack.publish(
        chain(element("intermediateCatchEvent", "later", timer("PT1H")), plain("sums", outputs)), "slow"
    )
    run = await stack.reaches(await stack.start("slow", {"rows": [{"n": 1}] * 20_000}), "later", "waiting")
    stack.advance(3600)
    actors = runs_of(stack.server).actors
    actor = await eventually(lambda: next((each for each in actors.values() if each.is_paused), None))
    return run, actor


@embedded_only
async def test_a_loop_of_slow_passes_lets_others_run_and_can_be_terminated(stack):
    share = plain("share", {"share": "${row.n / sum(rows, 'n')}"}, each("rows", "row", sequential=True))
    await stack.publish(chain(share), "slow")
    lease_session = stack.server.engine.lease_session
    slow = await stack.start("slow", {"rows": [{"n": 1}] * 20_000})

    assert (await stack.play(chain(task("a"), task("b"))))["status"] == "succeeded"

    ended = await stack.act(slow, "terminate", wait=20)
    assert ended["status"] == "terminated" and 0 < len(ended["nodes"]) < 1000 and not ended["visit_counts"]
    assert stack.server.engine.lease_session is lease_session


@embedded_only
async def test_others_run_in_the_middle_of_one_step(stack):
    _, actor = await start_slow_step(stack, 3000)

    assert (await stack.play(chain(task("a"), task("b"))))["status"] == "succeeded"

    assert actor.is_paused and "sum0" not in actor.run.variables


async def test_a_step_that_a_stop_interrupts_is_taken_whole_by_the_next_server(stack):
    run, _ = await start_slow_step(stack, 15)

    await stack.restart()

    run = await stack.run(run, wait=60)
    assert (run["status"], states(run, "sums"), run["variables"]["sum14"]) == ("succeeded", ["succeeded"], 20_000)


@pytest.mark.parametrize("declared", [{}, {"rows": {"type": "list"}}])
async def test_children_share_one_copy_of_a_large_variable(stack, declared):
    if stack.nats:
        await stack.add_server()
    await stack.publish(chain(task("work", outputs={"last": "${rows[299].amount + row.id}"}), job="child"), "child")
    await stack.put("jobs/child", {"parameters": declared})

    run = await stack.play(chain(call("call", loop=each("rows", "row"))), {"rows": ROWS})

    assert (run["status"], run["variables"]["last"]) == ("succeeded", 599)
    assert await stored_bytes(stack) < 3 * len(encode_json(ROWS)) + 2000 * len(ROWS)
    await stack.restart()
    assert (await stack.run({"id": run["children"][7]}))["variables"]["rows"] == ROWS


@cluster_only
async def test_a_large_result_comes_back_from_a_child_on_any_server(stack):
    await stack.add_server()
    await stack.publish(chain(task("work", outputs={"text": "${item}" + "数" * 2000}), job="child"), "child")
    loop = each("items", collectInto="texts", collect="${result.text}")

    run = await stack.play(chain(call("call", loop=loop)), {"items": list(range(20))})

    assert run["variables"]["texts"] == [f"{item}" + "数" * 2000 for item in range(20)]


async def test_a_variable_that_is_built_up_is_stored_about_once_and_is_rerun_and_deleted_with_its_run(stack):
    line = plain("line", {"text": "${text}${item}" + "x" * 200}, each("items", sequential=True))
    await stack.publish(chain(line, WAIT))
    run = await stack.reaches(await stack.start(variables={"text": "", "items": list(range(400))}), "wait", "waiting")
    text = "".join(f"{item}" + "x" * 200 for item in range(400))

    await stack.restart()
    run = await stack.act(run, "complete", "wait", wait=20)

    assert run["variables"]["text"] == text and await stored_bytes(stack) < 5 * len(text)
    rerun = await stack.post(f"runs/{run['id']}/rerun", {"from": "wait"})
    await stack.reaches(rerun, "wait", "waiting")
    assert (await stack.act(rerun, "complete", "wait", wait=20))["variables"]["text"] == text
    for _ in (rerun, run):
        await retention.delete_old_runs(stack.server.app.database, stack.clock.now() + 60_000, "")
    assert await stored_bytes(stack) == 0


@embedded_only
async def test_a_value_that_looks_like_a_reference_stays_what_it_is(stack):
    given = {"odd": ["$stored", "0"], "large": "x" * 5000}
    await stack.publish(chain(task("work", outputs={"same": "${odd}"}), job="child"), "child")

    run = await stack.play(chain(call("call")), given)

    assert (await stack.run(run))["variables"] == given | {"same": given["odd"]}


async def test_any_series_of_edits_to_a_large_value_reads_back(stack):
    rng, database, numbers = random.Random(1), stack.server.app.database, itertools.count()
    values, batch, texts, text = LargeValues("root"), Batch(), {}, "ab" * 2000

    def store(columns):
        batch.insert(LARGE_VALUE, ("root", id := str(next(numbers)), *columns))
        return id

    for _ in range(300):
        start = rng.choice([0, len(text), rng.randrange(len(text))])
        text = text[:start] + "".join(rng.choices('ab数"', k=rng.randrange(9))) + text[start + rng.randrange(4) :]
        texts[values.refer("run", store, "text", text)[1]] = text
    async with database.transaction() as transaction:
        await transaction.write(batch)

    reader = LargeValues("root")
    for id in rng.sample(sorted(texts), 20):
        assert await reader.fetch(database, [id]) == {id: texts[id]}
    assert await reader.fetch(database, texts) == await LargeValues("root").fetch(database, texts) == texts


@embedded_only
async def test_a_commit_is_closed_once_it_is_large(stack, monkeypatch):
    database, sizes = stack.server.app.database, []
    commit = database.commit

    def measured(batch, holder):
        cells = (cell for _, _, rows in batch.writes() for row in rows for cell in row)
        sizes.append(sum(len(cell) for cell in cells if isinstance(cell, bytes)))
        return commit(batch, holder)

    monkeypatch.setattr(database, "commit", measured)
    await stack.publish(chain(plain("wrap", {"wrapped": "${item}${text}${item}"}, each("items", sequential=True))))
    given = {"text": "x" * MIB, "items": list(range(12))}

    runs = await asyncio.gather(*(stack.start(variables=given, wait=60) for _ in range(6)))

    assert {run["status"] for run in runs} == {"succeeded"}
    assert sum(sizes) > 60 * MIB and max(sizes) < 3 * COMMIT_BYTES


async def test_a_long_run_is_summarised_paged_and_read_without_an_engine(stack):
    share = plain("share", {"rest": "${10 % item}"}, each("items"))
    run = await stack.play(chain(task("first"), share), {"items": [1] * 3000 + [0] + [1] * 3000})
    assert run["visit_counts"]["share"] == {"succeeded": 6000, "failed": 1}
    assert [(visit["id"], visit.get("index")) for visit in run["nodes"]] == [
        ("start", None),
        ("first", None),
        ("share", 3000),
        ("share", 6000),
    ]

    await stack.restart()

    assert {**await stack.run(run), "revision": 0} == {**run, "revision": 0}
    visits = await all_visits(stack, run, node="share")
    assert [(visit["index"], visit["item"]) for visit in visits] == [(n, f"item {int(n != 3000)}") for n in range(6001)]
    assert await all_visits(stack, run, state="failed") == [run["nodes"][2]]
    assert not runs_of(stack.server).actors
    await stack.get(f"runs/{run['id']}/visits", cursor="x", status=422)
    assert (await stack.act(run, "skip", "share", wait=20))["status"] == "succeeded"


@embedded_only
async def test_a_long_run_holds_and_loads_only_its_recent_past(stack, monkeypatch):
    # On a busy machine, the first snapshot could come before there is enough to forget. Its size then delays the next.
    monkeypatch.setattr("batonflow.actors.runs.turns.TURN_SECONDS", 60)
    await stack.publish(chain(plain("add", {"n": "${n + 1}"}, each("items", sequential=True)), WAIT))
    run = await stack.reaches(await stack.start(variables={"n": 0, "items": [0] * 20_000}), "wait", "waiting")
    assert len(list(runs_of(stack.server).actors[run["id"]].run.visits)) < 3000
    await stack.restart()
    applied, apply_all = [], replaying.apply_all
    monkeypatch.setattr(replaying, "apply_all", lambda run, events: applied.extend(events) or apply_all(run, events))

    run = await stack.act(run, "complete", "wait", wait=20)

    assert run["variables"]["n"] == run["visit_counts"]["add"]["succeeded"] == 20_000
    assert len(applied) < journal_writer.SNAPSHOT_EVERY_EVENTS


@embedded_only
@pytest.mark.parametrize("damage", ["DELETE FROM snapshot", "UPDATE snapshot SET state = '['"])
async def test_a_long_run_without_a_sound_snapshot_is_replayed_and_gets_one(stack, damage):
    run = await stack.play(chain(plain("pass", loop=each("items"))), {"items": [0] * 9000})
    await stack.idle()
    await stack.restart()
    database = stack.server.app.database
    await database.fetch(damage)
    await database.fetch("DELETE FROM past_visits")

    assert len(await all_visits(stack, run, node="pass")) == 9000

    await eventually(lambda: database.fetch("SELECT 1 FROM snapshot WHERE length(state) > 1"))
    assert await stack.run(run) == run and len(await all_visits(stack, run, node="pass")) == 9000


@embedded_only
async def test_work_that_fails_while_it_waits_its_turn_is_refused_alone(stack):
    await stack.publish(chain(WAIT))
    run, lease_session, answers = await stack.start(), stack.server.engine.lease_session, []
    actor = runs_of(stack.server).actors[run["id"]]
    actor.go_on()

    actor.submit(lambda *_: 1 / 0, None, answers.append)

    assert "ZeroDivisionError" in str((await eventually(lambda: answers))[0])
    assert (await stack.act(run, "complete", "wait", wait=20))["status"] == "succeeded"
    assert stack.server.engine.lease_session is lease_session


async def test_a_result_that_its_run_had_no_turn_for_is_kept_through_a_shutdown(stack, service, monkeypatch):
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("post", method="POST", outputs={"status": "${result.status}"})))
    run = await stack.start()
    await calls.holds(1)
    with monkeypatch.context() as patch:
        patch.setattr(RunActor, "_feed_result", lambda *_: None)  # a turn that never ends
        patch.setattr(executor, "_LAST_RESULTS_SECONDS", 0)
        calls.open()
        await eventually(stack.server.executor.unreported)
        await stack.stop_server(stack.server)

    await stack.restart()

    ended = await stack.run(run, wait=20)
    assert (ended["status"], ended["variables"]["status"], calls.arrived) == ("succeeded", 200, ["call"])
    assert (await stack.get("alerts"))["items"] == []


@embedded_only
async def test_a_rerun_reads_only_the_large_values_that_it_keeps(stack, monkeypatch):
    book = plain("book", {"ledger": "${ledger}${row.note}"})
    check = task("check", outputs={"ok": "${1 / (row.id == bad ? 0 : 1)}"})
    loop = subprocess("each", book, check, loop=each("rows", "row", sequential=True))
    whole = "x" * 90 * len(ROWS)
    run = await stack.play(chain(loop, task("post")), {"rows": ROWS, "ledger": "", "bad": -1})
    monkeypatch.setattr(reruns, "MOST_KEPT_BYTES", 3 * len(whole))

    for node in (None, "book", "post"):
        again = await stack.post(f"runs/{run['id']}/rerun", {"from": node} if node else {}, wait=20)
        assert (again["status"], again["variables"]["ledger"]) == ("succeeded", whole)
    refused = await stack.post(f"runs/{run['id']}/rerun", {"from": "check"}, status=409)
    assert "earlier node" in refused["detail"]

    # Here the passes before the failed one are kept, each with a longer ledger.
    fork = path("start", "beside")
    run = await stack.play(chain(loop, extra=task("beside") + fork), {"rows": ROWS, "ledger": "", "bad": 250})
    again = await stack.post(f"runs/{run['id']}/rerun", {"from": "beside", "variables": {"bad": -1}}, wait=20)
    assert (run["status"], again["status"], again["variables"]["ledger"]) == ("failed", "succeeded", whole)
    assert states(again, "book").count("succeeded") == 49
