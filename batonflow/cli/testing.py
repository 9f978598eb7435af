"""Runs a folder's tests, and prints how each went."""

import asyncio
import logging
import time
from collections import Counter
from pathlib import Path

from batonflow.cli.output import say
from batonflow.definitions import Bundle, read_folder
from batonflow.engine.schedules.fields import parse_zone
from batonflow.schemas.errors import BadInput
from batonflow.testing import reports
from batonflow.testing.coverage import Coverage
from batonflow.testing.names import check_case
from batonflow.testing.playing import Outcome, play
from batonflow.testing.reading import Case, find_test_files, folder_of, read_cases
from batonflow.testing.sandbox import publish
from batonflow.testing.virtual_time import VirtualLoop


def run_tests(
    path: Path, only: str | None, junit: Path | None, timezone: str, env: str | None, interpreters: dict[str, list[str]]
) -> bool:
    """Whether all passed."""
    began_s, root = time.perf_counter(), folder_of(path)
    if junit:  # so that CI never shows an earlier run's results
        junit.unlink(missing_ok=True)
    cases = [
        case
        for case in read_cases(find_test_files(path, env))
        if not only or only in case.name or only in case.file.name
    ]
    if not cases:
        raise BadInput(f"no test has {only!r} in its name or its file's")
    bundle = read_folder(root, env=env)
    logging.basicConfig(level=logging.ERROR, format="batonflow: %(message)s")  # an alert is logged as a warning
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        outcomes, coverage = runner.run(_play_all(cases, bundle, root, parse_zone(timezone).key, interpreters))
    if path.is_dir() and not only:
        say("\n".join(["", *reports.unreached(coverage)]))
    counts = Counter(map(reports.verdict, outcomes))
    errors = f", {counts['ERROR']} with errors" if counts["ERROR"] else ""
    say(f"{counts['ok']} passed, {counts['FAIL']} failed{errors}, in {time.perf_counter() - began_s:.2f} s")
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(reports.junit(outcomes))
    return all(outcome.passed for outcome in outcomes)


async def _play_all(
    cases: list[Case], bundle: Bundle, root: Path, timezone: str, interpreters: dict[str, list[str]]
) -> tuple[list[Outcome], Coverage]:
    folder = await publish(bundle, timezone, interpreters)
    coverage, outcomes = Coverage(folder.plans), []
    for case in cases:
        errors = check_case(case, folder)
        outcomes.append(outcome := Outcome(case, errors) if errors else await play(case, folder, coverage))
        say(
            f"{reports.verdict(outcome):5} {case.file.relative_to(root)}: {case.name} ({outcome.seconds * 1000:.0f} ms)"
        )
        for line in reports.details(outcome):
            say(f"      {line}")
    return outcomes, coverage
