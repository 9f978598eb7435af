"""Questions for a job's admission, and the read-only checks that it asks of executors."""

from typing import Any, ClassVar

from batonflow.schemas.admission import AwaitedList, CheckResult, ConnectionTestResult
from batonflow.schemas.conditions import FtpFileCondition, LocalFileCondition
from batonflow.schemas.connections import Connection
from batonflow.schemas.days import Redo
from batonflow.schemas.load_preview import LoadPreview
from batonflow.schemas.messages.base import JobMessage, Message, partition_of_text
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.values import Variables

LONGEST_REQUEST_SECONDS = 180


class ReadAwaited(JobMessage, tag="read_awaited"):
    reply_type: ClassVar[Any] = AwaitedList

    run_id: str


class LookAgain(Message, tag="look_again"):
    """Wakes one partition's runs that wait for this job and date. With no job, those that saw an outdated run."""

    home: int  # the partition
    tenant: str
    job: str = ""
    business_date: str = ""

    def partition(self, partitions: int) -> int:
        return self.home


class MessageCame(JobMessage, tag="message_came"):
    """Wakes the runs whose conditions wait for it."""

    name: str
    key: str


class AcceptRuns(JobMessage, tag="accept_runs"):
    run_ids: list[str]
    up_to: str  # the newest run whose changes are accepted


class DriveRedo(JobMessage, tag="drive_redo"):
    """Stores the redo, and then creates its runs or, if it is cancelled, withdraws them."""

    redo: Redo


class WatchFiles(JobMessage, tag="watch_files"):
    """A run has passed a condition on these files."""

    run_id: str
    business_date: str
    name: str  # the condition's
    condition: FtpFileCondition | LocalFileCondition
    path: str
    flag: str | None
    host: str | None
    listing: Any  # what was seen of them


class CheckNow(JobMessage, tag="check_now"):
    reply_type: ClassVar[Any] = CheckResult

    business_date: str | None = None
    variables: Variables = {}
    wait: float = LONGEST_REQUEST_SECONDS


class TryConnection(Message, tag="try_connection"):
    reply_type: ClassVar[Any] = ConnectionTestResult

    tenant: str
    name: str
    pool: str | None = None
    wait: float = LONGEST_REQUEST_SECONDS
    unsaved: Connection | None = None  # to try in place of the stored one. Its secrets are sealed

    def partition(self, partitions: int) -> int:
        return partition_of_text(f"{self.tenant}/{self.name}", partitions)


class TryLoad(Message, tag="try_load"):
    """Preview a sample file. `inputs` are a load node's, evaluated."""

    reply_type: ClassVar[Any] = LoadPreview

    tenant: str
    job: str
    inputs: LoadInputs
    zone: str
    file: str
    content: bytes
    wait: float = LONGEST_REQUEST_SECONDS

    def partition(self, partitions: int) -> int:
        return partition_of_text(f"{self.tenant}/{self.inputs.connection}", partitions)


class Probe(Message):
    """For one executor. It holds the connection's secrets, so it is never stored. A failure comes as BadInput."""

    name: str  # the connection's
    connection: Connection | None  # None for the executor's own disks
    wait: float  # its timeout
    tenant: str


class ConnectionProbe(Probe, tag="connection_probe"):
    reply_type: ClassVar[Any] = str


class LoadProbe(Probe, tag="load_probe"):
    reply_type: ClassVar[Any] = LoadPreview

    trial: TryLoad


class SqlProbe(Probe, tag="sql_probe"):
    """The reply is the rows."""

    sql: str
    variables: Variables
    run: dict[str, Any]
    limit: int | None = None
    secrets: dict[str, str] = {}


class ConditionProbe(Probe, tag="condition_probe"):
    """The reply is what the `probe` method of that kind of condition returns."""

    condition_type: str
    arguments: Any
