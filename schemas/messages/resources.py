"""What runs and the keeper of a tenant's resources say to each other."""

from typing import Any, ClassVar

from batonflow.schemas.messages.base import Message, RunMessage, partition_of_text
from batonflow.schemas.resources import ResourceUse
from batonflow.schemas.tasks import Share


class KeeperMessage(Message):
    tenant: str

    def partition(self, partitions: int) -> int:
        """One partition has all of a tenant's resources, so that it can grant several at once."""
        return partition_of_text(f"resources/{self.tenant}", partitions)


class ClaimResources(KeeperMessage, tag="claim_resources"):
    run_id: str
    number: int  # of the claim within its run. Once released, it is never used again
    names: tuple[str, ...]
    share: Share
    job: str
    node: str
    visit: int


class ReleaseResources(KeeperMessage, tag="release_resources"):
    run_id: str
    number: int


class ReadResources(KeeperMessage, tag="read_resources"):
    """Those that do not exist are left out of the reply."""

    reply_type: ClassVar[Any] = list[ResourceUse]

    names: list[str]
    most_claims: int = 0  # to list for each
    with_waiting: bool = False


class AnswerResourceClaim(RunMessage, tag="answer_resource_claim"):
    """The reply is true if the run now holds the resources. If it is false, the run has released the claim."""

    reply_type: ClassVar[Any] = bool

    visit: int
    number: int
    granted: bool  # or else one of the resources no longer exists
