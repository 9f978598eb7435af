"""A job's `steps`, read as an ordinary diagram."""

from batonflow.definitions.steps.reading import STEP_FIELDS, read_step_defaults, read_steps

__all__ = ["STEP_FIELDS", "read_step_defaults", "read_steps"]
