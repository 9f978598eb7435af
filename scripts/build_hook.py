"""Compiles the web console into each wheel. An editable install skips it: `make console` builds that one's."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STATIC = "transport/api/static"


class ConsoleHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return
        npm = shutil.which("npm")
        if not npm:
            self.app.display_warning("npm is not installed, so this wheel has no web console.")
            return
        # Built from a copy, so that a clone's own libraries and bundle are neither used nor disturbed.
        self.scratch = tempfile.TemporaryDirectory()
        console = Path(self.scratch.name, "console")
        shutil.copytree(Path(self.root, "console"), console, ignore=shutil.ignore_patterns("node_modules"))
        subprocess.run([npm, "ci", "--include=dev"], cwd=console, check=True)
        subprocess.run([npm, "run", "build"], cwd=console, check=True)
        build_data["force_include"][str(Path(self.scratch.name, STATIC))] = STATIC

    def finalize(self, version, build_data, artifact_path):
        if STATIC in build_data["force_include"].values():
            self.scratch.cleanup()
