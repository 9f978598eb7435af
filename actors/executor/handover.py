"""What an executor notes in a script's spool file, for whichever executor sees that script out."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import msgspec

from batonflow.connectors.script.spool import ATTEMPT_SUFFIX, Began, Reported, encode_entry
from batonflow.schemas.files import FileAccess
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.nodes.script import ScriptInputs
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import encode_json
from batonflow.storage.run_files.resuming import Loan

log = logging.getLogger(__name__)


class Handover(msgspec.Struct):
    """A script's assignment without its variables and secrets. A newer build reads it, so new fields have defaults."""

    run_id: str
    visit: int
    attempt: int
    claim: str
    node_id: str
    run: dict[str, Any]
    files: FileAccess | None
    source: str  # which tells how its changes to files are to be read
    loan: Loan | None
    log_sequence: int  # of the last piece of the log before the script's own
    language: str = ""

    def assignment(self) -> TaskAssignment:
        inputs = ScriptInputs(language=self.language, source=self.source)
        whose = self.run_id, self.visit, self.attempt, self.claim, self.node_id
        return TaskAssignment(*whose, inputs.node_type, inputs, "", self.run, files=self.files)


def note_result(spool_file: Path, result: TaskResult) -> None:
    """The next executor then sends this again, and leaves the run's files alone."""
    with contextlib.suppress(OSError), spool_file.open("ab") as file:
        file.write(encode_entry(Reported(encode_json(result).decode())))


def keep_result(folder: Path, task: TaskAssignment, result: TaskResult) -> None:
    """Leave any task's result to the next executor, as that of a script that has ended."""
    whose = task.run_id, task.visit, task.attempt, task.claim, task.node_id
    began = Began(msgspec.json.decode(encode_json(Handover(*whose, task.run, None, "", None, 0))))
    entries = encode_entry(began) + encode_entry(Reported(encode_json(result).decode()))
    name = f"{task.run_id}-{task.visit}-{task.attempt}"
    try:
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(entries)
        (folder / name).replace(folder / f"{name}{ATTEMPT_SUFFIX}")  # so that no successor finds half of it
    except OSError as error:
        log.error("a task's result cannot be kept for the next executor: %s", error, extra={"run": task.run_id})


def forget(spool_file: Path) -> None:
    """The run has the result."""
    with contextlib.suppress(OSError):
        spool_file.unlink()
