"""Alert channels in the catalog. Their addresses and secrets are sealed."""

from batonflow.schemas.messages.alerts import AlertKind
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CHANNEL, JOB


def channels_for(definitions: Definitions, tenant: str, job_name: str, kind: AlertKind) -> list[str]:
    job = definitions.get(JOB, tenant, job_name)
    named = job.alerts if job else None
    channels = {name: definitions.need(CHANNEL, tenant, name) for name in definitions.names(CHANNEL, tenant)}
    return [
        name
        for name, channel in channels.items()
        if (channel.default if named is None else name in named) and (channel.kinds is None or kind in channel.kinds)
    ]
