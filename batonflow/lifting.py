"""Turning four eyes off straight in the database, for a tenant that has no second person left."""

import getpass
import socket
from pathlib import Path

from msgspec.structs import replace

from batonflow.key_rotation import opened_database
from batonflow.schemas.errors import Conflict
from batonflow.services.access.principals import need_tenant
from batonflow.services.clock import Clock
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.tenants import SITE, TENANT


async def _tell_no_one(_: object) -> None:
    """Servers read the catalog again within seconds."""


async def lift_four_eyes(data: Path, url: str | None, name: str, reason: str) -> str:
    host = f"{getpass.getuser()}@{socket.gethostname()}"
    intent = audit.Intent(name, "lift_four_eyes", Clock().now(), via="the server's host", reason=reason)
    intent.notes.append(f"run by {host}")
    async with opened_database(data, url) as database:
        with audit.acting(intent):
            async with Catalog(database, _tell_no_one).change(reviewed=False) as change:
                tenant = need_tenant(change, name)
                if not tenant.four_eyes:
                    raise Conflict(f"four eyes is not on in tenant {name}")
                change.put(TENANT, SITE, name, replace(tenant, four_eyes=False))
    return f"Four eyes is off in tenant {name}, and its audit log says so. Running servers follow within seconds."
