"""YAML as a tree of text with line numbers. No type is guessed here, so `no`, `15:30` and `000001` stay as typed."""

import re
from dataclasses import dataclass, field

import yaml

from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.limits import MAX_VALUE_DEPTH

MAX_REPEATED_SIZE = 4_000_000  # characters that aliases may add to one file

_SIZE_OF_A_NODE = 16
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = (None, *(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")))
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_QUOTE = "Put quotes around a value that starts with * & ! @ ` % { or [, or that holds a colon and a space"
_BACKSLASH = "Between double quotes a backslash starts an escape, so put a Windows path in single quotes"
_INSIDE_BRACES = "Inside {...} or [...], put quotes around a value that holds a comma or ${...}"
_SEARCHED_BYTES = 2000  # of a line, since the search for a slip is quadratic
_SLIPS = {
    "^ *\t": "Indent with spaces, not tabs",
    "^```": "Remove the ``` lines",
    "(^ *|:)[\u00a0\u3000]": "Here or just above is a no-break or full-width space. Type a plain one",
    "^ *\\w+\uff1a": "Here or just above is a full-width colon. Type a plain one, and a space",
    r'"[^"\n]*\\[^"\\nt]': _BACKSLASH,
    r"(?<!\$)[{\[].*\$\{": _INSIDE_BRACES,
}
# What "C:\temp" and "D:\new" come to, once YAML has read their escapes.
MANGLED_PATH = re.compile(r"[A-Za-z]:[\x00-\x1f\x85\xa0\u2028\u2029]\S")


@dataclass(slots=True)
class Node:
    """A scalar, list or map, with the line that it starts on."""

    value: "str | list[Node] | dict[str, Node]"
    line: int
    quoted: bool = False
    size: int = _SIZE_OF_A_NODE  # with aliases written out
    height: int = 1
    key_lines: dict[str, int] = field(default_factory=dict)
    file: str = ""  # for a tree that is made of several files
    folded: bool = False  # YAML has joined its lines into one, without being asked to with >

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.value in _NULLS


def _refusal(line: int, cause: str, remedy: str = "") -> BadInput:
    return BadInput(cause, [Problem(cause, remedy, line=line)])


def parse_yaml(data: bytes, file: str = "") -> Node:
    """Raises BadInput with one problem. It never quotes the file, which may hold a password."""
    try:
        return _Parser(data, file).document()
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise _refusal(line, "this is not UTF-8 text, or has a control character", "Save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _refusal(line, f"this is not valid YAML: {error.problem}", _remedy(data, line)) from None


def _remedy(data: bytes, line: int) -> str:
    lines = data.splitlines()[max(line - 2, 0) : line]
    nearby = b"\n".join(each[:_SEARCHED_BYTES] for each in lines).decode(errors="replace")
    found = (remedy for pattern, remedy in _SLIPS.items() if re.search(pattern, nearby, re.MULTILINE))
    return next(found, f"Check its indent. {_QUOTE}")


class _Parser:
    def __init__(self, data: bytes, file: str) -> None:
        self._file = file
        self._events = iter(yaml.CBaseLoader(data).get_event, None)
        self._anchors: dict[str, Node] = {}
        self._repeated = 0

    def document(self) -> Node:
        documents = [self._node(next(self._events), 0) for e in self._events if isinstance(e, yaml.DocumentStartEvent)]
        documents = [document for document in documents if not document.is_null]
        if len(documents) > 1:
            raise _refusal(documents[1].line, "the file holds several documents", "Remove the ---, or use two files")
        return documents[0] if documents else Node("", 1)

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, line, depth)
        tag = getattr(event, "tag", None)
        if tag not in _PLAIN_TAGS + _TEXT_TAGS:
            raise _refusal(line, "YAML tags are not supported", _QUOTE)
        if depth >= MAX_VALUE_DEPTH:
            raise _refusal(line, f"it is nested more than {MAX_VALUE_DEPTH} levels deep")
        if isinstance(event, yaml.ScalarEvent):
            if event.anchor and not event.value and not event.style:
                raise _refusal(line, "an anchor has no value", _QUOTE)
            if event.style == '"' and tag is None and MANGLED_PATH.match(event.value):
                raise _refusal(line, "a backslash here is read as an escape", _BACKSLASH)
            node = Node(event.value, line, bool(event.style) or tag in _TEXT_TAGS, _SIZE_OF_A_NODE + len(event.value))
            node.folded = event.style not in ("|", ">") and event.end_mark is not None and event.end_mark.line >= line
        else:
            children = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                children.append(self._node(inner, depth + 1))
            is_map = isinstance(event, yaml.MappingStartEvent)
            node = (
                _mapping(children, line, bool(getattr(event, "flow_style", False))) if is_map else Node(children, line)
            )
            node.size += sum(child.size for child in children)
            node.height += max((child.height for child in children), default=0)
        node.file = self._file
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: yaml.AliasEvent, line: int, depth: int) -> Node:
        node = self._anchors.get(event.anchor or "")
        if node is None:
            raise _refusal(line, "an alias names no earlier anchor", _QUOTE)
        self._repeated += node.size
        if self._repeated > MAX_REPEATED_SIZE or depth + node.height > MAX_VALUE_DEPTH:
            raise _refusal(line, "its aliases repeat too much", "Write the values out")
        return node


def _mapping(children: list[Node], line: int, in_braces: bool) -> Node:
    entries: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    lines: dict[str, int] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise _refusal(key.line, "a key must be text", _QUOTE)
        if in_braces and value.value == "" and not value.quoted:  # {amount: 1,000} has the keys amount and 000
            raise _refusal(key.line, "an entry in {...} has no value", f"{_INSIDE_BRACES}. For no value, write null")
        if key.value in lines:
            raise _refusal(key.line, f"{key.value[:60]!r} is given twice, here and on line {lines[key.value]}")
        lines[key.value] = key.line
        if key.value != "<<" or key.quoted:
            entries[key.value] = value
            continue
        for source in value.value if isinstance(value.value, list) else [value]:
            if not isinstance(source.value, dict):
                raise _refusal(key.line, "<< takes a map, or a list of maps")
            merged.update((name, node) for name, node in source.value.items() if name not in merged)
    return Node(merged | entries, line, key_lines=lines)
