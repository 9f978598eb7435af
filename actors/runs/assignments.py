"""Gives a task what its inputs refer to. Connections, projects and secrets are read as they are now."""

import functools

from msgspec.structs import replace

from batonflow.actors.runs.stored_inputs import READING_PARAMETERS, take_stored_inputs
from batonflow.engine.derived_secrets import derived_values
from batonflow.engine.inputs import expressions_naming, names_read
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Run
from batonflow.engine.plan import TaskSpec
from batonflow.schemas.connections import SECRET_FIELDS, Connection
from batonflow.schemas.jobs import Project
from batonflow.schemas.names import DEFAULT_POOL, DEFAULT_TENANT
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.runs import RunSpec
from batonflow.schemas.tasks import TaskAssignment
from batonflow.services.app import App
from batonflow.storage.catalog.catalog import Unreadable
from batonflow.storage.catalog.connections import unsealed_connection
from batonflow.storage.catalog.parameters import parameters_of, unseal_secrets
from batonflow.storage.catalog.projects import project_of
from batonflow.storage.catalog.snippets import find_snippet
from batonflow.storage.catalog.tenants import check_pool

_CALLING_PROJECTS = ("http", "bean")
_NO_POOL = "(unreadable)"  # no executor can serve it, so tasks wait until their job or project is repaired
_TEXT_TYPES = ("string", "snippet")


class Assignments:
    """Looks up a task's pool, and completes its TaskAssignment."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._project_at = functools.lru_cache(1024)(self._find_project)  # every task asks

    def project(self, tenant: str, job_name: str) -> Project | None:
        """The job's project, with what it leaves empty taken from its ancestors."""
        return self._project_at(tenant, job_name, self._app.catalog.revision)

    def _find_project(self, tenant: str, job_name: str, revision: int) -> Project | None:
        return project_of(self._app.catalog, tenant, job_name)

    def pool(self, tenant: str, job_name: str) -> str:
        try:
            project = self._project_at(tenant, job_name, self._app.catalog.revision)
        except Unreadable:
            return _NO_POOL
        return (project and project.pool) or DEFAULT_POOL

    def secrets(self, run: Run) -> dict[str, str]:
        """Those of the run's secret parameters that have a value. One given with the start comes first."""
        spec, app = run.spec, self._app
        given = {name: (spec.sealed or {}).get(name) for name in spec.secrets}
        return unseal_secrets(app.catalog, app.vault, spec.tenant, spec.job, given)

    def equip(self, assignment: TaskAssignment, run: Run, inputs: NodeInputs) -> None:
        spec = run.spec
        if assignment.node_type in READING_PARAMETERS:
            take_stored_inputs(assignment, run, self._app.catalog, self.secrets)
            inputs = assignment.inputs
        if assignment.variables is not None:
            assignment.declared = [*spec.declared, *run.plan.declared]
        if assignment.callback_token or assignment.node_type == "bean":
            assignment.callback_base = self._app.router.peers.public_url()
        if assignment.node_type == "script" and spec.declared:
            parameters = parameters_of(self._app.catalog, spec.tenant, spec.job)
            assignment.declared_as_text = [name for name, each in parameters.items() if each.type in _TEXT_TYPES]
        if assignment.node_type in _CALLING_PROJECTS and (project := self.project(spec.tenant, spec.job)):
            path = f"/{project.context_path.strip('/')}".rstrip("/")
            assignment.addresses = [address.rstrip("/") + path for address in project.addresses]
            if project.signing_key:
                assignment.signing_key = self._app.vault.unseal(project.signing_key)
                assignment.masked = [assignment.signing_key]
        if name := inputs.connection_name():
            assignment.connection = self._connection(spec, name)
            if name := inputs.source_name():
                assignment.source = self._connection(spec, name)
            used = filter(None, (assignment.connection, assignment.source))
            secrets = (getattr(connection, field) for connection in used for field in SECRET_FIELDS)
            assignment.masked = [*(assignment.masked or ()), *filter(None, secrets)]
        if reference := inputs.snippet_name():
            assignment.snippet = find_snippet(self._app.catalog, spec.tenant, reference, spec.snippet_edition).text
        if spec.secrets:
            self._give_secrets(assignment, run, inputs)
        if names := inputs.borrowed_connections():
            self._lend(assignment, spec, names)
        if spec.tenant != DEFAULT_TENANT:
            task = _task_of(assignment, run)
            uses_host = task.touches_files or any(
                each and each.url.startswith("sqlite:") for each in (assignment.connection, assignment.source)
            )
            check_pool(self._app.catalog, spec.tenant, task.pool or self.pool(spec.tenant, spec.job), uses_host)

    def _connection(self, spec: RunSpec, name: str) -> Connection:
        return unsealed_connection(self._app.catalog, self._app.vault, spec.tenant, name, spec.job)

    def _lend(self, assignment: TaskAssignment, spec: RunSpec, names: list[str]) -> None:
        """The script sees their passwords, so those are hidden like the secrets that it names."""
        lent = {name: self._connection(spec, name) for name in names}
        assignment.connections = {name: replace(each, private_key=None) for name, each in lent.items()}
        passwords = [each.password for each in lent.values() if each.password]
        assignment.masked = [*(assignment.masked or ()), *passwords]
        assignment.masked_in_results = [*(assignment.masked_in_results or ()), *passwords]

    def _give_secrets(self, assignment: TaskAssignment, run: Run, inputs: NodeInputs) -> None:
        """A task gets, and masks, only those that its node names."""
        build = _task_of(assignment, run).build_inputs
        in_expressions, in_templates = names_read(build)
        by_name = set(inputs.secret_names())
        named = in_expressions | in_templates | by_name
        if named.isdisjoint(run.spec.secrets):
            return
        secrets = {name: value for name, value in self.secrets(run).items() if name in named}
        assignment.secrets = {name: secrets[name] for name in by_name & secrets.keys()}
        if assignment.variables is not None:  # a template is rendered by the executor, from these
            assignment.variables.update((name, secrets[name]) for name in in_templates & secrets.keys())
        scope = names_at(run, run.visits[assignment.visit])
        scope.update(secrets)
        derived = derived_values(expressions_naming(build, frozenset(secrets)), scope, secrets)
        assignment.masked_in_results = list({*secrets.values(), *derived})
        assignment.masked = [*(assignment.masked or ()), *assignment.masked_in_results]


def _task_of(assignment: TaskAssignment, run: Run) -> TaskSpec:
    task = run.plan.nodes[assignment.node_id].task
    assert task
    return task
