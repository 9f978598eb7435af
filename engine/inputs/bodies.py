"""Request bodies that are written as text. Each value is escaped for the body's type, and for where it lands."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote_plus

from batonflow.engine.charsets import charset_to_write
from batonflow.engine.expressions import compile_text, split_text
from batonflow.engine.expressions.coercion import Raw, join_texts, to_text
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.inputs.conversion import Parts
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text

Escape = Callable[[str], str]

_HOLE = "\0"  # stands for an expression; XML cannot hold it
_STARTS_AS_MARKUP = re.compile(r"<[\w?!]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_WORD = re.compile(r"[\w.:+-]*")
_MARKUP = re.compile(
    r"""(?P<cdata><!\[CDATA\[.*?(?:\]\]>|\Z)) | (?P<comment><!--.*?(?:-->|\Z))
    | (?P<tag><(?:"[^"]*+"|'[^']*+'|[^>])*+>?) | (?P<text>[^<]+)""",
    re.DOTALL | re.VERBOSE,
)
_IN_TAG = re.compile(r"""("[^"]*+"|'[^']*+')|[^"']+|.""", re.DOTALL)
_HTML = re.compile(
    r"(?P<code><(?P<name>script|style)\b.*?(?:</(?P=name)|\Z)) |" + _MARKUP.pattern, _MARKUP.flags | re.IGNORECASE
)
# A parser turns a plain carriage return into a line feed and, in an attribute, any white space into a blank.
_TEXT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_ATTRIBUTE_ESCAPES = _TEXT_ESCAPES | str.maketrans({'"': "&quot;", "'": "&#39;", "\n": "&#10;", "\t": "&#9;"})
_CDATA_BREAK = "]]><![CDATA["
_CSV_SPECIAL = re.compile(r'[",;\r\n]')
_CSV_BOUNDS = ",;\r\n"


def compile_body(text: str, headers: Evaluate) -> Evaluate:
    """For a body that is not JSON. A lone expression is the whole body, so it goes as it is."""
    parts, as_written = split_text(text), compile_text(text)
    if len(parts) == 1:
        return as_written
    skeleton = "".join(part if isinstance(part, str) else _HOLE for part in parts)
    by_type: dict[str, list[Escape] | None] = {}

    def evaluate(scope: Scope) -> Any:
        content_type = as_text({name.lower(): value for name, value in headers(scope).items()}.get("content-type"))
        if content_type not in by_type:
            by_type.clear()  # most nodes have one type, and none may fill the memory
            by_type[content_type] = _escapes(content_type, skeleton)
        escapes = by_type[content_type]
        return as_written(scope) if escapes is None else join_texts(_pieces(parts, iter(escapes), scope))

    return evaluate


def _pieces(parts: Parts, escapes: Iterator[Escape], scope: Scope) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part
            continue
        value, escape = part(scope), next(escapes)
        if isinstance(value, list | dict):
            raise Fault(
                say(
                    "{value} cannot be part of the body's text. Use join(), or name one of its values",
                    value=describe(value),
                )
            )
        yield value if isinstance(value, Raw) else escape(to_text(value))


def _escapes(content_type: str, skeleton: str) -> list[Escape] | None:
    """One for each expression, or None if the type has no structure that we know."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type.endswith(("/xml", "+xml", "/html")) or (not media_type and _STARTS_AS_MARKUP.match(skeleton)):
        return list(_markup_escapes(skeleton, html=media_type.endswith("/html")))
    if media_type == "application/x-www-form-urlencoded":
        return [_form_escape(charset_to_write(content_type))] * skeleton.count(_HOLE)
    if media_type.endswith("/csv"):
        return list(_csv_escapes(skeleton))
    return None


def _markup_escapes(skeleton: str, *, html: bool) -> Iterator[Escape]:
    by_place = {"text": _in_text, "cdata": _in_cdata, "comment": _in_comment, "code": _as_word}
    for token in (_HTML if html else _MARKUP).finditer(skeleton):
        if token.lastgroup == "tag":
            for piece in _IN_TAG.finditer(token[0]):
                yield from [_in_attribute if piece[1] else _as_word] * piece[0].count(_HOLE)
        else:
            yield from [by_place[str(token.lastgroup)]] * token[0].count(_HOLE)


def _checked(text: str) -> str:
    if character := _NOT_IN_XML.search(text):
        raise Fault(
            say(
                "a value holds the character U+{character}, which XML cannot carry",
                character=format(ord(character[0]), "04X"),
            )
        )
    return text


def _in_text(text: str) -> str:
    return _checked(text).translate(_TEXT_ESCAPES)


def _in_attribute(text: str) -> str:
    return _checked(text).translate(_ATTRIBUTE_ESCAPES)


def _in_comment(text: str) -> str:
    return re.sub(r"^-|-(?=-|\Z)", "&#45;", _in_text(text))


def _in_cdata(text: str) -> str:
    """Only ]]> ends the section, but the text on either side could supply a part of it."""
    text = _checked(text).replace("]]>", f"]]{_CDATA_BREAK}>").replace("\r", "]]>&#13;<![CDATA[")
    return _CDATA_BREAK * text.startswith((">", "]>")) + text + _CDATA_BREAK * (text[-1:] in ("", "]"))


def _as_word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise Fault(
            say(
                "{text} cannot be escaped inside a tag, script or style. Put an attribute's value in quotes, "
                "or write ${raw(...)} for a value that is markup",
                text=describe(text),
            )
        )
    return text


def _form_escape(charset: str) -> Escape:
    def escape(text: str) -> str:
        try:
            return quote_plus(text, encoding=charset, errors="strict")
        except (LookupError, ValueError):
            raise Fault(say("a value cannot be written in the charset {charset}", charset=charset)) from None

    return escape


def _csv_escapes(skeleton: str) -> Iterator[Escape]:
    for hole in re.finditer(_HOLE, skeleton):
        before, after = skeleton[: hole.start()][-1:], skeleton[hole.end() :][:1]
        if skeleton.count('"', 0, hole.start()) % 2:
            yield _in_csv_quotes
        else:
            is_field = before in _CSV_BOUNDS and after in _CSV_BOUNDS
            yield _as_csv_field if is_field and (before + after).strip() else _in_csv_line


def _in_csv_quotes(text: str) -> str:
    return text.replace('"', '""')


def _as_csv_field(text: str) -> str:
    return f'"{_in_csv_quotes(text)}"' if _CSV_SPECIAL.search(text) else text


def _in_csv_line(text: str) -> str:
    if _CSV_SPECIAL.search(text):
        raise Fault(
            say(
                "{text} would be several fields. Put the field in quotes, or write ${raw(...)} for a value that is CSV",
                text=describe(text),
            )
        )
    return text
