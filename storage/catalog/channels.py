"""Where a job's alerts go."""

from collections.abc import Iterable

from batonflow.schemas.alerts import Channel
from batonflow.schemas.messages.alerts import AlertKind
from batonflow.storage.catalog.catalog import Catalog
from batonflow.storage.catalog.kinds import CHANNEL, JOB


def channels_for(
    catalog: Catalog, tenant: str, job_name: str, kind: AlertKind, approvers: tuple[str, ...] = ()
) -> dict[str, Channel | None]:
    """One that cannot be read is None. It is listed if it may want the alert, which then waits for its repair."""
    job = catalog.get_if_readable(JOB, tenant, job_name)
    named = job.alerts if job else None
    channels = {name: catalog.get_if_readable(CHANNEL, tenant, name) for name in catalog.names(CHANNEL, tenant)}
    return {
        name: each
        for name, each in channels.items()
        if (
            ((each is None or each.default) if named is None else name in named)
            and (each is None or each.kinds is None or kind in each.kinds)
        )
        or (approvers and each and not _bare(approvers).isdisjoint(_bare(each.approvers)))
    }


def _bare(approvers: Iterable[str]) -> set[str]:
    return {name.removeprefix("user:").removeprefix("group:").casefold() for name in approvers}
