"""What a tenant may do."""

from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.names import DEFAULT_POOL, DEFAULT_TENANT
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.tenants import SITE, TENANT, Tenant, is_disabled


def check_pool(catalog: Definitions, tenant: str, pool: str, uses_host: bool) -> None:
    """Work that uses the host (scripts, local files) acts as the executor's OS user, so its pool must be allowed."""
    if tenant == DEFAULT_TENANT or (pool == DEFAULT_POOL and not uses_host):
        return
    record = catalog.get(TENANT, SITE, tenant)
    if record is None or pool not in record.pools:
        work = "run scripts or use local files on" if uses_host else "use"
        raise BadInput(f"tenant {tenant} may not {work} pool {pool}. An admin of tenant default can grant it")


def check_tenant(catalog: Definitions, tenant: str) -> None:
    """Refuse a new run of a disabled tenant."""
    if is_disabled(catalog, tenant):
        raise Conflict(f"tenant {tenant} is disabled")


def need_tenant(catalog: Definitions, name: str) -> Tenant:
    record = catalog.get(TENANT, SITE, name)
    if record is None and name != DEFAULT_TENANT:
        raise NotFound(f"there is no tenant named {name!r}")
    return record or Tenant()
