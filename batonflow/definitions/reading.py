"""Reads a folder of diagrams and YAML files as a bundle."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from batonflow.definitions.calendars import CalendarFiles
from batonflow.definitions.yaml_fields import FieldReader
from batonflow.definitions.yaml_tree import Node, parse_yaml
from batonflow.engine.schedules.fields import parse_zone
from batonflow.engine.urls import without_password
from batonflow.schemas.connections import Connection
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.limits import MAX_DIAGRAM_BYTES, MAX_NAME_LENGTH, MIB
from batonflow.schemas.snippets import MAX_SNIPPET_LENGTH, Snippet
from batonflow.services.definitions.kinds import JOBS, KINDS, DefinitionKind

_KINDS = {kind.section: kind for kind in KINDS}
SECTION_FILES = {kind.section: kind for kind in KINDS if kind is not JOBS}  # each is one file, such as projects.yaml
JOBS_FOLDER = "jobs"
SNIPPETS_FOLDER = "snippets"
ZONE_FILE = "timezone.txt"
DEFAULTS = "defaults"  # defaults.yaml gives fields to the jobs beside it
RESERVED = (*SECTION_FILES, DEFAULTS)
JOB_MARK = ".job"  # connections.job.yaml is a job, though connections.yaml is not

_DIAGRAM = re.compile(r"(.+?)\.(?:bpmn|bpmn20\.xml)", re.IGNORECASE)
_YAML = re.compile(r"(.+)\.ya?ml", re.IGNORECASE)
_FROM_ENVIRONMENT = re.compile(r"\$\{(\w+)\}")
_ALMOST_FROM_ENVIRONMENT = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$\{.*\}")
_LITTER = ("node_modules", "__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini")


def read_folder(path: Path, environment: Mapping[str, str] = os.environ) -> Bundle:
    """`path` is a folder, or one file: a job's diagram and its YAML come together. BadInput lists every problem."""
    reader = _Reader(environment)
    if path.is_dir():
        for file in definition_files(path):
            reader.read(file)
        reader.read_zone(path)
    elif path.exists():
        reader.read_alone(path)
        reader.read_zone(path.parent)
    else:
        reader.problems.append(Problem("there is no such file or folder", file=str(path)))
    reader.give_defaults_to_lone_diagrams()
    if not reader.problems and not reader.bundle.places:
        reader.problems.append(Problem("it holds no .bpmn or .yaml definitions", file=str(path)))
    if reader.problems:
        raise BadInput("; ".join(map(str, reader.problems)), reader.problems)
    return reader.bundle


def definition_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_wanted, folders))
        for name in sorted(filter(_is_wanted, files)):
            if _DIAGRAM.fullmatch(name) or _YAML.fullmatch(name) or os.path.basename(parent) == SNIPPETS_FOLDER:
                yield Path(parent, name)


def _is_wanted(name: str) -> bool:
    return not name.startswith((".", "~$", "#")) and not name.endswith("~") and name not in _LITTER


def _stem(file: Path) -> str:
    match = _DIAGRAM.fullmatch(file.name) or _YAML.fullmatch(file.name)
    return unicodedata.normalize("NFC", match[1] if match else file.stem)


def _laid_over(defaults: dict[str, Node], tree: Node) -> dict[str, Node]:
    """A field takes the place of its default. In a map, such as `parameters`, each entry does, and null drops one."""
    fields = dict(defaults)
    for name, own in tree.value.items() if isinstance(tree.value, dict) else ():
        default = defaults.get(name)
        if default and isinstance(default.value, dict) and isinstance(own.value, dict):
            merged = default.value | own.value
            entries = {key: each for key, each in merged.items() if not (each.is_null and key in default.value)}
            fields[name] = Node(entries, own.line, key_lines=own.key_lines)
        else:
            fields[name] = own
    return fields


class _Reader:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._defaults: dict[Path, dict[str, Node]] = {}
        self.bundle = Bundle()
        self.problems: list[Problem] = []

    def read_alone(self, file: Path) -> None:
        self.bundle.partial = True
        stem = _stem(file)
        if file.parent.name == SNIPPETS_FOLDER or (stem in SECTION_FILES and _YAML.fullmatch(file.name)):
            self.read(file)
            return
        if stem == DEFAULTS and _YAML.fullmatch(file.name):
            self.problems.append(Problem("it only gives defaults to jobs. Name its folder instead", file=str(file)))
            return
        stem = stem.removesuffix(JOB_MARK)
        job = re.sub(r"[^\w-]+", "-", stem).strip("-")[:MAX_NAME_LENGTH] or "job"  # as from `diagram (1).bpmn`
        beside = (each for each in sorted(file.parent.iterdir()) if _stem(each).removesuffix(JOB_MARK) == stem)
        for each in beside:
            if _YAML.fullmatch(each.name) and _stem(each) not in RESERVED:
                self._guarded(self._job, each, job)
            elif _DIAGRAM.fullmatch(each.name) or each == file:
                self._guarded(self._flow, each, job)

    def read_zone(self, folder: Path) -> None:
        """An export's zone also holds when only its jobs folder, or one job, is read."""
        above = [folder.resolve().parent] if folder.resolve().name == JOBS_FOLDER else []
        if file := next(filter(Path.exists, (each / ZONE_FILE for each in (folder, *above))), None):
            self._guarded(self._zone, file, "")

    def _zone(self, file: str, name: str, data: bytes) -> None:
        self.bundle.timezone = parse_zone(data.decode("utf-8-sig", "replace")).key

    def read(self, file: Path) -> None:
        stem = _stem(file)
        if file.parent.name == SNIPPETS_FOLDER:
            self._guarded(self._snippet, file, stem)
        elif _DIAGRAM.fullmatch(file.name):
            self._guarded(self._flow, file, stem)
        elif stem in SECTION_FILES:
            self._guarded(self._section, file, stem)
        elif stem == DEFAULTS:
            self._defaults_in(file.parent)
        else:
            self._guarded(self._job, file, stem.removesuffix(JOB_MARK))

    def _defaults_in(self, folder: Path) -> dict[str, Node]:
        """Only its own, so that a job is the same whichever folder around it is applied."""
        if folder not in self._defaults:
            self._defaults[folder] = {}
            for file in filter(Path.exists, (folder / f"{DEFAULTS}.yaml", folder / f"{DEFAULTS}.yml")):
                self._guarded(self._read_defaults, file, DEFAULTS)
        return self._defaults[folder]

    def _read_defaults(self, file: str, name: str, data: bytes) -> None:
        folder, tree = Path(file).parent, parse_yaml(data)
        if (folder / f"{DEFAULTS}.bpmn").exists() and not any(folder.glob(f"{DEFAULTS}{JOB_MARK}.y*ml")):
            raise BadInput(f"it would give its fields to every job. For the job {name}, name it {name}{JOB_MARK}.yaml")
        beside = (each for each in folder.iterdir() if _DIAGRAM.fullmatch(each.name) or _YAML.fullmatch(each.name))
        if all(_stem(each) in RESERVED for each in beside):
            raise BadInput("there is no job beside it. Put it in the folder that holds the jobs")
        if FieldReader(file, self.problems, {}).struct(tree, Job, DEFAULTS):
            self._defaults[folder] = _laid_over({}, tree)

    def give_defaults_to_lone_diagrams(self) -> None:
        for name in [name for name in self.bundle.flows if f"jobs.{name}" not in self.bundle.places]:
            file = self.bundle.places[f"flows.{name}"][0]
            if self._defaults_in(Path(file).parent):
                self._job(file, name, b"{}")

    def _guarded(self, read: Any, file: Path, name: str) -> None:
        try:
            if not file.is_file():
                raise BadInput("it is not a file that can be read")
            with file.open("rb") as stream:
                data = stream.read(min(file.stat().st_size, MAX_DIAGRAM_BYTES) + 1)
            if len(data) > MAX_DIAGRAM_BYTES:
                raise BadInput(f"the file is larger than {MAX_DIAGRAM_BYTES // MIB} MiB")
            read(str(file), name, data)
        except BadInput as error:
            self.problems += (replace(each, file=str(file)) for each in error.problems or [Problem(str(error))])
        except OSError as error:
            self.problems.append(Problem(f"it cannot be read: {error.strerror}", file=str(file)))

    def _add(self, section: str, name: str, body: Any, file: str, line: int | None = None) -> None:
        element, bodies = f"{section}.{name}", getattr(self.bundle, section)
        first, _ = self.bundle.places.setdefault(element, (file, line))
        if name in bodies:
            self.problems.append(Problem(f"it is also defined in {first}", element=element, file=file, line=line))
        elif section in _KINDS and body is not None:
            bodies[name] = self._with_secrets(_KINDS[section], body, element, file, line)
        else:
            bodies[name] = body

    def _flow(self, file: str, job: str, data: bytes) -> None:
        self._add("flows", job, data, file)

    def _snippet(self, file: str, name: str, data: bytes) -> None:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise BadInput("this is not UTF-8 text. Save the file as UTF-8") from None
        if len(text) > MAX_SNIPPET_LENGTH:
            raise BadInput(f"a snippet can have at most {MAX_SNIPPET_LENGTH:,} characters")
        self._add("snippet_versions" if "@" in name else "snippets", name, Snippet(text), file)

    def _job(self, file: str, name: str, data: bytes) -> None:
        fields, tree = FieldReader(file, self.problems, self.bundle.places), parse_yaml(data)
        if tree.is_null:  # applied, a file that was cut short would drop all the job's triggers
            raise BadInput("the file is empty. Delete it, or write {} for a job with no fields")
        if isinstance(tree.value, dict) and (defaults := self._defaults_in(Path(file).parent)):
            tree = Node(_laid_over(defaults, tree), tree.line, key_lines=tree.key_lines)
        self._add("jobs", name, fields.struct(tree, Job, f"jobs.{name}"), file)

    def _section(self, file: str, section: str, data: bytes) -> None:
        fields, tree = FieldReader(file, self.problems, self.bundle.places), parse_yaml(data)
        for name, node in fields.entries(tree, section).items():
            if section == "calendars" and isinstance(node.value, dict) and "file" in node.value:
                source = fields.struct(node, CalendarFiles, f"{section}.{name}")
                body = source and source.definition(name, Path(file).parent)
            else:
                body = fields.struct(node, SECTION_FILES[section].stored.struct, f"{section}.{name}")
            self._add(section, name, body, file, tree.key_lines.get(name))

    def _with_secrets(self, kind: DefinitionKind[Any], body: Any, element: str, file: str, line: int | None) -> Any:
        if isinstance(body, Connection) and body.password is None:
            with contextlib.suppress(BadInput):  # the checks report it
                url, password = without_password(body.url)
                body = replace(body, url=url, password=password)

        def fetch(field: str, written: Any) -> Any:
            at = f"{element}.{field}"
            if not isinstance(written, str):
                return written
            if match := _FROM_ENVIRONMENT.fullmatch(written.strip()):
                if not self._environment.get(match[1]):
                    self.bundle.withheld[at] = match[1]
                return self._environment.get(match[1]) or None
            if _ALMOST_FROM_ENVIRONMENT.fullmatch(written):
                cause = "to read a secret from the environment, write exactly ${NAME}"
                self.problems.append(Problem(cause, "", at, self.bundle.places.get(at, (file, line))[1], file))
            return written

        return kind.map_secrets(body, fetch)
