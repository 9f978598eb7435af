"""Holds placed ahead of time, by job."""

from batonflow.schemas.operations import Holds
from batonflow.storage.catalog.kinds import Kind

HOLDS = Kind("holds", Holds)
