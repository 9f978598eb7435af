"""A job's project, as it is with its ancestors."""

from batonflow.schemas.jobs import Project
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import JOB, PROJECT


def project_of(definitions: Definitions, tenant: str, job_name: str) -> Project | None:
    """The job's project, with what it leaves empty taken from its ancestors."""
    job = definitions.get(JOB, tenant, job_name)
    project = definitions.get(PROJECT, tenant, (job and job.project) or ROOT_PROJECT)
    seen = set()  # definitions that are being checked may form a circle
    while project and project.parent and project.parent not in seen:
        seen.add(project.parent)
        if parent := definitions.get(PROJECT, tenant, project.parent):
            project = Project(
                parent=parent.parent,
                addresses=project.addresses or parent.addresses,
                context_path=project.context_path or ("" if project.addresses else parent.context_path),
                pool=project.pool or parent.pool,
                signing_key=project.signing_key or parent.signing_key,
            )
    return project
