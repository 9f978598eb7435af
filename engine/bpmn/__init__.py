"""Reads BPMN 2.0 XML into a Plan, reporting everything that is wrong with it at once."""

from batonflow.engine.bpmn.document import process_ids
from batonflow.engine.bpmn.reader import read_plan

__all__ = ["process_ids", "read_plan"]
