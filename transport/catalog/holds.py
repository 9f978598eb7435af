"""Holds placed ahead of time, by job."""

from schemas.operations import Holds
from transport.catalog.kinds import Kind

HOLDS = Kind("holds", Holds)
