"""Where a job's alerts go."""

from batonflow.schemas.alerts import Channel
from batonflow.schemas.messages.alerts import AlertKind
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import CHANNEL, JOB


def channels_for(catalog: Catalog, tenant: str, job_name: str, kind: AlertKind) -> dict[str, Channel]:
    job = catalog.get_if_readable(JOB, tenant, job_name)
    named = job.alerts if job else None
    return {
        name: each
        for name, each in catalog.by_name(CHANNEL, tenant).items()
        if (each.default if named is None else name in named) and (each.kinds is None or kind in each.kinds)
    }
