"""How an executor reads and replaces a stored OAuth refresh token."""

from typing import Any, ClassVar

from batonflow.schemas.messages.base import Message, partition_of_text


class GrantMessage(Message):
    grant: str

    def partition(self, partitions: int) -> int:
        return partition_of_text(self.grant, partitions)


class TakeRefreshToken(GrantMessage, tag="take_refresh_token"):
    """The reply is the sealed token, or empty if the first still holds. Others must wait until it is put back."""

    reply_type: ClassVar[Any] = str

    holder: str


class PutRefreshToken(GrantMessage, tag="put_refresh_token"):
    taken: str  # what the holder was given
    sealed: str
