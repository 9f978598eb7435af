"""When triggers fire, and how to say so in words."""

from batonflow.engine.schedules.compiler import compile_schedule
from batonflow.engine.schedules.descriptions import describe
from batonflow.engine.schedules.schedule import Schedule

__all__ = ["Schedule", "compile_schedule", "describe"]
