"""A server's settings. Each is a flag of `serve` and a BATONFLOW_ variable."""

from dataclasses import dataclass, field
from pathlib import Path

from batonflow.schemas.names import DEFAULT_POOL

ROLES = ("api", "engine", "executor")
DEFAULT_LISTEN = "127.0.0.1:5210"
MAX_PARTITIONS = 256  # a run's id names its partition in two hex digits


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: Path
    listen: str | None = None  # an api server defaults to DEFAULT_LISTEN, and any other to no port at all
    tls_certificate: Path | None = None
    tls_key: Path | None = None  # the default is the certificate's file
    trusted_proxies: tuple[str, ...] = ()  # addresses and networks
    database: str | None = field(default=None, repr=False)
    nats: str | None = field(default=None, repr=False)
    nats_credentials: Path | None = None
    nats_ca: Path | None = None
    nats_certificate: Path | None = None
    nats_key: Path | None = None
    nats_confined: bool = False  # an executor's login, to its pools
    nats_replicas: int | None = None  # the default is 3 on a NATS cluster, and 1 on a lone server
    startup_wait: float = 30  # seconds to wait for PostgreSQL and NATS
    roles: tuple[str, ...] = ROLES
    pools: tuple[str, ...] = (DEFAULT_POOL,)
    slots: int = 256
    public_url: str | None = None
    claim_timeout: float = 60
    token: str | None = field(default=None, repr=False)
    metrics_token: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    ldap_urls: tuple[str, ...] = ()
    ldap_ca: Path | None = None
    ldap_bind_dn: str | None = None
    ldap_bind_password: str | None = field(default=None, repr=False)
    ldap_base: str | None = None
    ldap_group_base: str | None = None
    ldap_user_filter: str = "(|(sAMAccountName={name})(userPrincipalName={name})(uid={name}))"
    ldap_name_attribute: str | None = None
    oidc_issuer: str | None = None
    oidc_ca: Path | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = field(default=None, repr=False)
    oidc_scopes: tuple[str, ...] = ("profile", "offline_access")
    oidc_name_claim: str = "preferred_username"
    oidc_groups_claim: str = "groups"
    group_roles: tuple[str, ...] = ()  # each is GROUP=ROLE[:PROJECT][@TENANT]
    directory_minutes: int = 15  # how long a directory's word for a user holds
    timezone: str = ""  # a server fills it in as it starts: the database's, and at first the machine's
    retention_days: int = 90
    partitions: int = 64  # used only when the database is created
    grace: float = 30  # seconds that running tasks get to finish when the server stops
    shared_storage: str | None = None  # executors that give the same name here see the same files
    interpreters: dict[str, list[str]] = field(default_factory=dict)
    work_folder: Path | None = None  # holds the runs' folders; the default is inside `data`
    hide: tuple[Path, ...] = ()  # further files and folders that no task may reach
    run_as: str | None = None
    unconfined_scripts: bool = False
    stop_scripts: bool = False  # with the server, rather than leave them to the next one
    log_format: str = "text"
    log_level: str = "info"

    @property
    def embedded(self) -> bool:
        return self.nats is None
