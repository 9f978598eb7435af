"""From bytes to the one <process> that is to be read or copied."""

from typing import cast

from lxml import etree

from batonflow.engine.bpmn.names import BPMN, IGNORED, Element, split
from batonflow.schemas.errors import BadInput, Problem, TooLarge
from batonflow.schemas.limits import MAX_DIAGRAM_BYTES, MIB
from batonflow.schemas.sentences import say

_PROBLEMS_IN_SUMMARY = 3
_MOST_ATTRIBUTES = 200  # libxml2 searches them one by one


def refusal(*problems: Problem, cut_short: bool = False) -> BadInput:
    errors = [problem for problem in problems if problem.severity == "error"]
    if len(errors) == 1:
        return BadInput(str(errors[0]), problems)
    listed = [f"{error.element} (line {error.line}): {error.cause}" for error in errors[:_PROBLEMS_IN_SUMMARY]]
    if len(errors) > len(listed):
        listed.append(f"and {len(errors) - len(listed)} more")
    count = f"more than {len(errors):,}" if cut_short else len(errors)
    summary = f"the diagram has {count} errors: {'; '.join(listed)}"
    return BadInput(summary, problems)


def parse(xml: bytes) -> Element:
    """Return the <definitions> element."""
    if len(xml) > MAX_DIAGRAM_BYTES:
        raise TooLarge(
            say(
                "the diagram is {count} bytes, and the limit is {most} MiB. Split it into jobs that call each other",
                count=format(len(xml), ","),
                most=MAX_DIAGRAM_BYTES // MIB,
            )
        )
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(xml, parser)
    except etree.XMLSyntaxError as error:
        remedy = say(
            "Save it as BPMN 2.0 XML in the encoding that it declares, with &lt; for < and &amp; for & in text"
        )
        raise refusal(
            Problem(say("this is not well-formed XML: {msg}", msg=error.msg), remedy, line=error.lineno or 1)
        ) from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise refusal(
            Problem(say("a diagram may not have a DOCTYPE (DTD)"), say("Remove the <!DOCTYPE> declaration"), line=1)
        )
    if root.tag != BPMN + "definitions":
        namespace, local = split(root.tag)
        place = say("the namespace {name}", name=namespace[1:-1]) if namespace else say("no namespace")
        cause = say("this is not BPMN 2.0: the root element is <{local}>, in {place}", local=local, place=place)
        raise refusal(
            Problem(cause, say('The root must be <definitions xmlns="{bpmn}">', bpmn=BPMN[1:-1]), line=line_of(root))
        )
    for element in cast(list[Element], root.xpath(f"descendant-or-self::*[@*[{_MOST_ATTRIBUTES + 1}]]")):
        cause = say("<{tag}> has more than {most} attributes", tag=split(element.tag)[1], most=_MOST_ATTRIBUTES)
        raise refusal(Problem(cause, say("Remove the extra ones"), element.get("id"), line_of(element)))
    return root


def line_of(element: Element) -> int:
    """The element's line or, for one that a translator added, that of its nearest written ancestor."""
    line: int | None = element.sourceline  # type: ignore[assignment]
    parent = element.getparent()
    return line or (0 if parent is None else line_of(parent))


def process_ids(xml: bytes) -> list[str]:
    """The ids of the processes that `read_plan` could read, in document order."""
    return [_id_of(process) for process in _candidates(parse(xml))]


def choose_process(root: Element, job: str | None) -> Element:
    candidates = _candidates(root)
    chosen = [process for process in candidates if _id_of(process) == job] or candidates
    if len(chosen) == 1:
        return chosen[0]
    if not chosen:
        raise refusal(
            Problem(say("<definitions> holds no <process>"), say("Draw one, from a start event"), line=line_of(root))
        )
    ids = [_id_of(process) for process in chosen]
    cause = say("there are several <process> elements ({ids})", ids=", ".join(ids))
    if job is not None and job not in ids:
        cause = say("{cause}, and none has the id {job}", cause=cause, job=repr(job))
    remedy = say("Name the job after the process that it runs, or keep one process in the file")
    raise refusal(Problem(cause, remedy, ids[1] or None, line_of(chosen[1])))


def _candidates(root: Element) -> list[Element]:
    """Empty processes stand behind pools that are only drawn. They count when there is nothing else."""
    processes = root.findall(BPMN + "process")
    inert = IGNORED | {BPMN + "extensionElements"}
    return [process for process in processes if any(child.tag not in inert for child in process)] or processes[:1]


def _id_of(process: Element) -> str:
    return process.get("id", "").strip()


_REFERENCES = ("processRef", "bpmnElement")


def diagram_for_copy(xml: bytes, job: str, copy: str) -> bytes:
    """In a file of several processes a job finds its own by id, so that one takes the copy's name."""
    if len(process_ids(xml)) == 1:
        return xml
    old_id = choose_process(parse(xml), job).get("id")
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))  # unlike parse(), it keeps comments
    for element in root.iter("{*}*"):
        if element.get("id", "").strip() == copy:
            raise BadInput(say("the diagram already has an element with the id {copy}. Choose another name", copy=copy))
        for attribute in ("id", *_REFERENCES):
            if element.get(attribute) == old_id:
                element.set(attribute, copy)
    return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True)
