"""A script uses a stored connection, and its password shows nowhere."""

import contextlib
from urllib.parse import quote, urlsplit

import pytest

from batonflow.connectors.script.borrowing import borrow
from batonflow.schemas.connections import Connection
from tests.support.diagrams import chain, script
from tests.support.postgres_links import PgBouncer, by_way_of
from tests.support.programs import require
from tests.support.stacks import embedded_only, eventually, visit_of
from tests.support.web import closed_port

PASSWORD = "p@ss/w:rd #1 100%"


async def test_psql_logs_in_by_the_url_and_by_the_pg_variables(stack, postgres, postgres_url):
    url = f"{postgres_url}?search_path=books&timezone=Asia/Tokyo&connect_timeout=9"
    await stack.put("connections/core-books", {"url": url, "password": PASSWORD})
    await stack.put("connections/bank", {"url": "sftp://ops@bank.example.com/in", "password": "another-password"})
    query = "select current_database(), current_setting('search_path'), current_setting('timezone')"
    source = f"""
    {require("psql")} -XAtc "{query}"
    env -i {require("psql")} -XAtc "{query}" "$BATONFLOW_CONNECTION_CORE_BOOKS"
    test "$PGPASSWORD" = '{PASSWORD}'
    echo "$PGPASSWORD $BATONFLOW_CONNECTION_CORE_BOOKS $BATONFLOW_CONNECTION_BANK"
    """
    node = script("a", source, inputs={"connections": "core-books, bank"}, outputs={"said": "${result.stdout}"})

    run = await stack.play(chain(node))

    assert run["status"] == "succeeded", run["nodes"]
    assert run["variables"]["said"].splitlines()[:2] == [f"{urlsplit(url).path[1:]}|books|Asia/Tokyo"] * 2
    log = await stack.get(f"runs/{run['id']}/logs")
    assert "sftp://ops:******@bank.example.com/in" in log
    for secret in (PASSWORD, quote(PASSWORD, safe=""), "another-password"):
        assert secret not in log + str(run)


@embedded_only
async def test_a_short_password_is_hidden_in_the_url_but_not_in_data(stack):
    await stack.put("connections/a", {"url": "oracle://scott@db/books", "password": "tiger"})
    await stack.put("connections/b", {"url": "smtp://me@example.com@relay", "password": "pä:ss"})
    source = 'echo "said=$BATONFLOW_CONNECTION_A $BATONFLOW_CONNECTION_B mailto:tiger@zoo" >> "$BATONFLOW_OUTPUT"'

    run = await stack.play(chain(script("a", source, inputs={"connections": "a, b"})))

    first, second, data = run["variables"]["said"].split()
    assert (first, data) == ("oracle://scott:******@db/books", "mailto:tiger@zoo") and second.endswith(":******@relay")


@embedded_only
async def test_a_connection_that_is_missing_or_ambiguous_is_named(stack):
    flow = chain(script("a", "true", inputs={"connections": "books"}))
    assert "books" in str((await stack.publish(flow))["warnings"])
    assert "no connection named books" in visit_of(await stack.start(wait=30), "a")["error"]

    refusal = await stack.publish(chain(script("a", "true", inputs={"connections": "a-b, a_b"})), status=422)
    assert "would both be BATONFLOW_CONNECTION_A_B" in str(refusal)
    refusal = await stack.publish(chain(script("a", "true", inputs={"connections": "${which}"})), status=422)
    assert "`connections` takes no expression" in str(refusal)


def test_two_databases_set_no_pg_variables_and_a_certificate_is_verified():
    secure = Connection(url="postgresql://ann@one:1,two:2/books", password="a b", ca_certificate="PEM")

    variables, files, _ = borrow({"a": secure}, "/x", "UTC", "m")

    assert files == {"/x_0.pem": b"PEM"}
    url = "postgresql://ann:a%20b@one:1,two:2/books?sslmode=verify-full&sslrootcert=/x_0.pem"
    url += "&application_name=batonflow-m"
    assert variables["BATONFLOW_CONNECTION_A"] == url
    assert [variables[name] for name in ("PGHOST", "PGPORT", "PGSSLMODE")] == ["one,two", "1,2", "verify-full"]
    assert set(borrow({"a": secure, "b": secure}, "/x", "UTC", "m").variables) == {
        "BATONFLOW_CONNECTION_A",
        "BATONFLOW_CONNECTION_B",
    }


@embedded_only
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
async def test_a_stopped_scripts_statement_has_ended_before_its_node(stack, postgres, postgres_url, pooled):
    def sleeping():
        where = "wait_event = 'PgSleep' and datname = current_database()"
        return int(postgres.sql(f"select count(*) from pg_stat_activity where {where}", postgres_url))

    with PgBouncer(postgres) if pooled else contextlib.nullcontext(postgres) as server:
        url = f"{by_way_of(postgres_url, server.port)}?application_name={'long' * 20}"
        await stack.put("connections/books", {"url": url})
        psql = f"{require('psql')} -Xc 'create table late as select 1 from pg_sleep(60)'"
        other = f'{require("psql")} -Xc "select pg_sleep(60)" "$BATONFLOW_CONNECTION_BOOKS"'
        await stack.publish(chain(script("a", f"{other} & {psql}", inputs={"connections": "books"})))
        runs = [await stack.start()]
        await eventually(lambda: sleeping() == 2)
        await stack.publish(chain(script("a", other, inputs={"connections": "books"})))
        runs.append(await stack.start())
        await eventually(lambda: sleeping() == 3)

        for run, left in zip(runs, (1, 0), strict=True):
            await stack.act(run, "terminate")
            assert visit_of(await stack.run(run, wait=30), "a")["state"] == "cancelled"
            assert sleeping() == left


@embedded_only
async def test_a_timeout_is_unknown_only_if_the_database_cannot_confirm_it(stack, postgres_url):
    await stack.publish(chain(script("a", "sleep 60", inputs={"connections": "books"}, timeout="PT0.5S")))
    with closed_port() as gone:
        for url, status in ((postgres_url, "failed"), (by_way_of(postgres_url, urlsplit(gone).port), "unknown")):
            await stack.put("connections/books", {"url": url})
            run = await stack.start()

            async def has_ended(run=run, status=status):
                return status in [visit["state"] for visit in (await stack.run(run))["nodes"] if visit["id"] == "a"]

            await eventually(has_ended)
    assert "books did not confirm" in await stack.get(f"runs/{run['id']}/logs")
