"""Gives a task what its inputs refer to. Connections, projects and secrets are read as they are now."""

import functools

from actors.runs.stored_inputs import READING_PARAMETERS, take_stored_inputs
from engine.derived_secrets import derived_values
from engine.inputs import expressions_naming, names_read
from engine.machine.names import names_at
from engine.machine.state import Run
from engine.plan import TaskSpec
from schemas.connections import SECRET_FIELDS
from schemas.jobs import Project
from schemas.names import DEFAULT_POOL, DEFAULT_TENANT, ROOT_PROJECT
from schemas.nodes.base import NodeInputs
from schemas.tasks import Grant
from transport.access import check_pool
from transport.catalog.connections import unsealed_connection
from transport.catalog.kinds import JOB, PROJECT
from transport.catalog.parameters import parameters_of, unseal_secrets
from transport.catalog.snippets import find_snippet
from transport.services import Services

_CALLING_PROJECTS = ("http", "bean")
_TEXT_TYPES = ("string", "snippet")


class Grants:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._project_at = functools.lru_cache(1024)(self._find_project)  # every task asks

    def project(self, tenant: str, job_name: str) -> Project | None:
        """The job's project, with what it leaves empty taken from its ancestors."""
        return self._project_at(tenant, job_name, self._services.catalog.revision)

    def _find_project(self, tenant: str, job_name: str, revision: int) -> Project | None:
        catalog = self._services.catalog
        job = catalog.get(JOB, tenant, job_name)
        project = catalog.get(PROJECT, tenant, (job and job.project) or ROOT_PROJECT)
        while project and project.parent and (parent := catalog.get(PROJECT, tenant, project.parent)):
            project = Project(
                parent=parent.parent,
                addresses=project.addresses or parent.addresses,
                context_path=project.context_path or ("" if project.addresses else parent.context_path),
                pool=project.pool or parent.pool,
                signing_key=project.signing_key or parent.signing_key,
            )
        return project

    def pool(self, tenant: str, job_name: str) -> str:
        project = self.project(tenant, job_name)
        return (project and project.pool) or DEFAULT_POOL

    def secrets(self, run: Run) -> dict[str, str]:
        """Those of the run's secret parameters that have a value. One given with the start comes first."""
        spec, services = run.spec, self._services
        given = {name: (spec.sealed or {}).get(name) for name in spec.secrets}
        return unseal_secrets(services.catalog, services.vault, spec.tenant, spec.job, given)

    def equip(self, grant: Grant, run: Run, inputs: NodeInputs) -> None:
        spec = run.spec
        if grant.node_type in READING_PARAMETERS:
            take_stored_inputs(grant, run, self._services.catalog, self.secrets)
            inputs = grant.inputs
        if grant.variables is not None:
            grant.declared = [*spec.declared, *run.plan.declared]
        if grant.callback_token or grant.node_type == "bean":
            grant.callback_base = self._services.router.peers.public_url()
        if grant.node_type == "script" and spec.declared:
            parameters = parameters_of(self._services.catalog, spec.tenant, spec.job)
            grant.declared_as_text = [name for name, each in parameters.items() if each.type in _TEXT_TYPES]
        if grant.node_type in _CALLING_PROJECTS and (project := self.project(spec.tenant, spec.job)):
            path = f"/{project.context_path.strip('/')}".rstrip("/")
            grant.addresses = [address.rstrip("/") + path for address in project.addresses]
            if project.signing_key:
                grant.signing_key = self._services.vault.unseal(project.signing_key)
                grant.masked = [grant.signing_key]
        if name := inputs.connection_name():
            grant.connection = unsealed_connection(self._services.catalog, self._services.vault, spec.tenant, name)
            grant.masked = [secret for field in SECRET_FIELDS if (secret := getattr(grant.connection, field))]
        if reference := inputs.snippet_name():
            grant.snippet = find_snippet(self._services.catalog, spec.tenant, reference, spec.snippet_edition).text
        if spec.secrets:
            self._give_secrets(grant, run, inputs)
        if spec.tenant != DEFAULT_TENANT:
            task = _task_of(grant, run)
            uses_host = task.touches_files or bool(grant.connection and grant.connection.url.startswith("sqlite:"))
            check_pool(self._services.catalog, spec.tenant, task.pool or self.pool(spec.tenant, spec.job), uses_host)

    def _give_secrets(self, grant: Grant, run: Run, inputs: NodeInputs) -> None:
        """A task gets, and masks, only those that its node names."""
        build = _task_of(grant, run).build_inputs
        in_expressions, in_templates = names_read(build)
        by_name = set(inputs.secret_names())
        named = in_expressions | in_templates | by_name
        if named.isdisjoint(run.spec.secrets):
            return
        secrets = {name: value for name, value in self.secrets(run).items() if name in named}
        grant.secrets = {name: secrets[name] for name in by_name & secrets.keys()}
        if grant.variables is not None:  # a template is rendered by the executor, from these
            grant.variables.update((name, secrets[name]) for name in in_templates & secrets.keys())
        scope = names_at(run, run.visits[grant.visit])
        scope.update(secrets)
        derived = derived_values(expressions_naming(build, frozenset(secrets)), scope, secrets)
        grant.masked_in_results = list({*secrets.values(), *derived})
        grant.masked = [*(grant.masked or ()), *grant.masked_in_results]


def _task_of(grant: Grant, run: Run) -> TaskSpec:
    task = run.plan.nodes[grant.node_id].task
    assert task
    return task
