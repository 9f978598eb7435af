"""Reads a run's logs as they grow, each line once."""

import re
from collections.abc import Iterator

from batonflow.cli.client import api_path
from batonflow.cli.endpoint import Endpoint
from batonflow.cli.wording import View
from batonflow.schemas.log_tail import MOST_POSITIONS

_LINE_END = re.compile(r"\r\n?|\n")
_LONGEST_HELD_LINE = 1 << 16


class LogReader:
    """Fetches the lines of a run's logs that it has not yet returned."""

    def __init__(self, endpoint: Endpoint, run_id: str) -> None:
        self._endpoint = endpoint
        self._path = api_path("runs", run_id, "logs", "tail")
        self._positions: dict[int, tuple[int, int]] = {}
        self._unfinished_lines: dict[int, str] = {}
        self._attempts_read: dict[int, int] = {}

    def new_lines(self, visits: list[View]) -> Iterator[tuple[View, int, list[str]]]:
        """A visit, an attempt's number and lines of that attempt, in the order of `visits`."""
        unread = [visit for visit in visits if len(visit["attempts"]) > self._attempts_read.get(visit["visit"], 0)]
        for start in range(0, len(unread), MOST_POSITIONS):
            yield from self._read(unread[start : start + MOST_POSITIONS])

    def _read(self, visits: list[View]) -> Iterator[tuple[View, int, list[str]]]:
        more = True
        while more:
            after = ",".join("{}.{}.{}".format(visit["visit"], *self._position(visit)) for visit in visits)
            tail = self._endpoint.call("GET", self._path, query={"after": after})
            for piece in tail["pieces"]:
                while visits[0]["visit"] != piece["visit"]:
                    yield from self._caught_up(visits.pop(0))
                yield from self._take(visits[0], piece)
            more = tail["more"]
        for visit in visits:
            yield from self._caught_up(visit)

    def _position(self, visit: View) -> tuple[int, int]:
        return self._positions.get(visit["visit"], (0, 0))

    def _take(self, visit: View, piece: View) -> Iterator[tuple[View, int, list[str]]]:
        number = visit["visit"]
        if piece["attempt"] != self._position(visit)[0]:
            yield from self._flush(visit)
        self._positions[number] = piece["attempt"], piece["sequence"]
        *lines, rest = _LINE_END.split(self._unfinished_lines.pop(number, "") + piece["text"])
        if len(rest) > _LONGEST_HELD_LINE:
            lines.append(rest)
        elif rest:
            self._unfinished_lines[number] = rest
        if lines:
            yield visit, piece["attempt"], lines

    def _caught_up(self, visit: View) -> Iterator[tuple[View, int, list[str]]]:
        # An executor sends the whole log before the result, so an attempt that had ended has nothing more.
        if visit["attempts"][-1]["ended_at"]:
            self._attempts_read[visit["visit"]] = len(visit["attempts"])
            yield from self._flush(visit)

    def _flush(self, visit: View) -> Iterator[tuple[View, int, list[str]]]:
        if rest := self._unfinished_lines.pop(visit["visit"], ""):
            yield visit, self._position(visit)[0], [rest]
