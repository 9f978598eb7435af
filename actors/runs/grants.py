"""Gives a task what its inputs refer to. Connections, projects and secrets are read as they are now."""

import msgspec

from engine.machine.state import Run
from schemas.connections import SECRET_FIELDS, Connection
from schemas.errors import BadInput
from schemas.jobs import Project
from schemas.names import DEFAULT_POOL, ROOT_PROJECT
from schemas.nodes.base import NodeInputs
from schemas.tasks import Grant
from transport.catalog.kinds import CONNECTION, JOB, PROJECT
from transport.services import Services


class Grants:
    def __init__(self, services: Services) -> None:
        self._services = services

    def project(self, tenant: str, job_name: str) -> Project | None:
        catalog = self._services.catalog
        job = catalog.get(JOB, tenant, job_name)
        return catalog.get(PROJECT, tenant, (job and job.project) or ROOT_PROJECT)

    def pool(self, tenant: str, job_name: str) -> str:
        project = self.project(tenant, job_name)
        return (project and project.pool) or DEFAULT_POOL

    def secrets(self, run: Run) -> dict[str, str]:
        return {name: self._services.vault.unseal(sealed) for name, sealed in (run.spec.sealed or {}).items()}

    def connection(self, tenant: str, name: str) -> Connection:
        stored = self._services.catalog.get(CONNECTION, tenant, name)
        if stored is None:
            raise BadInput(f"there is no connection named {name}")
        sealed = {field: getattr(stored, field) for field in SECRET_FIELDS if getattr(stored, field)}
        return msgspec.structs.replace(stored, **{k: self._services.vault.unseal(v) for k, v in sealed.items()})

    def equip(self, grant: Grant, run: Run, inputs: NodeInputs) -> None:
        spec = run.spec
        if grant.variables is not None:
            grant.declared = [*spec.declared, *run.plan.declared]
        if grant.callback_token:
            grant.callback_base = self._services.router.peers.public_url()
        if project := self.project(spec.tenant, spec.job):
            path = f"/{project.context_path.strip('/')}".rstrip("/")
            grant.addresses = [address.rstrip("/") + path for address in project.addresses]
        if name := inputs.connection_name():
            grant.connection = self.connection(spec.tenant, name)
            grant.masked = [secret for field in SECRET_FIELDS if (secret := getattr(grant.connection, field))]
