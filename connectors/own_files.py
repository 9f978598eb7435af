"""Choosing the local files to send, which must not be another item's."""

from typing import Any

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.file_patterns import Selection, select_local


def select_own(task: Task[Any], pattern: str, missing_ok: bool = False) -> Selection:
    """`select_local`, without what other passes of a loop wrote. It blocks, and raises TaskFailed."""
    selection = select_local(pattern, task.folder())
    own = [file for file in selection.files if task.may_send(file.path, selection.single)]
    if selection.files and not own and not missing_ok:
        raise TaskFailed(
            f"this pass wrote nothing that matches {pattern}, and {selection.files[0].name} is another pass's "
            "or branch's. Put the item in the name, or name a branch's file in full",
            "file_not_found",
        )
    return Selection(own, selection.single and bool(own))
