"""What supervisors keep on disk, so that any later executor can take their scripts up.

    .scripts/SERVER/executor             who started these scripts
    .scripts/SERVER/owner                locked by the executor that answers for them now
    .scripts/SERVER/ID/listening         locked while supervisor ID may still be given a script
    .scripts/SERVER/ID/alive             locked while it lives
    .scripts/SERVER/ID/MARKER.attempt    one JSON line for each entry below
    .scripts/SERVER/ID/MARKER.stop       asks it to stop that script
    .scripts/SERVER/results/N.attempt    the result of any other task, which a stopping executor could not report

A newer build reads what an older one wrote, so tags never change and new fields have defaults.
"""

import json
from pathlib import Path
from typing import Any, BinaryIO, Literal, get_args

import msgspec

from batonflow.connectors.file_lock import FileLock

EXECUTOR, OWNER, ALIVE, LISTENING = "executor", "owner", "alive", "listening"
RESULTS = "results"
ATTEMPT_SUFFIX, STOP_SUFFIX = ".attempt", ".stop"


class Began(msgspec.Struct, tag="began"):
    """The first entry, written before the script starts."""

    handover: Any  # the executor's note to its successor


class Printed(msgspec.Struct, tag="printed"):
    """A piece of the log, with its secrets hidden."""

    text: str


class Ended(msgspec.Struct, tag="ended"):
    """The supervisor's last entry."""

    how: Literal["succeeded", "failed", "stopped", "lost"]
    error: str = ""
    code: str = "task_failed"
    values: str = ""  # the result, the outputs and the locals, as a JSON list


class Reported(msgspec.Struct, tag="reported"):
    """The executor's own last entry: the task's result as JSON, once its files are recorded."""

    result: str


Entry = Began | Printed | Ended | Reported
_BY_TAG = {kind.__struct_config__.tag: kind for kind in get_args(Entry)}  # converting to the union is slow


def scratch_name(supervisor: str) -> str:
    """Of the folder, beside its tenant's runs, that holds the sources, inputs and outputs of a supervisor's scripts."""
    return f".scripts-{supervisor}"


def encode_entry(entry: Entry) -> bytes:
    # The standard library, unlike msgspec, carries file names that are not valid Unicode.
    return json.dumps(msgspec.to_builtins(entry)).encode() + b"\n"


def read_entry(file: BinaryIO) -> Entry | None:
    """None if the next one is not whole yet, or a power cut has damaged it."""
    line = file.readline()
    try:
        if line.endswith(b"\n"):
            fields = json.loads(line)
            entry: Entry = msgspec.convert(fields, _BY_TAG[fields["type"]])
            return entry
    except (ValueError, KeyError, TypeError):
        pass
    if line:
        file.seek(-len(line), 1)
    return None


def is_locked(path: Path) -> bool:
    lock = FileLock(path)
    try:
        if not lock.take():
            return True
    except FileNotFoundError:
        return False
    lock.release()
    return False
