"""Runs first-job.bpmn against the stand-in service. Arguments, such as --json, go to `batonflow run`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from service import running_service


def main() -> int:
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    batonflow = shutil.which("batonflow", path=os.pathsep.join(folders))
    if batonflow is None:
        print("The batonflow command is neither beside this Python nor on PATH. Try `make run`.", file=sys.stderr)
        return 2
    flow = Path(__file__).with_name("first-job.bpmn")
    with running_service() as url:
        try:
            return subprocess.call([batonflow, "run", str(flow), "-p", f"service={url}", *sys.argv[1:]])
        except KeyboardInterrupt:
            return 130


if __name__ == "__main__":
    sys.exit(main())
