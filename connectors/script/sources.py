"""Turns a script, however it was saved, into the bytes that its interpreter reads rightly."""

import codecs
import contextlib
import re
import shlex
import textwrap
from pathlib import Path
from typing import Any

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.interpreters import Interpreter
from batonflow.schemas.limits import MIB

# In the file that is being run, each of these is the same as $0.
_OWN_PATH = re.compile(rb"\$BASH_SOURCE\b|(?<=\$\{)BASH_SOURCE(?:\[(?:0|-1)])?(?![\w\[])")


def inline_content(source: str, interpreter: Interpreter, encoding: str) -> bytes:
    source = source.removeprefix("\ufeff").replace("\r\n" if "\n" in source else "\r", "\n")
    if interpreter.language == "python" and source.lstrip("\n")[0] in " \t":  # indented along with its XML
        source = textwrap.dedent(source)
    try:
        if interpreter.language == "cmd":
            return f"{source}\n".replace("\n", "\r\n").encode(encoding)
        # Without the mark, Windows PowerShell reads the host's code page.
        return source.encode("utf-8-sig" if interpreter.is_powershell else "utf-8")
    except UnicodeError:
        raise TaskFailed(f"the script has characters that {encoding} lacks", "bad_input") from None


def read_script(task: Task[Any], file: Path) -> bytes:
    """Its first MiB, unless it is all text: an installer may have a large archive at its end."""
    try:
        task.check_path(file)
        with task.open_to_send(str(file)) as script:
            start = script.read(MIB)
            return start if b"\0" in start else start + script.read()
    except (OSError, ValueError) as error:
        raise TaskFailed(f"cannot read the script {file}: {getattr(error, 'strerror', error)}", "bad_input") from None


def clean_copy(file: Path, content: bytes, interpreter: Interpreter, encoding: str) -> bytes | None:
    """What must be run instead of a file that was saved on Windows. To a shell script, it is still that file."""
    if interpreter.language == "groovy":
        return _in_utf8(file, content, encoding)
    line_end = b"\r\n" if b"\n" in content else b"\r"
    if not interpreter.is_shell or b"\0" in content or not (content.startswith(codecs.BOM_UTF8) or line_end in content):
        return None
    clean = content.removeprefix(codecs.BOM_UTF8).replace(line_end, b"\n")
    clean = _OWN_PATH.sub(lambda found: b"${0}" if found[0].startswith(b"$") else b"0", clean)
    if interpreter.language == "bash":  # on the first line, to keep the numbers of the others
        return f"BASH_ARGV0={shlex.quote(str(file))}; ".encode(errors="surrogateescape") + clean
    return clean


def _in_utf8(file: Path, content: bytes, encoding: str) -> bytes | None:
    """Groovy would replace other bytes without a word."""
    for candidate in ("utf-8-sig", encoding):
        with contextlib.suppress(UnicodeError):
            clean = content.decode(candidate).encode()
            return None if clean == content else clean
    raise TaskFailed(f"{file} is not {encoding} text. Save it as UTF-8, or set the input 'encoding'", "bad_input")


def refuse_if_misread(file: Path, content: bytes, interpreter: Interpreter) -> None:
    if Path(interpreter.command[0]).stem.lower() != "powershell" or content.isascii():
        return
    with contextlib.suppress(UnicodeError):
        if not content.decode().startswith("\ufeff"):
            raise TaskFailed(
                f"Windows PowerShell would read {file} in the host's code page, and it is UTF-8. "
                'Save it as "UTF-8 with BOM"',
                "bad_input",
            )
