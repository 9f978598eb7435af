"""Questions for a job's admission, and the read-only checks that it asks of executors."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.admission import AwaitedList, CheckResult, ConnectionTestResult
from batonflow.schemas.connections import Connection
from batonflow.schemas.messages.base import JobMessage, Message, partition_of_text
from batonflow.schemas.values import Variables

LONGEST_REQUEST_SECONDS = 180


class ReadAwaited(JobMessage, tag="read_awaited"):
    reply_type: ClassVar[Any] = AwaitedList

    run_id: str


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

    def partition(self, partitions: int) -> int:
        return partition_of_text(f"{self.tenant}/{self.name}", partitions)


class Probe(Message):
    """For one executor. It holds the connection's secrets, so it is never stored. A failure comes as BadInput."""

    name: str  # the connection's
    connection: Connection | None  # None for the executor's own disks
    wait: float  # its timeout


class ConnectionProbe(Probe, tag="connection_probe"):
    reply_type: ClassVar[Any] = str


class SqlProbe(Probe, tag="sql_probe"):
    """The reply is the rows."""

    sql: str
    variables: Variables
    run: dict[str, Any]
    limit: int | None = None
    secrets: dict[str, str] = {}


class FilesSeen(msgspec.Struct, frozen=True):
    count: int
    first: str  # the name of the first
    digest: str  # of every name, size and time
    newest: int | None  # None if the server tells no times
    flagged: bool
    flag_is_older: bool = False  # than one of the files
    flag_is_undated: bool = False  # or one of the files is


class FileProbe(Probe, tag="file_probe"):
    reply_type: ClassVar[Any] = FilesSeen

    path: str
    flag: str | None = None
