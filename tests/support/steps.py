"""Jobs that are written as steps."""

import itertools

from lxml import etree

from batonflow.definitions import check_offline, read_folder
from batonflow.schemas.errors import BadInput


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder


def problems_of(folder, environment=None, **options):
    """What `validate` would print, with paths from the folder."""
    try:
        problems = check_offline(read_folder(folder, environment or {}, **options))
    except BadInput as refusal:
        problems = refusal.problems or [refusal]
    return [str(problem).replace(f"{folder}/", "") for problem in problems]


def check_layout(xml):
    """All is drawn, each subprocess holds its nodes, no others overlap, and no flow runs through one."""
    root = etree.fromstring(xml)
    ids = root.xpath("//@id")
    assert len(ids) == len(set(ids))
    process = root.find("{*}process")
    nodes = {each.get("id"): each for each in process.iterdescendants() if each.get("id")}
    boxes, lines = {}, {}
    for shape in root.iter("{*}BPMNShape"):
        x, y, width, height = (int(shape[0].get(name)) for name in ("x", "y", "width", "height"))
        boxes[shape.get("bpmnElement")] = x, y, x + width, y + height
    for edge in root.iter("{*}BPMNEdge"):
        lines[edge.get("bpmnElement")] = [(int(point.get("x")), int(point.get("y"))) for point in edge]
    assert boxes.keys() | lines.keys() == nodes.keys()

    def overlap(a, b):
        return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]

    def holds(a, b):
        return a[0] <= b[0] and a[1] <= b[1] and b[2] <= a[2] and b[3] <= a[3]

    for scope in (process, *process.iter("{*}subProcess")):
        shapes = [each.get("id") for each in scope if each.get("id") in boxes]
        for a, b in itertools.combinations(shapes, 2):
            assert overlap(boxes[a], boxes[b]) == (nodes[b].get("attachedToRef") == a), (a, b)
        assert scope is process or all(holds(boxes[scope.get("id")], boxes[id]) for id in shapes)
        for flow in scope.iterfind("{*}sequenceFlow"):
            points = lines[flow.get("id")]
            assert holds(boxes[flow.get("sourceRef")], points[0] * 2)
            assert holds(boxes[flow.get("targetRef")], points[-1] * 2)
            for (x1, y1), (x2, y2) in itertools.pairwise(points):
                assert x1 == x2 or y1 == y2
                segment = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
                assert not [id for id in shapes if overlap(segment, boxes[id])], flow.get("id")
