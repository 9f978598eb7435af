"""Messages of retention."""

from typing import Any, ClassVar

from batonflow.schemas.messages.base import Message

RETENTION_PARTITION = 0


class FindDeleted(Message, tag="find_deleted"):
    """An executor lists its run folders. The reply names those whose runs retention has deleted."""

    reply_type: ClassVar[Any] = list[str]

    run_ids: list[str]

    def partition(self, partitions: int) -> int:
        return RETENTION_PARTITION
