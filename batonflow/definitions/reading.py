"""Reads a folder of diagrams and YAML files as a bundle."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from batonflow.definitions.calendars import CalendarFiles
from batonflow.definitions.environments import Filling, Overlay, laid_over, refuse_overlay
from batonflow.definitions.files import (
    DIAGRAM,
    JOBS_FOLDER,
    SNIPPETS_FOLDER,
    YAML,
    ZONE_FILE,
    definition_files,
    is_test_file,
    read_file,
    stem_of,
)
from batonflow.definitions.steps import STEP_FIELDS, read_step_defaults, read_steps
from batonflow.definitions.yaml_fields import FieldReader
from batonflow.definitions.yaml_tree import Node, parse_yaml
from batonflow.engine.schedules.fields import parse_zone
from batonflow.engine.urls import without_password
from batonflow.schemas.connections import Connection
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.jobs import Job
from batonflow.schemas.limits import MAX_NAME_LENGTH
from batonflow.schemas.snippets import MAX_SNIPPET_LENGTH, Snippet
from batonflow.services.definitions.kinds import JOBS, KINDS, DefinitionKind

T = TypeVar("T")
_KINDS = {kind.section: kind for kind in KINDS}
SECTION_FILES = {kind.section: kind for kind in KINDS if kind is not JOBS}  # each is one file, such as projects.yaml
DEFAULTS = "defaults"  # defaults.yaml gives fields to the jobs beside it
RESERVED = (*SECTION_FILES, DEFAULTS)
JOB_MARK = ".job"  # connections.job.yaml is a job, though connections.yaml is not

_FROM_ENVIRONMENT = re.compile(r"\$\{(\w+)\}")
_ALMOST_FROM_ENVIRONMENT = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$\{.*\}")
EVALUATED_SECTIONS = ("webhooks",)  # their ${...} are expressions


def read_folder(path: Path, environment: Mapping[str, str] = os.environ, *, env: str | None = None) -> Bundle:
    """`path` is a folder, or one file: a job's diagram and its YAML come together. BadInput lists every problem.

    `environment` has the variables for ${NAME}, and `env` names the overlay in environments/.
    """
    if not path.exists():
        problem = Problem("there is no such file or folder", file=str(path))
        raise BadInput(str(problem), [problem])
    with_environments: list[Path] = []
    files = list(definition_files(path, with_environments)) if path.is_dir() else []
    refuse_overlay(path, files or [path])
    overlay = Overlay(env, path, with_environments)
    reader = _Reader(environment, overlay)
    if path.is_dir():
        for file in (*files, *overlay.added(path, files)):
            reader.read(file)
        reader.read_zone(path)
    else:
        reader.read_alone(path)
        reader.read_zone(path.parent)
    reader.give_defaults_to_lone_diagrams()
    if not reader.problems and not reader.bundle.places:
        reader.problems.append(Problem("it holds no .bpmn or .yaml definitions", file=str(path)))
    if reader.problems:
        raise BadInput("; ".join(map(str, reader.problems)), reader.problems)
    return reader.bundle


def _is_definition(file: Path) -> bool:
    return bool(DIAGRAM.fullmatch(file.name) or YAML.fullmatch(file.name)) and not is_test_file(file.name)


def _laid_over(defaults: dict[str, Node], tree: Node) -> dict[str, Node]:
    """A field takes the place of its default. In a map, such as `parameters`, each entry does, and null drops one."""
    fields = dict(defaults)
    for name, own in tree.value.items() if isinstance(tree.value, dict) else ():
        default = defaults.get(name)
        if default and name == "step_defaults":
            fields[name] = laid_over(default, own)
        elif default and isinstance(default.value, dict) and isinstance(own.value, dict):
            merged = default.value | own.value
            entries = {key: each for key, each in merged.items() if not (each.is_null and key in default.value)}
            fields[name] = dataclasses.replace(own, value=entries)
        else:
            fields[name] = own
    return fields


class _Reader:
    def __init__(self, environment: Mapping[str, str], overlay: Overlay) -> None:
        self._environment = environment
        self._overlay = overlay
        self._diagrams: dict[str, Path] = {}
        self._defaults: dict[Path, dict[str, Node]] = {}
        self.bundle = Bundle()
        self.problems: list[Problem] = []

    def read_alone(self, file: Path) -> None:
        self.bundle.partial = True
        stem = stem_of(file)
        if file.parent.name == SNIPPETS_FOLDER or (stem in SECTION_FILES and YAML.fullmatch(file.name)):
            self.read(file)
            return
        if stem == DEFAULTS and YAML.fullmatch(file.name):
            self.problems.append(Problem("it only gives defaults to jobs. Name its folder instead", file=str(file)))
            return
        if is_test_file(file.name):
            self.problems.append(Problem("it holds tests, which `batonflow test` runs", file=str(file)))
            return
        stem = stem.removesuffix(JOB_MARK)
        job = re.sub(r"[^\w-]+", "-", stem).strip("-")[:MAX_NAME_LENGTH] or "job"  # as from `diagram (1).bpmn`
        files = sorted(file.parent.iterdir())
        added = (
            each for each in self._overlay.added(file.parent, files) if each.parent.resolve() == file.parent.resolve()
        )
        for each in (each for each in (*files, *added) if stem_of(each).removesuffix(JOB_MARK) == stem):
            if YAML.fullmatch(each.name) and stem_of(each) not in RESERVED:
                self._yaml(self._job, each, job)
            elif DIAGRAM.fullmatch(each.name) or each == file:
                self._diagram(each, job)

    def read_zone(self, folder: Path) -> None:
        """An export's zone also holds when only its jobs folder, or one job, is read."""
        above = [folder.resolve().parent] if folder.resolve().name == JOBS_FOLDER else []
        files = (each / ZONE_FILE for each in (folder, *above))
        if file := next((each for each in files if each.exists() or self._overlay.over(each)), None):
            self._whole(self._zone, file, "")

    def _zone(self, file: str, name: str, data: bytes) -> None:
        self.bundle.timezone = parse_zone(data.decode("utf-8-sig", "replace")).key

    def read(self, file: Path) -> None:
        stem = stem_of(file)
        if file.parent.name == SNIPPETS_FOLDER:
            self._whole(self._snippet, file, stem)
        elif DIAGRAM.fullmatch(file.name):
            self._diagram(file, stem)
        elif stem in SECTION_FILES:
            self._yaml(self._section, file, stem)
        elif stem == DEFAULTS:
            self._defaults_in(file.parent)
        else:
            self._yaml(self._job, file, stem.removesuffix(JOB_MARK))

    def _defaults_in(self, folder: Path) -> dict[str, Node]:
        """Only its own, so that a job is the same whichever folder around it is applied."""
        if folder not in self._defaults:
            self._defaults[folder] = {}
            files = (folder / f"{DEFAULTS}.yaml", folder / f"{DEFAULTS}.yml")
            for file in list(filter(Path.exists, files)) or filter(self._overlay.over, files[:1]):
                self._yaml(self._read_defaults, file, DEFAULTS)
        return self._defaults[folder]

    def _read_defaults(self, file: Path, name: str, tree: Node) -> None:
        folder, fields = file.parent, FieldReader(str(file), self.problems, {})
        if (folder / f"{DEFAULTS}.bpmn").exists() and not any(folder.glob(f"{DEFAULTS}{JOB_MARK}.y*ml")):
            raise BadInput(f"it would give its fields to every job. For the job {name}, name it {name}{JOB_MARK}.yaml")
        beside = (*folder.glob("*"), *(each for each in self._overlay.added(folder, []) if each.parent == folder))
        if all(stem_of(each) in RESERVED for each in beside if _is_definition(each)):
            raise BadInput("there is no job beside it. Put it in the folder that holds the jobs")
        before, tree = len(self.problems), self._filled(fields, tree, DEFAULTS)
        fields.struct(tree, Job, DEFAULTS, beside=["step_defaults"])
        given = _laid_over({}, tree)
        read_step_defaults(fields, given.get("step_defaults"), DEFAULTS)
        if len(self.problems) == before:
            self._defaults[folder] = given

    def give_defaults_to_lone_diagrams(self) -> None:
        for name, file in self._diagrams.items():
            if f"jobs.{name}" not in self.bundle.places and self._defaults_in(file.parent):
                self._job(file, name, Node({}, 1))

    def _guarded(self, read: Callable[[str, bytes], T], file: Path) -> T | None:
        try:
            return read(str(file), read_file(file))
        except BadInput as error:
            self._refused(error, file)
        except OSError as error:
            self.problems.append(Problem(f"it cannot be read: {error.strerror}", file=str(file)))
        return None

    def _refused(self, error: BadInput, file: Path) -> None:
        self.problems += (replace(each, file=str(file)) for each in error.problems or [Problem(str(error))])

    def _whole(self, read: Callable[[str, str, bytes], None], file: Path, name: str) -> None:
        """A file that an environment's replaces."""
        self._guarded(lambda found, data: read(found, name, data), self._overlay.over(file) or file)

    def _yaml(self, read: Callable[[Path, str, Node], None], file: Path, name: str) -> None:
        """A file that an environment's is merged with."""
        over = self._overlay.over(file)
        files = [file] if over is None else [file, over] if file.exists() else [over]
        trees = [self._guarded(lambda found, data: parse_yaml(data, found), each) for each in files]
        if len(parsed := list(filter(None, trees))) < len(files):
            return
        try:
            if over and parsed[-1].is_null:
                raise BadInput("the file is empty. Delete it, or write {} to change nothing")
            read(
                file,
                name,
                parsed[0] if parsed[0].is_null and read == self._job else functools.reduce(laid_over, parsed),
            )
        except BadInput as error:
            self._refused(error, files[-1])

    def _filled(self, fields: FieldReader, node: Node, element: str, secrets: Collection[str] = ()) -> Node:
        return Filling(self._environment, fields, self.bundle.unfilled).filled(node, element, secrets)

    def _add(self, section: str, name: str, body: Any, file: str, line: int | None = None) -> None:
        element, bodies = f"{section}.{name}", getattr(self.bundle, section)
        first, _ = self.bundle.places.setdefault(element, (file, line))
        if name in bodies:
            self.problems.append(Problem(f"it is also defined in {first}", element=element, file=file, line=line))
        elif section in _KINDS and body is not None:
            bodies[name] = self._with_secrets(_KINDS[section], body, element, file, line)
        else:
            bodies[name] = body

    def _diagram(self, file: Path, job: str) -> None:
        self._whole(functools.partial(self._flow, file), file, job)

    def _flow(self, under: Path, file: str, job: str, data: bytes) -> None:
        self._diagrams[job] = under
        self._add("flows", job, data, file)

    def _snippet(self, file: str, name: str, data: bytes) -> None:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise BadInput("this is not UTF-8 text. Save the file as UTF-8") from None
        if len(text) > MAX_SNIPPET_LENGTH:
            raise BadInput(f"a snippet can have at most {MAX_SNIPPET_LENGTH:,} characters")
        self._add("snippet_versions" if "@" in name else "snippets", name, Snippet(text), file)

    def _job(self, file: Path, name: str, tree: Node) -> None:
        element, place = f"jobs.{name}", tree.file or str(file)
        fields = FieldReader(place, self.problems, self.bundle.places)
        if tree.is_null:  # applied, a file that was cut short would drop all the job's triggers
            raise BadInput("the file is empty. Delete it, or write {} for a job with no fields")
        before, tree = len(self.problems), self._filled(fields, tree, element)
        if isinstance(tree.value, dict) and (defaults := self._defaults_in(file.parent)):
            tree = dataclasses.replace(tree, value=_laid_over(defaults, tree))
        job = fields.struct(tree, Job, element, beside=STEP_FIELDS) if len(self.problems) == before else None
        given = tree.value if isinstance(tree.value, dict) else {}
        if "steps" in given:
            place = given["steps"].file  # an environment's, if it has steps of its own
            xml, lines = read_steps(FieldReader(place, self.problems, {}), given, element) or (b"", [])
            self._add("flows", name, xml, place, tree.key_lines.get("steps"))
            self.bundle.step_lines[name] = lines
        elif not (file.exists() or any(self._has_diagram(file, suffix) for suffix in ("bpmn", "bpmn20.xml"))):
            raise BadInput(f"it lies over no job, as there is no {file}. A job of one environment needs a flow")
        self._add("jobs", name, job, tree.file or str(file))

    def _has_diagram(self, file: Path, suffix: str) -> bool:
        diagram = file.with_name(f"{stem_of(file).removesuffix(JOB_MARK)}.{suffix}")
        return diagram.exists() or bool(self._overlay.over(diagram))

    def _section(self, file: Path, section: str, tree: Node) -> None:
        kind = SECTION_FILES[section]
        for name, node in (
            FieldReader(tree.file or str(file), self.problems, self.bundle.places).entries(tree, section).items()
        ):
            element, before = f"{section}.{name}", len(self.problems)
            fields = FieldReader(node.file, self.problems, self.bundle.places)
            if section not in EVALUATED_SECTIONS:
                node = self._filled(fields, node, element, kind.secret_fields)
            if len(self.problems) > before:
                continue
            if section == "calendars" and isinstance(node.value, dict) and "file" in node.value:
                source = fields.struct(node, CalendarFiles, element)
                body = source and source.definition(name, Path(node.value["file"].file).parent)
            else:
                body = fields.struct(node, kind.stored.struct, element)
            self._add(section, name, body, node.file, tree.key_lines.get(name))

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
