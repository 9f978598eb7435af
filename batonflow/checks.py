"""Refuses settings that a server cannot run with, and agrees on those that all servers must share."""

import ipaddress
import logging
import math
import re
import shutil
import zoneinfo
from urllib.parse import urlsplit

from batonflow.engine.names import check_name
from batonflow.engine.schedules.fields import parse_zone
from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.settings import MAX_PARTITIONS, ROLES, Settings
from batonflow.storage.databases.database import Database, Session
from batonflow.storage.tables.leases import any_live
from batonflow.storage.tables.settings import read_setting, write_setting

log = logging.getLogger(__name__)

_RANGES = {
    "slots": (1, 100_000),
    "claim_timeout": (0.1, 86_400),
    "retention_days": (1, 36_500),
    "directory_minutes": (3, 1440),
    "partitions": (1, MAX_PARTITIONS),
    "grace": (0, 7 * 86_400),
    "startup_wait": (0, math.inf),
    "nats_replicas": (1, 5),
}
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[^\s:/\[\]]*):([0-9]{1,5})")


def check_settings(settings: Settings) -> None:
    _check_roles(settings)
    for name, (least, most) in _RANGES.items():
        if (value := getattr(settings, name)) is not None and not least <= value <= most:
            raise BadInput(f"--{name.replace('_', '-')} must be from {least} to {most}, not {value}")
    for pool in settings.pools:
        check_name(pool, "pool")
    if settings.shared_storage is not None:
        check_name(settings.shared_storage, "shared storage")
    if settings.timezone:
        parse_zone(settings.timezone)
    if settings.listen:
        split_address(settings.listen)
    if settings.tls_key and not settings.tls_certificate:
        raise BadInput("--tls-key needs --tls-certificate")
    for proxy in settings.trusted_proxies:
        try:
            ipaddress.ip_network(proxy, strict=False)
        except ValueError:
            raise BadInput(f"--trusted-proxy {proxy}: give an address or a network, such as 10.0.0.0/24") from None
    if settings.nats_key and not settings.nats_certificate:
        raise BadInput("--nats-key needs --nats-certificate")
    if settings.nats_confined and settings.roles != ("executor",):
        raise BadInput("--nats-confined needs --roles executor")
    _check_urls(settings)
    for language, command in settings.interpreters.items():
        if "executor" in settings.roles and not (command and shutil.which(command[0])):
            raise BadInput(f"--interpreter {language}: there is no program {' '.join(command[:1])!r}")


def _check_roles(settings: Settings) -> None:
    if not settings.roles or not set(settings.roles) <= set(ROLES):
        raise BadInput(f"--roles takes one or more of {', '.join(ROLES)}")
    if settings.roles == ("executor",):
        if settings.nats is None:
            raise BadInput("an executor on its own needs --nats")
    elif (settings.database is None) != (settings.nats is None):
        raise BadInput("give --database and --nats together for a cluster, or neither for an embedded server")
    elif settings.embedded and "engine" not in settings.roles:
        raise BadInput("an embedded server needs the engine role. Give --database and --nats to split the roles")


def _check_urls(settings: Settings) -> None:
    """The messages leave the URL out, as it may hold a password."""
    if settings.database is not None:
        check_database_url(settings.database)
    if settings.public_url and not _is_url(settings.public_url, "http", "https"):
        raise BadInput("--public-url must look like https://batonflow.example.com")
    if settings.nats is not None:
        for url in settings.nats.replace(",", " ").split() or [""]:
            if not _is_url(url if "://" in url else f"nats://{url}", "nats", "tls", "ws", "wss"):
                raise BadInput("--nats must look like nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222")


def check_database_url(url: str) -> None:
    if not url.startswith(("postgresql://", "postgres://")):
        raise BadInput("--database must look like postgresql://USER:PASSWORD@HOST/DATABASE")


def _is_url(text: str, *schemes: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0 and not (url.query or url.fragment)
    except ValueError:
        return False


def split_address(listen: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(listen)
    if not found or int(found[2]) > 65_535:
        raise BadInput(f"cannot listen on {listen}: give HOST:PORT, such as 127.0.0.1:5210 or [::1]:5210")
    return found[1] or "127.0.0.1", int(found[2])


async def refuse_older_engines(session: Session) -> None:
    """Engines of two versions would share the partitions, but not understand each other's messages."""
    if await any_live(session):
        raise Unavailable("servers of an older Batonflow are running on this database. To upgrade, stop them all first")


async def agree_on_timezone(database: Database, settings: Settings) -> str:
    """The zone is kept in the database, so no schedule shifts with the machine that a server happens to run on."""
    async with database.migrating() as transaction:
        stored = await read_setting(transaction, "timezone")
        zone = settings.timezone.strip() or stored or _machine_timezone()
        if zone == stored:
            return zone
        if stored:
            if not settings.embedded and await any_live(transaction):
                raise BadInput(f"this cluster runs in {stored}, not {zone}. To change that, stop every server first")
            log.warning("the timezone changes from %s to %s", stored, zone)
        await write_setting(transaction, "timezone", zone)
    return zone


def _machine_timezone() -> str:
    import tzlocal

    try:
        return parse_zone(tzlocal.get_localzone_name() or str(tzlocal.get_localzone())).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError, BadInput):
        raise BadInput("this machine's time zone has no known name. Give one, as --timezone Asia/Shanghai") from None
