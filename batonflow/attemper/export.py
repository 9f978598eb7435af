"""Reads Attemper's export zip. Nothing in it is ever written to disk."""

import codecs
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from batonflow.schemas.attemper import Moment
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.limits import MIB

T = TypeVar("T")

MAX_BYTES = 12 * MIB  # packed or unpacked; it is what one apply carries
MAX_FILES = 10_000
_DIAGRAM = ".bpmn20.xml"
_CLIMBS_OUT = re.compile(r"^(?:/|[A-Za-z]:)|(?:^|/)\.\.(?:/|$)")


class _Record(msgspec.Struct, rename="camel"):
    pass


class Arg(_Record):
    arg_name: str
    arg_type: int = 0
    arg_value: str | None = None
    generic_type: int | None = None
    attribute: str | None = None
    remark: str | None = None


class ConditionContent(_Record):
    db_name: str | None = None
    sql: str | None = None
    prefix: str | None = None
    file_path: str | None = None
    file_name: str | None = None


class ConditionEntry(_Record):
    condition_name: str
    condition_type: int
    content: str = "{}"


class TriggerEntry(_Record):
    trigger_name: str | None = None
    trigger_type: str | None = None
    start_time: Moment | None = None
    end_time: int | None = None
    calendar_names: list[str] | None = None
    misfire_instruction: int | None = None
    time_zone_id: str | None = None
    expression: str | None = None
    start_time_of_day: str | None = None
    end_time_of_day: str | None = None
    time_unit: str | None = None
    repeat_interval: int | None = None
    repeat_count: int | None = None
    days_of_week: str | None = None
    reversed: bool | None = None
    inner_offset: int | None = None
    outer_offset: int | None = None
    preserve_day_light: bool | None = None
    skip_day_if_no_hour: bool | None = None


class Triggers(_Record):
    cron_triggers: list[TriggerEntry] | None = None
    calendar_offset_triggers: list[TriggerEntry] | None = None
    daily_time_interval_triggers: list[TriggerEntry] | None = None
    calendar_interval_triggers: list[TriggerEntry] | None = None

    def each(self) -> list[tuple[str, TriggerEntry]]:
        return [(kind, entry) for kind in self.__struct_fields__ for entry in getattr(self, kind) or ()]


class JobFields(_Record):
    job_name: str
    display_name: str | None = None
    remark: str | None = None
    status: int | None = None
    concurrent: bool | None = None
    once: bool | None = None


class JobEntry(_Record):
    job: JobFields
    args: list[str] | None = None
    conditions: list[str] | None = None
    trigger: Triggers | None = None


class Export(NamedTuple):
    jobs: list[JobEntry]
    args: list[Arg]
    conditions: list[ConditionEntry]
    diagrams: dict[str, bytes]  # by job


def read_export(path: Path) -> Export:
    try:
        files = _unpack(path)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError) as error:
        raise BadInput(f"{path} is damaged, or is not a zip ({error}). Export it again") from None
    if "job.json" not in files:
        raise BadInput(f"{path} has no job.json, so it is not an export of Attemper's jobs")
    return Export(
        decoded("job.json", files["job.json"], list[JobEntry]),
        decoded("arg.json", files.get("arg.json", b"[]"), list[Arg]),
        decoded("condition.json", files.get("condition.json", b"[]"), list[ConditionEntry]),
        {name.removesuffix(_DIAGRAM): data for name, data in files.items() if name.endswith(_DIAGRAM)},
    )


def decoded(name: str, data: bytes, shape: type[T]) -> T:
    try:
        document: Any = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))
        return msgspec.convert(document, shape, strict=False)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not the UTF-8 JSON that Attemper writes: {error}") from None


def _unpack(path: Path) -> dict[str, bytes]:
    """By bare name, since a zip that was unpacked and packed again has a folder round its files."""
    too_large = TooLarge(f"{path} is over {MAX_BYTES // MIB} MiB or {MAX_FILES:,} files. Export fewer jobs at a time")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    files: dict[str, bytes] = {}
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise too_large
        for entry in entries:
            whole = entry.filename.replace("\\", "/")
            name = whole.rpartition("/")[2]
            if _CLIMBS_OUT.search(whole):
                raise BadInput(f"{path} holds {whole[:200]!r}, a path that leads out of it. Export it again")
            if not name or name.startswith("."):
                continue
            if name in files:
                raise BadInput(f"{path} holds {name[:200]} twice. Import one export at a time")
            # The other methods unpack a whole block at once, whatever size the entry claims.
            if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadInput(f"{path} is encrypted or packed in an unusual way. Use the zip that Attemper made")
            with archive.open(entry) as stream:
                files[name] = stream.read(entry.file_size + 1)
    return files
