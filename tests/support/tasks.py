"""Tasks for testing a connector without an executor."""

from batonflow.connectors.base import ConnectorSettings, Task
from batonflow.schemas.tasks import TaskAssignment


class RecordedTask(Task):
    log_parts: list[str] = []

    async def log(self, text):
        self.log_parts.append(text)


def make_task(inputs, tmp_path, **assignment_fields) -> Task:
    """A task whose folder is `tmp_path / "run-1"`, unless `run` names another root."""
    fields = {
        "run_id": "run-1",
        "visit": 1,
        "attempt": 1,
        "claim": "claim-1",
        "node_id": "node",
        "node_type": inputs.node_type,
        "inputs": inputs,
        "key": "key-1",
        "run": {"id": "run-1", "root": "run-1", "folder": "run-1", "job": "settle", "business_date": "2025-09-30"},
        "variables": {},
    }
    return RecordedTask(TaskAssignment(**fields | assignment_fields), inputs, ConnectorSettings(work_folder=tmp_path))


def logged(task) -> str:
    return "".join(task.log_parts)
