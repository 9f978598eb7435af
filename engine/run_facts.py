"""What expressions, templates and SQL see as `run`."""

from typing import Any


def run_facts(
    tenant: str,
    job: str,
    version: int | None,
    business_date: str,
    timezone: str,
    trigger: str | None = None,
    id: str | None = None,
    parent: str | None = None,
    root: str | None = None,
    folder: str | None = None,
) -> dict[str, Any]:
    """A forecast, or a check by hand, is about a run that does not exist yet, so it has no `id`."""
    return {
        "id": id,
        "job": job,
        "version": version,
        "tenant": tenant,
        "business_date": business_date,
        "timezone": timezone,
        "trigger": trigger,
        "parent": parent,
        "root": root or id,
        "folder": folder or id,
    }
