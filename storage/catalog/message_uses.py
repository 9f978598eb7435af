"""Which jobs have a trigger or a condition for each message. It follows the catalog."""

from collections import defaultdict
from collections.abc import Collection

from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.triggers import MessageTrigger
from batonflow.storage.catalog.catalog import Catalog, Key
from batonflow.storage.catalog.kinds import JOB

Use = tuple[str, str]
"""A job, and the name of its trigger or condition."""


class MessageUses:
    """Reads a job only when it has changed, and only once a message needs the answer."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._unread = {(tenant, name) for tenant in catalog.tenants_with(JOB) for name in catalog.names(JOB, tenant)}
        self._uses: defaultdict[tuple[type, str, str], set[Use]] = defaultdict(set)  # by kind, tenant and message
        self._of_job: dict[tuple[str, str], list[tuple[set[Use], Use]]] = {}
        catalog.listeners.append(self._catalog_changed)

    def _catalog_changed(self, keys: list[Key]) -> None:
        self._unread.update((tenant, name) for kind, tenant, name in keys if kind == JOB.name)

    def triggers(self, tenant: str, message: str) -> Collection[Use]:
        return self._find(MessageTrigger, tenant, message)

    def conditions(self, tenant: str, message: str) -> Collection[Use]:
        return self._find(MessageCondition, tenant, message)

    def has_triggers(self, tenant: str) -> bool:
        while self._unread:
            self._read(*self._unread.pop())
        return any(uses for (kind, owner, _), uses in self._uses.items() if kind is MessageTrigger and owner == tenant)

    def triggered_jobs(self, tenant: str) -> set[str]:
        if not self.has_triggers(tenant):
            return set()
        own = (uses for (kind, owner, _), uses in self._uses.items() if kind is MessageTrigger and owner == tenant)
        return {job for uses in own for job, _ in uses}

    def _find(self, kind: type, tenant: str, message: str) -> Collection[Use]:
        while self._unread:
            self._read(*self._unread.pop())
        uses = self._uses.get((kind, tenant, message))
        return sorted(uses) if uses else ()

    def _read(self, tenant: str, job_name: str) -> None:
        for uses, use in self._of_job.pop((tenant, job_name), ()):
            uses.discard(use)
        job = self._catalog.get_if_readable(JOB, tenant, job_name)
        for name, each in (*job.triggers.items(), *job.conditions.items()) if job else ():
            if isinstance(each, MessageTrigger | MessageCondition):
                uses = self._uses[type(each), tenant, " ".join(each.message.split())]
                uses.add((job_name, name))
                self._of_job.setdefault((tenant, job_name), []).append((uses, (job_name, name)))
