"""Follows a run and the runs that it calls, and tells a display what is new."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from batonflow.cli.client import api_path
from batonflow.cli.endpoint import Endpoint
from batonflow.cli.log_reader import LogReader
from batonflow.cli.output import say
from batonflow.cli.visit_reader import VisitReader
from batonflow.cli.wording import View, duration, run_status, visit_detail, visit_label
from batonflow.schemas.errors import NotFound
from batonflow.schemas.runs import FINAL


class PlainDisplay:
    """One line for each change, for files and pipes."""

    def __init__(self, err: bool) -> None:
        self.err = err

    def note(self, text: str) -> None:
        self._line(text)

    def changed(self, label: str, visit: View) -> None:
        took = f" after {duration(visit)}" if visit["ended_at"] and visit["attempts"] else ""
        self._line(f"{label}: {visit['state']}{took}" + (f" ({detail})" if (detail := visit_detail(visit)) else ""))

    def logged(self, label: str, lines: list[str]) -> None:
        self._line(*(f"{label} | {line}" for line in lines))

    def refresh(self, open_visits: list[tuple[str, View]]) -> None:
        pass

    def close(self) -> None:
        pass

    def _line(self, *lines: str) -> None:
        now = f"{datetime.now():%H:%M:%S}"
        try:
            say("\n".join(f"{now} {line}" for line in lines), err=self.err)
        except BrokenPipeError:  # a reader such as `head` has had enough, which is no reason to cut a job in half
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), (sys.stderr if self.err else sys.stdout).fileno())


@dataclass
class Followed:
    """A run whose progress is being shown."""

    run: View
    prefix: str  # the call activities that lead to it
    logs: LogReader
    changes: VisitReader
    shown: dict[int, tuple[str, int]] = field(default_factory=dict)
    children: dict[str, "Followed"] = field(default_factory=dict)

    def tree(self) -> Iterator["Followed"]:
        yield self
        for child in self.children.values():
            yield from child.tree()

    def open_visits(self) -> list[tuple[str, View]]:
        return [(self.prefix + visit_label(visit), visit) for visit in self.run["nodes"] if not visit["ended_at"]]


class Progress:
    """Shows a run's progress as it goes."""

    def __init__(self, endpoint: Endpoint, display: PlainDisplay, run: View) -> None:
        self._endpoint = endpoint
        self._display = display
        self._gate: str | None = None
        self.root = Followed(run, "", LogReader(endpoint, run["id"]), VisitReader(endpoint))

    @property
    def size(self) -> int:
        """About how many visits one look reads, counting a request as twenty."""
        return sum(20 + len(each.run["nodes"]) for each in self.root.tree() if each.run["status"] not in FINAL)

    def look(self, wait_seconds: float) -> None:
        path = api_path("runs", self.root.run["id"])
        run = self.root.run = self._endpoint.call("GET", path, query={"wait": wait_seconds})
        if run["waiting_for"] not in (None, self._gate):
            self._gate = run["waiting_for"]
            self._display.note(run_status(run))
        self._show(self.root)
        self._display.refresh([each for followed in self.root.tree() for each in followed.open_visits()])

    def _show(self, followed: Followed) -> None:
        for visits in followed.changes.visits(followed.run):
            self._show_visits(followed, visits)

    def _show_visits(self, followed: Followed, visits: list[View]) -> None:
        """Each visit's log and called run come before the line that says how it ended."""
        logs = followed.logs.new_lines(visits)
        logged = next(logs, None)
        for visit in visits:
            label = followed.prefix + visit_label(visit)
            while logged and logged[0] is visit:
                self._display.logged(label, logged[2])
                logged = next(logs, None)
            if "child" in visit:
                self._show_child(followed, visit["child"], label)
            state = visit["state"], len(visit["attempts"])
            if followed.shown.get(visit["visit"]) != state:
                followed.shown[visit["visit"]] = state
                if visit["error"] or not is_gateway(visit):
                    self._display.changed(label, visit)

    def _show_child(self, parent: Followed, run_id: str, label: str) -> None:
        child = parent.children.get(run_id)
        if child and child.run["status"] in FINAL:
            return
        try:
            run = self._endpoint.call("GET", api_path("runs", run_id))
        except NotFound:
            return  # it is about to be created
        child = parent.children[run_id] = child or Followed(
            run, f"{label}/", LogReader(self._endpoint, run_id), VisitReader(self._endpoint)
        )
        child.run = run
        self._show(child)


def is_gateway(visit: View) -> bool:
    """Not an event-based one, which is shown like the waits that it stands for."""
    return bool(visit["type"].endswith("Gateway") and visit["type"] != "eventBasedGateway")
