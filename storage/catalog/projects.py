"""A job's project, as it is with its ancestors."""

from batonflow.schemas.jobs import Project
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import DELETION, JOB, PROJECT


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


def lineage(definitions: Definitions, tenant: str, project: str | None) -> list[str]:
    """The project and those above it. Root is above all, whether or not they name it."""
    line: list[str] = []
    while project and project != ROOT_PROJECT and project not in line:
        line.append(project)
        found = definitions.get_if_readable(PROJECT, tenant, project)
        project = found.parent if found else None
    return [*line, ROOT_PROJECT]


def home_of(definitions: Definitions, tenant: str, job: str) -> str:
    """The name of the project that the job is in, or was in when it was deleted."""
    found = definitions.get_if_readable(JOB, tenant, job) or definitions.get_if_readable(DELETION, tenant, job)
    return (found.project if found else None) or ROOT_PROJECT
