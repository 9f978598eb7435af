"""The contract between an executor and a connector."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, TypeVar

import msgspec

from batonflow.connectors.held_paths import open_checked
from batonflow.connectors.protection import SPOOL_FOLDER, Protection, files_of_url, runs_folder
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.values import Variables

if TYPE_CHECKING:  # they would load every message's type into each supervisor of scripts
    from batonflow.schemas.connections import Connection
    from batonflow.schemas.messages.base import Message
    from batonflow.schemas.tasks import TaskAssignment

Inputs = TypeVar("Inputs")
AskEngine = Callable[["Message"], Awaitable[Any]]
PathCheck = Callable[[str | Path], None]
"""Raises TaskFailed for a local path that the work must not reach."""


class TaskFailed(Exception):
    """The work is known to have failed. Error boundaries match on `code`."""

    retry_after_ms = 0  # how long the other side asked to be left alone

    def __init__(self, message: str, code: str = "task_failed") -> None:
        super().__init__(message)
        self.code = code


class OutcomeLost(Exception):
    """The work may or may not have happened, as when a request went out and no reply came."""


def timed_out(timeout_ms: int) -> str:
    return f"it timed out after {timeout_ms / 1000:g} s"


@dataclass(frozen=True)
class ConnectorSettings:
    """What connectors need of the server's settings."""

    work_folder: Path
    interpreters: Mapping[str, list[str]] = field(default_factory=dict)  # configured, beyond the built-in ones
    protection: Protection = field(default_factory=Protection)
    server: str = ""  # its id, which names its folder in the scripts' spool
    scripts_outlive: bool = False  # the server
    ask_engine: AskEngine | None = None  # None where no server runs the connector

    def make_runs_folder(self, tenant: str) -> Path:
        """The folder that holds the folders of a tenant's runs."""
        folder = runs_folder(self.work_folder, tenant)
        mode = 0o711 if self.protection.run_as else 0o700
        for each in (self.work_folder, *([folder.parent, folder] if folder != self.work_folder else [])):
            each.mkdir(mode, parents=True, exist_ok=True)
        return folder

    def private_folder(self) -> Path:
        """For temporary files that no script may reach. It may not exist yet."""
        return self.work_folder / SPOOL_FOLDER / self.server

    def check_path(self, path: str | Path, tenant: str) -> None:
        """Raises TaskFailed if the path leads to something that this tenant's work must not reach."""
        if "\0" not in str(path) and self.protection.forbids(path, self.work_folder, tenant):
            raise TaskFailed(f"{path} belongs to the server or to another tenant", "forbidden_path")

    def check_connection(self, connection: "Connection", tenant: str) -> None:
        for path in files_of_url(connection.url):
            self.check_path(path, tenant)


class Task(msgspec.Struct, Generic[Inputs], eq=False, gc=False):
    """One attempt, as a connector sees it."""

    assignment: "TaskAssignment"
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
    spool_file: Path | None = None  # a script's log and outcome, which the executor removes once the run has them
    left_running: bool = False  # the executor is going, and the cancellation that follows must not stop a script

    @property
    def tenant(self) -> str:
        return str(self.assignment.run.get("tenant") or DEFAULT_TENANT)

    async def log(self, text: str) -> None:
        """Add to the node's log. The executor masks secrets, bounds the size and waits when the store is behind.

        Work outside a run, such as a probe or an alert, has no log.
        """

    async def log_piece(self, text: str) -> None:
        """Add masked text as one piece, which replaces itself if the next executor sends it again."""
        await self.log(text)

    async def handover(self) -> Any:
        """What the next executor needs to finish this task. It holds no secret."""

    def hide(self, secret: str) -> None:
        """Mask a secret that the work has come by, such as an access token, in its result and errors."""
        given = self.assignment
        given.masked = [*(given.masked or ()), secret]
        given.masked_in_results = [*(given.masked_in_results or ()), secret]

    def check_path(self, path: str | Path) -> None:
        """Call it for each local file that the node names. `will_write` and `select_own` do."""
        self.settings.check_path(path, self.tenant)

    def open_to_send(self, path: str) -> BinaryIO:
        return open_checked(path, self.check_path)

    def folder(self) -> Path:
        """Where relative paths lie. It has the run's files, as this task should see them."""
        if self.workspace:
            return self.workspace
        folder = self.settings.make_runs_folder(self.tenant) / str(self.assignment.run["folder"])
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def may_send(self, file: str, named: bool) -> bool:
        """False if the file is another item's. Raises TaskFailed if that cannot be told."""
        return True

    async def will_write(self, file: Path) -> None:
        """Raises TaskFailed if the file is forbidden, or a parallel pass writes that very file too."""
        self.check_path(file)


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

    async def test(self, connection: "Connection") -> str:
        """Reach the server and say what was found, or raise TaskFailed."""
        raise NotImplementedError

    async def close(self) -> None:
        """Release pools and sessions."""
