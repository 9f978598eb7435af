"""Progress on a terminal: finished nodes and logs scroll by, above the nodes that are open now."""

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from batonflow.cli.output import one_line, plain
from batonflow.cli.progress import PlainDisplay, is_gateway
from batonflow.cli.wording import View, duration, visit_detail

_MARKS = {  # a mark, the same in ASCII, and a style
    "succeeded": ("✓", "+", "green"),
    "failed": ("✗", "x", "red"),
    "unknown": ("?", "?", "yellow"),
    "skipped": ("-", "-", "dim"),
    "cancelled": ("-", "-", "dim"),
}
_RETRYING = ("↻", "!", "yellow")


class LiveDisplay(PlainDisplay):
    """All text reaches rich as Text, which is never read as markup."""

    def __init__(self, err: bool) -> None:
        super().__init__(err)
        self._console = Console(stderr=err)
        self._ascii = self._console.options.ascii_only
        self._spinner = Spinner("line" if self._ascii else "dots")
        self._finished: list[Text] = []
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._live.start()

    def note(self, text: str) -> None:
        self._finished.append(Text(plain(text), "dim"))

    def changed(self, label: str, visit: View) -> None:
        between_attempts = visit["state"] == "waiting" and visit["attempts"] and visit["attempts"][-1]["error"]
        if marks := _RETRYING if between_attempts else _MARKS.get(visit["state"]):
            self._finished.append(_row(Text(marks[self._ascii], marks[2]), label, visit, marks[2]))

    def logged(self, label: str, lines: list[str]) -> None:
        self._finished += [Text.assemble((f"  {label} | ", "dim"), plain(line)) for line in lines]
        if len(self._finished) > 1000:
            self._print_finished()

    def refresh(self, open_visits: list[tuple[str, View]]) -> None:
        shown = [each for each in open_visits if each[1]["state"] not in _MARKS and not is_gateway(each[1])]
        room = max(1, min(15, self._console.height - 3))
        frame = self._spinner.frames[int(self._console.get_time() * 10) % len(self._spinner.frames)]
        rows: list[RenderableType] = []
        for label, visit in shown[:room]:
            rows.append(row := _row(Text(frame, "cyan"), label, visit, "cyan"))
            row.no_wrap, row.overflow = True, "crop"
        if len(shown) > room:
            rows.append(Text(f"  and {len(shown) - room} more", "dim"))
        self._live.update(Group(*rows), refresh=True)
        self._print_finished()

    def close(self) -> None:
        self._live.stop()
        self._print_finished()

    def _print_finished(self) -> None:
        finished, self._finished = self._finished, []
        if finished:
            self._console.print(Text("\n").join(finished), soft_wrap=True)


def _row(mark: Text, label: str, visit: View, style: str) -> Text:
    row = Text.assemble(mark, " ", (label, "bold"), " ", one_line(visit["name"]))
    row.pad_right(max(2, 44 - row.cell_len))
    if visit["state"] != "succeeded":
        row.append(visit["state"] + (" " if "waiting_for" in visit else "  "), style)
    took = "" if visit["type"] in ("startEvent", "endEvent") else duration(visit)
    row.append("  ".join(filter(None, [visit_detail(visit), took])), "dim")
    return row
