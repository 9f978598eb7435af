"""What the API and the engine share within one server."""

from dataclasses import dataclass

from schemas.settings import Settings
from transport.bus.router import Router
from transport.catalog.catalog import Catalog
from transport.catalog.flows import Plans
from transport.clock import Clock
from transport.store.database import Database
from transport.vault import Vault


@dataclass(frozen=True)
class Services:
    settings: Settings
    clock: Clock
    router: Router
    database: Database
    catalog: Catalog
    plans: Plans
    vault: Vault
    partitions: int
