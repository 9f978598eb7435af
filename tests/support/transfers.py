"""Runs the ftp node without an executor, and sets up and reads back trees of files."""

import os

import pytest

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.nodes.ftp import FtpInputs
from tests.support.tasks import make_task

both_ways = pytest.mark.parametrize("action", ["upload", "download"])


def write_tree(root, files):
    for name, content in files.items():
        path = root / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def read_tree(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


class FtpNode:
    def __init__(self, work_folder):
        self.connector = load_connector("ftp", ConnectorSettings(work_folder))
        self.folder = work_folder / "run-1"
        self.folder.mkdir()

    async def run(self, connection, action, attempt=1, **inputs):
        inputs = FtpInputs(connection="exchange", action=action, **inputs)
        self.task = make_task(inputs, self.folder.parent, connection=connection, attempt=attempt)
        return await self.connector.run(self.task)

    def ends(self, server, action):
        """The source's and the destination's folder."""
        return (self.folder, server.root) if action == "upload" else (server.root, self.folder)

    async def copy(self, connection, action, source, target="", **options):
        local, remote = (source, target) if action == "upload" else (target, source)
        return await self.run(connection, action, local=local, remote=remote, **options)
