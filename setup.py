"""Installs the top-level folders as parts of one package, and compiles the web console into each wheel."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

PARTS = ("actors", "connectors", "engine", "schemas", "services", "storage", "transport")
FOLDERS = {"batonflow": "batonflow"} | {f"batonflow.{part}": part for part in PARTS}
STATIC = "transport/http/static"
SENTENCES = "schemas/sentences"


class BuildWithConsole(build_py):
    def run(self) -> None:
        if self.editable_mode:  # `make console` builds that one's
            return
        shutil.rmtree(self.build_lib, ignore_errors=True)  # or modules that are gone would stay in the wheel
        super().run()
        if not (npm := shutil.which("npm")):
            self.warn("npm is not installed, so this wheel has no web console.")
            return
        # Built from a copy, so that a clone's own libraries and bundle are neither used nor disturbed.
        with tempfile.TemporaryDirectory() as scratch:
            console = shutil.copytree(
                "console", Path(scratch, "console"), ignore=shutil.ignore_patterns("node_modules")
            )
            shutil.copytree(SENTENCES, Path(scratch, SENTENCES))
            subprocess.run([npm, "ci", "--include=dev"], cwd=console, check=True)
            subprocess.run([npm, "run", "build"], cwd=console, check=True)
            shutil.copytree(Path(scratch, STATIC), Path(self.build_lib, "batonflow", STATIC))


setup(
    package_dir=FOLDERS,
    packages=[*FOLDERS, *(f"{name}.{inner}" for name, folder in FOLDERS.items() for inner in find_packages(folder))],
    package_data={
        "batonflow.schemas.sentences": ["*.json"],
        "batonflow.definitions": ["starter/**/*.yaml"],
        "batonflow.storage": ["migrations/*"],
        "batonflow.connectors.script": ["preludes/*"],
    },
    cmdclass={"build_py": BuildWithConsole},
)
