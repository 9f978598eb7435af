"""The JetStream streams. Each is bounded, and is made again whenever it is found missing."""

import dataclasses

import nats.errors
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from batonflow.schemas.limits import MIB

NATS_ERRORS = (nats.errors.Error, OSError)
LARGEST_MESSAGE_BYTES = 8 * MIB
_DAY_SECONDS = 86_400
_NOT_A_CLUSTER = 10074

# When it is full the publisher is refused, as the default would silently drop the oldest start.
INCOMING = api.StreamConfig(
    name="BATONFLOW_IN",
    subjects=["batonflow.in.>"],
    retention=api.RetentionPolicy.WORK_QUEUE,
    discard=api.DiscardPolicy.NEW,
    max_bytes=256 * MIB,
    max_msg_size=LARGEST_MESSAGE_BYTES,
    # The least that NATS allows. It drops a repeated Nats-Msg-Id whatever the subject, so the intake sees to repeats.
    duplicate_window=0.1,
)
EVENTS = api.StreamConfig(
    name="BATONFLOW_EVENTS", subjects=["batonflow.events.>"], max_bytes=256 * MIB, max_age=7 * _DAY_SECONDS
)
DEAD = api.StreamConfig(
    name="BATONFLOW_DEAD", subjects=["batonflow.dead.>"], max_bytes=64 * MIB, max_age=30 * _DAY_SECONDS
)


async def ensure_stream(jetstream: JetStreamContext, config: api.StreamConfig, replicas: int | None) -> None:
    """An existing stream keeps whatever limits its operator has given it, but not a wider window for repeats."""
    assert config.name
    try:
        present = (await jetstream.stream_info(config.name)).config
    except NotFoundError:
        try:
            await jetstream.add_stream(dataclasses.replace(config, num_replicas=replicas or 3))
        except APIError as error:
            if replicas or error.err_code != _NOT_A_CLUSTER:
                raise
            await jetstream.add_stream(dataclasses.replace(config, num_replicas=1))
    else:
        wanted = dataclasses.replace(
            present,
            num_replicas=replicas or present.num_replicas,
            duplicate_window=config.duplicate_window or present.duplicate_window,
        )
        if wanted != present:
            await jetstream.update_stream(wanted)
