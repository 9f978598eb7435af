"""What a cluster looks like to its operator."""

import msgspec


class QueueView(msgspec.Struct):
    """Queued tasks that the same executors could run."""

    pool: str
    needs: str  # a script language, or empty
    host: str  # the one that has their runs' files, or empty
    queued: int
    executors: int = 0


class Load(msgspec.Struct):
    runs: int  # in memory
    queues: list[QueueView]


class ServerView(msgspec.Struct):
    id: str
    roles: list[str]
    host: str
    started_at: str
    url: str | None
    partitions: list[int]
    pools: list[str]
    languages: list[str]
    slots: int
    busy: int
    runs: int | None  # in memory; null for a server that is no engine or did not answer
    draining: bool = False


class Draining(msgspec.Struct):
    busy: int  # the tasks that it has yet to finish


class PoolView(msgspec.Struct):
    name: str
    executors: int
    slots: int
    busy: int
    queued: int


class ClusterView(msgspec.Struct):
    embedded: bool
    timezone: str
    partitions: int
    unowned_partitions: list[int]
    silent_engines: list[str]  # their queued tasks are missing from the counts
    servers: list[ServerView]
    pools: list[PoolView]
    queues: list[QueueView]
