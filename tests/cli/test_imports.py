"""Processes that start often load only what they use."""

import subprocess
import sys

OF_THE_SERVER = {"aiohttp", "sqlite3", "batonflow.schemas.messages", "batonflow.services", "batonflow.storage"}


def test_a_client_command_loads_none_of_the_server(served):
    imported = set(served("runs", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split())
    assert "batonflow.cli.endpoint" in imported and not imported & {*OF_THE_SERVER, "asyncio"}


def test_a_supervisor_of_scripts_loads_none_of_the_server():
    code = "import sys, batonflow.connectors.script.supervisor; print(*sys.modules)"
    assert not set(subprocess.check_output([sys.executable, "-c", code], text=True).split()) & OF_THE_SERVER
