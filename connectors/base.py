"""The contract between an executor and a connector."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from batonflow.schemas.connections import Connection
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import Variables

Inputs = TypeVar("Inputs")


class TaskFailed(Exception):
    """The work is known to have failed. Error boundaries match on `code`."""

    def __init__(self, message: str, code: str = "task_failed") -> None:
        super().__init__(message)
        self.code = code


class OutcomeLost(Exception):
    """The work may or may not have happened, as when a request went out and no reply came."""


@dataclass(frozen=True)
class ConnectorSettings:
    """What connectors need of the server's settings."""

    work_folder: Path
    interpreters: Mapping[str, list[str]] = field(default_factory=dict)  # configured, beyond the built-in ones


class Task(msgspec.Struct, Generic[Inputs], eq=False, gc=False):
    """One attempt, as a connector sees it."""

    assignment: TaskAssignment
    inputs: Inputs
    settings: ConnectorSettings
    # True while a timeout, cancellation or unexpected error would leave the work's outcome unknown.
    in_doubt: bool = False
    # Set as a cancellation passes, if it is confirmed that the work has left no trace and may begin again.
    rolled_back: bool = False
    # Variables to set in the run, besides the node's declared outputs.
    outputs: Variables | None = None
    # Set with setVariableLocal. They never become variables of the run.
    locals: Variables | None = None
    # Whom a message missed although the task succeeded. It raises an alert.
    undelivered: str | None = None
    workspace: Path | None = None  # the folder that the executor has made ready for it

    async def log(self, text: str) -> None:
        """Add to the node's log. The executor masks secrets, bounds the size and waits when the store is behind.

        Work outside a run, such as a probe or an alert, has no log.
        """

    def folder(self) -> Path:
        """Where relative paths lie. It has the run's files, as this task should see them."""
        if self.workspace:
            return self.workspace
        folder = self.settings.work_folder / str(self.assignment.run["folder"])
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def may_send(self, file: str, named: bool) -> bool:
        """False if the file is another item's. Raises TaskFailed if that cannot be told."""
        return True

    async def will_write(self, file: Path) -> None:
        """Raises TaskFailed if a parallel pass writes that very file too."""


class Connector:
    """One instance serves all of an executor's tasks of its type, and keeps their pools."""

    def __init__(self, settings: ConnectorSettings) -> None:
        self.settings = settings

    async def run(self, task: Task[Any]) -> Any:
        """Do the work and return the node's `result`, or raise TaskFailed or OutcomeLost.

        A timeout or a stop arrives as one asyncio cancellation. Stop the work before letting it through, and leave
        `task.in_doubt` true if that cannot be confirmed. For a node that awaits a callback, returning means that the
        call was accepted.
        """
        raise NotImplementedError

    async def test(self, connection: Connection) -> str:
        """Reach the server and say what was found, or raise TaskFailed."""
        raise NotImplementedError

    async def close(self) -> None:
        """Release pools and sessions."""
