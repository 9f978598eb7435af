"""Messages about runs' folders, and their removal by retention."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.files import FileAccess, FileRewind, FolderFacts
from batonflow.schemas.messages.base import Message, RunMessage
from batonflow.schemas.messages.tasks import TaskMessage
from batonflow.schemas.names import DEFAULT_TENANT


class NoteFiles(RunMessage, tag="note_files"):
    """Tells the run that owns a folder how long the folder's history is, so that a loss can be noticed."""

    reply_type: ClassVar[Any] = FolderFacts | None  # given when `records` is 0, which only asks

    records: int = 0
    host: str = ""  # the sender's, if its login is confined


class CheckRewind(Message, tag="check_rewind"):
    """For an executor. The reply says why it could not give a rerun these files, or is empty."""

    reply_type: ClassVar[Any] = str

    rewind: FileRewind
    tenant: str = DEFAULT_TENANT


class CheckBorrower(TaskMessage, tag="check_borrower"):
    """A folder's home asks a run whether another executor has its task. The reply is the tenant and the folder."""

    reply_type: ClassVar[Any] = tuple[str, str]

    host: str


class Lent(msgspec.Struct, tag="lent"):
    """The home's answer to a task that is about to begin."""

    ticket: str
    journal_bytes: int
    has_diverged: bool  # the copy's journal is not the start of the home's, as after a restore
    folders: list[str]  # the home's own path to the folder, and to those of the runs that this one repeats


class Failed(msgspec.Struct, tag="failed"):
    """The home's answer if the task must fail."""

    message: str
    code: str


class ForHome(TaskMessage):
    """From a task on another host, for any executor on the home of its folder."""

    reply_type: ClassVar[Any] = Lent | Failed | None
    wait: ClassVar[float] = 2  # the home then says that it is still at work, and is asked again

    access: FileAccess
    attempt: int
    is_script: bool


class BorrowFiles(ForHome, tag="borrow_files"):
    mark: tuple[int, int]  # of the copy's journal


class ReturnFiles(ForHome, tag="return_files"):
    """The home fetches the task's record and the contents that it lacks, and adds them to the history."""

    server: str  # which may have taken the task up from `executor`
    ticket: str
    record_bytes: int
    seen: int  # how many records the task's workspace reflected


class ClaimFile(ForHome, tag="claim_file"):
    path: str


class HoldTurn(ForHome, tag="hold_turn"):
    """Takes, keeps or gives up the turn of the scripts that run one at a time."""

    is_over: bool = False


class SendPieces(Message, tag="send_pieces"):
    """The bytes go to `server` as a stream, ahead of the reply, which is their checksum."""

    reply_type: ClassVar[Any] = int

    server: str
    stream: int
    ticket: str
    pieces: list[tuple[str, int, int]]  # a content's name, an offset and a length


RETENTION_PARTITION = 0


class FindDeleted(Message, tag="find_deleted"):
    """An executor lists its run folders. The reply names those whose runs retention has deleted."""

    reply_type: ClassVar[Any] = list[str]

    run_ids: list[str]

    def partition(self, partitions: int) -> int:
        return RETENTION_PARTITION
