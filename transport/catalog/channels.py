"""Alert channels in the catalog. Their addresses and secrets are sealed."""

from urllib.parse import urlsplit

import msgspec

from schemas.alerts import SECRET_CHANNEL_FIELDS, Channel
from schemas.connections import MAIL_SCHEMES
from schemas.errors import BadInput
from schemas.messages.alerts import AlertKind
from transport.catalog.catalog import Definitions
from transport.catalog.kinds import CONNECTION, JOB, Kind

CHANNEL = Kind("channel", Channel)


def check_channel(channel: Channel, definitions: Definitions, tenant: str) -> None:
    """`channel` is in the clear. It may lack a URL, to keep the one that is stored."""
    if channel.type == "mail":
        connection = definitions.get(CONNECTION, tenant, channel.connection)
        if not channel.to:
            raise BadInput("to: a mail channel needs recipients")
        if connection is None or connection.url.partition(":")[0] not in MAIL_SCHEMES:
            raise BadInput(f"connection: there is no smtp or smtps connection named {channel.connection}")
    elif channel.url is not None and not _is_web_address(channel.url):
        raise BadInput("url: write the whole address, starting with https:// or http://")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)


def without_secrets(channel: Channel) -> Channel:
    return msgspec.structs.replace(channel, **dict.fromkeys(SECRET_CHANNEL_FIELDS))


def channels_for(definitions: Definitions, tenant: str, job_name: str, kind: AlertKind) -> list[str]:
    job = definitions.get(JOB, tenant, job_name)
    named = job.alerts if job else None
    channels = {name: definitions.need(CHANNEL, tenant, name) for name in definitions.names(CHANNEL, tenant)}
    return [
        name
        for name, channel in channels.items()
        if (channel.default if named is None else name in named) and (channel.kinds is None or kind in channel.kinds)
    ]
