"""Finds test files, and reads them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from batonflow.definitions.files import ENVIRONMENTS_FOLDER, files_under, is_test_file, read_file, stem_of
from batonflow.definitions.reading import SECTION_FILES
from batonflow.definitions.yaml_fields import FieldReader
from batonflow.definitions.yaml_tree import Node, parse_yaml
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.job_tests import Expectation, JobTest


@dataclass(frozen=True)
class Case:
    """A test, and where it is written."""

    name: str
    test: JobTest
    file: Path
    places: dict[str, tuple[str, int | None]]

    @property
    def job(self) -> str | None:
        """None for a test of a day."""
        return None if self.test.day else self.test.job or stem_of(self.file).rpartition(".")[0]

    def problem(self, element: str, cause: str) -> Problem:
        """`element` is the dotted way to a field of the test."""
        at = f"{self.name}.{element}"
        while at not in self.places and "." in at:
            at = at.rpartition(".")[0]
        return Problem(cause, element=element or None, line=self.places.get(at, ("", None))[1], file=str(self.file))


class _StrictReader(FieldReader):
    def struct(self, node: Node, struct: type[msgspec.Struct], element: str, beside: Collection[str] = ()) -> Any:
        """A definition's field may be left empty. An expectation that is would check nothing."""
        for name, child in node.value.items() if isinstance(node.value, dict) else ():
            items = child.value if isinstance(child.value, list) else [child]
            if name != "result" and any(item.is_null for item in items):
                self.report(node.key_lines.get(name, child.line), f"{element}.{name}", "it has no value")
        return super().struct(node, struct, element, beside)


def find_test_files(path: Path, env: str | None) -> list[Path]:
    """An environment's tests run with that environment only, beside the others."""
    files = [path]
    if path.is_dir():
        holders: list[Path] = []
        files = list(files_under(path, holders))
        own = [holder / ENVIRONMENTS_FOLDER / env for holder in holders] if env else []
        files += [file for folder in own if folder.is_dir() for file in files_under(folder)]
        files = [file for file in files if is_test_file(file.name)]
    if not files:
        raise BadInput(f"{path} holds no tests. Write them in a file named JOB.test.yaml")
    if not is_test_file(files[0].name):
        raise BadInput(f"{path} is no test file, whose name ends in .test.yaml. Name such a file, or a folder")
    return files


def folder_of(path: Path) -> Path:
    """For one test file, the nearest folder that has shared definitions, going no higher than the working folder."""
    if path.is_dir():
        return path
    if inside := next((each for each in path.parents if each.name == ENVIRONMENTS_FOLDER), None):
        return inside.parent
    within = (each for each in path.parents if each == path.parent or each.resolve().is_relative_to(Path.cwd()))
    shared = (each for each in within if any(file.stem in SECTION_FILES for file in each.glob("*.y*ml")))
    return next(shared, path.parent)


def read_cases(files: list[Path]) -> list[Case]:
    """BadInput lists every problem."""
    cases: list[Case] = []
    problems: list[Problem] = []
    for file in files:
        try:
            cases += _read(file, problems)
        except BadInput as error:
            problems += (replace(each, file=str(file)) for each in error.problems or [Problem(str(error))])
    if problems:
        raise BadInput("; ".join(map(str, problems)), problems)
    return cases


def _read(file: Path, problems: list[Problem]) -> list[Case]:
    places: dict[str, tuple[str, int | None]] = {}
    tree, fields = parse_yaml(read_file(file)), _StrictReader(str(file), problems, places)
    if tree.is_null or tree.value == {}:
        raise BadInput("the file holds no tests")
    if isinstance(tree.value, dict) and "expect" in tree.value:
        raise BadInput("a test needs a name. Write it on a line of its own, and indent the test under it")
    cases: dict[bytes, Case] = {}
    for name, node in fields.entries(tree, "").items():
        line = tree.key_lines.get(name, node.line)
        places[name] = str(file), line
        if (test := fields.struct(node, JobTest, name)) is None:
            continue
        first = cases.setdefault(msgspec.json.encode(test, order="sorted"), Case(name, test, file, places))
        if first.name != name:
            fields.report(line, name, f"it is the same test as {first.name!r}")
        elif test.expect == Expectation():
            fields.report(line, name, "it expects nothing. Write at least `status: succeeded`")
    return list(cases.values())
