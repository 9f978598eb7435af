"""What the API and the engine share within one server."""

from dataclasses import dataclass, field
from functools import cached_property

from batonflow.schemas.settings import Settings
from batonflow.services.clock import Clock
from batonflow.services.delivery_log import DeliveryLog
from batonflow.services.directory import Directories
from batonflow.services.history import History
from batonflow.services.messaging.router import Router
from batonflow.storage.audit_chain import AuditChain
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.flows import Plans
from batonflow.storage.catalog.graph import JobGraph
from batonflow.storage.catalog.message_uses import MessageUses
from batonflow.storage.databases.database import Database
from batonflow.storage.replaying import Journals
from batonflow.storage.vault import Vault


@dataclass(frozen=True)
class App:
    settings: Settings
    clock: Clock
    router: Router
    database: Database
    catalog: Catalog
    plans: Plans
    vault: Vault
    partitions: int
    directories: Directories = field(default_factory=Directories)

    @property
    def journals(self) -> Journals:
        return Journals(self.database, self.plans, self.clock.stopwatch)

    @cached_property
    def audit_chain(self) -> AuditChain:
        return AuditChain(self.database, self.vault)

    @cached_property
    def deliveries(self) -> DeliveryLog:
        return DeliveryLog(self.database, self.router)

    @cached_property
    def graph(self) -> JobGraph:
        return JobGraph(self.catalog, self.settings.timezone)

    @cached_property
    def message_uses(self) -> MessageUses:
        return MessageUses(self.catalog)

    @cached_property
    def history(self) -> History:
        return History(self.database, self.graph, self.clock, self.settings.timezone)
