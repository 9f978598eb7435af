"""Compare the script node with a bare asyncio subprocess on many short scripts. Prints one JSON line.

    python benchmarks/nodes/script.py [--scripts N] [--repeats N]

Both sides run one Bash script after another, give it a variable in its environment, and read what it prints.
"""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL, PIPE

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.nodes.script import ScriptInputs
from benchmarks.nodes.side_by_side import compare
from tests.support.tasks import make_task

SOURCE = 'echo "Posted $rows rows."'
WARM_UP_SCRIPTS = 3


async def with_node(folder, scripts):
    connector = load_connector("script", ConnectorSettings(folder))
    inputs = ScriptInputs(language="bash", source=SOURCE)
    for number in range(scripts):
        result = await connector.run(make_task(inputs, folder, variables={"rows": number}))
        assert result["stdout"] == f"Posted {number} rows.\n"
    await connector.close()


async def with_library(folder, scripts):
    bash, script = shutil.which("bash"), folder / "script.sh"
    script.write_text(SOURCE)
    for number in range(scripts):
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "rows": str(number)}
        process = await asyncio.create_subprocess_exec(
            bash, script, cwd=folder, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        printed, _ = await process.communicate()
        assert printed.decode() == f"Posted {number} rows.\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scripts", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(
            {"case": "script", "scripts": options.scripts},
            with_node,
            with_library,
            warm_up=(Path(scratch), WARM_UP_SCRIPTS),
            arguments=(Path(scratch), options.scripts),
            repeats=options.repeats,
        )
