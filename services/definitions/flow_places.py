"""Where a problem of a diagram is in a bundle's files."""

import re

from msgspec.structs import replace

from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import Problem
from batonflow.schemas.sentences import sentence_of, wording_of

_OF_AN_ELEMENT = "{subject} {cause}"
_MENTION = re.compile(r"\b\w+(?:Task|Process|Activity|Event|Gateway|(?<=\bt)ask) ('[^']*') \(line (\d+)\)")
_MARKUP = re.compile(r"baton:\w+|calledElement|messageRef|timeDuration|timeDate")
_STEP_FIELDS = {
    "baton:output": "`set`",
    "baton:retryBackoff": "retry_backoff",
    "baton:collection": "for_each",
    "baton:item": "`as`",
    "baton:collectInto": "collect",
    "messageRef": "message",
    "calledElement": "call",
    "timeDuration": "duration",
    "timeDate": "time",
}


def in_flow(bundle: Bundle, job: str, problem: Problem) -> Problem:
    """The problem with its file. If the diagram was read from steps, it has their line and their words."""
    file = bundle.places.get(f"flows.{job}", (f"{job}.bpmn", None))[0]
    if not (lines := bundle.step_lines.get(job)):
        return replace(problem, file=file)

    def line_of(line: int | None) -> int | None:
        return lines[line - 1] if line and line <= len(lines) else None

    def reworded(text: str) -> str:
        text = _MENTION.sub(lambda found: f"{found[1]} (line {line_of(int(found[2]))})", text)
        return _MARKUP.sub(lambda found: _STEP_FIELDS.get(found[0], found[0].removeprefix("baton:")), text)

    wording = wording_of(problem.cause)
    cause = f"the step {sentence_of(wording.values['cause'])}" if wording.code == _OF_AN_ELEMENT else problem.cause
    return replace(
        problem, cause=reworded(cause), remedy=reworded(problem.remedy), file=file, line=line_of(problem.line)
    )
