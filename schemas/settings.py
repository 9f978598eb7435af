"""A server's settings. Each is a flag of `serve` and a BATONFLOW_ variable."""

from dataclasses import dataclass, field
from pathlib import Path

from schemas.names import DEFAULT_POOL

ROLES = ("api", "engine", "executor")


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: Path
    listen: str = "127.0.0.1:5210"
    database: str | None = field(default=None, repr=False)
    nats: str | None = field(default=None, repr=False)
    roles: tuple[str, ...] = ROLES
    pools: tuple[str, ...] = (DEFAULT_POOL,)
    slots: int = 256
    public_url: str | None = None
    claim_timeout: float = 60
    token: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    timezone: str = "UTC"
    partitions: int = 64  # used only when the database is created
    grace: float = 30  # seconds that running tasks get to finish when the server stops
    shared_storage: str | None = None  # executors that give the same name here see the same files
    interpreters: dict[str, list[str]] = field(default_factory=dict)
    work_folder: Path | None = None  # holds the runs' folders; the default is inside `data`

    @property
    def embedded(self) -> bool:
        return self.nats is None
