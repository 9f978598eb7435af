"""The contract between an executor and a connector."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from schemas.connections import Connection
from schemas.tasks import Grant
from schemas.values import Variables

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
    work_folder: Path
    interpreters: Mapping[str, list[str]] = field(default_factory=dict)  # configured, beyond the built-in ones


class Task(Generic[Inputs]):
    """One attempt, as a connector sees it."""

    __slots__ = ("_settings", "_write_log", "grant", "in_doubt", "inputs", "outputs")

    def __init__(
        self,
        grant: Grant,
        inputs: Inputs,
        settings: ConnectorSettings,
        write_log: Callable[["Task[Any]", str], Awaitable[None]],
    ) -> None:
        self.grant = grant
        self.inputs = inputs
        self._settings = settings
        self._write_log = write_log
        # True while a timeout, cancellation or unexpected error would leave the work's outcome unknown.
        self.in_doubt = False
        # Variables to set in the run, besides the node's declared outputs.
        self.outputs: Variables | None = None

    async def log(self, text: str) -> None:
        """Add to the node's log. The executor masks secrets, bounds the size and waits when the store is behind."""
        await self._write_log(self, text)

    def folder(self) -> Path:
        """Where relative paths lie. A run shares it with the runs that it calls."""
        folder = self._settings.work_folder / str(self.grant.run["folder"])
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder


class Connector:
    """One instance serves all of an executor's tasks of its type, and keeps their pools.

    Its module exposes `connector(settings)`, usually the class itself.
    """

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
