"""Tenants, and the pools granted to them."""

from msgspec.structs import asdict, replace

from schemas.access import TenantRequest, TenantView
from schemas.definitions import NamesQuery
from schemas.errors import Conflict
from schemas.names import DEFAULT_TENANT, check_name
from schemas.requests import Page
from transport import audit
from transport.access.records import SITE, TENANT, Tenant
from transport.access.tenants import need_tenant
from transport.api.definitions import page_of
from transport.api.routing import Call, route


@route("GET", "/api/v1/tenants", "admin", site_wide=True)
async def list_tenants(call: Call, query: NamesQuery) -> Page[TenantView]:
    """Every tenant, by name."""
    catalog = call.services.catalog
    names = {DEFAULT_TENANT, *catalog.names(TENANT, SITE)}
    return page_of(sorted(names), query, lambda name: TenantView(name, **asdict(need_tenant(catalog, name))))


@route("PUT", "/api/v1/tenants/{name}", "admin", site_wide=True)
async def put_tenant(call: Call, name: str, body: TenantRequest) -> TenantView:
    """Create or change a tenant. Disabling it shuts out its users and tokens, and deletes nothing."""
    check_name(name, "tenant")
    if name == DEFAULT_TENANT and body.enabled is False:
        raise Conflict("tenant default cannot be disabled")
    if body.pools is not None:
        body.pools = sorted({check_name(pool, "pool") for pool in body.pools})
        audit.note(f"pools: {', '.join(body.pools) or 'none'}")
    given = {field: value for field, value in asdict(body).items() if value is not None}
    async with call.services.catalog.change() as change:
        tenant = replace(change.get(TENANT, SITE, name) or Tenant(), **given)
        change.put(TENANT, SITE, name, tenant)
    return TenantView(name, **asdict(tenant))
