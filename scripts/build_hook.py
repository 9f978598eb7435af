"""Compiles the web console into each wheel. An editable install skips it: `make console` builds that one's."""

import shutil
import subprocess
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
        console = Path(self.root, "console")
        shutil.rmtree(Path(self.root, STATIC), ignore_errors=True)
        subprocess.run([npm, "ci", "--include=dev"], cwd=console, check=True)
        subprocess.run([npm, "run", "build"], cwd=console, check=True)
        build_data["artifacts"].append(f"/{STATIC}/")
