"""A run or definition that cannot be read or stored stops nothing else, and a person can always get rid of it."""

import pytest

from batonflow.cli.administering import print_page
from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.requests import Page
from batonflow.services.paging import page_of
from batonflow.storage.catalog.catalog import Unreadable
from tests.behaviour.test_resources import used
from tests.faults.test_refused_rows import alert_of, refuse
from tests.support.diagrams import call, chain, element, task
from tests.support.firing import cron
from tests.support.gates import becomes, define, queues
from tests.support.stacks import embedded_only, eventually, states
from tests.support.turnstile import Turnstile

WAIT = element("userTask", "wait")


async def damage(stack, run):
    """Return what repairs it."""
    fetch, where = stack.server.app.database.fetch, "WHERE run = $1 AND sequence = 0"
    [(events,)] = await fetch(f"SELECT events FROM journal {where}", run["id"])
    await fetch(f"UPDATE journal SET events = $2 {where}", run["id"], b"[[")
    await stack.restart(crash=True)
    return lambda: stack.server.app.database.fetch(f"UPDATE journal SET events = $2 {where}", run["id"], events)


async def test_terminating_an_unreadable_run_frees_its_place_and_its_resources_for_good(stack):
    await stack.put("resources/books", {"capacity": 1})
    await define(stack, "job", task("post", resources="books", pool="nowhere"), overlap="queue")
    broken = await stack.reaches(await stack.start(), "post", "queued")
    await queues(stack, behind := await stack.start())
    repair = await damage(stack, broken)

    await stack.act(broken, "skip", "post", status=500)
    ended = await stack.act(broken, "terminate", reason="damaged")

    assert ended["status"] == "terminated" and "damaged" in ended["error"]
    await stack.reaches(behind, "post", "queued")
    assert [claim["run"] for claim in (await used(stack, "books", 1, 0))["claims"]] == [behind["id"]]
    assert broken["id"] in str(await stack.get("audit"))
    assert "Start a new run" in (await stack.post(f"runs/{broken['id']}/rerun", {}, status=409))["detail"]
    await repair()
    await stack.restart()
    repaired = await stack.run(broken)
    assert (repaired["status"], states(repaired, "post")) == ("terminated", ["cancelled"])
    await stack.act(broken, "skip", "post", status=409)


async def test_a_terminated_run_whose_steps_were_refused_shows_its_nodes_and_is_rerun_once(stack):
    await stack.publish(chain(task("first"), WAIT))
    run = await stack.reaches(await stack.start(variables={"market": "SH"}), "wait", "waiting")
    await refuse(stack, "journal", f"run = '{run['id']}'")
    await stack.act(run, "terminate")

    ended, path = await stack.run(run), f"runs/{run['id']}/rerun"
    assert (ended["status"], ended["variables"]["market"]) == ("terminated", "SH")
    assert states(ended, "first") + states(ended, "wait") == ["succeeded", "cancelled"]
    assert not any(node.get("allowed_actions") for node in ended["nodes"])
    assert "Rerun all of it" in (await stack.post(path, {"from": "wait"}, status=409))["detail"]
    again = await stack.reaches(await stack.act(run, "rerun"), "wait", "waiting")
    assert (again["variables"]["market"], (await stack.run(run))["rerun_as"]) == ("SH", again["id"])
    assert again["id"] in (await stack.post(path, {}, status=409))["detail"]


@embedded_only
async def test_a_redo_repeats_a_run_that_was_terminated_while_set_aside(stack):
    await stack.publish(chain(WAIT))
    run = await stack.reaches(await stack.start(), "wait", "waiting")
    await refuse(stack, "journal", f"run = '{run['id']}'")
    await stack.act(run, "terminate")
    await stack.post("jobs/job/redo", {"business_date": run["business_date"]})
    await stack.until(run, lambda seen: seen["rerun_as"])


@embedded_only
async def test_its_children_end_with_it_and_its_parent_asks_for_a_decision(stack):
    await define(stack, "leaf", WAIT)
    await define(stack, "middle", call("down", "leaf"))
    await define(stack, "top", call("down", "middle"))
    top = await stack.start("top")
    middle = {"id": (await stack.until(top, lambda run: run["children"]))["children"][0]}
    await stack.idle()
    leaf = {"id": (await stack.run(middle))["children"][0]}
    await damage(stack, middle)

    await stack.act(middle, "terminate")

    await becomes(stack, leaf, "terminated")
    await stack.reaches(top, "down", "unknown")
    assert (await stack.act(top, "skip", "down", wait=20))["status"] == "succeeded"


@pytest.mark.parametrize("row_too", [False, True])
async def test_a_run_whose_steps_are_refused_is_terminated_unless_its_row_is_refused_too(stack, row_too):
    await stack.publish(chain(WAIT))
    run = await stack.start()
    await refuse(stack, *(("run", f"id = '{run['id']}'") if row_too else ("journal", f"run = '{run['id']}'")))

    answer = await stack.act(run, "terminate", status=500 if row_too else 200)

    assert "odd" in answer["detail"] if row_too else answer["status"] == "terminated"


@embedded_only
async def test_a_grant_that_cannot_be_stored_is_not_given(stack, service):
    calls = Turnstile(service)
    await stack.put("resources/books", {"capacity": 1})
    await stack.publish(chain(WAIT, calls.node("post", resources="books")))
    odd, sound = await stack.start(), await stack.start()
    repair = await refuse(stack, "resource_claim", f"run = '{odd['id']}'")
    await stack.act(odd, "complete", "wait")
    await alert_of(stack, "job")
    await stack.act(sound, "complete", "wait")
    await stack.reaches(sound, "post", "running")
    assert states(await stack.run(odd), "post") != ["running"]
    calls.open()
    await becomes(stack, sound, "succeeded")

    await stack.server.app.database.fetch(repair)
    await stack.restart()

    await becomes(stack, odd, "succeeded")
    assert (calls.most_inside, len(calls.arrived)) == (1, 2)


@embedded_only
@pytest.mark.parametrize("kind", ["channel", "resource", "flow", "job", "project", "connection", "calendar"])
async def test_an_unreadable_definition_stops_no_engine_and_can_be_saved_again(stack, service, kind):
    flow = chain(
        WAIT, task("a", resources="odd"), task("b", "sql", {"connection": "odd", "sql": "select 1"}), job="odd"
    )
    bodies = {
        "channel": {"type": "webhook", "url": f"{service.url}/alerts", "default": True},
        "resource": {"capacity": 1},
        "project": {},
        "connection": {"url": f"sqlite:///{stack.folder}/books.db"},
        "calendar": {},
        "job": {
            "project": "odd",
            "overlap": "allow",
            "deadline": "18:00",
            "triggers": {"t": cron("0 0 * * * ?", calendar="odd")},
        },
    }
    (stack.folder / "books.db").touch()
    for each, body in bodies.items():
        await stack.put(f"{each}s/odd", body)
    await stack.publish(flow, "odd")
    run = await stack.start("odd")
    await stack.idle()
    damaging = "UPDATE definition SET body = $1 WHERE kind = $2 AND name = 'odd'"
    await stack.server.app.database.fetch(damaging, b"[[", kind)
    await stack.restart()

    await stack.act(run, "complete", "wait")
    for seconds in (3599 - stack.clock.now() // 1000 % 3600, 2, 61):
        stack.advance(seconds)
        assert (await stack.play(chain(task("a", outputs={"x": "${1 / 0}"}))))["status"] == "failed"
    await alert_of_failure(stack)
    assert stack.server.engine.last_error is None

    await (stack.publish(flow, "odd") if kind == "flow" else stack.put(f"{kind}s/odd", bodies[kind]))
    if (run := await stack.run(run, wait=20))["status"] == "failed":
        assert f"{kind} odd cannot be read" in run["error"]
        run = await stack.act(run, "resume", wait=20)
    assert run["status"] == "succeeded"
    await eventually(lambda: stack.advance(30) or service.requests)


@embedded_only
@pytest.mark.parametrize(
    "kind", ["channel", "resource", "flow", "job", "project", "connection", "calendar", "parameter", "snippet"]
)
async def test_an_unreadable_definition_is_only_named_in_its_list_and_breaks_no_other(stack, kind):
    bodies = {
        "channel": {"type": "webhook", "url": "http://127.0.0.1:9/alerts"},
        "resource": {"capacity": 1},
        "project": {},
        "connection": {"url": f"sqlite:///{stack.folder}/books.db"},
        "calendar": {},
        "parameter": {"type": "string", "value": "x"},
        "snippet": {"text": "select 1"},
    }
    for name in ("odd", "sound"):
        bodies["job"] = {"project": name, "triggers": {"t": cron("0 0 1 * * ?", calendar=name)}}
        for each, body in bodies.items():
            await stack.put(f"{each}s/{name}", body)
        await stack.publish(chain(WAIT, job=name), name)
    await stack.server.app.database.fetch(
        "UPDATE definition SET body = $1 WHERE kind = $2 AND name = 'odd'", b"[[", kind
    )
    await stack.restart()

    for each in bodies:
        page = await stack.get(f"{each}s")
        names, is_damaged = {item["name"] for item in page["items"]}, each == kind.replace("flow", "job")
        assert ("sound" in names, "odd" in names) == (True, not is_damaged)
        assert page.get("unreadable") == (["odd"] if is_damaged else None)
    for path in ("triggers", "overview?business_date=2031-01-06", "days/2031-01-06", "forecast/2031-01-06"):
        assert "sound" in str(await stack.get(path))


def test_the_command_line_warns_of_what_a_list_leaves_out(capsys):
    print_page({"items": [{"name": "sound"}], "unreadable": ["odd"]}, False, {"name": "name"})
    printed = capsys.readouterr()
    assert "sound" in printed.out and "odd cannot be read" in printed.err


def test_each_unreadable_definition_is_named_on_one_page():
    def item(name):
        if name in "bd":
            raise Unreadable("it is damaged")
        return name

    first = page_of(list("abcde"), NamesQuery(limit=2), item)
    second = page_of(list("abcde"), NamesQuery(limit=2, cursor=first.next), item)
    assert (first, second) == (Page(["a", "c"], "c", ["b"]), Page(["e"], None, ["d"]))


async def alert_of_failure(stack):
    async def look():
        return (await stack.get("alerts", kind="failure"))["items"]

    await eventually(look)
