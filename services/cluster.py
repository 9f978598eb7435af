"""Puts together the view of the cluster, from what servers say of themselves and what each engine counts."""

import asyncio
from collections import Counter

from batonflow.engine.timestamps import iso
from batonflow.schemas.cluster import ClusterView, Draining, Load, PoolView, QueueView, ServerView
from batonflow.schemas.errors import NotFound
from batonflow.schemas.messages.servers import Drain, MeasureLoad, Presence
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import Queue
from batonflow.services.context import Context


async def read_cluster(ctx: Context) -> ClusterView:
    """Servers, partitions, pools and queue depths."""
    app, router = ctx.app, ctx.app.router
    servers = sorted(router.peers.everyone(), key=lambda server: (server.started_at, server.server))
    engines = [server.server for server in servers if "engine" in server.roles or server.partitions]
    answers = await asyncio.gather(*(router.ask(MeasureLoad(), 0, each) for each in engines), return_exceptions=True)
    loads = {engine: answer for engine, answer in zip(engines, answers, strict=True) if isinstance(answer, Load)}
    depths: Counter[Queue] = Counter()
    for load in loads.values():
        depths.update({Queue(each.pool, each.needs, each.host): each.queued for each in load.queues})
    queues = [QueueView(*queue, count, len(router.peers.serving(queue))) for queue, count in sorted(depths.items())]
    pools = {pool for server in servers for pool in server.pools} | {queue.pool for queue in queues}
    owned = {partition for server in servers for partition in server.partitions}
    return ClusterView(
        app.settings.embedded,
        app.settings.timezone,
        app.partitions,
        sorted(set(range(app.partitions)) - owned),
        [engine for engine in engines if engine not in loads],
        [_server_view(server, loads.get(server.server)) for server in servers],
        [_pool_view(pool, servers, queues) for pool in sorted(pools)],
        queues,
    )


async def drain_server(ctx: Context, server: str) -> Draining:
    """Have a server finish its tasks, take no more, and exit."""
    router = ctx.app.router
    if server not in (each.server for each in router.peers.everyone()):
        raise NotFound(say("there is no server {server}. `batonflow cluster` lists them", server=server))
    return Draining(await router.ask(Drain(), 5, server))


def _server_view(server: Presence, load: Load | None) -> ServerView:
    return ServerView(
        server.server,
        server.roles,
        server.host,
        iso(server.started_at),
        server.public_url,
        server.partitions,
        server.pools,
        server.offers,
        server.slots,
        server.busy,
        load.runs if load else None,
        server.draining,
    )


def _pool_view(name: str, servers: list[Presence], queues: list[QueueView]) -> PoolView:
    members = [server for server in servers if name in server.pools]
    queued = sum(queue.queued for queue in queues if queue.pool == name)
    return PoolView(name, len(members), sum(each.slots for each in members), sum(each.busy for each in members), queued)
