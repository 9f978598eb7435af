"""Read a MySQL or MariaDB script as the mysql client does. A routine needs no DELIMITER around it."""

import functools
import re

from batonflow.engine.sql.scripts import LOAD_ADVICE, Script, Unrunnable
from batonflow.schemas.errors import BadInput

_COMMENT = r"--(?=\s|\Z)[^\n]*|\#[^\n]*|/\*(?!M?!(?!999999)).*?\*/"
# Before a statement, -- needs no space after it.
_BETWEEN = re.compile(rf"(?:\s+|--[^\n]*|{_COMMENT})*+", re.DOTALL)
_DELIMITER = re.compile(r"""delimiter(?:[ \t]+|(?=;))(["'`]?)(\S+)\1(.*)""", re.IGNORECASE)
_USE = re.compile(r"use[ \t]+(?:\w+|`[^`\n]+`)(?=[ \t]*\r?$)", re.IGNORECASE | re.MULTILINE)
_SOURCE = re.compile(r"\s*source\s+\S+\.sql\b")
_LOAD_LOCAL = re.compile(r"\s*load\s+(?:data|xml)\s+(?:\w+\s+)?local\b")
_DEFINES = (
    r"(?:or\s+replace\s+)?(?:definer\s*=\s*[^\s@]+(?:\s*@\s*\S+)?\s+)?(?:aggregate\s+)?"
    r"(?:procedure|function|trigger|event|package)\b"
)
_COMPOUND = re.compile(
    rf"\s*(?:(?:create|alter)\s+{_DEFINES}|(?:\w+\s*:\s*)?(?:begin\s+not\s+atomic|if|case|while|loop|repeat|for)\b)"
)
_NEXT_ROUTINE = re.compile(rf";\s*(?:create\s+{_DEFINES}|begin\s+not\s+atomic\b)")
_CLOSING = re.compile(r";\s*(?:end|until)\b")


@functools.lru_cache(maxsize=16)
def _tokens(delimiter: str) -> re.Pattern[str]:
    return re.compile(
        rf"""(?P<end>{re.escape(delimiter)}|\\[gG])
          | (?P<comment>{_COMMENT})
          | (?P<string>'(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.|"")*+")
          | (?P<name>`(?:[^`]|``)*+`)
          | (?P<opens>/\*M?!\d*) | (?P<closes>\*/)
          | (?P<unclosed>['"`]|/\*)
          | \\[^N]""",
        re.VERBOSE | re.DOTALL,
    )


def read_mysql(text: str) -> Script:
    script, delimiter, position = Script(text), ";", 0
    while position < len(text):
        start = _BETWEEN.match(text, position).end()  # type: ignore[union-attr]
        script.hide(position, start)
        if command := _DELIMITER.match(text, start):
            if not _BETWEEN.fullmatch(command[3]):
                raise BadInput(f"line {script.line(start)} of the SQL must end after DELIMITER and its characters")
            delimiter, position = command[2], command.end()
            script.hide(start, position)
        elif command := _USE.match(text, start):
            position = command.end()
            script.spans.append((start, position))
        else:
            end, position = _read_to_delimiter(script, start, delimiter)
            if delimiter == ";" and _COMPOUND.match(script.code(start, end)):
                end, position = _read_to_end_of_routine(script, end, position)
            _split(script, start, end)
    return script


def _read_to_delimiter(script: Script, position: int, delimiter: str) -> tuple[int, int]:
    """Where the delimiter starts and ends. What a /*! comment holds is code, since the server runs it."""
    in_code_comment = False
    while token := _tokens(delimiter).search(script.text, position):
        position = token.end()
        if token["end"]:
            return token.span()
        if token["unclosed"]:
            raise script.unclosed(token.start())
        if token["closes"] and not in_code_comment:
            position -= 1  # as in select */* all */
        elif token.lastgroup is None:
            raise BadInput(f"line {script.line(token.start())} of the SQL has {token[0]}, which only a client knows")
        else:
            in_code_comment = bool(token["opens"]) or (in_code_comment and not token["closes"])
            script.hide(*token.span(), "'" if token["string"] else '"' if token["name"] else " ")
    return len(script.text), len(script.text)


def _read_to_end_of_routine(script: Script, end: int, position: int) -> tuple[int, int]:
    """With no DELIMITER to say so, a routine may run on as far as the next one."""
    text = script.text
    while position < len(text):
        following = _BETWEEN.match(text, position).end()  # type: ignore[union-attr]
        if _DELIMITER.match(text, following) or text[end] != ";":
            break
        script.hide(position, following)
        after = _read_to_delimiter(script, following, ";")
        if _NEXT_ROUTINE.match(script.code(end, after[0])):
            break
        end, position = after
    return end, position


def _split(script: Script, start: int, end: int) -> None:
    """The client sends all up to the delimiter at once, and the server parts it at semicolons."""
    code, taken = script.code(start, end), 0
    while taken < len(code):
        last = taken
        if _COMPOUND.match(code, taken):
            following = _NEXT_ROUTINE.search(code, taken)
            closings = list(_CLOSING.finditer(code, taken, following.start() if following else len(code)))
            last = closings[-1].end() if closings else taken
        stop = code.find(";", last)
        # A dump closes a /*! comment after the routine's last semicolon.
        if stop < 0 or (not code[stop + 1 :].strip() and "*/" in script.text[start + stop : end]):
            stop = len(code)
        if _LOAD_LOCAL.match(code, taken):
            raise Unrunnable(
                f"line {script.line(start + stop)} of the SQL has LOAD DATA LOCAL, which passes over bad rows "
                f"with only a warning, so a node does not run it. {LOAD_ADVICE}"
            )
        if _SOURCE.match(code, taken):
            raise Unrunnable(f"line {script.line(start + taken)} of the SQL has SOURCE. Paste in that file's text")
        script.spans.append((start + taken, start + stop))
        taken = stop + 1
