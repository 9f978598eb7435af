"""What differs between two diagrams, apart from their layout.

It compares the markup and not the plans, so it works for a draft with errors, and misses nothing that the reader
learns to read later.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from batonflow.engine.bpmn.document import parse
from batonflow.engine.bpmn.events import find_declared
from batonflow.engine.bpmn.names import BATON, BPMN, CAMUNDA, Element, display, split, words
from batonflow.engine.differences import action_of, changed_fields
from batonflow.schemas.differences import ElementChange

_DRAWING = "{http://www.omg.org/spec/BPMN/20100524/DI}BPMNDiagram"
_CONTAINERS = words("definitions collaboration process subProcess transaction adHocSubProcess", BPMN)
_WRAPPERS = {BPMN + "extensionElements", CAMUNDA + "inputOutput"}
_OUTPUTS = (BATON + "output", CAMUNDA + "outputParameter")
# Flows say what the first two say, and an error's code is shown where it is used.
_REDUNDANT = {*words("incoming outgoing error", BPMN), _DRAWING}
_UNSHOWN_ATTRIBUTES = {"id", "{http://www.w3.org/2001/XMLSchema-instance}type"}
# Modellers differ in whether they write these out.
_DEFAULTS = {
    "cancelActivity": "true",
    "isInterrupting": "true",
    "startQuantity": "1",
    "completionQuantity": "1",
    "gatewayDirection": "Unspecified",
    "processType": "None",
    "behavior": "All",
    **dict.fromkeys(words("isSequential isForCompensation triggeredByEvent instantiate isClosed"), "false"),
    **dict.fromkeys(words("parallelMultiple isCollection testBefore"), "false"),
    "textFormat": "text/plain",
}
_LONGEST_LABEL = 200  # a label is repeated in all that lies inside its element


@dataclass
class _Part:
    """An element that stands on its own, with all that is written in it as flat fields."""

    id: str
    type: str
    fields: dict[str, str] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)  # outputs and branches, which are tried in turn
    _uses: dict[str, int] = field(default_factory=dict)

    def add(self, label: str, value: str) -> None:
        self._uses[label] = self._uses.get(label, 0) + 1
        self.fields[label if self._uses[label] == 1 else f"{label} <{self._uses[label]}>"] = value

    def name(self) -> str:
        return " ".join(self.fields.get("name", "").split())

    def ends(self) -> list[str]:
        """Of a sequence flow."""
        return [self.fields.get(end, "").strip() for end in ("sourceRef", "targetRef")]


_Parts = dict[tuple[str, int], _Part]
"""By what identifies each in another version, and a count in case that is not unique."""


def changed_elements(before: bytes | None, after: bytes | None) -> list[ElementChange]:
    """Raises BadInput if either is not BPMN. None stands for no diagram."""
    old, new = (_parts_of(xml) if xml is not None else {} for xml in (before, after))
    changes = []
    for key in new | old:
        was, now = old.get(key), new.get(key)
        part = now or old[key]
        if was and now:
            _note_type_and_order(was, now)
            if was.fields == now.fields:
                continue
        fields = list(changed_fields(was.fields if was else {}, now.fields if now else {}))
        if fields or not (was and now):
            changes.append(
                ElementChange(part.id, _title(part, new if now else old), part.type, action_of(was, now), fields)
            )
    return changes


def _title(part: _Part, parts: _Parts) -> str:
    """A flow is called after its ends, and a modeller's ids mean nothing to people."""
    if part.type != "sequenceFlow":
        return part.name()
    names = ((parts[id, 1].name() if (id, 1) in parts else "") or id for id in part.ends())
    return " → ".join(name[:_LONGEST_LABEL] for name in names)


def _note_type_and_order(was: _Part, now: _Part) -> None:
    if was.type != now.type:
        was.add("type", was.type)
        now.add("type", now.type)
    shared = set(was.order) & set(now.order)
    if [each for each in was.order if each in shared] != [each for each in now.order if each in shared]:
        was.add("order", ", ".join(was.order))
        now.add("order", ", ".join(now.order))


def _parts_of(xml: bytes) -> _Parts:
    root = parse(xml)
    parts: _Parts = {}
    uses: Counter[str] = Counter()
    tags = Counter(child.tag for child in root)
    unnamed = {root.tag, *(tag for tag, count in tags.items() if count == 1)}
    for part in _parts_in(root, find_declared(root).errors, unnamed):
        key = " → ".join(part.ends()) if part.type == "sequenceFlow" else part.id or part.type  # a flow needs no id
        uses[key] += 1
        parts[key, uses[key]] = part
    for (key, _), part in parts.items():
        source = parts.get((part.ends()[0], 1))
        if part.type == "sequenceFlow" and source and source.type == "exclusiveGateway":
            source.order.append(key)
    return parts


def _parts_in(container: Element, errors: Mapping[str, str], unnamed: set[str]) -> Iterator[_Part]:
    """A part says which element it lies inside, unless that one's tag is in `unnamed`."""
    for element in container:
        if _is_part(element) and element.tag not in _REDUNDANT:
            part = _Part(element.get("id", "").strip(), _label(element.tag))
            if container.tag not in unnamed:
                part.add("inside", container.get("id", "").strip()[:_LONGEST_LABEL])
            _read(part, element, "", errors)
            yield part
            if element.tag in _CONTAINERS:
                yield from _parts_in(element, errors, unnamed)


def _is_part(element: Element) -> bool:
    parent = element.getparent()
    if parent is None or parent.tag not in _CONTAINERS:
        return False
    return not element.tag.endswith(("LoopCharacteristics", "}documentation", "}extensionElements"))


def _read(part: _Part, element: Element, path: str, errors: Mapping[str, str]) -> None:
    """`path` is empty for the part's own element."""
    for name in map(str, element.attrib):
        value = element.get(name, "")
        is_in_path = name == "name" and path.endswith(f" {value}")
        if name not in _UNSHOWN_ATTRIBUTES and _DEFAULTS.get(name) != value and not is_in_path:
            part.add(_joined(path, _label(name)), errors.get(value, value) if name == "errorRef" else value)
    text = "".join([element.text or "", *(child.tail or "" for child in element)])
    if text.strip() or (path and not len(element) and element.tag not in _WRAPPERS):
        part.add(path or "text", text)
    for child in element:
        if child.tag in _WRAPPERS and not child.attrib:
            _read(part, child, path, errors)
        elif child.tag not in _REDUNDANT and not _is_part(child):
            label = _joined(path, f"{_label(child.tag)} {child.get('name', '')}".strip())
            if child.tag in _OUTPUTS:
                part.order.append(label)
            _read(part, child, label, errors)


@functools.lru_cache(256)
def _label(name: str) -> str:
    """Another tool's markup keeps its namespace, so that it cannot pass for BPMN's."""
    namespace, local = split(name)
    return (name if display(name) == local and namespace != BPMN else display(name))[-_LONGEST_LABEL:]


def _joined(path: str, label: str) -> str:
    return (f"{path}.{label}" if path else label)[-_LONGEST_LABEL:]
