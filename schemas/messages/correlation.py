"""What senders, runs and the correlator say to each other about users' messages."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.messages.base import JobMessage, Message, RunMessage, partition_of_text
from batonflow.schemas.runs import Approval
from batonflow.schemas.values import Variables


class AddressedMessage(Message):
    """For the partition that has every message and subscription with this name and key."""

    tenant: str
    name: str
    key: str

    def partition(self, partitions: int) -> int:
        return partition_of_text(f"{self.tenant}/{self.name}/{self.key}", partitions)


class Receipt(msgspec.Struct, gc=False):
    """A message is stored."""

    message: str  # Batonflow's own id for it
    repeated: bool = False  # its sender's id was known, so nothing changed
    runs: list[str] = []  # with `wait`: those that it has started or reached by now
    results: list[msgspec.Raw] = []  # with `until_ended`: those runs, as JSON


class PublishMessage(AddressedMessage, tag="publish_message"):
    reply_type: ClassVar[Any] = Receipt

    id: str  # the sender's. A repeat with the same name and key changes nothing
    variables: Variables = {}
    business_date: str | None = None
    sender: str = ""  # a user, "nats", "webhook:NAME" or "run:ID"
    keep_ms: int | None = None
    wait: float = 0  # seconds to hold the reply back while the message is on its way to runs
    jobs: list[str] | None = None  # the only ones that its sender may operate
    until_ended: bool = False  # `wait` is also for those runs to end
    id_owner: str = ""  # only its messages can be repeats of each other. Empty for all who may send anything
    sender_date: str | None = None  # of the run that sent it. A run that it starts has this business date
    nodes: bool = True  # with `until_ended`: whether the runs in the reply list their visits
    promised: list[str] = []  # of a flow's: the jobs that it holds up until it is stored
    sender_root: str = ""  # of the run that sent it
    prompts: tuple[str, ...] = ()  # the messages that it may answer, the latest first
    sender_node: str = ""
    in_rerun: bool = False  # the run that sent it, or one of its callers, is a rerun


class Subscribe(AddressedMessage, tag="subscribe"):
    run_id: str
    number: int  # of the subscription within its run. Once closed, it is never used again
    job: str
    business_date: str
    node: str
    place: str  # as message_places.py names it. By this, a rerun receives the same message again
    repeats: bool = False  # it stays open after a message
    root: str | None = None  # of a called run
    rerun_of: str | None = None
    has_backlog: bool = False  # the reply waits until kept messages are delivered, and the run is then told so


class NoteBacklogDelivered(RunMessage, tag="note_backlog_delivered"):
    """Follows every Subscribe that has a backlog, even if the subscription has closed meanwhile."""

    number: int


class Unsubscribe(AddressedMessage, tag="unsubscribe"):
    """For a subscription that has closed in any way but by taking its one message."""

    run_id: str
    number: int
    job: str
    business_date: str


class DeliverMessage(RunMessage, tag="deliver_message"):
    """The reply says whether the subscription took the message. A repeat gets the same, even from an ended run."""

    reply_type: ClassVar[Any] = bool

    number: int
    message: str  # Batonflow's own id for it
    variables: Variables = {}
    approvals: dict[str, list[Approval]] = {}  # these two are as in Act
    replaced_above: tuple[str, ...] = ()


class NoteConditionMet(AddressedMessage, tag="note_condition_met"):
    message: str
    run_id: str
    job: str
    condition: str


class WatchMessage(AddressedMessage, tag="watch_message"):
    """A run has started on this message."""

    message: str
    run_id: str
    job: str
    condition: str
    dates: tuple[str, ...]  # as in MessageInput
    rerun_of: str | None


class CheckOvertaken(RunMessage, tag="check_overtaken"):
    """A rerun has succeeded, and its nodes or its children's have received messages."""

    tenant: str
    job: str
    business_date: str
    chosen_at: int  # when a person chose the old messages over all that had come by then, or 0
    kept: list[str] = []  # the messages of the work that it did not repeat


class CheckReplacing(AddressedMessage, tag="check_replacing"):
    """This message follows from a rerun, so it may take the place of one that a node has taken."""

    message: str


class CheckKept(RunMessage, tag="check_kept"):
    """A rerun has succeeded with these messages in the work that it did not repeat."""

    tenant: str
    kept: list[str]


class RemindOfCorrection(JobMessage, tag="remind_of_correction"):
    """A run that would have used the newest messages has been called off."""

    business_date: str


class WatchForReply(AddressedMessage, tag="watch_for_reply"):
    """A rerun has succeeded on a message that is older than a request which it made."""

    run_id: str
    job: str
    business_date: str
    receiver: str  # the job whose node had the message
    used: str
    is_chosen: bool  # a person asked for the old messages


class StartForMessage(AddressedMessage, tag="start_for_message"):
    """Has a trigger catch up with a message that it missed."""

    message: str
    job: str
    trigger: str


class DiscardMessage(AddressedMessage, tag="discard_message"):
    message: str
