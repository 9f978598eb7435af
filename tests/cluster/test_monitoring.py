import asyncio
import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families

from batonflow.monitor.logs import JsonFormatter, TextFormatter
from batonflow.schemas.settings import Settings
from batonflow.server import Server
from tests.support.diagrams import chain, script, task
from tests.support.stacks import Api, cluster_only, embedded_only, eventually, states


async def scrape(api, token):
    text = await api.get("/metrics", headers={"Authorization": f"Bearer {token}"})
    families = text_string_to_metric_families(text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


async def answers(api, path, status):
    return (await api.get(path, status=None))[0] == status


async def test_metrics_count_runs_and_need_a_token(stack):
    await stack.restart(metrics_token="scraper")
    await stack.play(chain(task("a"), task("b")))
    await stack.publish(chain(task("a", pool="夜间"), job="stuck"), "stuck")
    await stack.start("stuck")
    seen = await scrape(stack, "scraper")
    assert seen["batonflow_run_status_changes_total", "running"] == 2
    assert seen["batonflow_run_status_changes_total", "succeeded"] == 1
    assert seen["batonflow_task_attempts_total", "succeeded"] == 2
    assert (seen["batonflow_tasks_queued", "夜间"], seen["batonflow_tasks_queued", "default"]) == (1, 0)
    await stack.get("/metrics", status=401, headers={"Authorization": "Bearer "})
    await stack.get("cluster", status=401, headers={"Authorization": "Bearer scraper"})


@embedded_only
async def test_each_attempt_is_counted_once_under_its_outcome(stack, service):
    await stack.restart(metrics_token="scraper")
    await stack.play(chain(task("a"), task("b"), script("c", "exit 1", retries=2, retryDelay="PT0.01S")))
    await stack.publish(chain(task("call", "http", {"url": service.url, "mode": "async"})))
    called = await stack.reaches(await stack.start(), "call", "waiting")
    await stack.act(called, "complete", "call", wait=20)
    service.handler = lambda request: asyncio.Future()
    lost = await stack.start()
    await service.received(2)
    service.requests[-1].transport.close()
    await stack.reaches(lost, "call", "unknown")

    async def attempts():
        seen = await scrape(stack, "scraper")
        return {key[1]: count for key, count in seen.items() if key[0] == "batonflow_task_attempts_total" and count}

    assert await attempts() == {"succeeded": 3, "failed": 3, "accepted": 1, "lost": 1}
    await stack.restart(metrics_token="scraper")
    await stack.run(lost)  # its journal is replayed
    assert await attempts() == {}


@cluster_only
async def test_the_cluster_view_adds_up_every_engine(stack, batonflow):
    second = await stack.add_server(roles=("engine",), listen=None)
    await stack.add_server(roles=("executor",), listen=None, pools=("files",), slots=3)
    await eventually(lambda: len(second.router.me.partitions) == 32)
    await stack.publish(chain(task("a", pool="nobody")))
    await asyncio.gather(*(stack.start() for _ in range(40)))
    view = await stack.get("cluster")
    assert [len(server["partitions"]) for server in view["servers"]] == [32, 32, 0]
    assert view["queues"] == [{"pool": "nobody", "needs": "", "host": "", "queued": 40, "executors": 0}]
    assert all(server["runs"] for server in view["servers"][:2])
    printed = await asyncio.to_thread(batonflow, "cluster", BATONFLOW_URL=stack.url, BATONFLOW_TOKEN=stack.token)
    lines = [line.split() for line in printed.splitlines()]
    assert ["files", "1", "3", "0", "0"] in lines and ["nobody", "0", "0", "0", "40"] in lines


@cluster_only
async def test_an_executor_listens_only_when_asked(stack):
    assert (await stack.add_server(roles=("executor",), listen=None)).url is None
    api = Api((await stack.add_server(roles=("executor",), slots=7, token=None, metrics_token="m")).url)
    async with api.session:
        assert await api.get("/healthz") == await api.get("/readyz") == {"ok": True}
        await api.get("/metrics", status=401)
        assert (await scrape(api, "m"))["batonflow_slots",] == 7


@embedded_only
async def test_a_commit_that_hangs_fails_the_health_check(stack, monkeypatch):
    monkeypatch.setattr("batonflow.monitor.health.PROBE_SECONDS", 0.02)
    await stack.restart()
    await stack.publish(chain(task("a")))
    database, go_on = stack.server.app.database, asyncio.Event()
    commit = database.commit

    async def hang(*arguments):
        await go_on.wait()
        return await commit(*arguments)

    monkeypatch.setattr(database, "commit", hang)
    monkeypatch.setattr("batonflow.monitor.health.HUNG_SECONDS", 0.3)
    start = asyncio.create_task(stack.start())

    async def names_commits():
        return "commits" in str(await stack.get("/healthz", status=None))

    await eventually(names_commits)
    go_on.set()
    await start
    await eventually(lambda: answers(stack, "/healthz", 200))


async def test_a_loop_that_ends_takes_the_server_with_it(tmp_path):
    class Faulty(Server):
        async def _keep_catalog_fresh(self):
            pass

    with pytest.raises(ExceptionGroup) as raised:
        await Faulty(Settings(data=tmp_path, roles=("engine",))).run()
    assert raised.group_contains(RuntimeError, match="has ended")


@cluster_only
async def test_a_nats_outage_is_unready_but_alive(stack, nats_server):
    nats_server.kill()
    await eventually(lambda: answers(stack, "/readyz", 503))
    await stack.get("/healthz")
    nats_server.start()
    await eventually(lambda: answers(stack, "/readyz", 200))


@cluster_only
@pytest.mark.parametrize("other_stops_too", [False, True])
async def test_a_stopping_server_hands_over_at_once_and_its_task_finishes(stack, tmp_path, other_stops_too):
    await stack.restart(grace=30, stop_scripts=True)  # or it would leave the script behind, and not wait for it
    first, second = stack.server, await stack.add_server(roles=("api", "engine"), grace=30)
    await stack.publish(chain(script("slow", f"until [ -e {tmp_path}/go ]; do sleep 0.02; done")))
    run = await stack.reaches(await stack.start(), "slow", "running")
    first.stop()
    await eventually(lambda: len(second.router.me.partitions) == 64)
    assert "stopping" in (await stack.get("/readyz", status=503))["detail"]
    if other_stops_too:
        second.stop()
        await eventually(lambda: "engine" not in second.router.me.roles)
    (tmp_path / "go").touch()
    await stack.restart()
    assert states(await stack.run(run, wait=10), "slow") == ["succeeded"]


def test_a_log_record_carries_the_run_and_stays_one_line():
    record = logging.makeLogRecord({"msg": "a\nb %s", "args": ("清",), "levelname": "ERROR", "run": "01ab"})
    assert TextFormatter().format(record).endswith("ERROR a\\nb 清 run=01ab")
    fields = json.loads(JsonFormatter().format(record))
    assert (fields["level"], fields["message"], fields["run"]) == ("error", "a\nb 清", "01ab")
