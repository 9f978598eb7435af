"""A difference between definitions, in words."""

from collections.abc import Iterable, Iterator

from batonflow.schemas.differences import Difference, FieldChange
from batonflow.schemas.values import encode_json

_INDENT = "    "
_VERBS = {"create": "add", "update": "change", "delete": "remove"}


def in_words(difference: Difference, *, whole: bool = False) -> Iterator[str]:
    """A heading, and for an update, or with `whole` for a creation too, the lines that say what changes."""
    yield f"{difference.action} {difference.kind} {difference.name}"
    if difference.action == "update" or (whole and difference.action == "create"):
        yield from _indented(details(difference))


def details(difference: Difference) -> Iterator[str]:
    yield from _fields(difference.fields)
    for element in difference.elements:
        title = element.name if element.type == "sequenceFlow" else element.id
        name = f' "{element.name}"' if element.name not in ("", title) else ""
        yield f"{_VERBS[element.action]} {element.type} {title}{name}"
        if element.action != "delete":
            in_title = ("name", "sourceRef", "targetRef") if element.action == "create" else ()
            yield from _indented(_fields(each for each in element.fields if each.field not in in_title))
    if difference.kind == "flow" and not difference.elements:
        yield "nothing differs but layout or formatting"


def _fields(changes: Iterable[FieldChange]) -> Iterator[str]:
    for change in changes:
        if change.lines:
            yield from (f"{change.field}:", *change.lines)
        else:
            sides = ("(not set)" if it is None else encode_json(it).decode() for it in (change.before, change.after))
            yield f"{change.field}: {' -> '.join(sides)}"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (_INDENT + line for line in lines)
