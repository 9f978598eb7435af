"""A database that forgets commits, and servers that cannot be told of a change."""

import asyncio

from batonflow.storage.databases import postgres as store
from batonflow.storage.databases.database import Batch
from batonflow.storage.databases.schema import migrate
from batonflow.storage.tables import leases
from tests.support.callers import bearer, with_token
from tests.support.diagrams import chain, element, task
from tests.support.postgres_links import Relay, by_way_of
from tests.support.servers import Postgres
from tests.support.stacks import TOKEN, cluster_only, eventually, serving, states


def setting(value):
    return chain(task("a", outputs={"from": value}))


async def test_servers_follow_a_failover_to_a_copy_that_lacks_commits(tmp_path, nats_url):
    with Postgres() as primary:
        async with Relay(primary.port) as link, serving(tmp_path, by_way_of(primary.url, link.port), nats_url) as stack:
            other = bearer(stack, TOKEN).at(await stack.add_server(roles=("api",)))
            await stack.publish(chain(*(element("userTask", name) for name in "abc"), job="steps"), "steps")
            token, run = await with_token(stack), await stack.start("steps")
            with await asyncio.to_thread(primary.standby) as copy:
                await stack.act(run, "complete", "a")
                await stack.play(setting("the lost version"))
                for number in range(5):
                    await stack.put(f"connections/lost{number}", {"url": "sqlite:///books.db"})

                await asyncio.to_thread(copy.sql, "select pg_promote()")
                link.move_to(copy.port)

                async def publishes():
                    return (await stack.publish(setting("new"), status=None))[0] == 200

                await eventually(publishes)
                assert (await other.start(wait=30))["variables"] == {"from": "new"}
                assert (await other.get("connections"))["items"] == []
                await stack.call("DELETE", f"tokens/{(await stack.get('tokens'))['items'][0]['id']}")
                await token.at(other).get("jobs", status=401)
                assert states(await stack.run(run), "a") == ["waiting"]
                for name in "abc":
                    run = await stack.act(run, "complete", name, wait=30 * (name == "c"))
                assert run["status"] == "succeeded"
                await stack.close()


async def test_no_lease_outlives_a_failover():
    """An engine whose connections were idle, or behind a pooler, has nothing else to notice it by."""
    with Postgres() as primary:
        database = await store.Postgres.open(primary.url)
        await migrate(database)
        await leases.begin(database, "owner", 600_000)
        await database.close()
        with primary.standby() as copy:
            copy.sql("select pg_promote()")
            database = await store.Postgres.open(copy.url)

            assert not await database.commit(Batch(), "owner")
            await database.close()


@cluster_only
async def test_a_change_holds_at_once_on_a_server_that_hears_of_it_from_no_one(stack, nats_server, monkeypatch):
    monkeypatch.setattr("batonflow.server.FOLLOW_SECONDS", 600)
    monkeypatch.setattr("batonflow.services.shared_catalog.RENEW_SECONDS", 600)
    monkeypatch.setattr("batonflow.services.shared_catalog.TRUST_MS", 1500)
    token = await with_token(stack)
    revoke = f"tokens/{(await stack.get('tokens'))['items'][0]['id']}"
    async with Relay(nats_server.port) as link:
        cut_off = await stack.add_server(roles=("api",), nats=f"nats://127.0.0.1:{link.port}")
        await eventually(lambda: stack.server.router.peers.others)
        link.carrying.clear()
        stack.server.router.peers._update(cut_off.router.me.server, None)  # as after four silent seconds
        await token.at(cut_off).get("jobs")

        await stack.call("DELETE", revoke)

        await token.at(cut_off).get("jobs", status=401)
        link.carrying.set()
        await stack.stop_server(cut_off)
