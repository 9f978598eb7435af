"""What an executor notes in a script's spool file, for whichever executor sees that script out."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec

from batonflow.connectors.script.spool import Reported, encode_entry
from batonflow.schemas.files import FileAccess
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.nodes.script import ScriptInputs
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import encode_json
from batonflow.storage.run_files.resuming import Loan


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

    def assignment(self) -> TaskAssignment:
        inputs = ScriptInputs(language="", source=self.source)
        whose = self.run_id, self.visit, self.attempt, self.claim, self.node_id
        return TaskAssignment(*whose, inputs.node_type, inputs, "", self.run, files=self.files)


def note_result(spool_file: Path, result: TaskResult) -> None:
    """The next executor then sends this again, and leaves the run's files alone."""
    with contextlib.suppress(OSError), spool_file.open("ab") as file:
        file.write(encode_entry(Reported(encode_json(result).decode())))


def forget(spool_file: Path) -> None:
    """The run has the result."""
    with contextlib.suppress(OSError):
        spool_file.unlink()
