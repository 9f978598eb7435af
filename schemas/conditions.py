"""Conditions: what must hold before a run starts."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta


class BaseCondition(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="type"
):
    every: Annotated[str, Meta(description="How often to check, as an ISO 8601 duration")] = "PT30S"
    give_up_after: Annotated[str, Meta(description="Fail the run this long after its first check")] = "PT24H"


class SqlCondition(BaseCondition, frozen=True, kw_only=True, tag="sql"):
    """Met when a query returns a row. One that always does, such as a count, must give a true or non-zero value."""

    connection: Annotated[str, Meta(description="The name of a database connection")]
    sql: Annotated[str, Meta(description="A select. :name binds a variable, as in :run.business_date")]


class FileCondition(BaseCondition, frozen=True, kw_only=True):
    path: Annotated[str, Meta(description="A file, a folder or a pattern with * or ?. It may hold ${...}")]
    flag: Annotated[
        str | None, Meta(description="A file that the sender writes last. A bare name lies beside the files")
    ] = None
    stable_for: Annotated[
        str | None, Meta(description="How long the files must stay unchanged. The default is PT1M, or none with a flag")
    ] = None
    min_age: Annotated[str | None, Meta(description="How old every file's modification time must be")] = None


class FtpFileCondition(FileCondition, frozen=True, kw_only=True, tag="ftp_file"):
    """Met when a file is on an FTP, FTPS or SFTP server and has stopped changing."""

    connection: Annotated[str, Meta(description="The name of an ftp, ftps or sftp connection")]


class LocalFileCondition(FileCondition, frozen=True, kw_only=True, tag="local_file"):
    """Met when a file is on an executor of the job's pool and has stopped changing. The run then keeps that host."""


class JobCondition(BaseCondition, frozen=True, kw_only=True, tag="job"):
    """Met when another job has succeeded for the same business date, or for another date or a period."""

    job: Annotated[str, Meta(description="The other job's name")]
    date: Annotated[str | None, Meta(description="Another business date, as a trade date such as T-1")] = None
    period: Annotated[
        Literal["week", "month", "quarter", "year"] | None,
        Meta(description="Every open day of this period, up to the date"),
    ] = None
    calendar: Annotated[str | None, Meta(description="Says which days are open. Without one, all are")] = None

    @property
    def is_same_date(self) -> bool:
        """Whether it awaits the run's own business date, perhaps among others."""
        return (self.date or "T").strip().upper() in ("T", "T+0", "T-0")


class AfterCondition(JobCondition, frozen=True, kw_only=True, tag="job"):
    """An entry of a job's `after`. Users never write it in this form."""

    every: str = "PT5M"
    give_up_after: str = "P30D"


class MessageCondition(BaseCondition, frozen=True, kw_only=True, tag="message"):
    """Met once a message has come whose key or business date names the run's date. The run gets its variables."""

    message: Annotated[str, Meta(description="The message's name")]
    key: Annotated[str, Meta(description="The message's key. It may hold ${...}, as in ${run.business_date}")] = ""


# Each has a class in services/conditions.
Condition = SqlCondition | FtpFileCondition | LocalFileCondition | JobCondition | MessageCondition


def with_after(after: Iterable[str], conditions: Mapping[str, Condition]) -> dict[str, Condition]:
    """Each entry of `after` is a condition that is named after its job."""
    return {**{name: AfterCondition(job=name) for name in after}, **conditions}
