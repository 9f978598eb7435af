"""What tells the work of one message from that of another with the same key, or with none."""

import hashlib

import msgspec

from batonflow.schemas.jobs import Job
from batonflow.schemas.sentences import plain
from batonflow.schemas.triggers import MessageTrigger
from batonflow.schemas.values import Variables

_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted", enc_hook=plain).encode


def work_of(job: Job, trigger: str, message: str) -> str:
    """The message's name, which outlasts a renamed trigger. Two triggers for one name are two works, like markets."""
    count = sum(isinstance(each, MessageTrigger) and each.message == message for each in job.triggers.values())
    return f"{message}\n{trigger}" if count > 1 else message


def telling_name(job: Job, trigger: str) -> str | None:
    """The name of the trigger's message, if it tells this work from the job's other work."""
    names = {name: each.message for name, each in job.triggers.items() if isinstance(each, MessageTrigger)}
    return names.get(trigger) if len(set(names.values())) > 1 and not job.once else None


def digest_of(variables: Variables) -> str:
    """Equal for a message that is sent again, in whatever order it lists its variables."""
    return hashlib.sha256(_encode_sorted(variables)).hexdigest()[:32]
