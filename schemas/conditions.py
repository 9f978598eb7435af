"""Conditions: what must hold before a run starts."""

import msgspec


class BaseCondition(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="type"):
    every: str = "PT30S"
    give_up_after: str = "PT24H"


class SqlCondition(BaseCondition, frozen=True, kw_only=True, tag="sql"):
    connection: str
    sql: str


class FtpFileCondition(BaseCondition, frozen=True, kw_only=True, tag="ftp_file"):
    connection: str
    path: str


class LocalFileCondition(BaseCondition, frozen=True, kw_only=True, tag="local_file"):
    path: str


class JobCondition(BaseCondition, frozen=True, kw_only=True, tag="job"):
    job: str


Condition = SqlCondition | FtpFileCondition | LocalFileCondition | JobCondition
