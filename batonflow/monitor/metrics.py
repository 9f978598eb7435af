"""Prometheus metrics. They are read from plain integers at each scrape, so running a step costs nothing more."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from batonflow.parts import ServerParts
from batonflow.schemas.cluster import Load


class _Snapshot(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def exposition(server: ServerParts, load: Load, stalls: Mapping[str, int]) -> bytes:
    return generate_latest(_Snapshot([*_metrics(server, load, stalls), *PROCESS_COLLECTOR.collect()]))


def _metrics(server: ServerParts, load: Load, stalls: Mapping[str, int]) -> Iterator[Metric]:
    me, peers = server.router.me, server.router.peers
    yield _gauge("bus_connected", "1 while the bus is connected", server.router.bus.connected)
    yield _gauge("servers", "Servers that this one hears, itself included", len(peers.everyone()))
    if server.executor:
        yield _gauge("slots", "Tasks that this executor can run at once", me.slots)
        yield _gauge("slots_busy", "Tasks that this executor is running", me.busy)
    if server.app:
        unowned = server.app.partitions - len({*me.partitions, *peers.owners})
        yield _gauge("partitions_unowned", "Partitions that no engine owns", unowned)
        yield _gauges("stalled", "Jobs whose due work has made no progress for a minute", "work", stalls)
    if server.intake:
        yield _counter("nats_messages", "Incoming NATS messages", "outcome", server.intake.outcomes)
    if server.engine:
        counters = server.engine.counters
        yield _gauge("partitions_owned", "Partitions that this engine owns", len(me.partitions))
        yield _gauge("runs_in_memory", "Runs that this engine has loaded", load.runs)
        yield _counter("run_status_changes", "Times that a run took a status", "status", counters.statuses)
        yield _counter("task_attempts", "Attempts that have ended", "outcome", counters.attempts)
        depths = Counter({pool: 0 for peer in peers.everyone() for pool in peer.pools})
        for queue in load.queues:
            depths[queue.pool] += queue.queued
        yield _gauges("tasks_queued", "This engine's tasks that no one has taken", "pool", dict(sorted(depths.items())))


def _gauge(name: str, help: str, value: int) -> Metric:
    return GaugeMetricFamily(f"batonflow_{name}", help, value)


def _gauges(name: str, help: str, label: str, values: Mapping[str, int]) -> Metric:
    return _labelled(GaugeMetricFamily(f"batonflow_{name}", help, labels=[label]), values)


def _counter(name: str, help: str, label: str, counts: Mapping[str, int]) -> Metric:
    return _labelled(CounterMetricFamily(f"batonflow_{name}", help, labels=[label]), counts)


def _labelled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
