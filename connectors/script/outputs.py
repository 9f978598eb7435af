"""Reads the variables that a script wrote to $BATONFLOW_OUTPUT, or set through Groovy's `execution`."""

import codecs
import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from batonflow.connectors.base import TaskFailed
from batonflow.engine.typed_text import typed_from_text
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_RESULT_BYTES, MIB
from batonflow.schemas.values import Variables, decode_json, normalise

EXECUTION_SUFFIX = "_execution"  # the Groovy launcher adds it to the output file's path


def read_outputs(path: str, encoding: str, texts: Collection[str], *, trim: bool) -> Variables | None:
    """`texts` are the names declared as text. `trim` drops the spaces that Cmd's `echo a=1 > file` leaves."""
    if not os.path.isfile(path):
        return None
    with _reading("$BATONFLOW_OUTPUT"):
        content = _content(path)
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # from Windows PowerShell's >>
            encoding = "utf-16"
        elif content.startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        try:
            text = content.decode(encoding)
        except UnicodeError:
            raise BadInput(f"it is not {encoding} text. Set the node's input 'encoding'") from None
        if "\0" in text:
            raise BadInput("it holds a NUL, as when UTF-16 is added to other text. Write every line in the same way")
        return _normalised(decode_json(text) if text.lstrip().startswith("{") else _read_lines(text, texts, trim))


def read_execution(output_path: str) -> tuple[Variables, Variables]:
    """The variables and the locals."""
    if not os.path.isfile(path := output_path + EXECUTION_SUFFIX):
        return {}, {}
    with _reading("what it set"):
        variables, local = decode_json(_content(path))
        return _normalised(variables), _normalised(local)


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, OSError) as error:
        raise TaskFailed(f"the script ended well, but {what} cannot be read: {error}", "bad_output") from None


def _content(path: str) -> bytes:
    if os.path.getsize(path) > MAX_RESULT_BYTES:
        raise BadInput(f"it is larger than {MAX_RESULT_BYTES // MIB} MiB")
    return Path(path).read_bytes()


def _normalised(variables: Variables) -> Variables:
    for name, value in variables.items():
        try:
            variables[name] = normalise(value, depth=1)
        except BadInput as error:
            raise BadInput(f"the variable '{name}' cannot be kept: {error}") from None
    return variables


def _read_lines(text: str, texts: Collection[str], trim: bool) -> Variables:
    outputs = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        name, equals, value = (line.rstrip() if trim else line.removesuffix("\r")).partition("=")
        if not equals or len(name.split()) != 1:
            raise BadInput(f"line {number} is not name=value. For text of several lines, write one JSON object")
        value = value.lstrip() if name.endswith(" ") else value
        outputs[name.strip()] = value if name.strip() in texts else typed_from_text(value)
    return outputs
