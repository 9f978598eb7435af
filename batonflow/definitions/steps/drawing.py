"""Writes nested blocks as BPMN with its layout. Flow runs left to right, and each further branch lies lower."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from batonflow.engine.bpmn.names import BATON, BPMN, EVENTS, GATEWAYS, STEPS_NAMESPACE

Markup = list[tuple[str, int]]  # pieces of XML, each with the line of YAML that it comes from

_GAP = 60
_ROW_GAP = 30
_PADDING = 30
_BOUNDARY_SPACING = 70
_LABEL_HEIGHT = 44
_HEAD = f"""<?xml version="1.0" encoding="UTF-8"?>
<definitions xmlns="{BPMN[1:-1]}" xmlns:baton="{BATON[1:-1]}"
    xmlns:bpmndi="http://www.omg.org/spec/BPMN/20100524/DI" xmlns:dc="http://www.omg.org/spec/DD/20100524/DC"
    xmlns:di="http://www.omg.org/spec/DD/20100524/DI" id="steps.definitions" targetNamespace="{STEPS_NAMESPACE}"
    xmlns:steps="{STEPS_NAMESPACE}"{{made_ids}}>
<process id="steps.process" isExecutable="true">"""


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def attributes(values: dict[str, str]) -> str:
    """Those that are not empty."""
    written = ""
    for name, text in values.items():
        if text:
            safe = escaped(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
            written += f' {name}="{safe}"'
    return written


class Sheet:
    """The diagram so far."""

    def __init__(self) -> None:
        self.process: Markup = []
        self.layout: list[str] = []
        self.made_ids: list[str] = []  # of the steps that were given none
        self._declared: dict[str, str] = {}

    def declare(self, tag: str, id: str, settings: dict[str, str]) -> str:
        """An error or a message, which stands beside the process. Returns its id."""
        self._declared[id] = f"<{tag}{attributes({'id': id, **settings})}/>"
        return id

    def finished(self) -> tuple[bytes, list[int]]:
        """The XML, and for each of its lines up to the end of the process, the line of YAML."""
        head = _HEAD.format(made_ids=attributes({"steps:madeIds": " ".join(self.made_ids)}))
        pieces = [(head, self.process[0][1]), *self.process]
        lines = [line for text, line in pieces for _ in range(text.count("\n") + 1)]
        parts = [
            *(text for text, _ in pieces),
            "</process>",
            *self._declared.values(),
            '<bpmndi:BPMNDiagram id="steps.diagram"><bpmndi:BPMNPlane id="steps.plane" bpmnElement="steps.process">',
            *self.layout,
            "</bpmndi:BPMNPlane></bpmndi:BPMNDiagram>\n</definitions>\n",
        ]
        return "\n".join(parts).encode(), lines


class Block(Protocol):
    """A part of a diagram with one way in and one way out, both on its axis."""

    def measure(self) -> "Size": ...

    def draw(self, sheet: Sheet, x: int, y: int) -> tuple["Shape", "Shape"]:
        """Draws it with its axis starting at this point, and returns its first and last shapes."""


class Size(NamedTuple):
    width: int
    above: int
    below: int


@dataclass(slots=True)
class Row:
    """Blocks in sequence, between two shapes that are not its own."""

    blocks: list[Block]
    id: str = ""  # of its first flow, as are the next two
    name: str = ""
    condition: Markup = field(default_factory=list)
    _sizes: list[Size] = field(default_factory=list)

    def measure(self) -> Size:
        sizes = self._sizes = self._sizes or [block.measure() for block in self.blocks]
        width = _GAP + sum(size.width + _GAP for size in sizes)
        return Size(width, max((s.above for s in sizes), default=10), max((s.below for s in sizes), default=10))

    def draw(self, sheet: Sheet, source: "Shape", x: int, y: int) -> "Shape":
        """Returns its last shape. An empty row has none, and `join` leads on from the source."""
        for number, (block, size) in enumerate(zip(self.blocks, self._sizes, strict=True)):
            first, last = block.draw(sheet, x + _GAP, y)
            _link(sheet, source, first, y, None if number else self)
            source, x = last, x + _GAP + size.width
        return source

    def join(self, sheet: Sheet, last: "Shape", target: "Shape", y: int) -> None:
        _link(sheet, last, target, y, None if self.blocks else self)


@dataclass(slots=True)
class Shape:
    """One node. A subprocess holds a row, between its start and its end."""

    tag: str
    id: str
    line: int
    settings: dict[str, str] = field(default_factory=dict)
    content: Markup = field(default_factory=list)
    inside: "tuple[Shape, Row, Shape] | None" = None
    least_width: int = 0
    x: int = 0
    y: int = 0
    box: Size = field(init=False)

    def measure(self) -> Size:
        """The room that it needs, with its label."""
        if self.inside:
            inner = _measure_between(*self.inside)
            box = Size(inner.width + 2 * _PADDING, inner.above + _PADDING + 10, inner.below + _PADDING)
        else:
            box = Size(36, 18, 18) if self.tag in EVENTS else Size(50, 25, 25) if self.tag in GATEWAYS else _TASK
        self.box = box = box._replace(width=self.least_width) if self.least_width > box.width else box
        if not self.settings.get("name") or self.tag not in _LABELLED_OUTSIDE:
            return box
        return Size(box.width, box.above + _LABEL_HEIGHT, box.below)

    def draw(self, sheet: Sheet, x: int, y: int) -> tuple["Shape", "Shape"]:
        self.x, self.y = x, y
        width, above, below = self.box
        flag = ' isExpanded="true"' if self.inside else ' isMarkerVisible="true"' * (self.tag == "exclusiveGateway")
        bounds = _bounds(x, y - above, width, above + below)
        if self.settings.get("name") and self.tag in _LABELLED_OUTSIDE:  # above it, since branches leave below
            label = _bounds(x + width // 2 - 45, y - above - _LABEL_HEIGHT, 90, _LABEL_HEIGHT - 4)
            bounds += f"<bpmndi:BPMNLabel>{label}</bpmndi:BPMNLabel>"
        sheet.layout.append(
            f'<bpmndi:BPMNShape id="{self.id}...di" bpmnElement="{self.id}"{flag}>{bounds}</bpmndi:BPMNShape>'
        )
        opening = f'<{self.tag} id="{self.id}"{attributes(self.settings)}'
        if self.content or self.inside:
            sheet.process += [(f"{opening}>", self.line), *self.content]
            if self.inside:
                _draw_between(sheet, *self.inside, x + _PADDING, y)
            sheet.process.append((f"</{self.tag}>", self.line))
        else:
            sheet.process.append((f"{opening}/>", self.line))
        return self, self


_TASK = Size(110, 40, 40)
_LABELLED_OUTSIDE = {*GATEWAYS, *EVENTS} - {"boundaryEvent"}


@dataclass(slots=True)
class Fork:
    """Rows that part at one shape and meet at another. One with a boundary event starts from that, on the first."""

    first: Shape
    rows: list[tuple[Shape | None, Row]]
    last: Shape
    _offsets: list[int] = field(default_factory=list)
    _width: int = 0

    def measure(self) -> Size:
        boundaries = [boundary for boundary, _ in self.rows if boundary]
        self.first.least_width = len(boundaries) * _BOUNDARY_SPACING
        for boundary in boundaries:
            boundary.measure()
        first, last, sizes = self.first.measure(), self.last.measure(), [row.measure() for _, row in self.rows]
        bottom = max(first.below + _LABEL_HEIGHT * bool(boundaries), sizes[0].below)
        self._offsets = [0]
        for size in sizes[1:]:
            self._offsets.append(bottom + _ROW_GAP + size.above)
            bottom = self._offsets[-1] + size.below
        self._width = first.width + max(size.width for size in sizes) + last.width
        return Size(self._width, max(first.above, sizes[0].above), bottom)

    def draw(self, sheet: Sheet, x: int, y: int) -> tuple[Shape, Shape]:
        self.first.draw(sheet, x, y)
        right, ends = x + self.first.box.width, []
        for number, ((boundary, row), offset) in enumerate(zip(self.rows, self._offsets, strict=True)):
            if boundary:  # from the right, so that no two of their flows cross
                boundary.draw(sheet, right - number * _BOUNDARY_SPACING + 20, y + self.first.box.below)
            ends.append(row.draw(sheet, boundary or self.first, right, y + offset))
        self.last.draw(sheet, x + self._width - self.last.box.width, y)
        for (_, row), end, offset in zip(self.rows, ends, self._offsets, strict=True):
            row.join(sheet, end, self.last, y + offset)
        return self.first, self.last


def draw_process(sheet: Sheet, start: Shape, row: Row, end: Shape) -> None:
    _draw_between(sheet, start, row, end, _GAP, _GAP + _measure_between(start, row, end).above)


def _measure_between(start: Shape, row: Row, end: Shape) -> Size:
    widths, above, below = zip(start.measure(), row.measure(), end.measure(), strict=True)
    return Size(sum(widths), max(above), max(below))


def _draw_between(sheet: Sheet, start: Shape, row: Row, end: Shape, x: int, y: int) -> None:
    start.draw(sheet, x, y)
    last = row.draw(sheet, start, x + start.box.width, y)
    end.draw(sheet, last.x + last.box.width + _GAP, y)
    row.join(sheet, last, end, y)


def _bounds(x: int, y: int, width: int, height: int) -> str:
    return f'<dc:Bounds x="{x}" y="{y}" width="{width}" height="{height}"/>'


def _link(sheet: Sheet, source: Shape, target: Shape, y: int, opened: Row | None) -> None:
    """A flow along the height `y`, which drops to it from the source and rises from it to the target."""
    id = (opened and opened.id) or f"{source.id}..{target.id}"
    name = f' name="{opened.name}"' if opened and opened.name else ""
    opening = f'<sequenceFlow id="{id}"{name} sourceRef="{source.id}" targetRef="{target.id}"'
    if opened and opened.condition:
        sheet.process += [(f"{opening}>", source.line), *opened.condition, ("</sequenceFlow>", source.line)]
    else:
        sheet.process.append((f"{opening}/>", source.line))
    points = [*_way_out(source, source.x + source.box.width, y), *reversed(_way_out(target, target.x, y))]
    waypoints = "".join(f'<di:waypoint x="{x}" y="{y}"/>' for x, y in points)
    sheet.layout.append(f'<bpmndi:BPMNEdge id="{id}...di" bpmnElement="{id}">{waypoints}</bpmndi:BPMNEdge>')


def _way_out(shape: Shape, side: int, y: int) -> list[tuple[int, int]]:
    middle = shape.x + shape.box.width // 2
    return [(side, y)] if shape.y == y else [(middle, shape.y + shape.box.below), (middle, y)]
