"""What a killed export or download leaves is removed, and a live one's folder is not."""

import signal
import subprocess
import sys

from batonflow.connectors.scratch_folders import scratch_folder

KILLED = """
import os, pathlib, sys
from batonflow.connectors.scratch_folders import scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half.csv").touch()
    os.kill(os.getpid(), 9)
"""


def test_only_a_killed_process_loses_its_folder(tmp_path):
    with scratch_folder(tmp_path) as live:
        (live / "live.csv").touch()
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=False).returncode == -signal.SIGKILL
        assert {file.name for file in tmp_path.rglob("*.csv")} == {"live.csv", "half.csv"}
        with scratch_folder(tmp_path):
            assert [file.name for file in tmp_path.rglob("*.csv")] == ["live.csv"]
    assert not list(tmp_path.iterdir())
