"""How a message finds its partition."""

import zlib
from typing import Any, ClassVar

import msgspec


def partition_of_run(run_id: str) -> int:
    return int(run_id[-2:], 16)


def partition_of_text(text: str, partitions: int) -> int:
    return zlib.crc32(text.encode()) % partitions


class Message(msgspec.Struct, omit_defaults=True, gc=False, tag_field="kind"):
    """Any message may arrive twice, late or out of order. Each kind is listed in `AnyMessage`."""

    reply_type: ClassVar[Any] = Any

    def partition(self, partitions: int) -> int:
        raise NotImplementedError


class RunMessage(Message):
    run_id: str

    def partition(self, partitions: int) -> int:
        return partition_of_run(self.run_id) % partitions


class JobMessage(Message):
    """For the partition that holds the job's triggers and admission."""

    tenant: str
    job: str

    def partition(self, partitions: int) -> int:
        return partition_of_text(f"{self.tenant}/{self.job}", partitions)
