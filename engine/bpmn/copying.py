"""A diagram for a copy of a job."""

from lxml import etree

from batonflow.engine.bpmn.document import choose_process, parse, process_ids
from batonflow.schemas.errors import BadInput

_REFERENCES = ("processRef", "bpmnElement")


def diagram_for_copy(xml: bytes, job: str, copy: str) -> bytes:
    """In a file of several processes a job finds its own by id, so that one takes the copy's name."""
    if len(process_ids(xml)) == 1:
        return xml
    old_id = choose_process(parse(xml), job).get("id")
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))  # unlike parse(), it keeps comments
    for element in root.iter("{*}*"):
        if element.get("id", "").strip() == copy:
            raise BadInput(f"the diagram already has an element with the id {copy}. Choose another name")
        for attribute in ("id", *_REFERENCES):
            if element.get(attribute) == old_id:
                element.set(attribute, copy)
    return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True)
