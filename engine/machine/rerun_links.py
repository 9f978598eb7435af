"""A rerun and the run that it repeats both record who asked for it, and why."""

from msgspec.structs import replace

from batonflow.engine.machine.state import Run
from batonflow.engine.machine.step import Step
from batonflow.schemas.events import Acted, RerunNoted
from batonflow.schemas.messages.runs import NoteRerun


def request_for(rerun: Run, at: int) -> Acted:
    spec = rerun.spec
    return Acted(at, f"rerun:{rerun.id}", "rerun", spec.rerun_from, spec.started_by or "", spec.reason)


def announce_rerun(step: Step, earlier: str) -> None:
    asked = request_for(step.run, step.now)
    step.record(asked)
    step.outbox.append(NoteRerun(earlier, step.run.id, asked))


def on_note_rerun(step: Step, note: NoteRerun) -> None:
    """Messages may be repeated or swapped, so the news that a rerun never started is final."""
    run = step.run
    if note.asked and note.asked.request not in run.actions:
        step.record(note.asked)
    stands = bool(note.asked) and run.reruns.get(note.rerun, True)
    if run.reruns.get(note.rerun) != stands:
        step.record(RerunNoted(note.rerun, stands))
        for visit in run.visits:
            if visit.child and visit.child_status == "failed":
                step.outbox.append(NoteRerun(visit.child, note.rerun, note.asked and replace(note.asked, node=None)))
