"""What the database will never take harms only its own run, trigger or row."""

import pytest

from batonflow.schemas.errors import BadInput
from batonflow.storage.databases.postgres import Postgres
from batonflow.storage.tables.retention import delete_old_runs
from tests.support.diagrams import chain, element, script, task
from tests.support.firing import cron
from tests.support.gates import DAY, becomes, define
from tests.support.stacks import embedded_only, eventually


async def refuse(stack, table, condition):
    """Make the database refuse some of a table's rows, and return the statement that ends that."""
    database = stack.server.app.database
    if stack.database:
        await database.fetch(f"ALTER TABLE {table} ADD CONSTRAINT odd CHECK (NOT ({condition})) NOT VALID")
        return f"ALTER TABLE {table} DROP CONSTRAINT odd"
    await database.fetch(
        f"CREATE TRIGGER odd BEFORE INSERT ON {table} WHEN NEW.{condition} BEGIN SELECT RAISE(ABORT, 'odd'); END"
    )
    return "DROP TRIGGER odd"


async def alert_of(stack, job, kind="not_stored"):
    async def look():
        return [each for each in (await stack.get("alerts"))["items"] if (each["kind"], each["job"]) == (kind, job)]

    [alert] = await eventually(look)
    return alert


async def test_a_latin1_database_is_refused_at_the_start(postgres):
    postgres.sql("create database western encoding 'LATIN1' template template0")

    with pytest.raises(BadInput, match="encoding is LATIN1"):
        await Postgres.open(postgres.url.removesuffix("postgres") + "western")


async def test_a_run_whose_step_is_refused_is_set_aside_until_it_can_be_stored(stack, tmp_path):
    await stack.publish(chain(element("userTask", "wait"), script("work", f"echo once >> {tmp_path / 'ran'}")))
    odd, sound = await stack.start(), await stack.start()
    repair = await refuse(stack, "journal", f"run = '{odd['id']}'")

    problem = await stack.act(odd, "complete", "wait", status=500)

    assert "set aside" in problem["detail"] and "odd" in problem["detail"]
    assert (await alert_of(stack, "job"))["run"] == odd["id"]
    session = stack.server.engine.lease_session
    assert (await stack.act(sound, "complete", "wait", wait=20))["status"] == "succeeded"
    await stack.act(odd, "complete", "wait", status=500)
    assert stack.server.engine.lease_session is session

    await stack.server.app.database.fetch(repair)
    stack.advance(61)
    await stack.act(odd, "complete", "wait")
    await becomes(stack, odd, "succeeded")
    assert (tmp_path / "ran").read_text() == "once\nonce\n"


async def test_a_start_that_is_refused_says_why(stack):
    await define(stack, "odd", task("a"))
    await refuse(stack, "run", "job = 'odd'")

    problem = await stack.post("jobs/odd/runs", {}, status=500)

    assert "cannot be stored" in problem["detail"]
    assert (await alert_of(stack, "odd"))["run"] is None
    assert (await stack.play(chain(task("a"))))["status"] == "succeeded"


async def test_a_refused_log_costs_no_run_and_no_lease(stack):
    await refuse(stack, "log", "node = 'odd'")

    run = await stack.play(chain(script("odd", "echo €"), script("sound", "echo kept")))

    assert run["status"] == "succeeded" and stack.server.engine.last_error is None
    assert "kept" in str(await stack.get(f"runs/{run['id']}/logs"))
    assert "table log" in (await alert_of(stack, "job"))["text"]


async def test_a_trigger_whose_state_is_refused_fires_all_the_same(stack):
    await refuse(stack, "trigger_state", "job = 'odd'")
    await define(stack, "odd", task("a"), triggers={"hourly": cron("0 0 * * * ?")})
    await alert_of(stack, "odd")

    stack.advance(3600)

    async def runs():
        return (await stack.get("runs", job="odd"))["items"]

    assert len(await eventually(runs)) == 1
    assert stack.server.engine.last_error is None


async def test_a_refused_definition_is_not_taken_for_an_outage(stack):
    await refuse(stack, "definition", "name = 'odd'")

    problem = await stack.put("connections/odd", {"url": "sqlite:///books.db"}, status=422)

    assert "refuses a value" in problem["detail"]


@embedded_only
async def test_records_that_cannot_be_read_stop_no_engine(stack, caplog):
    for statement in (
        "INSERT INTO delay VALUES ('default', 'odd', 0, $1)",
        "INSERT INTO backfill (id, tenant, job, part, status, body, fires) VALUES ('1', 't', '', 0, 'running', $1, $1)",
        "INSERT INTO alert (tenant, id, digest, job, raised_at, kind, body) VALUES ('t', '1', $1, 'j', 0, 'late', $1)",
        "INSERT INTO delivery VALUES ('t', 'ops', '1', 0, $1)",
    ):
        await stack.server.app.database.fetch(statement, b"[[")

    await stack.restart()
    stack.advance(60)

    await eventually(lambda: all(f"{what} cannot be read" in caplog.text for what in ("odd", "backfill", "alert")))
    assert (await stack.play(chain(task("a"))))["status"] == "succeeded"


@embedded_only
async def test_a_job_that_cannot_be_read_breaks_only_its_own_triggers(stack):
    await define(stack, "odd", task("a"), deadline="18:00", triggers={"hourly": cron("0 0 * * * ?")})
    await stack.idle()
    await stack.server.app.database.fetch("UPDATE definition SET body = $1 WHERE kind = 'job'", b'{"later": 1}')

    await stack.restart()

    await alert_of(stack, "odd", "broken_trigger")
    await stack.post("jobs/odd/runs", {}, status=500)
    assert (await stack.play(chain(task("a"))))["status"] == "succeeded"


async def test_a_date_whose_once_record_is_refused_does_not_run_twice_after_retention(stack):
    await refuse(stack, "once", "job = 'odd'")
    await define(stack, "odd", task("a"), once=True)
    await becomes(stack, await stack.start("odd", business_date=DAY), "succeeded")
    await alert_of(stack, "odd")

    await delete_old_runs(stack.server.app.database, stack.clock.now() + 60_000, "")

    assert (await stack.get("runs", job="odd"))["items"] == []
    assert (await stack.start("odd", business_date=DAY, wait=20))["status"] == "skipped"
