"""A run works in an empty folder of its own, so a script's relative `file` is also looked for beside the diagram."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from engine.plan import Plan, Scope
from schemas.nodes.base import NodeInputs
from schemas.nodes.script import ScriptInputs


def find_scripts_in(folders: list[Path], plan: Plan, work_folder: Path) -> None:
    for node in plan.nodes.values():
        if node.task and node.task.node_type == ScriptInputs.node_type:
            node.task.build_inputs = functools.partial(_located, node.task.build_inputs, folders, work_folder)


def _located(
    build_inputs: Callable[[Scope], NodeInputs], folders: list[Path], work_folder: Path, scope: Scope
) -> NodeInputs:
    inputs = build_inputs(scope)
    assert isinstance(inputs, ScriptInputs)
    if not inputs.file:
        return inputs
    places = [folder / inputs.cwd / inputs.file for folder in (work_folder / scope["run"]["root"], *folders)]
    found = next(filter(os.path.isfile, places), places[1])
    return msgspec.structs.replace(inputs, file=str(found))
