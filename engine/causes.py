"""Causes name a start or an action, so that a repeat of it does nothing new."""

from batonflow.schemas.messages.runs import FIRE

FOLLOW = "follow:"
REDO = "redo:"
MESSAGE = "message:"


def fire_cause(trigger: str, instant: int, key: str | None = None) -> str:
    """A backfill names its runs as the trigger does, so neither doubles the other's."""
    return f"{FIRE}{trigger}:{instant}" + (f":{key}" if key else "")


def follow_cause(business_date: str, key: str = "") -> str:
    """A job with `after` gets one run for a date, whichever of those jobs starts first."""
    return f"{FOLLOW}{business_date}" + (f":{key}" if key else "")


def redo_cause(redo_id: str, business_date: str, repeats: str) -> str:
    return f"{REDO}{redo_id}:{business_date}:{repeats}"


def cause_after_skip(run_id: str) -> str:
    """A skipped run has done nothing, so a backfill gives its fire another."""
    return f"after:{run_id}"


def is_backfill(cause: str, started_by: str | None) -> bool:
    """A trigger gives its runs the same causes, but no user."""
    return started_by is not None and cause.startswith((FIRE, "after:", FOLLOW))


def keyed_request(node: str | None, key: str) -> str:
    """The same over HTTP and NATS, and unlike the request of any parent or actor."""
    return f"key:{node}:{key}"
