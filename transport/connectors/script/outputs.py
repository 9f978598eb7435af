"""Reads the variables that a script wrote to $BATONFLOW_OUTPUT."""

import os
from pathlib import Path

from engine.typed_text import typed_from_text
from schemas.errors import BadInput
from schemas.limits import MAX_RESULT_BYTES, MIB
from schemas.values import Variables, decode_json, normalise
from transport.connectors.base import TaskFailed


def read_outputs(path: str, encoding: str, *, trim: bool) -> Variables | None:
    """`trim` drops the spaces that Cmd's `echo a=1 > file` leaves at the end of a line."""
    if not os.path.isfile(path):
        return None
    try:
        if os.path.getsize(path) > MAX_RESULT_BYTES:
            raise BadInput(f"it is larger than {MAX_RESULT_BYTES // MIB} MiB")
        text = Path(path).read_bytes().decode(encoding).removeprefix("\ufeff")
        outputs: Variables = normalise(decode_json(text)) if text.lstrip().startswith("{") else _read_lines(text, trim)
    except UnicodeError:
        cause = f"it is not {encoding} text. Set the node's input 'encoding'"
    except (BadInput, OSError) as error:
        cause = str(error)
    else:
        return outputs
    raise TaskFailed(f"the script ended well, but $BATONFLOW_OUTPUT cannot be read: {cause}", "bad_output")


def _read_lines(text: str, trim: bool) -> Variables:
    outputs = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        name, equals, value = (line.rstrip() if trim else line.removesuffix("\r")).partition("=")
        if not equals or len(name.split()) != 1:
            raise BadInput(f"line {number} is not name=value. For text of several lines, write one JSON object")
        outputs[name.strip()] = typed_from_text(value.lstrip() if name.endswith(" ") else value)
    return outputs
