"""Finding a script's file in a folder of definitions."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from batonflow.connectors import Connectors
from batonflow.connectors.base import Task
from batonflow.schemas.nodes.script import ScriptInputs


# A run works in an empty folder of its own, so a script's relative `file` is also looked for beside the diagram.
def also_find_scripts(connectors: Connectors, folders_of_job: Callable[[str], list[Path]]) -> None:
    connector = connectors[ScriptInputs.node_type]
    run_script = connector.run

    async def run(task: Task[ScriptInputs]) -> Any:
        if (inputs := task.inputs).file:
            folders = [task.folder(), *folders_of_job(task.assignment.run["job"])]
            places = [folder / inputs.cwd / inputs.file for folder in folders]
            task.inputs = replace(inputs, file=str(next(filter(os.path.isfile, places), places[1])))
        return await run_script(task)

    connector.run = run  # type: ignore[method-assign]
