"""Expose Python functions as Batonflow tasks, and start, signal and await runs."""

from batonflow_sdk.client import AsyncClient, Client, Receipt, Run
from batonflow_sdk.functions import Context, TaskFailed, task
from batonflow_sdk.service import Tasks
from batonflow_sdk.web import BatonflowError

__all__ = ["AsyncClient", "BatonflowError", "Client", "Context", "Receipt", "Run", "TaskFailed", "Tasks", "task"]
