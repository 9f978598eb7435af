"""When triggers fire, and how to say so in words."""

from engine.schedules.compiler import compile_schedule
from engine.schedules.descriptions import describe
from engine.schedules.schedule import Schedule

__all__ = ["Schedule", "compile_schedule", "describe"]
