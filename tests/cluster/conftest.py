import os
import subprocess
import sys

import pytest


@pytest.fixture
def environment(tmp_path):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("BATONFLOW_")}
    return clean | {"XDG_STATE_HOME": str(tmp_path / "state")}


@pytest.fixture
def batonflow(tmp_path, environment):
    """Run a command to its end, check its exit code, and return all that it printed."""

    def run(*arguments, code=0, **variables):
        command = [sys.executable, "-m", "batonflow", *map(str, arguments)]
        options = {"cwd": tmp_path, "env": environment | variables, "timeout": 60}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    return run
