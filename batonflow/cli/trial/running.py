"""Publishes a selection, starts its job and watches the run to its end."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from batonflow.cli.client import api_path, print_json, print_problems, say
from batonflow.cli.progress import PlainDisplay, Progress
from batonflow.cli.trial.selection import Selection
from batonflow.cli.trial.server import TrialServer, trial_server
from batonflow.cli.trial.standstill import why_stuck
from batonflow.cli.variables import variables_for
from batonflow.cli.wording import View, run_line
from batonflow.schemas.errors import Conflict
from batonflow.schemas.runs import LIVE

_PAUSE_SECONDS = 0.08
_LONGEST_PAUSE_SECONDS = 2


def run_trial(
    selection: Selection, texts: dict[str, str], business_date: str | None, as_json: bool, **settings: Any
) -> bool:
    """Whether the run succeeded."""
    with _caught_signals() as signals, trial_server(selection.script_folders, **settings) as server:
        call = server.endpoint.call
        print_problems(call("POST", api_path("apply"), selection.bundle)["warnings"])
        request = {"variables": variables_for(selection.job, texts, call), "business_date": business_date}
        if signals:
            return False
        run = call("POST", api_path("jobs", selection.job, "runs"), request)
        with contextlib.closing(_display(err=as_json)) as display:
            run, reasons = _watch(Progress(server.endpoint, display, run), server, signals)
        for reason in reasons:
            say(f"batonflow: {reason}", err=True)
        say(f"Run {run['id']} of {run['job']} cannot go on here" if reasons else run_line(run), err=as_json)
        if as_json:
            print_json(run)
        return bool(run["status"] == "succeeded")


def _watch(progress: Progress, server: TrialServer, signals: list[str]) -> tuple[View, list[str]]:
    """The run as it was last seen and, if it cannot end here, why."""
    pause_seconds, terminated = _PAUSE_SECONDS, False
    while True:
        progress.look(pause_seconds)
        run = progress.root.run
        if run["status"] not in LIVE or terminated:
            return run, []
        if signals:
            terminated = True
            with contextlib.suppress(Conflict):  # it has just ended
                server.endpoint.call("POST", api_path("runs", run["id"], "terminate"), {"reason": signals[0]})
        elif reasons := why_stuck(progress.root, server):
            return run, reasons
        # A look costs more as the run grows, and must leave the server most of the time.
        pause_seconds = min(max(_PAUSE_SECONDS, progress.size / 5000), _LONGEST_PAUSE_SECONDS)


def _display(err: bool) -> PlainDisplay:
    if not (sys.stderr if err else sys.stdout).isatty() or os.environ.get("TERM") == "dumb":
        return PlainDisplay(err)
    from batonflow.cli.live_display import LiveDisplay

    return LiveDisplay(err)


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[str]]:
    """They are only noted, so that none can cut short the stopping of a script. One that nohup ignores stays so."""
    caught: list[str] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {
        number: signal.signal(number, lambda number, _: caught.append(f"interrupted by {signal.Signals(number).name}"))
        for number in numbers
        if number == signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
