"""Tenants, as the catalog keeps them."""

import msgspec

from batonflow.schemas.errors import BadInput
from batonflow.schemas.names import DEFAULT_POOL, DEFAULT_TENANT
from batonflow.schemas.sentences import say
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import Kind

SITE = ""
"""The catalog's tenant for tenants, users, sessions and tokens. A login therefore needs no tenant."""


class Tenant(msgspec.Struct, frozen=True):
    display_name: str = ""
    pools: list[str] = []
    enabled: bool = True
    four_eyes: bool = False
    four_eyes_on_nodes: bool = False


TENANT = Kind("tenant", Tenant)


def check_pool(catalog: Definitions, tenant: str, pool: str, uses_host: bool) -> None:
    """Work that uses the host (scripts, local files) acts as the executor's OS user, so its pool must be allowed."""
    if tenant == DEFAULT_TENANT or (pool == DEFAULT_POOL and not uses_host):
        return
    record = catalog.get(TENANT, SITE, tenant)
    if record is None or pool not in record.pools:
        work = "run scripts or use local files on" if uses_host else "use"
        raise BadInput(
            say(
                "tenant {tenant} may not {work} pool {pool}. An admin of tenant default can grant it",
                tenant=tenant,
                work=say(work),
                pool=pool,
            )
        )


def tenant_exists(catalog: Definitions, tenant: str) -> bool:
    return tenant == DEFAULT_TENANT or catalog.get(TENANT, SITE, tenant) is not None


def is_disabled(catalog: Definitions, tenant: str) -> bool:
    if tenant == DEFAULT_TENANT:
        return False
    record = catalog.get(TENANT, SITE, tenant)
    return record is not None and not record.enabled


def has_four_eyes(catalog: Definitions, tenant: str) -> bool:
    record = catalog.get(TENANT, SITE, tenant)
    return record is not None and record.four_eyes
