"""What a trial publishes, and which job it starts."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from batonflow.definitions import Bundle, read_folder
from batonflow.definitions.files import DIAGRAM, YAML, stem_of
from batonflow.engine.bpmn import process_ids, read_plan
from batonflow.engine.names import check_name
from batonflow.engine.plan import Plan
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.values import as_text


@dataclass
class _Process:
    """A job is named after its file, or by its id where the file has several. Its id can always be called."""

    name: str
    id: str
    xml: bytes
    file: str
    definition: Job | None
    lines: list[int] | None  # if it was read from steps

    @functools.cached_property
    def plan(self) -> Plan | None:
        try:
            return read_plan(self.xml, self.name)
        except BadInput:
            return None  # publishing it says why

    def called_names(self) -> Iterator[str | None]:
        """None stands for a name that is computed while the job runs."""
        for node in self.plan.nodes.values() if self.plan else ():
            try:
                if node.call:
                    yield as_text(node.call.job({}))
            except BadInput:
                yield None


class Selection:
    """The job to run, with the definitions that it needs."""

    def __init__(self, path: Path, job: str | None, *, with_conditions: bool, env: str | None = None) -> None:
        self._path = path
        self._env = env
        self.bundle = bundle = read_folder(path, env=env)
        self._own = list(_processes(bundle))
        for name in bundle.flows.keys() - {process.name for process in self._own} - bundle.jobs.keys():
            del bundle.flows[name]  # a file of several processes, none named like it
        chosen = self._choose(job)
        self.job = job or chosen.name
        self._publish_with_called_jobs(chosen)
        for name, definition in bundle.jobs.items():
            conditions = definition.conditions if with_conditions else {}
            bundle.jobs[name] = replace(
                definition, triggers={}, after=[], conditions=conditions, alerts=None, deadline=None
            )
        bundle.channels = {}  # a trial alerts no one
        bundle.webhooks = {}

    def script_folders(self, job: str) -> list[Path]:
        file, _ = self.bundle.places[f"flows.{job}"]
        return [Path(file).absolute().parent, (self._path if self._path.is_dir() else self._path.parent).absolute()]

    def _choose(self, wanted: str | None) -> _Process:
        names = ", ".join(process.name for process in self._own)
        if not names:
            raise BadInput(f"{self._path} has no diagram to run")
        if wanted is not None:
            if found := _find(wanted, self._own):
                return found
            raise BadInput(f"{self._path} has no job named {wanted}. It has {names}")
        if len(self._own) == 1:
            return self._own[0]
        if self._path.is_file() and (found := _find(self._path.stem, self._own)):
            return found
        called = {name for process in self._own for name in process.called_names() if name != process.name}
        callers = [process for process in self._own if not called & {process.name, process.id}]
        if len(callers) == 1:
            return callers[0]
        raise BadInput(f"{self._path} has several jobs: {names}. Choose one with --job")

    def _publish_with_called_jobs(self, first: _Process) -> None:
        unvisited, seen = [(self.job, first)], {self.job}
        while unvisited:
            name, process = unvisited.pop()
            self.bundle.flows[name] = process.xml
            self.bundle.places[f"flows.{name}"] = process.file, None
            if process.lines:
                self.bundle.step_lines[name] = process.lines
            if process.definition:
                self.bundle.jobs[name] = process.definition
            for called in process.called_names():
                for each in (self._any_sound_name() if called is None else {called}) - seen:
                    seen.add(each)
                    if found := _find(each, self._own) or _find(each, self._neighbours):
                        unvisited.append((each, found))

    def _any_sound_name(self) -> set[str]:
        sound = [process for process in (*self._own, *self._neighbours) if process.plan]
        by_name, by_id = Counter(each.name for each in sound), Counter(each.id for each in sound)
        return {name for name, count in ({**by_id, **by_name}).items() if count == 1 and _is_job_name(name)}

    @functools.cached_property
    def _neighbours(self) -> list[_Process]:
        """The flows beside a single file. One that is never called may be as broken as it likes."""
        found: list[_Process] = []
        for file in sorted(self._path.parent.iterdir()) if self._path.is_file() else ():
            drawn = bool(DIAGRAM.fullmatch(file.name))
            if (drawn or YAML.fullmatch(file.name)) and stem_of(file) != stem_of(self._path):
                with contextlib.suppress(BadInput):
                    found += (each for each in _processes(read_folder(file, env=self._env)) if drawn or each.lines)
        return found


def _processes(bundle: Bundle) -> Iterator[_Process]:
    for stem, xml in bundle.flows.items():
        try:
            ids = process_ids(xml) or [stem]
        except BadInput:
            ids = [stem]
        for id in ids:
            name = stem if len(ids) == 1 else id
            yield _Process(
                name, id, xml, bundle.places[f"flows.{stem}"][0], bundle.jobs.get(name), bundle.step_lines.get(stem)
            )


def _find(name: str, processes: list[_Process]) -> _Process | None:
    found = [each for each in processes if each.name == name] or [each for each in processes if each.id == name]
    if len(found) > 1:
        raise BadInput(f"{' and '.join(each.file for each in found)} each hold a job named {name}. Keep one")
    return found[0] if found else None


def _is_job_name(name: str) -> bool:
    try:
        return bool(check_name(name, "job"))
    except BadInput:
        return False
