"""Messages about runs' folders, and their removal by retention."""

from typing import Any, ClassVar

from batonflow.schemas.files import FileRewind, FolderFacts
from batonflow.schemas.messages.base import Message, RunMessage
from batonflow.schemas.names import DEFAULT_TENANT


class NoteFiles(RunMessage, tag="note_files"):
    """Tells the run that owns a folder how long the folder's history is, so that a loss can be noticed."""

    reply_type: ClassVar[Any] = FolderFacts | None  # given when `records` is 0, which only asks

    records: int = 0


class CheckRewind(Message, tag="check_rewind"):
    """For an executor. The reply says why it could not give a rerun these files, or is empty."""

    reply_type: ClassVar[Any] = str

    rewind: FileRewind
    tenant: str = DEFAULT_TENANT


RETENTION_PARTITION = 0


class FindDeleted(Message, tag="find_deleted"):
    """An executor lists its run folders. The reply names those whose runs retention has deleted."""

    reply_type: ClassVar[Any] = list[str]

    run_ids: list[str]

    def partition(self, partitions: int) -> int:
        return RETENTION_PARTITION
