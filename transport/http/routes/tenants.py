"""Tenants, and the pools granted to them."""

from msgspec.structs import asdict, replace

from batonflow.schemas.access import TenantRequest, TenantView
from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.errors import Conflict
from batonflow.schemas.names import DEFAULT_TENANT, check_name
from batonflow.schemas.requests import Page
from batonflow.services.access.records import SITE, TENANT, Tenant
from batonflow.services.access.tenants import need_tenant
from batonflow.services.paging import page_of
from batonflow.storage import audit
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/tenants", "admin", site_wide=True)
async def list_tenants(call: Call, query: NamesQuery) -> Page[TenantView]:
    """Every tenant, by name."""
    catalog = call.app.catalog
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
    async with call.app.catalog.change() as change:
        tenant = replace(change.get(TENANT, SITE, name) or Tenant(), **given)
        change.put(TENANT, SITE, name, tenant)
    return TenantView(name, **asdict(tenant))
