"""Drops the indent and line break of lines that hold only tags, and obeys <#t>, <#lt>, <#rt> and <#nt>."""

from dataclasses import dataclass, field

from batonflow.engine.templates.markup import Token

_BLANKS = " \t\r\n\f\v"
_DEFINITIONS = ("macro", "function", "assign", "local", "global")
_SILENT = (*_DEFINITIONS, "setting", "comment")


@dataclass(slots=True)
class _Line:
    first: Token | None  # the texts in which it starts and ends, if it does not start or end in a tag
    last: Token | None = None
    inner: list[Token] = field(default_factory=list)


def strip_white_space(tokens: list[Token]) -> None:
    if len(tokens) == 1:
        return
    _drop_blanks_between_definitions(tokens)
    lines = _lines(tokens)
    cuts = [(line, *_cuts(line)) for line in lines if line.inner or line is lines[-1]]
    for line, drops_indent, _ in cuts:
        if line.first and drops_indent:
            rest, line_break, start = line.first.text.rpartition("\n")
            line.first.text = rest + line_break + start.lstrip(_BLANKS)
    for line, _, drops_ending in cuts:
        if line.last and drops_ending:
            end, line_break, rest = line.last.text.partition("\n")
            line.last.text = end.rstrip(_BLANKS) + rest


def _drop_blanks_between_definitions(tokens: list[Token]) -> None:
    for index, token in enumerate(tokens):
        if token.kind != "text" or token.text.strip(_BLANKS):
            continue
        before, after = tokens[max(index - 1, 0) : index], tokens[index + 1 : index + 2]
        if all(it.kind.lstrip("/") in _SILENT and not it.has_body for it in before) and all(
            it.kind in _SILENT for it in after
        ):
            token.text = ""


def _lines(tokens: list[Token]) -> list[_Line]:
    lines = [_Line(None)]
    for index, token in enumerate(tokens):
        if token.kind == "text" and (index == 0 or "\n" in token.text):
            lines[-1].last = token
            lines.append(_Line(token))
        else:
            lines[-1].inner.append(token)
            if token.spans_lines:
                lines.append(_Line(None, inner=[token]))
    return lines


def _cuts(line: _Line) -> tuple[bool, bool]:
    """Whether to drop the line's indent, and its ending."""
    start = line.first.text.rpartition("\n")[2] if line.first else ""
    end = line.last.text.partition("\n")[0] if line.last else ""
    kinds = {token.kind for token in line.inner}
    if "nt" in kinds:
        return False, False
    is_blank = not start.strip(_BLANKS), not end.strip(_BLANKS)
    drops_indent = is_blank[0] and not _prints(line.inner, is_blank[1], forwards=True)
    drops_ending = is_blank[1] and not _prints(line.inner[::-1], is_blank[0], forwards=False)
    return drops_indent or bool(kinds & {"t", "lt"}), drops_ending or bool(kinds & {"t", "rt"})


def _prints(tokens: list[Token], rest_is_blank: bool, *, forwards: bool) -> bool:
    """Whether the line prints anything, seen from one end. What lies inside a definition does not count."""
    depth = 0
    for token in tokens:
        if token.kind.lstrip("/") in _DEFINITIONS and (token.has_body or token.kind.startswith("/")):
            depth = max(depth + (1 if token.has_body == forwards else -1), 0)
        elif not depth and (token.kind == "${" or (token.kind == "text" and token.text)):
            return True
    return not depth and not rest_is_blank
