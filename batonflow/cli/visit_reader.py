"""Reads a run's visits as they change, including those of a long run, whose `nodes` leaves most of them out."""

from collections.abc import Iterator

from batonflow.cli.client import api_path
from batonflow.cli.endpoint import Endpoint
from batonflow.cli.wording import View

_PAGE = 1000


class VisitReader:
    """Each look at a long run fetches only the pages that can have changed since the last."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._last = 0
        self._open: set[int] = set()

    def visits(self, run: View) -> Iterator[list[View]]:
        """Every visit that is new or may have changed, and perhaps others, in order, a page at a time."""
        was_open, self._open = self._open, set()
        for page in self._pages(run, was_open) if run["visit_counts"] else [run["nodes"]]:
            self._open.update(visit["visit"] for visit in page if not visit["ended_at"] or visit["state"] == "failed")
            self._last = max([self._last, *(visit["visit"] for visit in page)])
            yield page

    def _pages(self, run: View, was_open: set[int]) -> Iterator[list[View]]:
        wanted, path = sorted({*was_open, self._last + 1}), api_path("runs", run["id"], "visits")
        while wanted:
            page = self._endpoint.call("GET", path, query={"cursor": wanted[0] - 1, "limit": _PAGE})
            yield page["items"]
            after = int(page["next"] or 0)
            wanted = ([number for number in wanted if number > after] or [after + 1]) if after else []
