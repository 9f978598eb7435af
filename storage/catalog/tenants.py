"""Tenants, as the catalog keeps them."""

import msgspec

from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import Kind

SITE = ""
"""The catalog's tenant for tenants, users, sessions and tokens. A login therefore needs no tenant."""


class Tenant(msgspec.Struct, frozen=True):
    display_name: str = ""
    pools: list[str] = []
    enabled: bool = True


TENANT = Kind("tenant", Tenant)


def is_disabled(catalog: Definitions, tenant: str) -> bool:
    if tenant == DEFAULT_TENANT:
        return False
    record = catalog.get(TENANT, SITE, tenant)
    return record is not None and not record.enabled
