"""Which files of a folder are definitions, and what each is named."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_DIAGRAM_BYTES, MIB

JOBS_FOLDER = "jobs"
SNIPPETS_FOLDER = "snippets"
ENVIRONMENTS_FOLDER = "environments"
ZONE_FILE = "timezone.txt"

DIAGRAM = re.compile(r"(.+?)\.(?:bpmn|bpmn20\.xml)", re.IGNORECASE)
YAML = re.compile(r"(.+)\.ya?ml", re.IGNORECASE)
_TEST = re.compile(r".+\.test\.ya?ml", re.IGNORECASE)
_LITTER = ("node_modules", "__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini")


def definition_files(folder: Path, with_environments: list[Path] | None = None) -> Iterator[Path]:
    for file in files_under(folder, with_environments):
        is_definition = DIAGRAM.fullmatch(file.name) or (YAML.fullmatch(file.name) and not is_test_file(file.name))
        if is_definition or file.parent.name == SNIPPETS_FOLDER:
            yield file


def files_under(folder: Path, with_environments: list[Path] | None = None) -> Iterator[Path]:
    """Environments are left out. The folders that hold some are added to the list."""

    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        if ENVIRONMENTS_FOLDER in folders and with_environments is not None:
            with_environments.append(Path(parent))
        folders[:] = sorted(name for name in folders if is_wanted(name) and name != ENVIRONMENTS_FOLDER)
        yield from (Path(parent, name) for name in sorted(filter(is_wanted, files)))


def read_file(file: Path) -> bytes:
    if not file.is_file():
        raise BadInput("it is not a file that can be read")
    with file.open("rb") as stream:
        data = stream.read(min(file.stat().st_size, MAX_DIAGRAM_BYTES) + 1)
    if len(data) > MAX_DIAGRAM_BYTES:
        raise BadInput(f"the file is larger than {MAX_DIAGRAM_BYTES // MIB} MiB")
    return data


def is_wanted(name: str) -> bool:
    return not name.startswith((".", "~$", "#")) and not name.endswith("~") and name not in _LITTER


def is_test_file(name: str) -> bool:
    return bool(_TEST.fullmatch(name))


def stem_of(file: Path) -> str:
    match = DIAGRAM.fullmatch(file.name) or YAML.fullmatch(file.name)
    return unicodedata.normalize("NFC", match[1] if match else file.stem)


def identity_of(file: Path) -> Path:
    """The same for each way to name a file, such as with .yml and with .yaml."""
    kind = "bpmn" if DIAGRAM.fullmatch(file.name) else "yaml" if YAML.fullmatch(file.name) else "txt"
    return file.parent.resolve() / f"{stem_of(file)}.{kind}"
