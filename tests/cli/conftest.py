import os
import subprocess
import time

import pytest

from tests.cli.support import Cli


def _environment(folder):
    (folder / "tmp").mkdir()
    kept = {name: value for name, value in os.environ.items() if not name.startswith("BATONFLOW_")}
    return kept | {"XDG_STATE_HOME": str(folder / "state"), "TMPDIR": str(folder / "tmp")}


@pytest.fixture
def cli(tmp_path):
    """The command, with no server and a state folder of its own."""
    return Cli(tmp_path, _environment(tmp_path))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The command beside a `batonflow serve`, which it must find by itself."""
    folder = tmp_path_factory.mktemp("served")
    cli = Cli(folder, _environment(folder))
    arguments = ["serve", "--data", folder / "elsewhere", "--listen", "127.0.0.1:0"]
    with cli.spawn(*arguments, stdout=subprocess.DEVNULL, stderr=None) as server:
        try:
            while not list(folder.glob("state/batonflow/servers/*.json")):
                assert server.poll() is None
                time.sleep(0.02)
            yield cli
        finally:
            server.terminate()
    assert not list(folder.glob("state/batonflow/servers/*"))
